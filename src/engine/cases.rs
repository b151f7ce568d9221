//! Reads the JUnit reports of each attempt of a leaf, and stores the cases of the last one.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use tokio::task::spawn_blocking;

use super::Engine;
use super::attempt_outcome::{EmptyPolicy, ReportState, decide_outcome};
use super::group::joined;
use super::junit_reference::references_junit_variable;
use super::outcome::{Failure, Outcome};
use crate::fs::glob::{Globs, Match, Purpose, WalkEntry};
use crate::junit::collector::{Collected, Collector, ReportOrigin, is_xml};
use crate::model::event::{Source, Status};
use crate::plan::scope::{JUNIT_VARIABLE, Scope};
use crate::plan::suite::TestId;
use crate::process::Exit;
use crate::store::cases::{self, Case, CaseCounts};
use crate::store::names;

/// Compared for equality only: the clock of a container or a file server need not be ours.
type Stamp = (u64, Option<SystemTime>);

/// The attempts of one leaf so far.
#[derive(Default)]
pub struct Attempts {
    pub count: u32,
    is_report_expected: bool,
    /// The XML artifacts as they were before the latest attempt.
    artifact_stamps: HashMap<PathBuf, Stamp>,
    /// The titles of the cases that failed in earlier attempts.
    failed_titles: HashSet<String>,
    latest: AttemptReports,
}

#[derive(Default)]
struct AttemptReports {
    /// What was read from `TESTFILE_JUNIT` and from the artifacts.
    collected: Collected,
    /// The number of cases at `TESTFILE_JUNIT`; `None` without a report there.
    own_case_count: Option<usize>,
    /// Set if `TESTFILE_JUNIT` exists. It is removed late, because `teardown` may read it.
    own_path: Option<PathBuf>,
}

impl Attempts {
    pub fn latest_cases(&self) -> &[Case] {
        &self.latest.collected.cases
    }

    fn get_report_state(&self, references_variable: bool) -> ReportState<'_> {
        let AttemptReports { collected, own_case_count, .. } = &self.latest;
        if let Some(cause) = collected.errors.first() {
            return ReportState::Unreadable(cause);
        }
        // Passed cases among the artifacts do not make up for the command's own report.
        match own_case_count {
            _ if collected.cases.iter().any(|case| case.status.is_bad()) => {
                ReportState::Parsed(&collected.cases)
            }
            Some(0) => ReportState::Parsed(&[]),
            None if references_variable => ReportState::Missing,
            _ if collected.report_count > 0 => ReportState::Parsed(&collected.cases),
            _ if self.is_report_expected => ReportState::Missing,
            _ => ReportState::NotExpected,
        }
    }
}

fn find_xml_artifacts(globs: Option<&Globs>) -> Vec<Match<Stamp>> {
    let stamp = |file: &WalkEntry| (file.metadata.len(), file.metadata.modified().ok());
    let mut found = globs.and_then(|globs| globs.find(stamp).ok()).unwrap_or_default();
    found.retain(|file| is_xml(&file.path));
    found
}

fn remove_report(path: Option<PathBuf>) {
    if let Some(path) = path {
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
    }
}

fn read_reports(
    collector: &Collector,
    own_path: Option<PathBuf>,
    artifacts: &[Match<Stamp>],
) -> AttemptReports {
    let (mut collected, mut from_artifacts) = (Collected::default(), Collected::default());
    if let Some(path) = &own_path {
        collector.add(path, &format!("${JUNIT_VARIABLE}"), ReportOrigin::Variable, &mut collected);
    }
    let own_case_count = (collected.report_count > 0).then_some(collected.cases.len());
    for file in artifacts {
        collector.add(&file.path, &file.name, ReportOrigin::Artifact, &mut from_artifacts);
    }
    // Beside the leaf's own report the artifacts are usually a copy, so only new failures count.
    if !collected.cases.is_empty() && !from_artifacts.cases.is_empty() {
        let titles: HashSet<_> = collected.cases.iter().map(Case::title).collect();
        from_artifacts.cases.retain(|case| case.status.is_bad() && !titles.contains(&case.title()));
    }
    collected.cases.append(&mut from_artifacts.cases);
    collected.errors.append(&mut from_artifacts.errors);
    collected.report_count += from_artifacts.report_count;
    AttemptReports { collected, own_case_count, own_path }
}

impl Engine {
    /// Whether `test` has a `split` of which neither sharding nor a selector left out any file.
    pub(super) fn has_all_split_files(&self, test: TestId) -> bool {
        let (selection, node) = (&self.selection, &self.suite[test]);
        let sharded = selection.shard.as_ref().and_then(|shard| shard.files.get(&node.path));
        node.split().is_some()
            && !selection.partial.contains(&test)
            && sharded.is_none_or(|files| selection.files.get(&test) == Some(files))
    }

    fn build_artifact_globs(&self, id: TestId, scope: &Scope) -> Option<Globs> {
        let patterns = scope.resolve_all(&self.suite[id].written.artifacts).ok();
        Globs::new(&scope.workdir, &patterns.filter(|list| !list.is_empty())?, Purpose::Files).ok()
    }

