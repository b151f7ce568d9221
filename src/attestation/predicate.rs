//! A run as an in-toto test result.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};

use super::leg_coverage::{NarrowedLeg, find_narrowed_legs};
use super::subject::Subject;
use crate::model::record::{
    MergedRun, Pairs, RunRecord, Status, SuiteNode, TestEntry, Time, without_shard,
};
use crate::store::run::Run;

pub const STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v1";
pub const PREDICATE_TYPE: &str = "https://in-toto.io/attestation/test-result/v0.1";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Statement<P> {
    #[serde(rename = "_type")]
    pub kind: String,
    pub subject: Vec<Subject>,
    pub predicate_type: String,
    pub predicate: P,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Predicate {
    pub result: Verdict,
    pub configuration: Vec<Subject>,
    #[serde(default)]
    pub passed_tests: Vec<String>,
    #[serde(default)]
    pub warned_tests: Vec<String>,
    #[serde(default)]
    pub failed_tests: Vec<String>,
    /// What the standard's fields cannot say.
    pub testfile: Details,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Verdict {
    Passed,
    /// Passed, with failures that the Testfile tolerates.
    Warned,
    Failed,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Details {
    pub run_id: String,
    pub started_at: Time,
    /// Why the result is `FAILED`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// Repeated here, because a keyless signer attaches the predicate to whatever it is told to.
    pub subject: Option<Subject>,
    /// False if `subject` was named only after the run. Absent in predicates of earlier releases.
    pub subject_recorded: Option<bool>,
    /// The Testfile paths that were overridden on any leg. Absent in predicates of earlier releases.
    pub overrides: Option<BTreeSet<String>>,
    #[serde(default, skip_serializing_if = "Pairs::is_empty")]
    pub variants: Pairs,
    /// Every test and group of the suite, with its worst outcome on any leg.
    pub tests: IndexMap<String, Outcome>,
    /// Tests that were cached or lacked `split` files on any leg, which a worse outcome in `tests` can hide.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub incomplete_tests: IndexMap<String, Outcome>,
    /// Why a test or group was skipped, on the first leg that recorded a reason.
    #[serde(default, skip_serializing_if = "Pairs::is_empty")]
    pub skip_reasons: Pairs,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub narrowed_legs: Vec<NarrowedLeg>,
}

impl Details {
    /// The reason of `path`, or of the nearest group above it that has one.
    pub fn get_skip_reason(&self, path: &str) -> Option<&str> {
        let ancestors = path.rmatch_indices('/').map(|(index, _)| &path[..index]);
        [path]
            .into_iter()
            .chain(ancestors)
            .find_map(|path| self.skip_reasons.get(path))
            .map(String::as_str)
    }

    /// The paths with one of `outcomes`, without the groups that contain another such path.
    pub fn list_innermost_paths(&self, outcomes: &[Outcome]) -> Vec<&str> {
        let tests = self.tests.iter().chain(&self.incomplete_tests);
        let mut paths: IndexSet<_> = tests
            .filter(|(_, outcome)| outcomes.contains(outcome))
            .map(|(path, _)| path.as_str())
            .collect();
        let ancestors: HashSet<_> = (paths.iter().copied())
            .flat_map(|path| path.match_indices('/').map(|(index, _)| &path[..index]))
            .collect();
        paths.retain(|path| !ancestors.contains(path));
        paths.into_iter().collect()
    }
}

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    Passed,
    Cached,
    Skipped,
    FilteredOut,
    Tolerated,
    Failed,
}

impl Outcome {
    fn of(test: &TestEntry) -> Self {
        match test.status {
            Status::Passed => Self::from_incomplete(test).unwrap_or(Self::Passed),
            Status::Skipped => Self::Skipped,
            _ if test.tolerated => Self::Tolerated,
            _ => Self::Failed,
        }
    }

    /// `None` unless `test` was cached or ran only some files of its `split`.
    fn from_incomplete(test: &TestEntry) -> Option<Self> {
        let lacks_files = test.split.as_ref().is_some_and(|share| share.partial);
        lacks_files.then_some(Self::FilteredOut).or(test.cached.then_some(Self::Cached))
    }
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Passed => "PASSED",
            Self::Warned => "WARNED",
            Self::Failed => "FAILED",
        }
    }
}

