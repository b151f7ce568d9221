//! What a signed statement must say for a release to go on. Any doubt is an error.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;

use super::predicate::{
    Details, Outcome, PREDICATE_TYPE, Predicate, STATEMENT_TYPE, Statement, Verdict,
};
use super::subject::Subject;
use crate::model::record::Time;
use crate::text;

/// cosign wraps a predicate in this older statement, whose fields are the same.
const OLDER_STATEMENT_TYPE: &str = "https://in-toto.io/Statement/v0.1";
const CLOCK_SKEW_MS: u64 = 5 * 60 * 1000;
const MAX_LISTED_PATHS: usize = 5;

pub struct Gate<'a> {
    pub subject: Subject,
    pub allows_unrecorded_subject: bool,
    /// Paths of tests or groups. If empty, the whole suite is required.
    pub required: &'a [String],
    /// The Testfile's digest.
    pub config: Option<&'a str>,
    pub max_age: Option<Duration>,
}

impl Gate<'_> {
    /// `statement` is one whose signature holds.
    pub fn check(&self, statement: &[u8]) -> Result<Predicate> {
        let statement: Statement<Value> =
            serde_json::from_slice(statement).context("it holds no in-toto statement")?;
        ensure!(
            [STATEMENT_TYPE, OLDER_STATEMENT_TYPE].contains(&&*statement.kind),
            "its statement has the unknown type {:?}",
            statement.kind
        );
        ensure!(
            statement.predicate_type == PREDICATE_TYPE,
            "it is no test result, but has the predicate type {:?}",
            statement.predicate_type
        );
        let predicate: Predicate = serde_json::from_value(statement.predicate)
            .context("it is no test result of testfile's")?;
        let details = &predicate.testfile;
        self.check_subject(&statement.subject)?;
        match &details.subject {
            Some(tested) => self.check_subject(std::slice::from_ref(tested))?,
            None => ensure!(self.subject.commit().is_none(), "the run did not record its commit"),
        }
        if predicate.result == Verdict::Failed {
            let reason = details.reason.as_deref().unwrap_or("no reason is given");
            bail!("the result is FAILED: {}", text::one_line(reason));
        }
        self.check_config(&predicate.configuration)?;
        self.check_age(details.started_at)?;
        self.required.iter().try_for_each(|path| check_required(details, path))?;
        if self.required.is_empty() {
            check_whole_suite(details)?;
        }
        // Reported together, because a predicate of an earlier release fails both checks.
        let checks = [self.check_overrides(details), self.check_subject_is_recorded(details)];
        let errors: Vec<_> = checks.into_iter().filter_map(Result::err).collect();
        ensure!(errors.is_empty(), "{}", errors.join("; and "));
        Ok(predicate)
    }

    fn check_overrides(&self, details: &Details) -> Result<(), String> {
        const REMEDY: &str = "pin the digest from `validate --digest` with --config";
        match &details.overrides {
            _ if self.config.is_some() || !self.required.is_empty() => Ok(()),
            Some(paths) if paths.is_empty() => Ok(()),
            Some(paths) => Err(format!(
                "the run overrode {} (run it without overrides, or {REMEDY})",
                format_paths(paths.iter().map(String::as_str))
            )),
            None => Err(format!(
                "an earlier release wrote it, so it does not state whether the run had overrides \
                 (attest the run again, or {REMEDY})"
            )),
        }
    }

    fn check_subject_is_recorded(&self, details: &Details) -> Result<(), String> {
        const REMEDY: &str = "pass --allow-unrecorded-subject";
        match details.subject_recorded {
            Some(true) => Ok(()),
            _ if self.allows_unrecorded_subject => Ok(()),
            // Every release attests a commit only if the run recorded it.
            None if self.subject.commit().is_some() => Ok(()),
            None if details.subject.is_some() => Err(format!(
                "it does not state whether the run recorded its subject \
                 (attest the run again with this release, or {REMEDY})"
            )),
            _ => Err(format!(
                "the run recorded no subject, so it may have tested something else \
                 (run `testfile start --subject`, or {REMEDY})"
            )),
        }
    }

    fn check_subject(&self, stated: &[Subject]) -> Result<()> {
        let first = stated.first().context("it has no subject")?;
        let is_stated = stated.iter().any(|stated| self.subject.is_same(stated));
        ensure!(is_stated, "it is about another subject, {first}");
        Ok(())
    }

    fn check_config(&self, stated: &[Subject]) -> Result<()> {
        let Some(pinned) = self.config else { return Ok(()) };
        let [stated] = stated else { bail!("it does not name one Testfile") };
        ensure!(
            Subject::with_sha256("", pinned).is_same(stated),
            "the run had another Testfile, includes or overrides than --config pins: {stated}"
        );
        Ok(())
    }

    fn check_age(&self, start: Time) -> Result<()> {
        let Some(max_age) = self.max_age else { return Ok(()) };
        let now = Time::now();
        ensure!(
            start.ms_since(now) <= CLOCK_SKEW_MS,
            "the run's start, {start}, lies in the future"
        );
        ensure!(
            Duration::from_millis(now.ms_since(start)) <= max_age,
            "the run started at {start}, longer ago than --max-age allows"
        );
        Ok(())
    }
}

fn check_whole_suite(details: &Details) -> Result<()> {
    for (outcome, description, remedy) in [
        (Outcome::FilteredOut, "filtered out", "run it without a selection"),
        (Outcome::Cached, "cached", "run it with --subject, which bypasses the cache"),
    ] {
        let paths = details.list_innermost_paths(&[outcome]);
        ensure!(
            paths.is_empty(),
            "the run did not execute the whole suite; {description}: {} \
             ({remedy}, or name the tests that suffice with --require)",
            format_paths(paths.into_iter())
        );
    }
    Ok(())
}

fn format_paths<'a>(paths: impl ExactSizeIterator<Item = &'a str>) -> String {
    let omitted_count = paths.len().saturating_sub(MAX_LISTED_PATHS);
    let listed = paths.take(MAX_LISTED_PATHS).map(|path| format!("`{}`", text::one_line(path)));
    let remainder = (omitted_count > 0).then(|| format!("and {omitted_count} more"));
    listed.chain(remainder).collect::<Vec<_>>().join(", ")
}

fn check_required(details: &Details, required: &str) -> Result<()> {
    if !details.tests.contains_key(required) {
        let hint = text::suggestion(required, details.tests.keys().map(String::as_str));
        bail!("the required test `{required}` is not in the suite{}", text::one_line(&hint));
    }
    let is_covered = |path: &str| {
        path.strip_prefix(required).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    };
    // From the end, so that a leaf is named rather than its group.
    for (path, outcome) in details.tests.iter().rev().filter(|(path, _)| is_covered(path)) {
        let fault = match outcome {
            Outcome::Passed => continue,
            Outcome::Cached => "did not run: it was cached",
            Outcome::Skipped => "did not run: it was skipped",
            Outcome::FilteredOut => "did not run: it was filtered out",
            Outcome::Tolerated => "failed, though the Testfile tolerates that",
            Outcome::Failed => "failed",
        };
        bail!("the required test `{}` {fault}", text::one_line(path));
    }
    Ok(())
}
