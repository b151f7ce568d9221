//! Classifies the change of each test. Only a pass or a failure counts as a result.

use std::collections::{HashMap, HashSet};

use super::legs::{EntryPair, has_partial_files, pair_entries};
use super::{Change, ChangeKind};
use crate::analysis::catalog::Variants;
use crate::analysis::{lookup, split};
use crate::model::ancestry::Ancestry;
use crate::model::record::{RunRecord, Status, SuiteNode, TestEntry, without_shard};
use crate::store::run::Run;
use crate::text;

/// A duration change must exceed both this and a fifth of the older duration.
const MIN_DURATION_CHANGE_MS: u64 = 100;

/// Among the entries of one test on one leg, the greatest state represents the test.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ResultState {
    NotSelected,
    Skipped,
    Passed,
    Blocked,
    Aborted,
    Failed,
}

impl ResultState {
    fn from_entry(test: Option<&TestEntry>) -> Self {
        test.map_or(Self::NotSelected, |test| match test.status {
            Status::Failed => Self::Failed,
            Status::Aborted => Self::Aborted,
            Status::Passed => Self::Passed,
            Status::Skipped if test.blocked => Self::Blocked,
            Status::Skipped => Self::Skipped,
        })
    }

    fn description(self) -> &'static str {
        match self {
            Self::NotSelected => "not selected",
            Self::Skipped => "skipped",
            Self::Passed => "passed",
            Self::Blocked => "blocked by a failure",
            Self::Aborted => "aborted",
            Self::Failed => "failed",
        }
    }
}

/// Lookup tables for one record.
struct RecordIndex<'a> {
    /// `None` if the record has no `suite` and is filtered, so that any path may exist.
    known_paths: Option<HashSet<&'a str>>,
    groups: HashSet<&'a str>,
    /// The groups that have a failed descendant.
    failed_ancestors: HashSet<&'a str>,
}

impl<'a> RecordIndex<'a> {
    fn new(record: &'a RunRecord) -> Self {
        let nodes = record.suite.iter().flat_map(SuiteNode::walk).map(|node| node.path.as_str());
        let entries = record.tests.iter().map(|test| test.path.as_str());
        let is_known = record.suite.is_some() || record.selected.is_empty();
        let ancestry = Ancestry::among(&record.tests);
        let failed = record.tests.iter().filter(|test| test.status == Status::Failed);
        Self {
            known_paths: is_known.then(|| nodes.chain(entries).collect()),
            groups: record.group_paths(),
            failed_ancestors: failed.flat_map(|test| ancestry.of(&test.path)).collect(),
        }
    }

    fn lacks_test(&self, path: &str) -> bool {
        self.known_paths.as_ref().is_some_and(|paths| !paths.contains(path))
    }

    /// The TypeScript runner records no `error`, so a group's own failure shows only this way.
    fn has_own_failure(&self, test: Option<&TestEntry>) -> bool {
        test.is_some_and(|test| {
            test.status == Status::Failed
                && (test.error.is_some() || !self.failed_ancestors.contains(test.path.as_str()))
        })
    }
}

/// By the path of a `split` test and the leg: the newer run's files, and whether each passed.
type FileResults<'a> = HashMap<(&'a str, &'a Variants), HashMap<&'a str, bool>>;

pub fn compare_tests(older: &Run, newer: &Run) -> Vec<Change> {
    // The parts of a `split` are one test, because a file can move between them.
    let pairs = pair_entries(&older.record, &newer.record);
    let (older_index, newer_index) =
        (RecordIndex::new(&older.record), RecordIndex::new(&newer.record));
    let mut file_results = FileResults::new();
    for ((_, variants), pair) in &pairs {
        for (test, share) in pair.newer.iter().filter_map(|it| Some((it, it.split.as_ref()?))) {
            let results = share.files.iter().map(|file| (&**file, test.status == Status::Passed));
            file_results.entry((&share.test, variants)).or_default().extend(results);
        }
    }
    let ancestry = Ancestry::among(&older.record.tests);
    let mut unverified_groups = HashSet::new();
    let mut changes = Vec::new();
    // Children first: a group is not fixed while a failed descendant has not run again.
    let mut pairs: Vec<_> = pairs.iter().enumerate().collect();
    pairs.sort_by_key(|(_, ((path, _), _))| std::cmp::Reverse(path.len()));
    for (order, ((path, variants), pair)) in pairs {
        let (before, after) = (find_worst(&pair.older), find_worst(&pair.newer));
        let states = (ResultState::from_entry(before), ResultState::from_entry(after));
        let is_verified = || {
            !unverified_groups.contains(&(*path, variants))
                && has_rerun_failed_files(older, &newer.record, pair, variants, &file_results)
        };
        let durations_ms =
            before.zip(after).filter(|_| has_same_files(pair)).and_then(find_duration_change);
        let kind = match states {
            _ if older_index.lacks_test(path) => ChangeKind::Added,
            _ if newer_index.lacks_test(path) => ChangeKind::Removed,
            (ResultState::Failed, ResultState::Failed) => ChangeKind::StillFailing,
            (_, ResultState::Failed) => ChangeKind::NewlyFailed,
            (ResultState::Failed, ResultState::Passed) if is_verified() => ChangeKind::Fixed,
            (ResultState::Passed, ResultState::Skipped) => ChangeKind::NewlySkipped,
            (ResultState::Passed, ResultState::Passed) => match durations_ms {
                Some((from_ms, to_ms)) if to_ms > from_ms => ChangeKind::Slower,
                Some(_) => ChangeKind::Faster,
                None => continue,
            },
            (ResultState::Passed | ResultState::Failed, _) => ChangeKind::NotRun,
            _ => continue,
        };
        if kind == ChangeKind::NotRun && states.0 == ResultState::Failed {
            unverified_groups.extend(ancestry.of(path).map(|group| (group, variants)));
        }
        let groups = if after.is_some() { &newer_index.groups } else { &older_index.groups };
        let has_own_failure = match kind {
            ChangeKind::NewlyFailed | ChangeKind::StillFailing | ChangeKind::Added => {
                newer_index.has_own_failure(after)
            }
            _ => older_index.has_own_failure(before),
        };
        let change = Change {
            kind,
            path: (*path).to_owned(),
            variants: after.or(before).map_or_default(|test| without_shard(&test.variants)),
            case: None,
            newer_index: after.and_then(|test| newer.record.tests.element_offset(test)),
            detail: describe_change(kind, states, after, durations_ms),
            durations_ms,
            is_derived: groups.contains(path)
                && !has_own_failure
                && !pair.older.iter().chain(&pair.newer).any(|test| test.split.is_some()),
            lacks_older_result: kind == ChangeKind::NewlyFailed
                && (states.0 != ResultState::Passed
                    || !has_passed_failed_files(&older.record, newer, pair)),
        };
        changes.push((order, change));
    }
    changes.sort_by_key(|(order, _)| *order);
    changes.into_iter().map(|(_, change)| change).collect()
}

