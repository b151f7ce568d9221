//! A run as pages show it, and the states that its tests can be in.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::site::lock;
use super::url;
use crate::analysis::catalog::{Catalog, Outcome};
use crate::analysis::explain::{Explanation, Limits};
use crate::model::record::{MergedRun, RunRecord, ServiceEntry, Status, TestEntry, Time};
use crate::store::run::Run;
use crate::text;

/// Ordered by how much it calls for attention, the most first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Failed,
    Aborted,
    Running,
    Tolerated,
    Retried,
    Waiting,
    Passed,
    Cached,
    Skipped,
    /// It is in the suite, but not in the run.
    Absent,
}

impl State {
    /// Its name in styles and addresses.
    pub fn key(self) -> &'static str {
        match self {
            Self::Failed => "failed",
            Self::Aborted => "aborted",
            Self::Running => "running",
            Self::Tolerated => "tolerated",
            Self::Retried => "retried",
            Self::Waiting => "waiting",
            Self::Passed => "passed",
            Self::Cached => "cached",
            Self::Skipped => "skipped",
            Self::Absent => "absent",
        }
    }

    pub fn words(self) -> &'static str {
        match self {
            Self::Retried => "passed on retry",
            Self::Absent => "not selected",
            _ => self.key(),
        }
    }

    pub fn is_bad(self) -> bool {
        matches!(self, Self::Failed | Self::Aborted | Self::Tolerated)
    }

    pub fn is_notable(self) -> bool {
        self <= Self::Retried
    }

    pub fn of(status: Status) -> Self {
        match status {
            Status::Failed => Self::Failed,
            Status::Aborted => Self::Aborted,
            Status::Passed => Self::Passed,
            Status::Skipped => Self::Skipped,
        }
    }

    pub fn of_outcome(outcome: &Outcome) -> Self {
        match Self::of(outcome.status) {
            Self::Passed if outcome.retried => Self::Retried,
            Self::Passed if outcome.cached => Self::Cached,
            state => state,
        }
    }
}

/// How many tests are in each state that occurs.
pub type StatusCounts = BTreeMap<State, usize>;

pub struct RunView {
    /// The folder's name.
    pub id: String,
    pub run: Run,
    pub is_live: bool,
    /// In a report, nothing leads out of the page.
    pub is_report: bool,
    pub tally: StatusCounts,
    explanation: Mutex<Option<Arc<Explanation>>>,
}

impl RunView {
    pub fn finished(id: String, run: Run) -> Self {
        Self::new(id, run, false)
    }

    pub fn live(id: String, mut run: Run) -> Self {
        let record = &mut run.record;
        record.duration_ms = Time::now().ms_since(record.started_at);
        for test in record.tests.iter_mut().filter(|test| test.is_unfinished()) {
            test.duration_ms =
                test.started_after_ms.map(|ms| record.duration_ms.saturating_sub(ms));
        }
        Self::new(id, run, true)
    }

    fn new(id: String, run: Run, is_live: bool) -> Self {
        let (tally, explanation) = Default::default();
        let mut shown = Self { id, run, is_live, is_report: false, tally, explanation };
        let mut tally = StatusCounts::new();
        shown.record().leaves().for_each(|it| *tally.entry(shown.state_of(it)).or_default() += 1);
        shown.tally = tally;
        shown
    }

    pub fn record(&self) -> &RunRecord {
        &self.run.record
    }

    pub fn state(&self) -> State {
        if self.is_live { State::Running } else { State::of(self.record().status) }
    }

    pub fn state_of(&self, test: &TestEntry) -> State {
        match State::of(test.status) {
            _ if self.is_live && test.is_unfinished() => {
                test.started_at.map_or(State::Waiting, |_| State::Running)
            }
            state if state.is_bad() && test.tolerated => State::Tolerated,
            State::Passed if test.is_flaky() => State::Retried,
            State::Passed if test.cached => State::Cached,
            state => state,
        }
    }

    pub fn service_state(&self, service: &ServiceEntry) -> State {
        match service.status.as_deref() {
            _ if service.has_failed() => State::Failed,
            Some("aborted") if self.is_live => State::Running,
            Some("aborted") => State::Aborted,
            _ => State::Passed,
        }
    }

    /// Why it failed, or else how it ended.
    pub fn service_words(&self, service: &ServiceEntry) -> String {
        match self.service_state(service) {
            State::Running => State::Running.words().to_owned(),
            _ => {
                text::plain(service.error.as_ref().or(service.status.as_ref()).map_or("", |it| it))
            }
        }
    }

    /// The real runs that it is merged of.
    pub fn legs(&self) -> Vec<&MergedRun> {
        let given = self.record().merged.iter().flat_map(|merged| &merged.runs);
        given.flat_map(MergedRun::flattened).collect()
    }

    pub fn missing_legs(&self) -> &[String] {
        self.record().missing().map_or(&[], |missing| &missing.legs)
    }

    /// Kept, since it reads the previous run.
    pub fn explanation(&self, catalog: &Catalog) -> Arc<Explanation> {
        let limits = Limits { failures: if self.is_report { 100 } else { 20 }, log_lines: 0 };
        let explain = || Arc::new(Explanation::of(catalog, &self.run, limits));
        lock(&self.explanation).get_or_insert_with(explain).clone()
    }

    pub fn forget_explanation(&self) {
        *lock(&self.explanation) = None;
    }

    /// The address, or in a report none.
    pub fn link(&self, address: String) -> String {
        if self.is_report { String::new() } else { address }
    }

    /// `rest` follows the run's own address.
    pub fn url(&self, rest: &str) -> String {
        self.link(url::run(&self.id) + rest)
    }

    pub fn test_url(&self, position: usize) -> String {
        let record = self.record();
        let exact = record.merged.is_some().then_some(position);
        self.link(url::result(&self.id, &record.tests[position].path, exact))
    }

    pub fn service_url(&self, position: usize) -> String {
        self.url(&format!("/services/{position}"))
    }

    pub fn file_url(&self, reference: &str) -> String {
        self.link(url::file(&self.id, reference))
    }
}
