//! What recorded runs say about how long each test takes.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;

use super::catalog::{Catalog, Outcome};
use super::split;
use crate::model::record::Status;
use crate::plan::timings::{Timings, median};
use crate::store::run::Run;

const RECENT_RESULTS: usize = 5;

/// The real duration of each leaf, or of each of its files.
pub fn of_run(run: &Run) -> Timings {
    DurationSamples::from_newest(run).timings()
}

/// The medians of recent real durations. Only the records that can add one are read.
pub fn of_history(catalog: &Catalog) -> Result<Timings> {
    let Some((newest, older)) = catalog.runs.split_first() else { return Ok(Timings::default()) };
    let mut measured = DurationSamples::from_newest(&catalog.load(newest)?);
    for run in older {
        if run.outcomes.iter().any(|outcome| measured.may_use(catalog, outcome))
            && let Some(run) = catalog.history.open(&run.id)?
        {
            measured.add(&run);
        }
    }
    Ok(measured.timings())
}

#[derive(Default)]
struct DurationSamples {
    /// The paths of the newest run's suite.
    current: Option<HashSet<String>>,
    tests: Table,
    files: HashMap<String, Table>,
    /// The runs that measured something, numbered as they were met.
    origins: HashMap<String, usize>,
}

impl DurationSamples {
    fn from_newest(run: &Run) -> Self {
        let suite = run.record.suite.as_ref();
        let current = suite.map(|suite| suite.walk().map(|node| node.path.clone()).collect());
        let mut measured = Self { current, ..Self::default() };
        measured.add(run);
        measured
    }

    fn is_current(&self, path: &str) -> bool {
        self.current.as_ref().is_none_or(|paths| paths.contains(path))
    }

    fn may_use(&self, catalog: &Catalog, outcome: &Outcome) -> bool {
        let subject = catalog.subject(outcome);
        let is_timed = outcome.duration_ms.is_some() && is_real(outcome.status, outcome.cached);
        if !is_timed || subject.is_group {
            return false;
        }
        match &subject.share {
            // Only the record says which files it had.
            Some((test, _)) => self.is_current(test),
            None => {
                self.is_current(&subject.path) && wants(&self.tests, &subject.path, outcome.status)
            }
        }
    }

    /// Runs come newest first.
    fn add(&mut self, run: &Run) {
        for leaf in run.record.leaves().filter(|leaf| is_real(leaf.status, leaf.cached)) {
            let Some(duration) = leaf.duration_ms else { continue };
            // A leg's results are in its merge too.
            let origin = leaf.origin.as_ref().unwrap_or(&run.record.id);
            let next = self.origins.len();
            let origin = *self.origins.entry(origin.clone()).or_insert(next);
            match &leaf.split {
                Some(share) if self.is_current(&share.test) => {
                    let table = self.files.entry(share.test.clone()).or_default();
                    // Spares reading the cases of a long history.
                    if share.files.iter().any(|file| wants(table, file, leaf.status)) {
                        let durations = split::durations(run, leaf, &share.files);
                        for (file, ms) in share.files.iter().zip(durations) {
                            table.entry(file.clone()).or_default().add(leaf.status, origin, ms);
                        }
                    }
                }
                None if self.is_current(&leaf.path) => {
                    let samples = self.tests.entry(leaf.path.clone()).or_default();
                    samples.add(leaf.status, origin, duration);
                }
                _ => {}
            }
        }
    }

    fn timings(self) -> Timings {
        let files = self.files.into_iter().map(|(test, table)| (test, typical(table)));
        Timings { tests: typical(self.tests), files: files.collect() }
    }
}

fn is_real(status: Status, cached: bool) -> bool {
    !cached && matches!(status, Status::Passed | Status::Failed)
}

type Table = HashMap<String, Samples>;

fn wants(table: &Table, name: &str, status: Status) -> bool {
    table.get(name).is_none_or(|samples| samples.wants(status))
}

fn typical(table: Table) -> BTreeMap<String, u32> {
    let typical = |of: Samples| median(of.durations.into_iter().map(|(_, ms)| ms));
    table.into_iter().filter_map(|(name, of)| Some((name, typical(of)?))).collect()
}

/// Durations, each with the run that measured it. A failure often ends early, so it counts
/// only for want of a pass.
#[derive(Default)]
struct Samples {
    durations: Vec<(usize, u32)>,
    are_passes: bool,
}

impl Samples {
    fn wants(&self, status: Status) -> bool {
        match (status == Status::Passed, self.are_passes) {
            (true, false) => true,
            (false, true) => false,
            _ => self.durations.len() < RECENT_RESULTS,
        }
    }

    fn add(&mut self, status: Status, origin: usize, milliseconds: u64) {
        if !self.wants(status) {
            return;
        }
        if status == Status::Passed && !self.are_passes {
            *self = Self { durations: Vec::new(), are_passes: true };
        }
        self.durations.retain(|(other, _)| *other != origin);
        self.durations.push((origin, milliseconds.try_into().unwrap_or(u32::MAX)));
    }
}
