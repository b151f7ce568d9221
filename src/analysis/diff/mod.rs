//! The comparison of two runs, down to the cases. Every view shows its `changes`.

mod cases;
mod earlier;
mod entries;
mod legs;

use std::borrow::Borrow;
use std::collections::HashSet;

use indexmap::IndexMap;
use serde::Serialize;

use super::catalog::Catalog;
use crate::model::record::{Pairs, in_brackets};
use crate::store::run::Run;

/// In display order, the most severe first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum ChangeKind {
    NewlyFailed,
    NewlyFailedCase,
    StillFailing,
    /// It has a result in the older run only, and is still part of the suite.
    NotRun,
    Removed,
    RemovedCase,
    NewlySkipped,
    NewlySkippedCase,
    Fixed,
    FixedCase,
    Added,
    Slower,
    Faster,
}

impl ChangeKind {
    pub fn title(self) -> &'static str {
        match self {
            Self::NewlyFailed => "Newly failed",
            Self::NewlyFailedCase => "Newly failed cases",
            Self::StillFailing => "Still failing",
            Self::NotRun => "Not run",
            Self::Removed => "Removed",
            Self::RemovedCase => "Removed cases",
            Self::NewlySkipped => "Newly skipped",
            Self::NewlySkippedCase => "Newly skipped cases",
            Self::Fixed => "Fixed",
            Self::FixedCase => "Fixed cases",
            Self::Added => "Added",
            Self::Slower => "Slower",
            Self::Faster => "Faster",
        }
    }
}

/// The change of one test or case on one leg.
#[derive(Clone, Debug)]
pub struct Change {
    pub kind: ChangeKind,
    pub path: String,
    /// The variants of the leg, without `shard`; empty outside a merged run.
    pub variants: Pairs,
    pub case: Option<String>,
    /// The index in the newer record's `tests`, if it has the test.
    pub newer_index: Option<usize>,
    /// Such as the error, or why the test did not run. May be empty.
    pub detail: String,
    /// The older and the newer duration of a `Slower` or `Faster` test.
    durations_ms: Option<(u64, u64)>,
    /// A group that only repeats the results of its tests. The JSON lists it; views do not.
    is_derived: bool,
    /// It is `NewlyFailed`, but the older run did not run what fails.
    lacks_older_result: bool,
}

impl Change {
    /// The path, the variants and the case.
    pub fn title(&self) -> String {
        let case = self.case.as_ref().map_or_default(|case| format!(" › {case}"));
        format!("{}{}{case}", self.path, in_brackets(&self.variants))
    }
}

/// A path is in at most one list of paths: the most severe that applies to any of its legs.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Diff {
    pub base: String,
    pub compare: String,
    #[serde(flatten)]
    pub results: ResultChanges,
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub durations: Vec<DurationChange>,
    /// Sorted by kind, then in record order.
    #[serde(skip)]
    pub changes: Vec<Change>,
}

/// The changes of tests that both suites have.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResultChanges {
    pub newly_failed: Vec<String>,
    pub fixed: Vec<String>,
    pub still_failing: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub not_run: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub newly_skipped: Vec<String>,
    #[serde(skip_serializing_if = "CaseChanges::is_empty")]
    pub cases: CaseChanges,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DurationChange {
    pub path: String,
    pub from_ms: u64,
    pub to_ms: u64,
}

#[derive(Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CaseChanges {
    /// Includes new cases that fail.
    pub newly_failed: Vec<CaseName>,
    pub fixed: Vec<CaseName>,
    pub newly_skipped: Vec<CaseName>,
    pub removed: Vec<CaseName>,
}

#[derive(Debug, PartialEq, Serialize)]
pub struct CaseName {
    pub path: String,
    pub case: String,
}

impl CaseChanges {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

impl Diff {
    /// `open_catalog` is called only if `older` has no result for a test that fails in `newer`.
    pub fn of<C: Borrow<Catalog>>(
        older: &Run,
        newer: &Run,
        open_catalog: impl FnOnce() -> Option<C>,
    ) -> Self {
        let mut changes = entries::compare_tests(older, newer);
        changes.extend(cases::compare_cases(older, newer));
        if changes.iter().any(|change| change.lacks_older_result)
            && let Some(catalog) = open_catalog()
        {
            earlier::reclassify_failures(&mut changes, catalog.borrow(), older, newer);
        }
        let mut diff = Self {
            base: older.record.id.clone(),
            compare: newer.record.id.clone(),
            ..Self::default()
        };
        let mut most_severe = IndexMap::new();
        for change in &changes {
            let known: &mut &Change =
                most_severe.entry((&change.path, &change.case)).or_insert(change);
            *known = std::cmp::min_by_key(*known, change, |change| change.kind);
        }
        most_severe.values().for_each(|change| diff.add_to_list(change));
        changes.retain(|change| !change.is_derived);
        changes.sort_by_key(|change| change.kind);
        // An added or removed test is one change, however many legs have it.
        let mut listed = HashSet::new();
        changes.retain(|change| {
            !matches!(change.kind, ChangeKind::Added | ChangeKind::Removed)
                || listed.insert(change.path.clone())
        });
        Self { changes, ..diff }
    }

    /// Compares `run` with its baseline. `None` if it has none that can be read.
    pub fn from_baseline(catalog: &Catalog, run: &Run) -> Option<Self> {
        let baseline = catalog.load(catalog.find_baseline(&run.record)?).ok()?;
        Some(Self::of(&baseline, run, || Some(catalog)))
    }

    fn add_to_list(&mut self, change: &Change) {
        let (path, results) = (change.path.clone(), &mut self.results);
        let case =
            || CaseName { path: path.clone(), case: change.case.clone().unwrap_or_default() };
        match change.kind {
            ChangeKind::NewlyFailed => results.newly_failed.push(path),
            ChangeKind::StillFailing => results.still_failing.push(path),
            ChangeKind::NotRun => results.not_run.push(path),
            ChangeKind::NewlySkipped => results.newly_skipped.push(path),
            ChangeKind::Fixed => results.fixed.push(path),
            ChangeKind::Added => self.added.push(path),
            ChangeKind::Removed => self.removed.push(path),
            ChangeKind::NewlyFailedCase => results.cases.newly_failed.push(case()),
            ChangeKind::RemovedCase => results.cases.removed.push(case()),
            ChangeKind::NewlySkippedCase => results.cases.newly_skipped.push(case()),
            ChangeKind::FixedCase => results.cases.fixed.push(case()),
            ChangeKind::Slower | ChangeKind::Faster => {
                let describe = |(from_ms, to_ms)| DurationChange { path, from_ms, to_ms };
                self.durations.extend(change.durations_ms.map(describe));
            }
        }
    }
}

/// Groups `changes`, which are sorted by kind.
pub fn group_by_kind(changes: &[Change]) -> impl Iterator<Item = (ChangeKind, &[Change])> {
    changes.chunk_by(|a, b| a.kind == b.kind).map(|group| (group[0].kind, group))
}