    /// Ensures that no file written before this attempt is read as its report.
    pub(super) async fn begin_attempt(&self, id: TestId, scope: &Scope, attempts: &mut Attempts) {
        attempts.count += 1;
        let previous = std::mem::take(&mut attempts.latest);
        // Otherwise a retry that writes no report would clear the failed cases.
        attempts.is_report_expected |=
            previous.collected.report_count > 0 || !previous.collected.errors.is_empty();
        let failed = previous.collected.cases.iter().filter(|case| case.status.is_bad());
        attempts.failed_titles.extend(failed.map(Case::title));
        if references_junit_variable(&self.suite, id) {
            // An earlier test may have cleaned the project.
            let _ = fs::create_dir_all(&self.settings.host.junit_directory);
        }
        let globs = self.build_artifact_globs(id, scope);
        if globs.is_some() || previous.own_path.is_some() {
            let prepare = move || {
                remove_report(previous.own_path);
                let found = find_xml_artifacts(globs.as_ref()).into_iter();
                found.map(|file| (file.path, file.detail)).collect()
            };
            attempts.artifact_stamps = joined(spawn_blocking(prepare).await);
        }
    }

    /// Reads the reports that exist now. If there are none, keeps those that were read earlier
    /// for this attempt, because `teardown` may delete them.
    pub(super) async fn read_attempt_reports(
        &self,
        id: TestId,
        scope: &Scope,
        is_exit_success: bool,
        attempts: &mut Attempts,
    ) -> Result<(), Failure> {
        let own_path = Some(self.settings.host.junit_path(&self.suite[id])).filter(|p| p.exists());
        let globs = self.build_artifact_globs(id, scope);
        if own_path.is_none() && globs.is_none() {
            return Ok(());
        }
        let collector = Collector {
            project: self.suite.project_directory().to_owned(),
            workdir: scope.workdir.clone(),
            masker: self.output.masker(),
            is_exit_success,
        };
        let stamps = attempts.artifact_stamps.clone();
        let read = move || {
            let mut artifacts = find_xml_artifacts(globs.as_ref());
            artifacts.retain(|file| stamps.get(&file.path) != Some(&file.detail));
            read_reports(&collector, own_path, &artifacts)
        };
        let reports = joined(self.force.guard(spawn_blocking(read)).await?);
        let is_own_report_deleted =
            attempts.latest.own_path.is_some() && reports.own_path.is_none();
        if reports.collected.report_count > 0 && !is_own_report_deleted
            || !reports.collected.errors.is_empty()
        {
            attempts.latest = reports;
        } else {
            attempts.latest.own_path = reports.own_path;
        }
        Ok(())
    }

    /// Reads the reports of the latest attempt, which ended with `exit`, and decides its outcome.
    pub(super) async fn evaluate_attempt(
        &self,
        id: TestId,
        scope: &Scope,
        exit: &Exit,
        attempts: &mut Attempts,
    ) -> Result<Outcome, Failure> {
        self.read_attempt_reports(id, scope, exit.is_success(), attempts).await?;
        let policy = EmptyPolicy {
            allow_empty: self.suite[id].leaf().is_some_and(|leaf| leaf.allow_empty),
            is_split_subset: self
                .suite
                .split_of(id)
                .is_some_and(|test| test != id || !self.has_all_split_files(test)),
        };
        let report = attempts.get_report_state(references_junit_variable(&self.suite, id));
        Ok(decide_outcome(exit, report, policy))
    }

    /// Stores the cases of the last attempt. An empty report is stored too, so that a merge can
    /// tell it from no report.
    pub(super) async fn store_attempt_cases(
        &self,
        id: TestId,
        attempts: Attempts,
    ) -> Option<CaseCounts> {
        let Attempts { latest, failed_titles, .. } = attempts;
        let AttemptReports { mut collected, own_path, .. } = latest;
        if own_path.is_none() && collected.report_count == 0 && collected.errors.is_empty() {
            return None;
        }
        self.store_cases(id, move || {
            remove_report(own_path);
            for case in collected.cases.iter_mut().filter(|case| case.status == Status::Passed) {
                case.flaky |= !failed_titles.is_empty() && failed_titles.contains(&case.title());
            }
            collected
        })
        .await
    }

    /// For a cache hit, with the text that [`remembered`] gave.
    pub(super) async fn restore_cases(&self, id: TestId, text: String) -> Option<CaseCounts> {
        if text.is_empty() {
            return None;
        }
        // The run that cached them may not have known every secret.
        let masker = self.output.with_secrets(|secrets| secrets.masker());
        let decode = move || {
            let cases = cases::decode(&text).into_iter().map(|case| case.mask(&masker)).collect();
            Collected { cases, report_count: 1, errors: Vec::new() }
        };
        self.store_cases(id, decode).await
    }

    async fn store_cases(
        &self,
        id: TestId,
        collect: impl FnOnce() -> Collected + Send + 'static,
    ) -> Option<CaseCounts> {
        let path = &self.suite[id].path;
        let (directory, slug) = (self.settings.run_directory.clone(), names::slug(path, id));
        let store = move || {
            let Collected { cases, report_count, errors: mut notes } = collect();
            let stored = (report_count > 0).then(|| cases::store(&directory, &slug, cases));
            let stored = stored.and_then(|stored| {
                stored.map_err(|error| notes.push(format!("the cases are not kept: {error}"))).ok()
            });
            (stored, notes)
        };
        let (stored, notes) = joined(self.force.guard(spawn_blocking(store)).await.ok()?);
        for note in &notes {
            self.output.note(&Source::Test(id), note);
            self.output.notice(&format!("{path}: {note}"));
        }
        stored.map(|cases| CaseCounts { incomplete: !notes.is_empty(), ..cases })
    }
}

/// What the cache keeps of a pass's cases.
pub fn serialize_cases(run_directory: &Path, cases: Option<CaseCounts>) -> String {
    let whole = cases.filter(|cases| !cases.incomplete);
    whole
        .and_then(|cases| fs::read_to_string(run_directory.join(cases.file)).ok())
        .unwrap_or_default()
}
