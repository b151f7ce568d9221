//! What `--failed` runs again.

use std::collections::{HashMap, HashSet};

use super::split;
use crate::model::ancestry::Ancestry;
use crate::model::record::{RunRecord, Status, SuiteNode, TestEntry};
use crate::plan::failed::Unit;
use crate::store::run::Run;

/// The `units` that `--failed` omits: those whose newest executed result is a pass, and those that
/// every run knew and none executed. `runs` go from newest to oldest, and are read only as needed.
pub fn find_settled_units(units: Vec<Unit>, mut runs: impl Iterator<Item = Run>) -> HashSet<Unit> {
    let mut settled = HashSet::new();
    // Each with whether some run did not know it, which makes it new.
    let mut undecided: Vec<_> = units.into_iter().map(|unit| (unit, false)).collect();
    while !undecided.is_empty()
        && let Some(run) = runs.next()
    {
        let results = RunResults::new(&run);
        undecided.retain_mut(|(unit, is_new)| {
            let result = results.get_result(unit);
            match result {
                UnitResult::Passed => drop(settled.insert(unit.clone())),
                UnitResult::Unknown => *is_new = true,
                UnitResult::Unfinished | UnitResult::NotExecuted => {}
            }
            matches!(result, UnitResult::Unknown | UnitResult::NotExecuted)
        });
    }
    settled.extend(undecided.into_iter().filter(|(_, is_new)| !is_new).map(|(unit, _)| unit));
    settled
}

/// Ordered so that the maximum over a merge's legs is the result of the merge.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum UnitResult {
    /// The run's suite did not have it.
    Unknown,
    /// Not selected, or skipped by a condition.
    NotExecuted,
    Passed,
    Unfinished,
}

struct RunResults<'a> {
    results: HashMap<(&'a str, Option<&'a str>), UnitResult>,
    /// The tests with a `split` whose every file is in `results`.
    complete_splits: HashSet<&'a str>,
}

impl<'a> RunResults<'a> {
    fn new(run: &'a Run) -> Self {
        let record = &run.record;
        let mut results = HashMap::new();
        let mut add = |unit, result: UnitResult| {
            let existing = results.entry(unit).or_insert(result);
            *existing = result.max(*existing);
        };
        for node in record.suite.iter().flat_map(SuiteNode::walk) {
            add((node.path.as_str(), None), UnitResult::NotExecuted);
        }
        for (test, files) in record.shard.iter().flat_map(|shard| &shard.files) {
            files.iter().for_each(|file| add((test, Some(file.as_str())), UnitResult::NotExecuted));
        }
        let unfinished_leaves = find_unfinished_leaves(record);
        let has_own_failure = |leaf: &TestEntry| leaf.status.is_bad() || leaf.blocked;
        // Shards have equal paths for different files, so there each entry counts by itself.
        let failed_splits: HashSet<_> = (record.leaves().filter(|leaf| has_own_failure(leaf)))
            .filter_map(|leaf| Some(&leaf.split.as_ref()?.test))
            .collect();
        let is_unfinished = |leaf: &TestEntry| match &leaf.split {
            Some(share) if failed_splits.contains(&share.test) => has_own_failure(leaf),
            _ => unfinished_leaves.contains(leaf.path.as_str()),
        };
        let mut complete_splits = HashSet::new();
        for leaf in record.leaves() {
            let result = match leaf.status {
                _ if is_unfinished(leaf) => UnitResult::Unfinished,
                Status::Skipped if leaf.cases.is_none() => UnitResult::NotExecuted,
                _ => UnitResult::Passed,
            };
            let Some(share) = &leaf.split else {
                add((&leaf.path, None), result);
                continue;
            };
            complete_splits.extend((!share.partial).then_some(share.test.as_str()));
            let failed_files: Option<HashSet<_>> = (leaf.status == Status::Failed)
                .then(|| split::unfinished(run, leaf, &share.files).into_iter().collect());
            for file in &share.files {
                let has_passed = failed_files.as_ref().is_some_and(|set| !set.contains(&**file));
                add(
                    (&share.test, Some(file)),
                    if has_passed { UnitResult::Passed } else { result },
                );
            }
        }
        Self { results, complete_splits }
    }

    fn get_result(&self, (path, file): &Unit) -> UnitResult {
        let lookup = |file| self.results.get(&(path.as_str(), file)).copied();
        // Without a list of files, the test's own result stands for each of them.
        let test_result = || lookup(None).filter(|_| !self.complete_splits.contains(path.as_str()));
        lookup(file.as_deref()).or_else(test_result).unwrap_or(UnitResult::Unknown)
    }
}

/// The paths of the leaves that went wrong, that a failure kept from running, or whose
/// group failed although none of its tests did, as by its `teardown`.
fn find_unfinished_leaves(record: &RunRecord) -> HashSet<&str> {
    let mut worst: HashMap<&str, &TestEntry> = HashMap::new();
    for entry in &record.tests {
        worst
            .entry(&entry.path)
            .and_modify(|known| *known = std::cmp::max_by_key(*known, entry, |entry| entry.status))
            .or_insert(entry);
    }
    let ancestry = Ancestry::among(&record.tests);
    let bad = || record.tests.iter().filter(|entry| entry.status.is_bad());
    let explained: HashSet<_> = bad().flat_map(|entry| ancestry.of(&entry.path)).collect();
    let failed_alone: HashSet<_> =
        bad().map(|entry| entry.path.as_str()).filter(|path| !explained.contains(path)).collect();
    let groups = record.group_paths();
    let enclosing = |path| ancestry.of(path).filter(|ancestor| groups.contains(ancestor));
    // The TypeScript runner does not mark these. What a condition skipped started, or has such an ancestor.
    let never_reached = |leaf: &TestEntry, path| {
        let nearest_started = || {
            enclosing(path)
                .filter_map(|group| worst.get(group))
                .find(|group| group.started_at.is_some())
        };
        leaf.status == Status::Skipped
            && leaf.started_at.is_none()
            && nearest_started().is_some_and(|group| group.status != Status::Skipped)
    };
    let mut unfinished = HashSet::new();
    for leaf in record.leaves() {
        let path = leaf.path.as_str();
        if leaf.status.is_bad()
            || leaf.blocked
            || never_reached(leaf, path)
            || enclosing(path).any(|group| failed_alone.contains(group))
        {
            unfinished.insert(path);
        }
    }
    unfinished
}
