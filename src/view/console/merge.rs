//! What `merge` prints: each leg, what went wrong or is missing, and the verdict.

use std::fmt::Write;

use super::tree;
use crate::model::record::{MergedRun, Status, TestEntry, in_brackets};
use crate::store::cases;
use crate::store::run::Run;
use crate::terminal::style::{BAD, DIM, NOTABLE, Palette};
use crate::text;

const ROWS_PER_LIST: usize = 20;

pub fn render(run: &Run, palette: Palette) -> String {
    let record = &run.record;
    let failure_row = |test| failure_row(run, test);
    let merged = record.merged.clone().unwrap_or_default();
    let mut out = String::new();
    let width = merged.runs.iter().map(|leg| console::measure_text_width(&label(leg))).max();
    for leg in &merged.runs {
        let _ = writeln!(out, "{}", leg_row(leg, width.unwrap_or(0), palette));
    }
    let mut list = |title: String, rows: Vec<String>| {
        if !rows.is_empty() {
            let _ = writeln!(out, "\n{title}");
        }
        for row in rows.iter().take(ROWS_PER_LIST) {
            let _ = writeln!(out, "  {}", text::one_line(row));
        }
        if rows.len() > ROWS_PER_LIST {
            let _ = writeln!(out, "  … and {} more", rows.len() - ROWS_PER_LIST);
        }
    };
    for earlier in &merged.superseded {
        let title = format!(
            "attempt {} of {} failed, and no longer counts:",
            earlier.attempt(),
            earlier.title()
        );
        list(
            palette.paint(NOTABLE, text::one_line(&title)),
            earlier.failures.iter().map(failure_row).collect(),
        );
    }
    let failures = record.faults().filter(|test| test.status == Status::Failed);
    list(palette.paint(BAD, "failed:"), failures.map(failure_row).collect());
    let is_complete = merged.missing.is_none();
    let missing = merged.missing.unwrap_or_default();
    list(palette.paint(BAD, "missing:"), missing.legs);
    let add_placeholders =
        record.leaves().filter(|leaf| leaf.origin.is_none() && leaf.status.is_bad());
    list(palette.paint(BAD, "nobody ran:"), add_placeholders.flat_map(unrun_rows).collect());
    let _ = writeln!(
        out,
        "\n{}  {}{} from {}  {}",
        palette.verdict(record.status),
        if is_complete { "" } else { "incomplete: " },
        tree::counts(record.leaves(), palette),
        text::count(merged.runs.len(), "leg"),
        palette.paint(DIM, format!("run {}", record.id))
    );
    out
}

fn label(leg: &MergedRun) -> String {
    text::one_line(&leg.label()).into_owned()
}

fn leg_row(leg: &MergedRun, label_width: usize, palette: Palette) -> String {
    let attempt = (leg.attempt() > 1).then(|| format!(", attempt {}", leg.attempt()));
    format!(
        "{} {}  {}  {:>6}  {}",
        palette.symbol(leg.status, false),
        palette.status(leg.status, format!("{:7}", leg.status.name())),
        console::pad_str(&label(leg), label_width, console::Alignment::Left, None),
        text::millis(leg.duration_ms),
        palette.paint(DIM, format!("run {}{}", leg.id, attempt.unwrap_or_default()))
    )
}

fn unrun_rows(test: &TestEntry) -> Vec<String> {
    let variants = in_brackets(&test.variants);
    match &test.split {
        Some(share) => {
            share.files.iter().map(|file| format!("{}{variants}: {file}", share.test)).collect()
        }
        None => vec![format!("{}{variants}", test.path)],
    }
}

fn failure_row(run: &Run, test: &TestEntry) -> String {
    let cause = test.error.as_deref().unwrap_or(test.status.name());
    format!("{}: {cause}{}", test.title(), cases::failed_in_brief(run, test))
}
