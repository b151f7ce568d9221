//! What went wrong in a run, for the annotations, the summary and the comment alike.

use crate::model::record::{Status, TestEntry};
use crate::store::logs;
use crate::store::run::Run;
use crate::text;

const LOG_LINES: usize = 15;
/// Fifteen such lines fit an annotation.
const MAX_LINE_LEN: usize = 240;

/// The bad leaves, and the groups that failed by themselves; the most telling first.
pub fn of(run: &Run) -> Vec<&TestEntry> {
    let groups = run.record.group_paths();
    let is_own = |test: &TestEntry| {
        !groups.contains(test.path.as_str())
            || (test.status == Status::Failed && test.error.is_some())
    };
    let mut failures: Vec<_> =
        run.record.tests.iter().filter(|test| test.status.is_bad() && is_own(test)).collect();
    failures.sort_by_key(|test| {
        (test.tolerated, test.status != Status::Failed, test.started_at.is_none())
    });
    failures
}

pub fn cause(test: &TestEntry) -> String {
    let cause = text::one_line(test.error.as_deref().unwrap_or(test.status.name()));
    let attempts = test.attempts.map(|attempts| format!(", after {attempts} attempts"));
    format!("{}{}", text::cut(&cause, 400), attempts.unwrap_or_default())
}

/// The last lines without colours: the service's if one of the test's own failed, else the test's.
pub fn log_end(run: &Run, test: &TestEntry) -> String {
    let is_root = run.record.tests.first().is_some_and(|root| root.path == test.path);
    let service = run.record.services.iter().find(|service| {
        service.error.is_some()
            && service.variants == test.variants
            && service.owner.as_ref().map_or(is_root, |owner| *owner == test.path)
    });
    let log = service.and_then(|service| service.log.as_ref()).or(test.log.as_ref());
    let tail = log.and_then(|log| logs::tail(&run.file(log)?, LOG_LINES).ok()).unwrap_or_default();
    text::shown(&tail, MAX_LINE_LEN)
}
