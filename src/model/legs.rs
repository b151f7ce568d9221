//! The keys of `run.yaml` that tie several runs together: `shard`, `split`, `ci` and `merged`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::invocation::Invocation;
use super::record::{FromEnvironment, OtherKeys, Pairs, RunRecord, Status, TestEntry, Time};
pub use super::shard::{MAX_LEGS, Shard, ShardIndex};
use crate::text;

/// The share of a `split` that one leaf was given.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SplitAssignment {
    /// The path of the test with the `split`: the leaf's own, or for one of `parts` its group's.
    pub test: String,
    /// From the Testfile's folder.
    pub files: Vec<String>,
    /// The test has further files, which no leaf of any shard was given.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub partial: bool,
}

/// Where in a pipeline a run took place, as far as the CI system tells.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Ci {
    /// The full hash.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The pipeline run, whose id stays the same when jobs are run again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<String>,
    /// The same for all legs of one matrix.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// Counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
    /// Which of the job's legs this is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub leg: Option<ShardIndex>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Merged {
    pub runs: Vec<MergedRun>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variants: BTreeMap<String, Vec<String>>,
    /// Present if the merge is incomplete.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<Missing>,
    /// Earlier attempts of legs in `runs`, which do not count.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub superseded: Vec<MergedRun>,
    #[serde(flatten)]
    pub other: OtherKeys,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Missing {
    /// A line for people each, such as `shard 2/3 (platform=linux)`.
    pub legs: Vec<String>,
    /// The paths that nobody ran. They also stand in `tests`, as `aborted`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tests: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MergedRun {
    pub id: String,
    #[serde(default, skip_serializing_if = "Pairs::is_empty")]
    pub variants: Pairs,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    pub status: Status,
    pub started_at: Time,
    pub duration_ms: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shard: Option<Shard>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ci: Option<Ci>,
    /// What it has beyond the `env` of the run that it was merged into.
    #[serde(default, skip_serializing_if = "Pairs::is_empty")]
    pub env: Pairs,
    #[serde(default, skip_serializing_if = "FromEnvironment::is_empty")]
    pub from_environment: FromEnvironment,
    #[serde(default, skip_serializing_if = "Invocation::is_empty")]
    pub invocation: Invocation,
    /// If this run is itself merged: the runs that it was made of.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub legs: Vec<MergedRun>,
    /// If this run is superseded: the tests that failed in it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<TestEntry>,
    #[serde(flatten)]
    pub other: OtherKeys,
}

impl MergedRun {
    pub fn of(record: &RunRecord) -> Self {
        Self {
            id: record.id.clone(),
            variants: record.variants.clone(),
            machine: record.machine.clone(),
            status: record.status,
            started_at: record.started_at,
            duration_ms: record.duration_ms,
            shard: record.shard.as_ref().map(|shard| Shard {
                planned: None,
                shared: BTreeSet::new(),
                files: BTreeMap::new(),
                plan: shard.plan.clone(),
                ..*shard
            }),
            ci: record.ci.clone(),
            from_environment: record.from_environment.clone(),
            invocation: record.invocation.clone(),
            legs: record.merged.iter().flat_map(|merged| &merged.runs).cloned().collect(),
            ..Self::default()
        }
    }

    /// This run, or if it is merged, the real runs in it at any depth.
    pub fn flattened(&self) -> Vec<&Self> {
        if self.legs.is_empty() {
            return vec![self];
        }
        self.legs.iter().flat_map(Self::flattened).collect()
    }

    /// The real run `id` among `runs`, and then the merges around it.
    pub fn lineage<'a>(runs: &'a [Self], id: &str) -> Option<Vec<&'a Self>> {
        runs.iter().find_map(|run| {
            let is_it = run.legs.is_empty() && run.id == id;
            let mut lineage = if is_it { Vec::new() } else { Self::lineage(&run.legs, id)? };
            lineage.push(run);
            Some(lineage)
        })
    }

    /// The TypeScript runner has only a variant to say it with.
    pub fn shard_position(&self) -> Option<ShardIndex> {
        let own = self.shard.as_ref().map(Shard::position);
        own.or_else(|| self.variants.get("shard")?.parse().ok())
    }

    /// A leg whose shard makes no sense would pass for the whole suite.
    pub fn check_shard(&self) -> Result<()> {
        if let Some(shard) = self.variants.get("shard").filter(|shard| shard.contains('/'))
            && let Err(why) = shard.parse::<ShardIndex>()
        {
            bail!("{} has the variant shard={}: {why}", self.id, text::one_line(shard));
        }
        match self.shard_position().filter(|position| !position.is_valid()) {
            Some(position) => bail!("the run {} says that it is shard {position}", self.id),
            None => Ok(()),
        }
    }

    /// The variants, with the shard as one of them.
    pub fn distinctions(&self) -> Pairs {
        let shard = self.shard_position().map(|shard| ("shard".to_owned(), shard.to_string()));
        self.variants.clone().into_iter().chain(shard).collect()
    }

    /// What tells this leg from its siblings, such as `platform=linux, shard=2/3`. May be empty.
    pub fn label(&self) -> String {
        describe_pairs(&self.distinctions())
    }

    /// The label, or else the job or the id.
    pub fn title(&self) -> String {
        let job = || self.ci.as_ref()?.job.clone();
        let label = Some(self.label()).filter(|label| !label.is_empty());
        label.or_else(job).unwrap_or_else(|| format!("run {}", self.id))
    }

    pub fn attempt(&self) -> u32 {
        self.ci.as_ref().and_then(|ci| ci.attempt).unwrap_or(1)
    }
}

/// `platform=linux, node=22`.
pub fn describe_pairs(pairs: &Pairs) -> String {
    pairs.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
}

/// ` (platform=linux)`, or nothing, to append to a name.
pub fn in_brackets(variants: &Pairs) -> String {
    if variants.is_empty() { String::new() } else { format!(" ({})", describe_pairs(variants)) }
}

/// What the shards of one plan have in common.
pub fn without_shard(variants: &Pairs) -> Pairs {
    let mut variants = variants.clone();
    variants.shift_remove("shard");
    variants
}
