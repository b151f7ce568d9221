//! The list of runs, and the list of flaky tests.

use std::iter::once;

use super::{counts, duration, table, time};
use crate::analysis::catalog::Summary;
use crate::analysis::verdict::{Flaky, FlakyReport, MIN_RESULTS, Verdict};
use crate::model::record::in_brackets;
use crate::terminal::style::{BAD, DIM, NOTABLE, Palette};
use crate::text;

pub fn list(runs: &[&Summary], total: usize, palette: Palette) -> String {
    if runs.is_empty() {
        return format!("the filters leave none of {}\n", text::count(total, "run"));
    }
    let head = ["run", "started (UTC)", "status", "duration", "exit", "tests", ""];
    let row = |run: &&Summary| {
        let mut marks = run.distinctions();
        marks.extend(run.labels.get("branch").map(|branch| format!("branch={branch}")));
        [
            text::one_line(&run.id).into_owned(),
            time(run.started_at),
            palette.status(run.status, run.status.name()),
            duration(run.duration_ms),
            run.exit_code.to_string(),
            counts(run, palette),
            text::one_line(&marks.join("  ")).into_owned(),
        ]
    };
    let head = head.map(|title| palette.paint(DIM, title));
    table(&once(head).chain(runs.iter().map(row)).collect::<Vec<_>>(), &[3, 4])
}

pub fn flaky(report: &FlakyReport, palette: Palette) -> String {
    let runs = text::count(report.considered, "run");
    if report.flaky.is_empty() && report.cases.is_empty() {
        return match report.judged {
            0 => format!("no verdicts yet: no test has {MIN_RESULTS} results in {runs}\n"),
            _ => format!("nothing is flaky or broken in {runs}\n"),
        };
    }
    let row = |it: &Flaky| {
        let style = if it.verdict == Verdict::Broken { BAD } else { NOTABLE };
        let case = it.case.as_ref().map_or_default(|case| format!(" › {case}"));
        let variants = in_brackets(&it.variants.clone().into_iter().collect());
        [
            palette.paint(style, it.verdict.name()),
            format!("{}/{}", it.fails, it.occurrences),
            it.flips.to_string(),
            it.sample.results.iter().rev().map(|status| palette.symbol(*status, false)).collect(),
            text::one_line(&format!("{}{variants}{case}", it.path)).into_owned(),
        ]
    };
    let head = ["verdict", "failed", "flips", "oldest → newest", "test"];
    let head = head.map(|title| palette.paint(DIM, title));
    let rows: Vec<_> =
        once(head).chain(report.flaky.iter().chain(&report.cases).map(row)).collect();
    format!(
        "{}\n{} and {} in {runs}\n",
        table(&rows, &[1, 2]),
        text::count(report.flaky.len(), "test"),
        text::count(report.cases.len(), "case")
    )
}