/// Among the entries with the greatest state, the first with an `error`, else the first.
fn find_worst<'a>(entries: &[&'a TestEntry]) -> Option<&'a TestEntry> {
    entries
        .iter()
        .copied()
        .rev()
        .max_by_key(|test| (ResultState::from_entry(Some(test)), test.error.is_some()))
}

/// Whether each failed file of a `split` has passed in `newer`, or no longer exists.
fn has_rerun_failed_files(
    older: &Run,
    newer: &RunRecord,
    pair: &EntryPair,
    variants: &Variants,
    file_results: &FileResults,
) -> bool {
    let has_all_files = !pair.newer.iter().any(|test| has_partial_files(newer, test));
    pair.older.iter().filter(|test| test.status == Status::Failed).all(|test| {
        let Some(share) = &test.split else { return true };
        let results = file_results.get(&(lookup::case_owner(test), variants));
        let has_passed = |file| results?.get(file).copied();
        let failed_files = split::unfinished(older, test, &share.files);
        failed_files.into_iter().all(|file| has_passed(file).unwrap_or(has_all_files))
    })
}

fn list_files<'a>(entries: &[&'a TestEntry]) -> HashSet<&'a str> {
    let shares = entries.iter().filter_map(|test| test.split.as_ref());
    shares.flat_map(|share| &share.files).map(String::as_str).collect()
}

/// Whether the older pass of a `split` covers the files that fail in `newer`.
fn has_passed_failed_files(older: &RunRecord, newer: &Run, pair: &EntryPair) -> bool {
    if !pair.older.iter().any(|test| has_partial_files(older, test)) {
        return true;
    }
    let passed_files = list_files(&pair.older);
    pair.newer.iter().filter(|test| test.status == Status::Failed).all(|test| {
        let Some(share) = &test.split else { return true };
        split::unfinished(newer, test, &share.files).iter().all(|file| passed_files.contains(file))
    })
}

/// Whether both runs executed the same files, so that their durations are comparable.
fn has_same_files(pair: &EntryPair) -> bool {
    let is_cached_part = |test: &&TestEntry| test.cached && test.split.is_some();
    list_files(&pair.older) == list_files(&pair.newer)
        && !pair.older.iter().chain(&pair.newer).any(is_cached_part)
}

/// Only two executions of the same files are comparable; a cache hit is no execution.
fn find_duration_change((before, after): (&TestEntry, &TestEntry)) -> Option<(u64, u64)> {
    let get_duration = |test: &TestEntry| {
        test.duration_ms.filter(|_| test.status == Status::Passed && !test.cached)
    };
    let (from_ms, to_ms) = (get_duration(before)?, get_duration(after)?);
    let change_ms = from_ms.abs_diff(to_ms);
    let is_notable = change_ms > MIN_DURATION_CHANGE_MS && change_ms.saturating_mul(5) > from_ms;
    (is_notable && before.split == after.split).then_some((from_ms, to_ms))
}

fn describe_change(
    kind: ChangeKind,
    (before, after): (ResultState, ResultState),
    test: Option<&TestEntry>,
    durations_ms: Option<(u64, u64)>,
) -> String {
    let result = test.and_then(|test| test.error.as_deref()).unwrap_or(after.description());
    let reason = match after {
        ResultState::Passed => "only partly run",
        _ => after.description(),
    };
    match kind {
        ChangeKind::NewlyFailed if before != ResultState::Passed => {
            format!("{result}; {} before", before.description())
        }
        ChangeKind::NewlyFailed | ChangeKind::StillFailing => result.to_owned(),
        ChangeKind::Added if after != ResultState::Passed => result.to_owned(),
        ChangeKind::NotRun if before == ResultState::Failed => format!("{reason}; failed before"),
        ChangeKind::NotRun => reason.to_owned(),
        ChangeKind::NewlySkipped => test.and_then(|test| test.reason.clone()).unwrap_or_default(),
        _ => durations_ms.map_or_default(|(from_ms, to_ms)| {
            format!("{} → {}", text::millis(from_ms), text::millis(to_ms))
        }),
    }
}
