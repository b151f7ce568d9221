//! What the engine tells the recorder and the displays. All text is already masked.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::suite::TestId;
use crate::process::Stream;

#[derive(Debug)]
pub enum Event {
    /// The document's own `env` and ports are resolved.
    Prepared {
        env: IndexMap<String, String>,
        ports: IndexMap<String, u16>,
    },
    TestStarted {
        test: TestId,
        at: Instant,
    },
    /// Comes once for every selected test, whether or not it started.
    TestEnded {
        test: TestId,
        result: Box<TestResult>,
    },
    Service {
        service: Arc<ServiceRef>,
        state: ServiceState,
        error: Option<String>,
    },
    /// Whole lines; only a very long one comes in pieces.
    Output {
        source: Source,
        stream: Stream,
        text: String,
    },
    /// Something that the user should know, whatever the verdict.
    Notice(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    Test(TestId),
    Service(Arc<ServiceRef>),
}

/// Without `--verbose`, only what tests themselves print is shown.
pub fn is_shown(source: &Source, stream: Stream, is_verbose: bool) -> bool {
    is_verbose || (matches!(source, Source::Test(_)) && stream != Stream::System)
}

/// One start of a service.
#[derive(Debug, PartialEq, Eq)]
pub struct ServiceRef {
    pub id: usize,
    pub name: String,
    /// None for a top-level service.
    pub owner: Option<TestId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServiceState {
    Pending,
    Starting,
    Ready,
    Done,
    Stopping,
    Stopped,
    Failed,
}

impl ServiceState {
    pub fn is_final(self) -> bool {
        matches!(self, Self::Done | Self::Stopped | Self::Failed)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Starting => "starting",
            Self::Ready => "ready",
            Self::Done => "done",
            Self::Stopping => "stopping",
            Self::Stopped => "stopped",
            Self::Failed => "failed",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct TestResult {
    pub status: Status,
    /// None if it never started.
    pub timing: Option<Timing>,
    pub cached: bool,
    pub error: Option<String>,
    pub attempts: u32,
    pub tolerated: bool,
    /// Skipped because of a failure elsewhere.
    pub blocked: bool,
    pub reason: Option<String>,
    pub artifacts: Vec<String>,
    pub cases: Option<CaseCounts>,
}

/// A test's `cases` in the record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CaseCounts {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
    /// How many of those that passed needed a retry.
    #[serde(skip_serializing_if = "is_zero")]
    pub flaky: usize,
    /// One of the reports could not be read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
    pub file: String,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl fmt::Display for CaseCounts {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let counts = [(self.passed, "passed"), (self.failed, "failed"), (self.skipped, "skipped")];
        let occurring = counts.iter().filter(|(count, _)| *count > 0);
        let parts: Vec<_> = occurring.map(|(count, status)| format!("{count} {status}")).collect();
        formatter.write_str(&if parts.is_empty() { "none".to_owned() } else { parts.join(", ") })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub started: Instant,
    pub duration: Duration,
}

/// Ordered from best to worst.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Skipped,
    Passed,
    #[default]
    Aborted,
    Failed,
}

impl Status {
    pub fn is_bad(self) -> bool {
        self >= Self::Aborted
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Skipped => "skipped",
            Self::Passed => "passed",
            Self::Aborted => "aborted",
            Self::Failed => "failed",
        }
    }
}
