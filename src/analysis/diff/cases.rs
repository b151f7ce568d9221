//! Classifies the change of each case.

use indexmap::IndexMap;

use super::legs::{has_partial_files, pair_entries};
use super::{Change, ChangeKind};
use crate::model::record::{RunRecord, Status, TestEntry, without_shard};
use crate::store::cases;
use crate::store::run::Run;

pub fn compare_cases(older: &Run, newer: &Run) -> Vec<Change> {
    let mut changes = Vec::new();
    if older.record.tests.iter().chain(&newer.record.tests).all(|test| test.cases.is_none()) {
        return changes;
    }
    let pairs = pair_entries(&older.record, &newer.record);
    let groups = newer.record.group_paths();
    for ((path, _), mut pair) in pairs {
        // The group of a `split` with `parts` has the path under which their cases are compared.
        pair.newer.retain(|test| !groups.contains(test.path.as_str()));
        let Some(first) = pair.newer.first().filter(|_| !pair.older.is_empty()) else { continue };
        let (before, after) =
            (read_statuses(older, &pair.older), read_statuses(newer, &pair.newer));
        // The cases of a test that did not pass and left no report are unknown.
        if before.is_empty() && pair.older.iter().any(|test| test.status != Status::Passed) {
            continue;
        }
        let mut add_change = |kind, case: &String| {
            changes.push(Change {
                kind,
                path: path.to_owned(),
                variants: without_shard(&first.variants),
                case: Some(case.clone()),
                newer_index: (newer.record.tests.element_offset(first))
                    .filter(|_| first.path == path),
                detail: String::new(),
                durations_ms: None,
                is_derived: false,
                lacks_older_result: false,
            });
        };
        for (case, &status) in &after {
            match (before.get(case), status) {
                (Some(earlier), _) if *earlier == status => {}
                (_, Status::Failed) => add_change(ChangeKind::NewlyFailedCase, case),
                (Some(_), Status::Skipped) => add_change(ChangeKind::NewlySkippedCase, case),
                (Some(Status::Failed), _) => add_change(ChangeKind::FixedCase, case),
                _ => {}
            }
        }
        if pair.newer.iter().all(|test| has_all_cases(&newer.record, test)) {
            let removed = before.keys().filter(|case| !after.contains_key(*case));
            removed.for_each(|case| add_change(ChangeKind::RemovedCase, case));
        }
    }
    changes
}

/// Whether a case that the report of `test` lacks is removed, rather than not run.
fn has_all_cases(record: &RunRecord, test: &TestEntry) -> bool {
    let is_complete = match &test.cases {
        Some(cases) => !cases.incomplete && test.status != Status::Aborted,
        None => test.status == Status::Passed && !test.cached,
    };
    is_complete && !has_partial_files(record, test)
}

/// By title, the worst status among `tests`.
fn read_statuses(run: &Run, tests: &[&TestEntry]) -> IndexMap<String, Status> {
    let mut statuses = IndexMap::new();
    for case in tests.iter().flat_map(|test| cases::read(run, test)) {
        let worst = statuses.entry(case.title()).or_insert(case.status);
        *worst = case.status.max(*worst);
    }
    statuses
}
