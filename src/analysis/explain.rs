//! Why a run is red: what failed, what it said, and whether that is news.

use indexmap::IndexMap;
use serde::Serialize;

use super::catalog::{Catalog, sample_variants};
use super::diff::{Change, ChangeKind, Diff, ResultChanges};
use super::lookup;
use super::rerun_command::RerunCommand;
use super::run_set::RunSet;
use super::verdict::{Sample, Samples, Verdict};
use crate::model::record::{
    Analysis, MergedRun, Missing, Pairs, RunRecord, Status, TestEntry, Time, count_statuses,
    without_shard,
};
use crate::store::cases::{self, Case};
use crate::store::run::Run;
use crate::text;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Of tests, of services, and of each test's cases.
    pub failures: usize,
    pub log_lines: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { failures: 10, log_lines: 20 }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub run: Heading,
    pub counts: IndexMap<Status, usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub analysis: Option<Analysis>,
    /// What an incomplete merge lacks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<Missing>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_services: Vec<FailedService>,
    pub failures: Vec<Failure>,
    pub omitted_failures: usize,
    /// Earlier attempts of a merge's legs, which failed and no longer count.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub superseded: Vec<MergedRun>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<Previous>,
}

/// What names a run in an answer about it.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Heading {
    pub id: String,
    pub started_at: Time,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    #[serde(skip_serializing_if = "Pairs::is_empty")]
    pub variants: Pairs,
    #[serde(skip_serializing_if = "Pairs::is_empty")]
    pub labels: Pairs,
}

impl Heading {
    pub fn of(record: &RunRecord) -> Self {
        Self {
            id: record.id.clone(),
            started_at: record.started_at,
            status: record.status,
            duration_ms: Some(record.duration_ms),
            machine: record.machine.clone(),
            variants: record.variants.clone(),
            labels: record.labels.clone(),
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// In the record's `tests`.
    #[serde(skip)]
    pub position: usize,
    pub path: String,
    /// The path in a comparison: for a part, that of its `split` test.
    #[serde(skip)]
    pub compared_path: String,
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_ms: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Pairs::is_empty")]
    pub variants: Pairs,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub group: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tolerated: bool,
    /// Runs this test again.
    pub command: String,
    #[serde(flatten)]
    pub standing: FlakinessStats,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub cases: Vec<FailedCase>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub omitted_cases: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_tail: Option<String>,
}

/// How a test or a case has fared lately.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FlakinessStats {
    pub verdict: Verdict,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recent_results: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recent_failures: Option<usize>,
}

impl FlakinessStats {
    pub fn of(sample: &Sample) -> Self {
        let recent_results = Some(sample.results.len()).filter(|results| *results > 0);
        let recent_failures = recent_results.map(|_| sample.fails());
        Self { verdict: sample.verdict(), recent_results, recent_failures }
    }
}

#[derive(Debug, Serialize)]
pub struct FailedCase {
    #[serde(flatten)]
    pub case: Case,
    #[serde(flatten)]
    pub standing: FlakinessStats,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct FailedService {
    /// In the record's `services`.
    #[serde(skip)]
    pub position: usize,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(skip_serializing_if = "Pairs::is_empty")]
    pub variants: Pairs,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log_tail: Option<String>,
}

/// The comparison with the baseline.
#[derive(Debug, Serialize)]
pub struct Previous {
    pub id: String,
    #[serde(flatten)]
    pub results: ResultChanges,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub removed: Vec<String>,
    #[serde(skip)]
    pub changes: Vec<Change>,
}

impl Previous {
    fn from_diff(Diff { base: id, results, removed, changes, .. }: Diff) -> Self {
        Self { id, results, removed, changes }
    }

    /// How the test of `failure` changed on its leg. `None` for a test that was aborted.
    pub fn find_change(&self, failure: &Failure) -> Option<ChangeKind> {
        let variants = without_shard(&failure.variants);
        let is_same_test = |change: &&Change| {
            change.case.is_none()
                && change.path == failure.compared_path
                && change.variants == variants
        };
        let change = self.changes.iter().find(is_same_test)?;
        (failure.status == Status::Failed).then_some(change.kind)
    }
}

impl Explanation {
    pub fn of(catalog: &Catalog, run: &Run, limits: Limits) -> Self {
        let record = &run.record;
        let groups = record.group_paths();
        let is_group = |test: &TestEntry| groups.contains(&*test.path);
        let mut bad: Vec<_> =
            record.tests.iter().enumerate().filter(|(_, test)| test.status.is_bad()).collect();
        // Causes go before what they cancelled, so that the limit does not cut them off.
        bad.sort_by_key(|(_, test)| {
            let is_echo = is_group(test) && test.error.is_none();
            (is_group(test), is_echo, test.tolerated, test.status != Status::Failed)
        });
        let samples = Samples::of(&RunSet::all(catalog));
        let failure = |&(position, test): &(usize, &TestEntry)| {
            let variants = sample_variants(&record.variants, &test.variants);
            let failed: Vec<_> = cases::failed(run, test).take(limits.failures).collect();
            let of_cases =
                failed.first().map(|_| samples.of_cases(lookup::case_owner(test), &variants));
            let judge = |case: Case| {
                let sample = of_cases.as_ref().and_then(|samples| samples.get(&case.title()));
                FailedCase {
                    standing: FlakinessStats::of(sample.unwrap_or(&Sample::default())),
                    case,
                }
            };
            Failure {
                position,
                path: test.path.clone(),
                compared_path: lookup::case_owner(test).to_owned(),
                status: test.status,
                duration_ms: test.duration_ms,
                error: test.error.clone(),
                reason: test.reason.clone(),
                variants: test.variants.clone(),
                group: is_group(test),
                tolerated: test.tolerated,
                command: RerunCommand::new(record, test).format_for_summary(),
                standing: FlakinessStats::of(&samples.of_test(&test.path, &variants)),
                omitted_cases: (test.cases.as_ref())
                    .map(|cases| cases.failed.saturating_sub(failed.len()))
                    .filter(|omitted| *omitted > 0),
                cases: failed.into_iter().map(judge).collect(),
                log_tail: plain_tail(run, test.log.as_deref(), limits),
            }
        };
        let merged = record.merged.as_ref();
        Self {
            run: Heading::of(record),
            counts: count_statuses(&record.tests),
            analysis: record.analysis.clone(),
            missing: record.missing().cloned(),
            failed_services: failed_services(run, limits),
            failures: bad.iter().take(limits.failures).map(failure).collect(),
            omitted_failures: bad.len().saturating_sub(limits.failures),
            superseded: merged.map_or_default(|merged| merged.superseded.clone()),
            previous: Diff::from_baseline(catalog, run).map(Previous::from_diff),
        }
    }
}

fn failed_services(run: &Run, limits: Limits) -> Vec<FailedService> {
    let services = run.record.services.iter().enumerate();
    let failed = services.filter(|(_, service)| service.has_failed()).take(limits.failures);
    failed
        .map(|(position, service)| FailedService {
            position,
            name: service.name.clone(),
            error: service.error.clone(),
            owner: service.owner.clone(),
            variants: service.variants.clone(),
            log_tail: plain_tail(run, service.log.as_deref(), limits),
        })
        .collect()
}

fn plain_tail(run: &Run, log: Option<&str>, limits: Limits) -> Option<String> {
    lookup::log_tail(run, log, limits.log_lines).map(|tail| text::plain(&tail))
}
