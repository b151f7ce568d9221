//! How a test ended. A failing test is a value, not an error of the runner.

use super::attempt_outcome::ReportFailure;
use super::cancellation::CancelReason;
use crate::model::event::Status;
use crate::plan::suite::{Suite, TestId};
use crate::process::Exit;
use crate::text;

#[derive(Clone, Debug)]
pub enum Outcome {
    Passed,
    Skipped(Skip),
    /// `aborted` if it was stopped for no fault of its own, else `failed`.
    Bad(Failure),
}

/// A group whose children are all skipped takes the greatest of their values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    /// Its `if` is false.
    Condition,
    /// It ran some files of a `split`, and its report has no case.
    NoCases,
    /// It ran, and every case of its report is skipped.
    AllCases,
    /// A failure elsewhere kept it from running.
    Blocked,
}

#[derive(Clone, Debug)]
pub enum Failure {
    Exit(Exit),
    Report(ReportFailure),
    Stopped(CancelReason),
    Hook(&'static str, Box<Failure>),
    /// Something could not be resolved or started.
    Error(String),
    Children,
}

impl Outcome {
    pub fn status(&self) -> Status {
        match self {
            Self::Passed => Status::Passed,
            Self::Skipped(_) => Status::Skipped,
            Self::Bad(Failure::Stopped(CancelReason::Interrupted | CancelReason::FailFast)) => {
                Status::Aborted
            }
            Self::Bad(_) => Status::Failed,
        }
    }

    pub fn meets_needs(&self) -> bool {
        !matches!(self, Self::Bad(_) | Self::Skipped(Skip::Blocked))
    }

    /// Its body ran and did not fail: it passed, or its report made it `skipped`.
    pub fn has_run_successfully(&self) -> bool {
        matches!(self, Self::Passed | Self::Skipped(Skip::NoCases | Skip::AllCases))
    }
}

impl Failure {
    /// The cause as the test `victim` tells it; nothing if only its children failed.
    pub fn describe(&self, suite: &Suite, victim: TestId) -> Option<String> {
        Some(match self {
            Self::Children => return None,
            Self::Exit(exit) => exit.to_string(),
            Self::Report(failure) => failure.to_string(),
            Self::Error(message) => message.clone(),
            Self::Hook(name, failure) => {
                format!("{name} failed: {}", failure.describe(suite, victim)?)
            }
            Self::Stopped(CancelReason::Interrupted) => "interrupted".to_owned(),
            Self::Stopped(CancelReason::FailFast) => "stopped by --fail-fast".to_owned(),
            Self::Stopped(CancelReason::ServiceDied { name, how }) => {
                format!("service {name} died: {how}")
            }
            Self::Stopped(CancelReason::TimedOut { test, limit }) => {
                match test.filter(|&test| test != victim) {
                    Some(group) => {
                        format!("{} timed out after {}", suite[group].path, text::duration(*limit))
                    }
                    None => format!("timed out after {}", text::duration(*limit)),
                }
            }
        })
    }
}

impl From<String> for Failure {
    fn from(message: String) -> Self {
        Self::Error(message)
    }
}

impl From<CancelReason> for Failure {
    fn from(cause: CancelReason) -> Self {
        Self::Stopped(cause)
    }
}
