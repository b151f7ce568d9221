//! The last screen of a run: what failed and why, the tree, and the counts.

use std::fmt::Write;
use std::path::Path;

use super::tree;
use crate::analysis::rerun_command::RerunCommand;
use crate::model::record::{Status, TestEntry};
use crate::store::recorder::RecordedRun;
use crate::store::run::Run;
use crate::store::{cases, logs};
use crate::terminal::style::{BOLD, DIM, NOTABLE, Palette};
use crate::text;

const FAILURES_IN_FULL: usize = 10;
const TAIL_LINES: usize = 20;
const MAX_LINE_LEN: usize = 400;

/// `daemons` has a line for each test whose daemonized processes are still running.
pub fn render(recorded: &RecordedRun, daemons: &[String], palette: Palette) -> String {
    let run = &recorded.run;
    let record = &run.record;
    let mut out = palette.reset().to_owned();
    if record.status != Status::Passed {
        failures(run, palette, &mut out);
    }
    let tree = tree::render(record, palette);
    let _ = writeln!(out, "{}{tree}", if tree.is_empty() { "" } else { "\n" });
    for line in daemons {
        let _ =
            writeln!(out, "{} {}", palette.paint(NOTABLE, "still running:"), text::one_line(line));
    }
    let verdict = palette.verdict(record.status);
    let duration = text::millis(record.duration_ms);
    let place =
        if recorded.is_saved { format!("run {}", record.id) } else { "not recorded".to_owned() };
    let _ = writeln!(
        out,
        "{verdict}  {} in {duration}  {}",
        tree::counts(record.leaves(), palette),
        palette.paint(DIM, place)
    );
    out
}

pub fn failures(run: &Run, palette: Palette, out: &mut String) {
    let record = &run.record;
    let heading = |name: &str, cause: &str| {
        format!(
            "\n{} {}: {}\n",
            palette.symbol(Status::Failed, false),
            palette.paint(BOLD, text::one_line(name)),
            text::one_line(cause)
        )
    };
    let services =
        record.services.iter().filter_map(|service| Some((service, service.error.as_ref()?)));
    for (service, cause) in services.take(FAILURES_IN_FULL) {
        out.push_str(&heading(&format!("service {}", service.name), cause));
        log_end(run, service.log.as_deref(), cause, palette, out);
    }
    // Below a root that never started, every test has the same cause.
    let tests = record
        .tests
        .iter()
        .enumerate()
        .filter(|(position, test)| *position == 0 || test.started_at.is_some());
    let mut tests = tests
        .filter(|(_, test)| test.status == Status::Failed && !test.tolerated)
        .filter_map(|(_, test)| Some((test, test.error.as_ref()?)));
    for (test, cause) in tests.by_ref().take(FAILURES_IN_FULL) {
        let attempts =
            test.attempts.map_or_default(|attempts| format!(", after {attempts} attempts"));
        out.push_str(&heading(&test.path, &format!("{cause}{attempts}")));
        log_end(run, test.log.as_deref(), cause, palette, out);
        failed_cases(run, test, palette, out);
        let command = RerunCommand::new(record, test).format_for_summary();
        let _ = writeln!(out, "  {} {command}", palette.paint(DIM, "rerun:"));
    }
    if let Some((next, _)) = tests.next() {
        let count = text::count(1 + tests.count(), "more failure");
        let command = RerunCommand::new(record, next).format_start_failed();
        let _ = writeln!(out, "\n… and {count}; to run them again: {command}");
    }
}

fn failed_cases(run: &Run, test: &TestEntry, palette: Palette, out: &mut String) {
    for case in cases::failed(run, test).take(FAILURES_IN_FULL) {
        let place = case.place().map(|place| format!("  {}", text::one_line(&place)));
        let _ = writeln!(
            out,
            "  {} {}{}",
            palette.symbol(Status::Failed, false),
            text::one_line(&case.title()),
            palette.paint(DIM, place.unwrap_or_default())
        );
        if let Some(message) = &case.message {
            let _ = writeln!(out, "      {}", text::one_line(message));
        }
    }
    let failed = test.cases.as_ref().map_or(0, |cases| cases.failed);
    if failed > FAILURES_IN_FULL {
        let _ = writeln!(out, "  … and {}", text::count(failed - FAILURES_IN_FULL, "more case"));
    }
}

fn log_end(run: &Run, log: Option<&str>, cause: &str, palette: Palette, out: &mut String) {
    let Some(path) = log.and_then(|log| run.file(log)) else { return };
    let tail = logs::tail(&path, TAIL_LINES).unwrap_or_default();
    // The heading has just said it.
    let tail = tail.trim_suffix(&format!("# {cause}"));
    for line in tail.lines().map(text::last_drawn) {
        let _ = writeln!(
            out,
            "  {} {}{}",
            palette.paint(DIM, '│'),
            console::truncate_str(line, MAX_LINE_LEN, "…"),
            palette.reset()
        );
    }
    if !tail.is_empty() {
        let _ = writeln!(out, "  {}   {}", palette.paint(DIM, "log:"), from_here(&path).display());
    }
}

fn from_here(path: &Path) -> &Path {
    std::env::current_dir().map_or(path, |here| path.trim_prefix(here))
}
