//! Which tests a test depends on, for the cache, the selectors, shards and the rerun command.
//!
//! Edges connect siblings. A test also has the prerequisites of its ancestors, and a
//! prerequisite that is a group stands for its whole subtree.

use super::selection::Selection;
use super::suite::{Kind, Suite, TestId};
use crate::document::model::ShardRule;

/// Which earlier steps of a `sequence` are prerequisites. `needs` always counts.
#[derive(Clone, Copy)]
pub enum Edges {
    /// Every earlier step, since any of them may have produced what the test reads.
    All,
    /// Only the leaves before a group, a matrix or a `split`. Shards use these, since they could
    /// not divide a sequence otherwise.
    Required,
    /// `Required`, and the leaves with both `inputs` and `artifacts`. Filters use these, since they
    /// run in a checkout that may hold stale artifacts.
    RequiredAndBuilds,
}

/// Whether a walk includes a group only as the ancestor of a test, or with all its children.
#[derive(Clone, Copy)]
pub enum Extent {
    Itself,
    Subtree,
}

pub struct DependencyGraph<'a> {
    suite: &'a Suite,
    selection: &'a Selection,
    /// For each step of a sequence, the nearest earlier step that is a prerequisite.
    previous_step: Vec<Option<TestId>>,
}

impl<'a> DependencyGraph<'a> {
    /// The graph of the tests in `selection`.
    pub fn new(suite: &'a Suite, selection: &'a Selection, edges: Edges) -> Self {
        let mut previous_step = vec![None; suite.nodes().len()];
        let fans_out = |id: TestId| !suite[id].kind.is_leaf() || suite[id].split().is_some();
        for sequence in selection.tests().filter(|&id| suite[id].kind == Kind::Sequence) {
            let last_fan_out = suite[sequence].children.iter().copied().rfind(|&id| fans_out(id));
            let is_required = |step: TestId| {
                last_fan_out.is_some_and(|fan_out| step < fan_out)
                    && !fans_out(step)
                    && suite[step].written.shard != Some(ShardRule::Together)
            };
            let mut previous = None;
            for step in selection.children(suite, sequence) {
                previous_step[step] = previous;
                let is_build =
                    suite[step].has_inputs() && !suite[step].written.artifacts.is_empty();
                let is_prerequisite = match edges {
                    Edges::All => true,
                    Edges::Required => is_required(step),
                    Edges::RequiredAndBuilds => is_required(step) || is_build,
                };
                if is_prerequisite {
                    previous = Some(step);
                }
            }
        }
        Self { suite, selection, previous_step }
    }

    /// The siblings that are direct prerequisites of `id`.
    pub fn get_prerequisites(&self, id: TestId) -> impl Iterator<Item = TestId> {
        let needs = self.suite.needs(id).filter(|&need| self.selection.includes(need));
        needs.chain(self.previous_step[id])
    }

    /// Visits the subtree of `start`, its ancestors and, transitively, their prerequisites.
    /// The walk continues from a test only if `enter` returns true.
    pub fn walk(&self, start: TestId, enter: impl FnMut(TestId, Extent) -> bool) {
        self.walk_from(vec![(start, Extent::Subtree)], enter);
    }

    fn walk_from(
        &self,
        mut pending: Vec<(TestId, Extent)>,
        mut enter: impl FnMut(TestId, Extent) -> bool,
    ) {
        let subtree = |id| (id, Extent::Subtree);
        while let Some((id, extent)) = pending.pop() {
            match extent {
                _ if !enter(id, extent) => {}
                Extent::Subtree => {
                    pending.push((id, Extent::Itself));
                    pending.extend(self.selection.children(self.suite, id).map(subtree));
                }
                Extent::Itself => {
                    pending.extend(self.suite[id].parent.map(|parent| (parent, Extent::Itself)));
                    pending.extend(self.get_prerequisites(id).map(subtree));
                }
            }
        }
    }

    /// For every test, whether one of `tests` depends on it, directly or transitively.
    pub fn find_prerequisites(&self, tests: impl Iterator<Item = TestId>) -> Vec<bool> {
        let mut visited = vec![[false; 2]; self.suite.nodes().len()];
        self.walk_from(tests.map(|id| (id, Extent::Itself)).collect(), |id, extent| {
            !std::mem::replace(&mut visited[id][extent as usize], true)
        });
        visited.iter().map(|visited| visited[Extent::Subtree as usize]).collect()
    }

    /// For every test, one of `leaves` that it depends on, directly or transitively.
    pub fn find_dependents(&self, leaves: impl Iterator<Item = TestId>) -> Vec<Option<TestId>> {
        let test_count = self.suite.nodes().len();
        let mut direct_dependents = vec![Vec::new(); test_count];
        for id in self.selection.tests() {
            self.get_prerequisites(id).for_each(|other| direct_dependents[other].push(id));
        }
        let mut origins = vec![None; test_count];
        let mut is_visited = vec![false; test_count];
        for origin in leaves {
            let mut pending = vec![origin];
            while let Some(id) = pending.pop() {
                if std::mem::replace(&mut is_visited[id], true) {
                    continue;
                }
                pending.extend(self.suite[id].parent);
                for &dependent in &direct_dependents[id] {
                    if origins[dependent].is_none() {
                        self.suite.subtree(dependent).for_each(|id| {
                            origins[id].get_or_insert(origin);
                        });
                    }
                    pending.push(dependent);
                }
            }
        }
        origins
    }
}

/// The nearest leaf that a leaf of `selection` depends on, and that `selection` omits.
pub fn find_omitted_prerequisite(suite: &Suite, selection: &Selection) -> Option<TestId> {
    let whole_suite = Selection::whole(suite);
    let graph = DependencyGraph::new(suite, &whole_suite, Edges::All);
    let is_prerequisite = graph.find_prerequisites(selection.leaves(suite));
    whole_suite.leaves(suite).filter(|&id| is_prerequisite[id] && !selection.includes(id)).last()
}

/// For every test in `selection`, whether it must run so that `leaves` can: as their
/// prerequisite, or because it has `shard: each` and so prepares the whole suite.
pub fn find_preparation(suite: &Suite, selection: &Selection, leaves: &[TestId]) -> Vec<bool> {
    let is_global =
        |id: &TestId| !leaves.is_empty() && suite[*id].written.shard == Some(ShardRule::Each);
    let global: Vec<_> = selection.tests().filter(is_global).collect();
    let global = || global.iter().flat_map(|&id| suite.subtree(id));
    let graph = DependencyGraph::new(suite, selection, Edges::All);
    let mut is_needed = graph.find_prerequisites(leaves.iter().copied().chain(global()));
    global().for_each(|id| is_needed[id] = true);
    is_needed
}
