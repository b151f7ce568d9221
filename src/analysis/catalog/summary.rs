//! What the index keeps of one run.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::baseline::{RunShape, get_branch};
use crate::fs::file_stat::FileStat;
use crate::model::record::{MergedRun, Pairs, RunRecord, Status, TestEntry, Time, count_statuses};

pub type Variants = BTreeMap<String, String>;

/// Its serde form is that of the index, not for output.
#[derive(Clone, Serialize, Deserialize)]
pub struct Summary {
    /// The folder's name.
    pub id: String,
    pub started_at: Time,
    pub merged_at: Option<Time>,
    pub status: Status,
    pub duration_ms: u64,
    pub exit_code: i32,
    pub machine: Option<String>,
    pub labels: Pairs,
    pub variants: Pairs,
    /// Such as `2/4`.
    pub shard: Option<String>,
    pub branch: Option<String>,
    pub(super) shape: RunShape,
    /// The variants of the run, its legs and its tests.
    pub all_variants: BTreeSet<(String, String)>,
    /// Of how many runs it is the merge.
    pub merged_from: Option<usize>,
    /// It is a merge that lacks legs or tests.
    pub is_incomplete: bool,
    /// Of tests and groups.
    pub counts: IndexMap<Status, usize>,
    pub leaf_counts: IndexMap<Status, usize>,
    /// How many of the failed leaves are tolerated.
    pub tolerated_count: usize,
    /// The path of the first failure that is not tolerated.
    pub first_failure: Option<String>,
    /// One for each entry of `tests`.
    pub outcomes: Vec<Outcome>,
    /// The legs that the outcomes come from.
    pub origins: Vec<Origin>,
    /// By position in `outcomes`.
    pub case_files: BTreeMap<u32, String>,
    /// Absent if the record was too fresh for a later change to show.
    pub(super) stamp: Option<FileStat>,
}

/// A leg of a merged run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Origin {
    pub id: String,
    /// Including `shard`.
    pub variants: Variants,
}

/// What a result is about. Many runs share one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Subject {
    pub path: String,
    /// Without `shard`.
    pub variants: Variants,
    pub is_group: bool,
    /// For a share of a `split`: the path of the test that has it, and the shard.
    pub share: Option<(String, Option<String>)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Outcome {
    /// A position in `Catalog::subjects`.
    pub subject: u32,
    /// A position in `Summary::origins`.
    pub origin: Option<u16>,
    pub duration_ms: Option<u32>,
    pub status: Status,
    pub cached: bool,
    /// It passed, but not at the first attempt.
    pub retried: bool,
    /// One of its cases failed, if only at first.
    pub has_failed_case: bool,
}

impl Summary {
    pub(super) fn of(
        id: &str,
        stamp: Option<FileStat>,
        record: &RunRecord,
        subjects: &mut IndexSet<Subject>,
    ) -> Self {
        let groups = record.group_paths();
        let shard = record.shard.as_ref().map(|shard| shard.position().to_string());
        let mut origins = IndexMap::new();
        let mut add_origin = |id: &String, test: &TestEntry| {
            let entry = origins.entry(id.clone());
            let index = entry.index();
            entry.or_insert_with(|| get_origin_variants(record, id, test));
            index.try_into().ok()
        };
        let outcome = |test: &TestEntry| {
            let shard = test.variants.get("shard").or(shard.as_ref());
            let subject = Subject {
                path: test.path.clone(),
                variants: sample_variants(&record.variants, &test.variants),
                is_group: groups.contains(&*test.path),
                share: test.split.as_ref().map(|share| (share.test.clone(), shard.cloned())),
            };
            Outcome {
                subject: subjects.insert_full(subject).0 as u32,
                origin: test.origin.as_ref().and_then(|id| add_origin(id, test)),
                duration_ms: test.duration_ms.map(|ms| ms.try_into().unwrap_or(u32::MAX)),
                status: test.status,
                cached: test.cached,
                retried: test.is_flaky(),
                has_failed_case: (test.cases.as_ref())
                    .is_some_and(|cases| cases.failed > 0 || cases.flaky > 0),
            }
        };
        let outcomes = record.tests.iter().map(outcome).collect();
        let case_file = |(at, test): (u32, &TestEntry)| Some((at, test.cases.clone()?.file));
        let leaves = || record.tests.iter().filter(|test| !groups.contains(&*test.path));
        let has_failed = |test: &&TestEntry| test.status == Status::Failed;
        let merged = record.merged.as_ref();
        Self {
            id: id.to_owned(),
            started_at: record.started_at,
            merged_at: record.merged_at,
            status: record.status,
            duration_ms: record.duration_ms,
            exit_code: record.exit_code,
            machine: record.machine.clone(),
            labels: record.labels.clone(),
            variants: record.variants.clone(),
            shard,
            branch: get_branch(record).map(str::to_owned),
            shape: RunShape::from_record(record),
            all_variants: all_variants(record),
            merged_from: merged.map(|merged| merged.runs.len()),
            is_incomplete: record.missing().is_some(),
            counts: count_statuses(&record.tests),
            leaf_counts: count_statuses(leaves()),
            tolerated_count: leaves().filter(has_failed).filter(|test| test.tolerated).count(),
            first_failure: record.faults().find(has_failed).map(|test| test.path.clone()),
            outcomes,
            origins: origins.into_iter().map(|(id, variants)| Origin { id, variants }).collect(),
            case_files: (0..).zip(&record.tests).filter_map(case_file).collect(),
            stamp,
        }
    }

    /// Such as `platform=linux`, `shard=2/4` and `merge of 3`: what sets the run apart.
    pub fn distinctions(&self) -> Vec<String> {
        let variants = self.variants.iter().map(|(key, value)| format!("{key}={value}"));
        let shard = self.shard.as_ref().filter(|_| !self.variants.contains_key("shard"));
        let state = if self.is_incomplete { "incomplete " } else { "" };
        let merge = self.merged_from.map(|legs| format!("{state}merge of {legs}"));
        variants.chain(shard.map(|shard| format!("shard={shard}"))).chain(merge).collect()
    }
}

fn get_origin_variants(record: &RunRecord, id: &str, test: &TestEntry) -> Variants {
    let lineage = record.merged.as_ref().and_then(|merged| MergedRun::lineage(&merged.runs, id));
    let of_leg = lineage.and_then(|lineage| Some(lineage.first()?.distinctions()));
    let own = record.variants.clone().into_iter().chain(test.variants.clone());
    own.chain(of_leg.unwrap_or_default()).collect()
}

fn all_variants(record: &RunRecord) -> BTreeSet<(String, String)> {
    let run = MergedRun::of(record);
    let mut all: BTreeSet<_> = run.distinctions().into_iter().collect();
    all.extend(run.flattened().into_iter().flat_map(MergedRun::distinctions));
    all.extend(record.tests.iter().flat_map(|test| test.variants.clone()));
    all
}

/// What keeps a result's sample apart: the variants of its run and its own, without `shard`.
pub fn sample_variants(of_run: &Pairs, own: &Pairs) -> Variants {
    let all = of_run.iter().chain(own).filter(|(key, _)| *key != "shard");
    all.map(|(key, value)| (key.clone(), value.clone())).collect()
}
