//! Detects a `run.yaml` that was cut short but is still valid YAML.

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};

use super::run::JUNIT_FILE;
use crate::model::record::{RunRecord, SuiteNode};

/// The start of each record that this runner or the TypeScript runner writes.
const GENERATED_PREFIX: &str = "# yaml-language-server:";

/// Both runners write the key `junit` after all results, so a record that has it is complete.
/// It is absent if `junit.xml` could not be written, and in merges of the TypeScript runner.
/// `has_junit_file` tells whether `junit.xml` exists beside the record.
pub fn check_complete(
    yaml: &str,
    record: &RunRecord,
    has_junit_file: impl FnOnce() -> bool,
) -> Result<()> {
    let junit = record.junit.as_deref().unwrap_or_default();
    let has_junit_key = junit == JUNIT_FILE || !JUNIT_FILE.starts_with(junit);
    if has_junit_key || !yaml.starts_with(GENERATED_PREFIX) {
        return Ok(());
    }
    ensure!(yaml.ends_with('\n'), "the record is truncated: its last line is incomplete");
    ensure!(!has_junit_file(), "the record is truncated: it ends before the key `junit`");
    match find_missing_test(record) {
        Some(path) => bail!("the record is truncated: `tests` has no entry for `{path}`"),
        None => Ok(()),
    }
}

/// A selected test without an entry.
fn find_missing_test(record: &RunRecord) -> Option<&str> {
    let recorded: HashSet<_> = record.tests.iter().map(|test| test.path.as_str()).collect();
    let root = record.suite.as_ref();
    let selects_root =
        matches!(&*record.selected, [only] if root.is_some_and(|it| it.path == *only));
    // A merge has `selected: []` also if one of its shards was empty.
    let is_whole_suite = record.merged.is_none()
        && (selects_root || record.selected.is_empty() && !recorded.is_empty());
    let nodes = root.filter(|_| is_whole_suite).into_iter().flat_map(SuiteNode::walk);
    // A part of a `split` that gets no file has no entry.
    let split_tests: HashSet<_> =
        record.tests.iter().filter_map(|test| Some(test.split.as_ref()?.test.as_str())).collect();
    let children = nodes.filter(|node| !split_tests.contains(node.path.as_str()));
    let paths = children.flat_map(|node| &node.children).map(|node| &node.path);
    paths.chain(&record.selected).map(String::as_str).find(|path| !recorded.contains(path))
}
