//! Reclassifies a failure by earlier runs, if the older of two runs has no result for its test.

use std::collections::{HashMap, HashSet};

use super::{Change, ChangeKind, cases, entries};
use crate::analysis::catalog::{Catalog, Outcome};
use crate::model::ancestry::Ancestry;
use crate::model::record::Status;
use crate::store::run::Run;

/// A test on one leg.
type TestKey = (String, Vec<(String, String)>);

fn get_key(change: &Change) -> TestKey {
    (change.path.clone(), change.variants.clone().into_iter().collect())
}

/// Turns `NewlyFailed` into `StillFailing` where the newest result before `older` is a failure.
pub fn reclassify_failures(changes: &mut Vec<Change>, catalog: &Catalog, older: &Run, newer: &Run) {
    let mut unresolved: HashMap<_, _> = (changes.iter().enumerate())
        .filter(|(_, change)| change.lacks_older_result && !change.is_derived)
        .map(|(index, change)| (get_key(change), index))
        .collect();
    let (mut reclassified, mut case_changes) = (HashSet::new(), Vec::new());
    for summary in catalog.list_comparable_runs(&older.record) {
        let paths: HashSet<_> = unresolved.keys().map(|(path, _)| path.as_str()).collect();
        let is_relevant = |outcome: &Outcome| {
            matches!(outcome.status, Status::Passed | Status::Failed)
                && paths.contains(catalog.subject(outcome).path.as_str())
        };
        if paths.is_empty() || !summary.outcomes.iter().any(is_relevant) {
            continue;
        }
        let Ok(earlier) = catalog.load(summary) else { continue };
        let mut still_failing = HashSet::new();
        for change in entries::compare_tests(&earlier, newer) {
            if !change.lacks_older_result
                && let Some(index) = unresolved.remove(&get_key(&change))
                && change.kind == ChangeKind::StillFailing
            {
                still_failing.insert(get_key(&change));
                let detail = format!("{}; also failed in run {}", change.detail, summary.id);
                changes[index] = Change { detail, ..change };
            }
        }
        if !still_failing.is_empty() {
            let compared = cases::compare_cases(&earlier, newer).into_iter();
            case_changes.extend(compared.filter(|change| still_failing.contains(&get_key(change))));
        }
        reclassified.extend(still_failing);
    }
    changes.retain(|change| change.case.is_none() || !reclassified.contains(&get_key(change)));
    changes.extend(case_changes);

    // A group that only repeats these failures is not newly failed either.
    let ancestry = Ancestry::among(&newer.record.tests);
    let mut groups: HashSet<_> =
        reclassified.iter().flat_map(|(path, _)| ancestry.of(path)).map(str::to_owned).collect();
    let new_failures =
        changes.iter().filter(|it| it.kind == ChangeKind::NewlyFailed && !it.is_derived);
    for group in new_failures.flat_map(|change| ancestry.of(&change.path)) {
        groups.remove(group);
    }
    for change in changes.iter_mut().filter(|change| change.kind == ChangeKind::NewlyFailed) {
        if change.is_derived && groups.contains(&change.path) {
            change.kind = ChangeKind::StillFailing;
        }
    }
}
