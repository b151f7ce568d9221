//! Whether a test or a case is healthy, flaky or broken, going by its newest results.

use std::cmp::Reverse;
use std::collections::HashMap;

use indexmap::IndexMap;
use serde::Serialize;

use super::catalog::{Catalog, Subject, Variants};
use super::run_set::{Point, RunSet};
use crate::model::record::Status;
use crate::store::cases;
use crate::store::run::file_in;

pub const SAMPLE_SIZE: usize = 20;
pub const MIN_RESULTS: usize = 10;
/// A quarter of the smallest sample.
const MIN_FLAKY_FAILURES: usize = MIN_RESULTS.div_ceil(4);

/// Ordered by how much it calls for attention.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    #[default]
    Unknown,
    Healthy,
    Flaky,
    Broken,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Healthy => "healthy",
            Self::Flaky => "flaky",
            Self::Broken => "broken",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Sample {
    /// `Passed` or `Failed`, newest first.
    pub results: Vec<Status>,
}

impl Sample {
    /// Results come newest first, so a retried pass is followed here by its failure.
    fn add(&mut self, status: Status, was_retried: bool) {
        if matches!(status, Status::Passed | Status::Failed) {
            self.results.push(status);
            self.results.extend(was_retried.then_some(Status::Failed));
            self.results.truncate(SAMPLE_SIZE);
        }
    }

    pub fn fails(&self) -> usize {
        self.results.iter().filter(|status| status.is_bad()).count()
    }

    pub fn verdict(&self) -> Verdict {
        match (self.results.len(), self.fails()) {
            (..MIN_RESULTS, _) => Verdict::Unknown,
            (all, fails) if 4 * fails > 3 * all => Verdict::Broken,
            (all, fails) if 4 * fails >= all => Verdict::Flaky,
            _ => Verdict::Healthy,
        }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Flaky {
    pub path: String,
    /// Present if this is about one case of the test.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub case: Option<String>,
    #[serde(skip_serializing_if = "Variants::is_empty")]
    pub variants: Variants,
    pub verdict: Verdict,
    pub occurrences: usize,
    pub passes: usize,
    pub fails: usize,
    pub flips: usize,
    pub last_status: Status,
    #[serde(skip)]
    pub sample: Sample,
}

impl Flaky {
    fn of((path, variants): Key, case: Option<&str>, sample: &Sample) -> Option<Self> {
        let (results, verdict) = (&sample.results, sample.verdict());
        (verdict >= Verdict::Flaky).then(|| Self {
            path: path.to_owned(),
            case: case.map(str::to_owned),
            variants: variants.clone(),
            verdict,
            occurrences: results.len(),
            passes: results.len() - sample.fails(),
            fails: sample.fails(),
            flips: results.windows(2).filter(|pair| pair[0] != pair[1]).count(),
            last_status: results[0],
            sample: sample.clone(),
        })
    }
}

/// What `runs --flaky` gives.
#[derive(Debug, Serialize)]
pub struct FlakyReport {
    pub considered: usize,
    pub flaky: Vec<Flaky>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cases: Vec<Flaky>,
    /// How many samples are large enough for a verdict.
    #[serde(skip)]
    pub judged: usize,
}

/// A path and its variants.
pub type Key<'a> = (&'a str, &'a Variants);

/// The samples of every test in some runs.
pub struct Samples<'a> {
    catalog: &'a Catalog,
    considered: usize,
    tests: IndexMap<Key<'a>, Sample>,
    /// Newest first. The shares of a `split` are together, as cases move between them.
    reports: HashMap<Key<'a>, Vec<Report<'a>>>,
}

struct Report<'a> {
    run: &'a str,
    file: &'a str,
    has_failure: bool,
}

impl<'a> Samples<'a> {
    pub fn of(runs: &RunSet<'a>) -> Self {
        let catalog = runs.catalog;
        let mut tests = IndexMap::<Key, Sample>::new();
        let mut place = |subject: &'a Subject| {
            let entry = tests.entry((&subject.path, &subject.variants));
            let position = entry.index();
            entry.or_default();
            position
        };
        let places: Vec<_> = catalog.subjects().iter().map(&mut place).collect();
        let mut reports = HashMap::<Key, Vec<Report>>::new();
        let mut report_counts = vec![0; places.len()];
        for Point { run, position, subject, outcome } in runs.distinct_results() {
            let number = outcome.subject as usize;
            if subject.is_group || outcome.cached {
                continue;
            }
            tests[places[number]].add(outcome.status, outcome.retried);
            if report_counts[number] < SAMPLE_SIZE
                && let Some(file) = run.case_files.get(&(position as u32))
            {
                report_counts[number] += 1;
                let path = subject.share.as_ref().map_or(&subject.path, |(test, _)| test);
                let report = Report { run: &run.id, file, has_failure: outcome.has_failed_case };
                reports.entry((path, &subject.variants)).or_default().push(report);
            }
        }
        tests.retain(|_, sample| !sample.results.is_empty());
        tests.sort_unstable_keys();
        Self { catalog, considered: runs.runs.len(), tests, reports }
    }

    /// By path. None is empty.
    pub fn iter(&self) -> impl Iterator<Item = (Key<'a>, &Sample)> {
        self.tests.iter().map(|(key, sample)| (*key, sample))
    }

    pub fn of_test(&self, path: &str, variants: &Variants) -> Sample {
        let found = self.tests.binary_search_by(|key, _| key.cmp(&(path, variants)));
        found.map_or_default(|position| self.tests[position].clone())
    }

    /// By title, the samples of a test's cases that failed lately. It reads their files.
    pub fn of_cases(&self, path: &str, variants: &Variants) -> HashMap<String, Sample> {
        let reports: &HashMap<Key, _> = &self.reports;
        let reports = reports.get(&(path, variants)).map_or(&[][..], Vec::as_slice);
        let read = |report: &Report| {
            let directory = self.catalog.history.run_directory(report.run);
            cases::read_file(file_in(&directory, report.file).as_deref())
        };
        let mut samples: HashMap<_, _> = (reports.iter().filter(|report| report.has_failure))
            .flat_map(|report| read(report).take_while(cases::Case::has_failed_once))
            .map(|case| (case.title(), Sample::default()))
            .collect();
        if !samples.is_empty() {
            for case in reports.iter().flat_map(read) {
                if let Some(sample) = samples.get_mut(&case.title()) {
                    sample.add(case.status, case.flaky);
                }
            }
        }
        samples
    }

    /// The flaky and the broken, the most changeable first.
    pub fn flaky(&self) -> FlakyReport {
        let mut flaky: Vec<_> =
            self.iter().filter_map(|(key, sample)| Flaky::of(key, None, sample)).collect();
        let mut cases = Vec::new();
        for (&key, reports) in &self.reports {
            if reports.iter().filter(|report| report.has_failure).count() >= MIN_FLAKY_FAILURES {
                let samples = self.of_cases(key.0, key.1);
                let judge = |(case, sample): (&String, _)| Flaky::of(key, Some(case), sample);
                cases.extend(samples.iter().filter_map(judge));
            }
        }
        for list in [&mut flaky, &mut cases] {
            list.sort_by_cached_key(|it| {
                (
                    Reverse((it.flips, it.fails)),
                    it.path.clone(),
                    it.case.clone(),
                    it.variants.clone(),
                )
            });
        }
        let judged = self.iter().filter(|(_, sample)| sample.verdict() != Verdict::Unknown).count();
        FlakyReport { considered: self.considered, flaky, cases, judged }
    }
}
