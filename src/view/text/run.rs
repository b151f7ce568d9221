//! One run in full: its facts, and its tests and services on a timeline.

use std::fmt::Write;

use anstyle::Style;

use super::{duration, table, time};
use crate::analysis::timeline::{Bar, Timeline, Track};
use crate::model::record::{
    MergedRun, RunRecord, ServiceEntry, Status, describe_pairs, in_brackets,
};
use crate::store::cases::{self, Case};
use crate::store::run::Run;
use crate::terminal::style::{ACTIVE, BAD, DIM, Palette};
use crate::text;
use crate::view::console::tree;

const CASES_PER_TEST: usize = 10;
/// A longer name pushes only its own row out of line.
const NAME_COLUMN: usize = 60;

/// `columns` is the terminal's width.
pub fn render(run: &Run, columns: Option<usize>, palette: Palette) -> String {
    let record = &run.record;
    let mut out = format!(
        "{}  {} in {}  {}\n\n",
        palette.verdict(record.status),
        tree::counts(record.leaves(), palette),
        duration(record.duration_ms),
        palette.paint(DIM, format!("run {}", text::one_line(&record.id)))
    );
    let row = |(title, value): (&str, String)| [palette.paint(DIM, title), value];
    out += &table(&facts(run).into_iter().map(row).collect::<Vec<_>>(), &[]);
    out += &timeline(run, columns.unwrap_or(100), palette);
    out
}

/// Titles and single lines. A fact of several lines has its title on the first.
pub fn facts(run: &Run) -> Vec<(&'static str, String)> {
    let record = &run.record;
    let mut facts = Vec::new();
    let mut add = |mut title: &'static str, values: Vec<String>| {
        for value in values.iter().filter(|value| !value.is_empty()) {
            facts.push((std::mem::take(&mut title), text::one_line(value).into_owned()));
        }
    };
    let interrupted = if record.cancelled { ", interrupted" } else { "" };
    add("started", vec![format!("{} UTC", time(record.started_at))]);
    add("exit code", vec![format!("{}{interrupted}", record.exit_code)]);
    add("machine", Vec::from_iter(record.machine.clone()));
    add("variants", vec![MergedRun::of(record).label()]);
    add("labels", vec![describe_pairs(&record.labels)]);
    add("commit", Vec::from_iter(record.ci.as_ref().and_then(|ci| ci.commit.clone())));
    if let Some(merged) = &record.merged {
        let leg = |leg: &MergedRun| {
            let (title, status, time) = (leg.title(), leg.status.name(), duration(leg.duration_ms));
            format!("{title}: {status} in {time}, attempt {}, run {}", leg.attempt(), leg.id)
        };
        add("legs", merged.runs.iter().map(leg).collect());
        add("MISSING", merged.missing.clone().unwrap_or_default().legs);
        add("superseded", merged.superseded.iter().map(leg).collect());
    }
    add("selected", Vec::from_iter(selection(record)));
    add("env", record.env.iter().map(|(name, value)| format!("{name}={value}")).collect());
    add("ports", record.ports.iter().map(|(name, port)| format!("{name}={port}")).collect());
    let handed = &record.from_environment;
    add("handed in", vec![handed.variables.join(", ")]);
    add("secrets", vec![handed.secrets.join(", ")]);
    let overrides = handed.overrides.iter();
    add(
        "overrides",
        overrides.map(|it| format!("{}={} ({})", it.path, it.value, it.from)).collect(),
    );
    if let Some(analysis) = &record.analysis {
        let author = analysis.author.as_ref().map(|author| format!("— {author}"));
        add("opinion", analysis.text.lines().map(str::to_owned).chain(author).collect());
    }
    add("folder", vec![run.directory.display().to_string()]);
    facts
}

fn selection(record: &RunRecord) -> Option<String> {
    let all = record.suite.as_ref()?.walk().filter(|node| node.kind.is_leaf()).count();
    let is_whole = record.selected.is_empty() || record.selected == [&*record.suite.as_ref()?.path];
    (!is_whole).then(|| format!("{} of {}", record.selected.len(), text::count(all, "test")))
}

