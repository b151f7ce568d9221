//! `--failed`: narrows a selection to what has not passed, and its prerequisites.

use std::collections::HashSet;

use super::dependency_graph::find_preparation;
use super::selection::Selection;
use super::split;
use super::suite::{Suite, TestId};

/// A leaf's path, or the path of a test with a `split` and one of its files.
pub type Unit = (String, Option<String>);

pub fn list_units(selection: &Selection, suite: &Suite) -> Vec<Unit> {
    let leaves = selection.leaves(suite).filter(|&id| suite.split_of(id).is_none());
    let tests = leaves.chain(selection.files.keys().copied());
    tests.flat_map(|test| list_test_units(selection, suite, test)).collect()
}

fn list_test_units(selection: &Selection, suite: &Suite, test: TestId) -> Vec<Unit> {
    let path = &suite[test].path;
    match selection.files.get(&test) {
        Some(files) => files.iter().map(|file| (path.clone(), Some(file.clone()))).collect(),
        None => vec![(path.clone(), None)],
    }
}

/// Omits the `settled` units, unless a remaining one depends on them.
pub fn narrow(selection: &mut Selection, suite: &Suite, settled: &HashSet<Unit>) {
    let is_pending = |leaf: &TestId| {
        let units = list_test_units(selection, suite, suite.split_of(*leaf).unwrap_or(*leaf));
        units.iter().any(|unit| !settled.contains(unit))
    };
    let pending: Vec<_> = selection.leaves(suite).filter(is_pending).collect();
    let is_preparation = find_preparation(suite, selection, &pending);
    selection.narrow(suite, |id| is_preparation[id] || pending.binary_search(&id).is_ok());
    split::filter(selection, suite, |test, file| {
        is_preparation[test]
            || !settled.contains(&(suite[test].path.clone(), Some(file.to_owned())))
    });
}
