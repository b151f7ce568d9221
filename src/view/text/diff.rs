//! The changes between two runs, the most severe first.

use std::fmt::Write;

use super::{table, time};
use crate::analysis::diff::{self, Change, ChangeKind, Diff};
use crate::model::record::RunRecord;
use crate::terminal::style::{ACTIVE, BAD, DIM, GOOD, NOTABLE, Palette};
use crate::text;
use crate::view::console::tree;

const ROWS_PER_LIST: usize = 50;

pub fn render(diff: &Diff, older: &RunRecord, newer: &RunRecord, palette: Palette) -> String {
    let heading = |title: &str, record: &RunRecord| {
        [
            palette.paint(DIM, title),
            text::one_line(&record.id).into_owned(),
            time(record.started_at),
            palette.status(record.status, record.status.name()),
            tree::counts(record.leaves(), palette),
        ]
    };
    table(&[heading("from", older), heading("to", newer)], &[])
        + &render_changes(&diff.changes, palette)
}

pub fn render_changes(changes: &[Change], palette: Palette) -> String {
    if changes.is_empty() {
        return "\nno test changed\n".to_owned();
    }
    let mut out = String::new();
    for (kind, rows) in diff::group_by_kind(changes) {
        let style = match kind {
            ChangeKind::NewlyFailed | ChangeKind::NewlyFailedCase | ChangeKind::StillFailing => BAD,
            ChangeKind::Fixed | ChangeKind::FixedCase | ChangeKind::Faster => GOOD,
            ChangeKind::Added => ACTIVE,
            _ => NOTABLE,
        };
        let title = format!("{} ({})", kind.title().to_lowercase(), rows.len());
        let _ = writeln!(out, "\n{}", palette.paint(style, title));
        for row in rows.iter().take(ROWS_PER_LIST) {
            let separator = if row.detail.is_empty() { "" } else { ": " };
            let line = format!("{}{separator}{}", row.title(), row.detail);
            let _ = writeln!(out, "  {}", text::one_line(&line));
        }
        if rows.len() > ROWS_PER_LIST {
            let omitted = rows.len() - ROWS_PER_LIST;
            let _ = writeln!(out, "  … and {omitted} more, which `diff --json` lists");
        }
    }
    out
}
