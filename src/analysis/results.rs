//! Each test across runs: its totals, and its results one by one.

use std::collections::HashMap;

use indexmap::IndexSet;
use serde::Serialize;

use super::run_set::{Point, RunSet};
use super::verdict::{Sample, Samples, Verdict};
use crate::model::record::Status;

#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TestTotals {
    pub path: String,
    pub occurrences: usize,
    pub passes: usize,
    /// An aborted test has no result, and is not counted here.
    pub fails: usize,
    /// The worst in the newest run that has the test.
    pub last_status: Status,
    pub verdict: Verdict,
    #[serde(skip)]
    pub is_group: bool,
    #[serde(skip)]
    pub last_duration_ms: Option<u32>,
    /// Of the variants that fare worst.
    #[serde(skip)]
    pub sample: Sample,
}

/// Every path of `runs`, in the order met.
pub fn totals(runs: &RunSet) -> Vec<TestTotals> {
    let mut paths = IndexSet::new();
    let subjects = runs.catalog.subjects().iter();
    let path_numbers: Vec<_> =
        subjects.map(|subject| paths.insert_full(&*subject.path).0).collect();
    // For each path: its index in `tests`, and the age of the newest run that has it.
    let mut slots = vec![None; paths.len()];
    let mut tests = Vec::new();
    for (age, run) in runs.runs.iter().enumerate() {
        for Point { subject, outcome, .. } in runs.results_of(run) {
            let slot = &mut slots[path_numbers[outcome.subject as usize]];
            let (index, newest_age) = *slot.get_or_insert_with(|| {
                tests.push(TestTotals {
                    path: subject.path.clone(),
                    is_group: subject.is_group,
                    last_status: outcome.status,
                    last_duration_ms: outcome.duration_ms,
                    ..TestTotals::default()
                });
                (tests.len() - 1, age)
            });
            if newest_age == age {
                tests[index].last_status = tests[index].last_status.max(outcome.status);
            }
        }
    }
    for Point { outcome, .. } in runs.distinct_results() {
        if let Some((index, _)) = slots[path_numbers[outcome.subject as usize]] {
            let test = &mut tests[index];
            test.occurrences += 1;
            test.passes += usize::from(outcome.status == Status::Passed);
            test.fails += usize::from(outcome.status == Status::Failed);
        }
    }
    let samples = Samples::of(runs);
    let mut worst = HashMap::<&str, &Sample>::new();
    let weight = |sample: &&Sample| (sample.verdict(), sample.fails());
    for ((path, _), sample) in samples.iter() {
        let known = worst.entry(path).or_insert(sample);
        *known = std::cmp::max_by_key(sample, *known, weight);
    }
    for test in &mut tests {
        if let Some(&sample) = worst.get(&*test.path) {
            (test.verdict, test.sample) = (sample.verdict(), sample.clone());
        }
    }
    tests
}

/// The results of `path` in `runs`, newest first.
pub fn history<'a>(runs: &RunSet<'a>, path: &str) -> Vec<Point<'a>> {
    let subjects = runs.catalog.subjects().iter();
    let has_path: Vec<_> = subjects.map(|subject| subject.path == path).collect();
    runs.distinct_results().filter(|point| has_path[point.outcome.subject as usize]).collect()
}