impl Predicate {
    /// Without `subject`, it is about the one that the run recorded, if any.
    pub fn of(record: &RunRecord, subject: Option<Subject>) -> Result<Self> {
        let tested = record.tested.as_ref().context(match record.merged {
            Some(_) => "its legs do not agree on one Testfile and one subject",
            None => "it does not record which Testfile it ran",
        })?;
        if let Some(change) = &tested.subject_change {
            bail!("its subject changed during the run: {}", crate::text::one_line(change));
        }
        let recorded = (tested.subject.as_deref())
            .map(|text| Subject::pinned(text).context("its subject is unreadable")?)
            .transpose()?;
        match (&subject, &recorded) {
            (Some(asked), Some(recorded)) => {
                ensure!(
                    asked.is_same(recorded),
                    "--subject {asked} does not match the recorded subject {recorded}"
                )
            }
            (Some(asked), None) if asked.commit().is_some() => {
                bail!(
                    "it did not check that the work tree was that commit; start it with `--subject HEAD`"
                )
            }
            _ => {}
        }
        let tests = outcomes(record);
        let leaves: HashSet<_> = record.leaves().map(|test| &test.path).collect();
        let with = |wanted: &[Outcome]| -> Vec<String> {
            let fitting =
                tests.iter().filter(|(path, own)| leaves.contains(path) && wanted.contains(own));
            fitting.map(|(path, _)| path.clone()).collect()
        };
        let reason = why_failed(record);
        let result = match reason {
            Some(_) => Verdict::Failed,
            None if record.tests.iter().any(|test| test.status.is_bad()) => Verdict::Warned,
            None => Verdict::Passed,
        };
        // In a run that passed, a failure was tolerated, if only by a group above it.
        let (warned_tests, failed_tests) = match record.status {
            Status::Passed => (with(&[Outcome::Tolerated, Outcome::Failed]), Vec::new()),
            _ => (with(&[Outcome::Tolerated]), with(&[Outcome::Failed])),
        };
        Ok(Self {
            result,
            configuration: vec![Subject::with_sha256("Testfile", &tested.config)],
            passed_tests: with(&[Outcome::Passed]),
            warned_tests,
            failed_tests,
            testfile: Details {
                run_id: record.id.clone(),
                started_at: record.started_at,
                reason,
                subject_recorded: Some(recorded.is_some()),
                subject: subject.or(recorded),
                overrides: Some(collect_override_paths(record)),
                variants: record.variants.clone(),
                tests,
                skip_reasons: collect_skip_reasons(record),
                narrowed_legs: find_narrowed_legs(record),
                incomplete_tests: (record.tests.iter())
                    .filter_map(|test| Some((test.path.clone(), Outcome::from_incomplete(test)?)))
                    .collect(),
            },
        })
    }

    pub fn to_json(&self) -> Result<String> {
        Ok(serde_json::to_string_pretty(self)? + "\n")
    }
}

/// Adds the predicate to the run's folder, so that it travels with the run, and gives the file.
/// Legs that tested different things make a run that has none.
pub fn write_into(run: &Run) -> Result<Option<PathBuf>> {
    if run.record.tested.is_none() {
        return Ok(None);
    }
    let file = run.directory.join("predicate.json");
    std::fs::write(&file, Predicate::of(&run.record, None)?.to_json()?)
        .with_context(|| format!("cannot write {}", file.display()))?;
    Ok(Some(file))
}

/// Omits the values, which may be confidential: an attestation is often published.
fn collect_override_paths(record: &RunRecord) -> BTreeSet<String> {
    let run = MergedRun::of(record);
    let overrides = run.flattened().into_iter().flat_map(|leg| &leg.from_environment.overrides);
    overrides.map(|setting| setting.path.clone()).collect()
}

fn collect_skip_reasons(record: &RunRecord) -> Pairs {
    let mut reasons = Pairs::new();
    for test in record.tests.iter().filter(|test| test.status == Status::Skipped) {
        if let Some(reason) = &test.reason {
            let reason = reason.strip_prefix("skipped: ").unwrap_or(reason);
            reasons.entry(test.path.clone()).or_insert_with(|| reason.to_owned());
        }
    }
    reasons
}

fn outcomes(record: &RunRecord) -> IndexMap<String, Outcome> {
    let mut outcomes = IndexMap::new();
    // A `split` counts over all its files, however they were divided into parts and shards.
    let is_covered = |test: &TestEntry| {
        let Some(share) = test.split.as_ref().filter(|_| test.cases.is_some()) else {
            return false;
        };
        test.status == Status::Skipped
            && record.tests.iter().any(|other| {
                other.status == Status::Passed
                    && other.split.as_ref().is_some_and(|other| other.test == share.test)
                    && without_shard(&other.variants) == without_shard(&test.variants)
            })
    };
    for test in record.tests.iter().filter(|test| !is_covered(test)) {
        let worst = outcomes.entry(test.path.clone()).or_insert(Outcome::Passed);
        *worst = Outcome::of(test).max(*worst);
    }
    // The parts that took part had all the files, so one without any has missed nothing.
    let splits: HashSet<_> =
        record.tests.iter().filter_map(|test| Some(&test.split.as_ref()?.test)).collect();
    let nodes = || record.suite.iter().flat_map(SuiteNode::walk);
    let parts = nodes().filter(|node| splits.contains(&node.path)).flat_map(|node| &node.children);
    let parts: HashSet<_> = parts.map(|part| &part.path).collect();
    for node in nodes().filter(|node| !parts.contains(&node.path)) {
        outcomes.entry(node.path.clone()).or_insert(Outcome::FilteredOut);
    }
    outcomes
}

fn why_failed(record: &RunRecord) -> Option<String> {
    let shard = MergedRun::of(record).shard_position().filter(|shard| shard.total > 1);
    let was_executed = |test: &TestEntry| test.status != Status::Skipped && !test.cached;
    if let Some(missing) = record.missing() {
        Some(format!("the merge is incomplete: it lacks {}", missing.legs.join("; ")))
    } else if record.status != Status::Passed {
        Some(format!("the run's status is {}", record.status.name()))
    } else if let Some(shard) = shard {
        Some(format!("the run is only shard {shard}; attest the merge of all shards"))
    } else {
        (!record.leaves().any(was_executed)).then(|| "no test was executed".to_owned())
    }
}
