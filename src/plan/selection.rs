//! Which tests take part in a run.

use std::collections::{HashMap, HashSet};

use super::split::Files;
use super::suite::{ROOT, Suite, TestId};
use crate::model::shard::Shard;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Selection {
    included: Vec<bool>,
    /// Whether anything chose the leaves, even if it kept them all.
    pub is_narrowed: bool,
    /// Why `--changed` kept a leaf.
    pub reasons: HashMap<TestId, String>,
    /// What each test with a `split` is given, and each of its parts.
    pub files: Files,
    /// The tests with a `split` that have further files, which no shard runs.
    pub partial: HashSet<TestId>,
    /// Every file that each `split` matched before the run, whichever shard or filter has it.
    pub matched_files: Files,
    pub shard: Option<Shard>,
    /// For a child of a sequence: an earlier leaf that went to another shard.
    pub left_behind: HashMap<TestId, TestId>,
}

impl Selection {
    pub fn whole(suite: &Suite) -> Self {
        Self {
            included: vec![true; suite.nodes().len()],
            is_narrowed: false,
            reasons: HashMap::new(),
            files: Files::new(),
            partial: HashSet::new(),
            matched_files: Files::new(),
            shard: None,
            left_behind: HashMap::new(),
        }
    }

    /// Keeps the selected leaves that pass, and their ancestors.
    pub fn narrow(&mut self, suite: &Suite, mut keep: impl FnMut(TestId) -> bool) {
        let mut included = vec![false; self.included.len()];
        for leaf in self.leaves(suite).filter(|&leaf| keep(leaf)) {
            suite.lineage(leaf).for_each(|id| included[id] = true);
        }
        self.files.retain(|&id, _| included[id]);
        self.included = included;
        self.is_narrowed = true;
    }

    /// For a leaf that has a selected sibling, so that its ancestors stay.
    pub(super) fn leave_out(&mut self, leaf: TestId) {
        self.included[leaf] = false;
    }

    pub fn includes(&self, id: TestId) -> bool {
        self.included[id]
    }

    pub fn is_empty(&self) -> bool {
        !self.included[ROOT]
    }

    /// Leaves and groups, parents first.
    pub fn tests(&self) -> impl Iterator<Item = TestId> {
        (0..self.included.len()).filter(|&id| self.included[id])
    }

    pub fn leaves(&self, suite: &Suite) -> impl Iterator<Item = TestId> {
        self.tests().filter(|&id| suite[id].kind.is_leaf())
    }

    pub fn children(&self, suite: &Suite, id: TestId) -> impl Iterator<Item = TestId> {
        suite[id].children.iter().copied().filter(|&child| self.included[child])
    }
}
