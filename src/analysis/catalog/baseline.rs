//! Which earlier run a run is compared with. It is found from the index alone.

use std::collections::BTreeSet;

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};

use super::{Catalog, Summary, Variants, sample_variants};
use crate::model::record::{MergedRun, Pairs, RunRecord};

/// The base branches of a run whose CI system names none.
const DEFAULT_BASE_BRANCHES: [&str; 2] = ["main", "master"];

/// What two runs must have in common to be comparable.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum RunShape {
    /// The variants, including the shard.
    Single(Variants),
    /// The variants of each leg, without the shard: the number of shards changes no result.
    Merged(BTreeSet<Variants>),
}

impl RunShape {
    pub fn from_record(record: &RunRecord) -> Self {
        let run = MergedRun::of(record);
        if record.merged.is_none() {
            return Self::Single(run.distinctions().into_iter().collect());
        }
        let get_variants = |leg: &MergedRun| sample_variants(&leg.variants, &Pairs::new());
        Self::Merged(run.flattened().into_iter().map(get_variants).collect())
    }
}

/// CI checks out a detached `HEAD` or a merge ref, so its label takes precedence over git.
pub fn get_branch(record: &RunRecord) -> Option<&str> {
    let from_git = || record.git.as_ref()?.branch.as_ref();
    record.labels.get("branch").or_else(from_git).map(String::as_str)
}

impl Catalog {
    /// The newest earlier run of the same shape that has tests: on the same branch, else on the
    /// base branch, else one that recorded no branch.
    pub fn find_baseline(&self, record: &RunRecord) -> Option<&Summary> {
        self.list_comparable_runs(record).first().copied()
    }

    /// Every candidate for the baseline of `record`, in order of preference.
    pub fn list_comparable_runs(&self, record: &RunRecord) -> Vec<&Summary> {
        let shape = RunShape::from_record(record);
        let is_comparable = |run: &&Summary| {
            let has_shape = match (&shape, &run.shape) {
                (RunShape::Merged(legs), RunShape::Merged(others))
                    if record.missing().is_some() =>
                {
                    legs.is_subset(others)
                }
                _ => run.shape == shape,
            };
            has_shape && run.started_at < record.started_at && !run.outcomes.is_empty()
        };
        let base_branches = match record.labels.get("base") {
            Some(base) => vec![base.as_str()],
            None => DEFAULT_BASE_BRANCHES.to_vec(),
        };
        let fallbacks = base_branches.into_iter().map(Some).chain([None]);
        let branches: IndexSet<_> = [get_branch(record)].into_iter().chain(fallbacks).collect();
        let get_rank = |run: &Summary| branches.get_index_of(&run.branch.as_deref());
        let mut runs: Vec<_> =
            self.runs.iter().filter(is_comparable).filter(|run| get_rank(run).is_some()).collect();
        runs.sort_by_key(|run| get_rank(run));
        runs
    }
}