fn timeline(run: &Run, columns: usize, palette: Palette) -> String {
    let timeline = Timeline::of(&run.record);
    let labels: Vec<_> = timeline.bars.iter().map(|bar| label(bar, palette)).collect();
    let widths = labels.iter().map(|label| console::measure_text_width(label));
    let Some(name_width) = widths.map(|width| width.min(NAME_COLUMN)).max() else {
        return String::new();
    };
    let width = (columns.saturating_sub(name_width) / 2).clamp(10, 40);
    let end = duration(timeline.length_ms);
    let scale = format!("{:name_width$}  0{end:>rest$}", "", rest = width - 1);
    let mut out = format!("\n{}\n", palette.paint(DIM, scale));
    for (bar, label) in timeline.bars.iter().zip(labels) {
        let remarks = match bar.of {
            Track::Test(row) => {
                let unrun = row.test.error.as_ref().filter(|_| bar.span.is_none());
                let cause = unrun.map(|error| format!("  {}", text::one_line(error)));
                tree::remarks(row.test, palette) + &cause.unwrap_or_default()
            }
            Track::Service(_, service) => {
                let took = service.duration_ms.map(|ms| palette.paint(DIM, duration(ms)) + "  ");
                format!("  {}{}", took.unwrap_or_default(), service_notes(service))
            }
        };
        let label = console::pad_str(&label, name_width, console::Alignment::Left, None);
        let _ = writeln!(out, "{label}  {}{remarks}", drawn(bar, &timeline, width, palette));
        let Track::Test(row) = bar.of else { continue };
        let indent = "  ".repeat(bar.depth + 1);
        for case in cases::failed(run, row.test).take(CASES_PER_TEST) {
            let _ = writeln!(out, "{indent}{}", failed_case(&case, palette));
        }
        let files = row.test.artifacts.iter().map(|file| format!("artifact: {file}"));
        for note in row.test.reason.clone().into_iter().chain(files) {
            let _ = writeln!(out, "{indent}{}", palette.paint(DIM, text::one_line(&note)));
        }
    }
    out
}

pub fn failed_case(case: &Case, palette: Palette) -> String {
    let parts = [
        Some(text::one_line(&case.title()).into_owned()),
        case.place().map(|place| palette.paint(DIM, text::one_line(&place))),
        case.message.as_ref().map(|message| text::one_line(message).into_owned()),
    ];
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    format!("{} {}", palette.symbol(Status::Failed, false), parts.join("  "))
}

/// The bar in a row of `width` cells.
pub fn drawn(bar: &Bar, timeline: &Timeline, width: usize, palette: Palette) -> String {
    let cells = bar.span.as_ref().map_or(0..0, |span| timeline.cells(span, width));
    let drawn = match bar.of {
        Track::Test(row) => {
            let cell = if row.is_group { "─" } else { "▇" };
            palette.status(row.test.status, cell.repeat(cells.len()))
        }
        Track::Service(_, service) => {
            palette.paint(service_style(service), "░".repeat(cells.len()))
        }
    };
    format!("{}{drawn}{}", " ".repeat(cells.start), " ".repeat(width - cells.end))
}

/// The indented symbol and name.
pub fn label(bar: &Bar, palette: Palette) -> String {
    let symbol = match bar.of {
        Track::Test(row) => palette.symbol(row.test.status, row.test.tolerated),
        Track::Service(_, service) => palette.paint(service_style(service), '◆'),
    };
    format!("{}{symbol} {}", "  ".repeat(bar.depth), name(bar))
}

/// With the variants, and fit for one line.
pub fn name(bar: &Bar) -> String {
    let name = match bar.of {
        Track::Test(row) => format!("{}{}", row.name, in_brackets(&row.test.variants)),
        Track::Service(_, service) => {
            format!("service {}{}", service.name, in_brackets(&service.variants))
        }
    };
    text::one_line(&name).into_owned()
}

fn service_style(service: &ServiceEntry) -> Style {
    if service.has_failed() { BAD } else { ACTIVE }
}

pub fn service_notes(service: &ServiceEntry) -> String {
    let remarks = [
        service.startup_ms.map(|ms| format!("ready after {}", duration(ms))),
        service.error.clone().or_else(|| service.status.clone()),
    ];
    text::one_line(&remarks.into_iter().flatten().collect::<Vec<_>>().join("  ")).into_owned()
}
