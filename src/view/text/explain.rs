//! An explanation as Markdown, to read, to paste into an issue, or to hand to an agent.

use std::fmt::Write;

use super::{MAX_LINE_LEN, duration, time};
use crate::analysis::diff::{self, Change, ChangeKind};
use crate::analysis::explain::{Explanation, FailedCase, Failure, FlakinessStats, Previous};
use crate::analysis::verdict::Verdict;
use crate::model::record::{RunRecord, Status, describe_pairs, in_brackets};
use crate::terminal::style::Palette;
use crate::text;
use crate::view::console::tree;
use crate::view::markdown::{self, code, fenced};

const NAMES_PER_LIST: usize = 20;

pub fn render(explanation: &Explanation, record: &RunRecord) -> String {
    let mut out = heading(record, explanation.missing.is_some());
    if let Some(missing) = &explanation.missing {
        out += "## Missing from the merge\n\n";
        list(&mut out, "Legs", missing.legs.iter());
        list(&mut out, "Tests that nobody ran", missing.tests.iter());
        out.push('\n');
    }
    for service in &explanation.failed_services {
        let name = format!("{}{}", service.name, in_brackets(&service.variants));
        let _ = writeln!(out, "## Service {} failed\n", code(&name));
        fact(&mut out, "Cause", service.error.as_deref().map(code));
        fact(&mut out, "Started for", service.owner.as_deref().map(code));
        out.push('\n');
        out += &log(service.log_tail.as_deref());
    }
    // Beside the tests that made it fail, a group has nothing to add.
    let has_cause = |failure: &&Failure| {
        !failure.group || failure.error.is_some() || failure.log_tail.is_some()
    };
    let has_causes = explanation.failures.iter().any(|failure| has_cause(&failure));
    for failure in explanation.failures.iter().filter(|it| has_cause(it) || !has_causes) {
        describe(failure, explanation.previous.as_ref(), &mut out);
    }
    if explanation.omitted_failures > 0 {
        let more = text::count(explanation.omitted_failures, "more failure");
        let _ = writeln!(out, "… and {more}, groups included; `--max-failures` shows them.\n");
    }
    for earlier in &explanation.superseded {
        let (attempt, leg) = (earlier.attempt(), code(&earlier.title()));
        let _ = writeln!(out, "## Attempt {attempt} of {leg} no longer counts\n");
        list(&mut out, "Failed there", earlier.failures.iter().map(|test| &test.path));
        out.push('\n');
    }
    if let Some(previous) = &explanation.previous {
        out += &render_comparison(&previous.id, &previous.changes);
    }
    if let Some(analysis) = &explanation.analysis {
        let author = analysis.author.as_ref().map(|author| format!(" by {}", code(author)));
        let _ = writeln!(out, "## An opinion, added afterwards{}\n", author.unwrap_or_default());
        out += &fenced(&text::shown(&analysis.text, usize::MAX));
    }
    format!("{}\n", out.trim_end())
}

fn heading(record: &RunRecord, is_incomplete: bool) -> String {
    let mut out = format!(
        "# Run {} {}{}\n\n- Tests: {} in {}\n- Started: {} UTC\n",
        code(&record.id),
        record.status.name(),
        if is_incomplete { ", and is incomplete" } else { "" },
        tree::counts(record.leaves(), Palette { is_coloured: false }),
        duration(record.duration_ms),
        time(record.started_at)
    );
    fact(&mut out, "Machine", record.machine.as_deref().map(code));
    fact(&mut out, "Variants", Some(code(&describe_pairs(&record.variants))));
    fact(&mut out, "Labels", Some(code(&describe_pairs(&record.labels))));
    out + "\n"
}

fn describe(failure: &Failure, previous: Option<&Previous>, out: &mut String) {
    let _ = writeln!(
        out,
        "## {} {}{}{}\n",
        code(&format!("{}{}", failure.path, in_brackets(&failure.variants))),
        if failure.status == Status::Aborted { "was aborted" } else { "failed" },
        failure.duration_ms.map_or_default(|ms| format!(" after {}", duration(ms))),
        if failure.tolerated { ", which is tolerated" } else { "" }
    );
    fact(out, "Cause", failure.error.as_deref().map(code));
    let news = match previous.and_then(|previous| previous.find_change(failure)) {
        Some(ChangeKind::NewlyFailed) => Some("new in this run"),
        Some(ChangeKind::StillFailing) => Some("as in its previous result"),
        _ => None,
    };
    let history: Vec<_> =
        news.map(str::to_owned).into_iter().chain(standing(&failure.standing)).collect();
    fact(out, "History", Some(history.join("; ")));
    fact(out, "To run it again", Some(markdown::format_full_code(&failure.command)));
    for FailedCase { case, standing: fared } in &failure.cases {
        let history = standing(fared).filter(|_| fared.verdict >= Verdict::Flaky);
        let _ = writeln!(
            out,
            "- Case {}{}",
            markdown::case(case),
            history.map_or_default(|history| format!(" ({history})"))
        );
    }
    if let Some(omitted) = failure.omitted_cases {
        let _ = writeln!(out, "- … and {}", text::count(omitted, "more failed case"));
    }
    out.push('\n');
    *out += &log(failure.log_tail.as_deref());
}

fn standing(standing: &FlakinessStats) -> Option<String> {
    let (results, failures) = standing.recent_results.zip(standing.recent_failures)?;
    let numbers = format!("{failures} of the last {results} results failed");
    match standing.verdict {
        Verdict::Unknown => (results > 1).then_some(numbers),
        verdict => Some(format!("**{}**, {numbers}", verdict.name())),
    }
}

/// The changed results since the run `baseline_id` as a Markdown section; empty if there are none.
pub fn render_comparison(baseline_id: &str, changes: &[Change]) -> String {
    let mut lists = String::new();
    for (kind, rows) in diff::group_by_kind(changes) {
        if !matches!(kind, ChangeKind::Slower | ChangeKind::Faster) {
            let titles: Vec<_> = rows.iter().map(Change::title).collect();
            list(&mut lists, kind.title(), titles.iter());
        }
    }
    if lists.is_empty() {
        return lists;
    }
    format!("## Since run {}\n\n{lists}\n", code(baseline_id))
}

fn fact(out: &mut String, title: &str, value: Option<String>) {
    if let Some(value) = value.filter(|value| !value.is_empty()) {
        let _ = writeln!(out, "- {title}: {value}");
    }
}

fn list<'a>(out: &mut String, title: &str, names: impl ExactSizeIterator<Item = &'a String>) {
    let more = names.len().saturating_sub(NAMES_PER_LIST);
    let mut shown: Vec<_> = names.take(NAMES_PER_LIST).map(|name| code(name)).collect();
    shown.extend((more > 0).then(|| format!("and {more} more")));
    fact(out, title, Some(shown.join(", ")));
}

fn log(tail: Option<&str>) -> String {
    fenced(&text::shown(tail.unwrap_or_default(), MAX_LINE_LEN))
}
