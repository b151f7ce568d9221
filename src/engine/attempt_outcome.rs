//! The outcome of one attempt, as a pure function of its exit status and its JUnit report.

use std::fmt;

use indexmap::IndexSet;

use super::outcome::{Failure, Outcome, Skip};
use crate::model::event::Status;
use crate::process::Exit;
use crate::store::cases::Case;
use crate::text;

const MAX_SKIP_REASONS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub enum ReportState<'a> {
    /// The attempt wrote no report, and none was expected.
    NotExpected,
    Missing,
    /// At least one report could not be parsed, for this cause.
    Unreadable(&'a str),
    /// The cases of all reports, with in-framework retries merged. May be empty.
    Parsed(&'a [Case]),
}

#[derive(Clone, Copy, Debug)]
pub struct EmptyPolicy {
    /// The leaf's `allowEmpty`.
    pub allow_empty: bool,
    /// The leaf runs only some files of a `split`, whose group or merge judges emptiness.
    pub is_split_subset: bool,
}

/// Why a report contradicts exit code 0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ReportFailure {
    FailedCases { count: usize },
    Unreadable(String),
    Empty,
    Missing,
}

pub fn decide_outcome(exit: &Exit, report: ReportState, policy: EmptyPolicy) -> Outcome {
    if !exit.is_success() {
        return Outcome::Bad(Failure::Exit(exit.clone()));
    }
    let failure = match report {
        ReportState::NotExpected => return Outcome::Passed,
        ReportState::Missing | ReportState::Parsed([]) if policy.allow_empty => {
            return Outcome::Passed;
        }
        ReportState::Parsed([]) if policy.is_split_subset => {
            return Outcome::Skipped(Skip::NoCases);
        }
        ReportState::Parsed([]) => ReportFailure::Empty,
        ReportState::Missing => ReportFailure::Missing,
        ReportState::Unreadable(cause) => ReportFailure::Unreadable(cause.to_owned()),
        ReportState::Parsed(cases) => match cases.iter().filter(|c| c.status.is_bad()).count() {
            0 if cases.iter().all(|case| case.status == Status::Skipped) => {
                return Outcome::Skipped(Skip::AllCases);
            }
            0 => return Outcome::Passed,
            count => ReportFailure::FailedCases { count },
        },
    };
    Outcome::Bad(Failure::Report(failure))
}

/// For example `skipped: no case ran (2 skipped): no database`.
pub fn describe_skipped_cases(cases: &[Case]) -> String {
    let distinct: IndexSet<_> = cases.iter().filter_map(|case| case.message.as_deref()).collect();
    let mut reasons: Vec<_> = distinct.iter().take(MAX_SKIP_REASONS).copied().collect();
    reasons.extend((distinct.len() > MAX_SKIP_REASONS).then_some("…"));
    let separator = if reasons.is_empty() { "" } else { ": " };
    format!("skipped: no case ran ({} skipped){separator}{}", cases.len(), reasons.join(", "))
}

impl fmt::Display for ReportFailure {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        const REMEDY: &str = "set `allowEmpty: true` if that is intended";
        formatter.write_str("exit code 0, but ")?;
        match self {
            Self::FailedCases { count } => {
                write!(formatter, "the JUnit report has {}", text::count(*count, "failed case"))
            }
            Self::Unreadable(cause) => formatter.write_str(cause),
            Self::Empty => write!(formatter, "the JUnit report has no case; {REMEDY}"),
            Self::Missing => write!(formatter, "the expected JUnit report is missing; {REMEDY}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(13), ..ProptestConfig::default() })]

        #[test]
        fn a_pass_needs_exit_code_0_no_failed_case_and_a_passed_case_or_allow_empty(
            exit_code in 0..2,
            statuses in prop::collection::vec(prop::sample::select(vec![Status::Passed, Status::Failed, Status::Skipped]), 0..4),
            allow_empty: bool,
            is_split_subset: bool,
        ) {
            let cases: Vec<_> = statuses.iter().map(|&status| Case { status, ..Case::default() }).collect();
            let policy = EmptyPolicy { allow_empty, is_split_subset };
            let status = decide_outcome(&Exit::Code(exit_code), ReportState::Parsed(&cases), policy).status();

            let is_contradicted = exit_code != 0 || statuses.contains(&Status::Failed);
            let has_evidence = statuses.contains(&Status::Passed) || statuses.is_empty() && allow_empty;
            prop_assert_eq!(status == Status::Passed, has_evidence && !is_contradicted);
            prop_assert_eq!(status == Status::Failed, is_contradicted || statuses.is_empty() && !allow_empty && !is_split_subset);
        }
    }
}
