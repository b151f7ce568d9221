//! Run ids, and whether two records with one id describe the same run.

use std::collections::BTreeSet;

use sha2::{Digest, Sha256};

use crate::model::record::{MergedRun, OtherKeys, RunRecord, Status, Time};

/// The start to the second, then 8 random hex digits.
pub fn generate_run_id(started_at: Time) -> String {
    // Unlike `fastrand`'s default seed, `RandomState` differs between identical containers.
    let random = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ());
    format!("{}-{:08x}", started_at.id_prefix(), random as u32)
}

/// True if `name` starts like an id of any release: `YYYYMMDD-HHMMSS-`.
pub fn is_run_id(name: &str) -> bool {
    let is_number =
        |text: &str, length| text.len() == length && text.bytes().all(|byte| byte.is_ascii_digit());
    matches!(name.splitn(3, '-').collect::<Vec<_>>()[..], [date, time, _] if is_number(date, 8) && is_number(time, 6))
}

/// Ignores what may be added to a finished run: an `analysis`, and the keys of other tools.
pub fn is_same_run(left: &RunRecord, right: &RunRecord) -> bool {
    // Each attempt of a merge job records its own `ci`, labels and `mergedAt`.
    if left.merged.is_some() && right.merged.is_some() {
        return MergeIdentity::of(left) == MergeIdentity::of(right);
    }
    let strip_annotations = |record: &RunRecord| RunRecord {
        analysis: None,
        other: OtherKeys::new(),
        ..record.clone()
    };
    left == right || strip_annotations(left) == strip_annotations(right)
}

/// What makes two merges the same, in whatever order their runs were given.
#[derive(PartialEq)]
pub struct MergeIdentity {
    counted: BTreeSet<(String, i64, u64, Status)>,
    superseded: BTreeSet<String>,
    missing: BTreeSet<String>,
}

impl MergeIdentity {
    pub fn of(record: &RunRecord) -> Self {
        let merged = record.merged.clone().unwrap_or_default();
        let get_key = |run: MergedRun| (run.id, run.started_at.ms(), run.duration_ms, run.status);
        Self {
            counted: merged.runs.into_iter().map(get_key).collect(),
            superseded: merged.superseded.into_iter().map(|run| run.id).collect(),
            missing: merged.missing.into_iter().flat_map(|missing| missing.legs).collect(),
        }
    }

    /// 8 hex digits for the merged run's id, equal on every machine.
    pub fn compute_digest(&self) -> String {
        let json = serde_json::to_vec(&(&self.counted, &self.superseded, &self.missing));
        hex::encode(&Sha256::digest(json.unwrap_or_default())[..4])
    }
}
