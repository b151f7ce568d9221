//! The pages that list runs, tests, and one test's results.

use anyhow::Result;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::keys::Input;
use super::paint::PALETTE;
use super::run::{self, RunPage};
use super::table::{Cell, Column, Fit, Row, Table, column};
use super::test::TabbedPager;
use super::{Page, Step};
use crate::analysis::catalog::{Catalog, Summary};
use crate::analysis::results::{self, TestTotals};
use crate::analysis::run_set::{Point, RunSet};
use crate::analysis::verdict::Verdict;
use crate::model::record::{Status, Time, describe_pairs};
use crate::terminal::style::{ACTIVE, BAD, DIM, NOTABLE};
use crate::text;
use crate::view::text::{counts, duration, time};

const BAR_CELLS: u64 = 20;
const UNREADABLE_SHOWN: usize = 3;

const RUNS: &[Column] = &[
    column("status", Fit::Whole, 0),
    column("run", Fit::Text, 0),
    column("started (UTC)", Fit::Whole, 4),
    column("took", Fit::Number, 1),
    column("tests", Fit::Text, 2),
    column("variants and labels", Fit::Text, 3),
];
const TESTS: &[Column] = &[
    column("last", Fit::Whole, 0),
    column("test", Fit::Text, 0),
    column("verdict", Fit::Whole, 1),
    column("recent", Fit::Whole, 2),
    column("took", Fit::Number, 3),
    column("results", Fit::Number, 5),
    column("failed", Fit::Number, 4),
];
const RESULTS: &[Column] = &[
    column("status", Fit::Whole, 0),
    column("run", Fit::Text, 0),
    column("started (UTC)", Fit::Whole, 4),
    column("took", Fit::Number, 1),
    column("", Fit::Whole, 3),
    column("notes", Fit::Text, 2),
];

pub enum Listing {
    Runs,
    Tests,
    /// Of the test with this path.
    Results(String),
}

#[derive(Clone, PartialEq)]
enum Target {
    Run(String),
    Test(String),
    /// A run's id, and a position in its `tests`.
    Result(String, usize),
}

pub struct List {
    listing: Listing,
    table: Table<Target>,
    running: Vec<String>,
    unreadable: Vec<String>,
}

impl List {
    pub fn new(listing: Listing, catalog: &Catalog) -> Self {
        let table = Table::new(match listing {
            Listing::Runs => RUNS,
            Listing::Tests => TESTS,
            Listing::Results(_) => RESULTS,
        });
        let mut list = Self { listing, table, running: Vec::new(), unreadable: Vec::new() };
        list.fill(catalog);
        list
    }

    fn fill(&mut self, catalog: &Catalog) {
        self.running.clone_from(&catalog.running);
        self.unreadable.clone_from(&catalog.unreadable);
        self.table.replace(match &self.listing {
            Listing::Runs => {
                let running = catalog.running.iter().map(|id| running_row(id));
                running.chain(catalog.runs.iter().map(run_row)).collect()
            }
            Listing::Tests => {
                let tests = results::totals(&RunSet::all(catalog));
                tests.iter().filter(|test| !test.is_group).map(test_row).collect()
            }
            Listing::Results(path) => {
                let points = results::history(&RunSet::all(catalog), path);
                let longest = points.iter().filter_map(|point| point.outcome.duration_ms).max();
                points.iter().map(|point| result_row(point, longest.unwrap_or(0))).collect()
            }
        });
    }
}

impl Page for List {
    fn title(&self) -> String {
        let name = match &self.listing {
            Listing::Runs => "runs".into(),
            Listing::Tests => "tests".into(),
            Listing::Results(path) => text::one_line(path),
        };
        format!("{name}{}", self.table.filter_note())
    }

    fn hints(&self) -> &'static str {
        match self.listing {
            Listing::Runs => "Enter open, Tab tests, / filter, s sort",
            Listing::Tests => "Enter open, Tab runs, / filter, s sort",
            Listing::Results(_) => "Enter open, Esc back, / filter, s sort",
        }
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let notes = self.unreadable.len().min(UNREADABLE_SHOWN) as u16;
        let [table, below] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(notes)]).areas(area);
        self.table.draw(frame, table, "No runs yet; they appear here as they start.");
        for (cause, row) in self.unreadable.iter().zip(below.rows()) {
            // The folder's name is what tells, and must not be pushed off the screen.
            let cause = cause.split_once(".testfile").map_or(&**cause, |(_, rest)| rest);
            let cause = cause.trim_start_matches(['/', '\\']);
            frame.render_widget(Line::from(format!(" skipped {cause}")).yellow(), row);
        }
    }

    fn handle(&mut self, input: Input, catalog: &Catalog) -> Result<Step> {
        match (self.table.handle(input), &self.listing) {
            (Some(Input::Back), _) => return Ok(Step::Back),
            (Some(Input::Tab(_)), Listing::Runs) => *self = Self::new(Listing::Tests, catalog),
            (Some(Input::Tab(_)), Listing::Tests) => *self = Self::new(Listing::Runs, catalog),
            (Some(Input::Open), _) if let Some(target) = self.table.marked() => {
                return Ok(Step::Open(match target {
                    Target::Run(id) => Box::new(RunPage::open(catalog, id)?),
                    Target::Test(path) => {
                        Box::new(Self::new(Listing::Results(path.clone()), catalog))
                    }
                    Target::Result(id, position) => {
                        Box::new(TabbedPager::of_test(&run::load(catalog, id)?, *position, id)?)
                    }
                }));
            }
            _ => {}
        }
        Ok(Step::Stay)
    }

    fn find(&mut self, text: &str, _: bool) -> Result<()> {
        self.table.filter_by(text);
        Ok(())
    }

    fn refresh(&mut self, catalog: &Catalog, has_changed: bool) -> Result<()> {
        if has_changed || self.running != catalog.running || self.unreadable != catalog.unreadable {
            self.fill(catalog);
        }
        Ok(())
    }
}

fn status_cell(status: Status) -> Cell {
    let text =
        format!("{} {}", PALETTE.symbol(status, false), PALETTE.status(status, status.name()));
    Cell::ranked(text, status as u8)
}

fn time_cell(at: Time) -> Cell {
    Cell::ranked(time(at), at.ms())
}

pub fn duration_cell(milliseconds: Option<impl Into<u64>>) -> Cell {
    let milliseconds = milliseconds.map(Into::into);
    Cell::ranked(milliseconds.map_or_default(duration), milliseconds.unwrap_or(0))
}

fn running_row(id: &str) -> Row<Target> {
    let mut cells = vec![Cell::painted(PALETTE.paint(ACTIVE, "● running")), Cell::plain(id)];
    cells.resize_with(RUNS.len(), || Cell::plain(""));
    Row { target: Target::Run(id.to_owned()), cells }
}

fn run_row(run: &Summary) -> Row<Target> {
    let mut marks = run.distinctions();
    marks.extend(run.labels.iter().map(|(key, value)| format!("{key}={value}")));
    let failed = run.leaf_counts.get(&Status::Failed).copied().unwrap_or(0);
    let cells = vec![
        status_cell(run.status),
        Cell::plain(&run.id),
        time_cell(run.started_at),
        duration_cell(Some(run.duration_ms)),
        Cell::ranked(counts(run, PALETTE), failed),
        Cell::plain(&marks.join("  ")),
    ];
    Row { target: Target::Run(run.id.clone()), cells }
}

fn test_row(test: &TestTotals) -> Row<Target> {
    let style = match test.verdict {
        Verdict::Broken => BAD,
        Verdict::Flaky => NOTABLE,
        _ => DIM,
    };
    let recent = test.sample.results.iter().rev().map(|status| PALETTE.symbol(*status, false));
    let cells = vec![
        status_cell(test.last_status),
        Cell::plain(&test.path),
        Cell::ranked(PALETTE.paint(style, test.verdict.name()), test.verdict as u8),
        Cell::ranked(recent.collect(), test.sample.fails()),
        duration_cell(test.last_duration_ms),
        Cell::ranked(test.occurrences.to_string(), test.occurrences),
        Cell::ranked(test.fails.to_string(), test.fails),
    ];
    Row { target: Target::Test(test.path.clone()), cells }
}

fn result_row(point: &Point, longest_ms: u32) -> Row<Target> {
    let Point { run, outcome, subject, position } = *point;
    let took = u64::from(outcome.duration_ms.unwrap_or(0));
    let bar = "▇".repeat((took * BAR_CELLS).div_ceil(longest_ms.max(1).into()) as usize);
    let notes = [
        Some(describe_pairs(&subject.variants.clone().into_iter().collect())),
        outcome.cached.then(|| "cached".to_owned()),
        outcome.retried.then(|| "after a retry".to_owned()),
        run.labels.get("branch").map(|branch| format!("branch={branch}")),
    ];
    let cells = vec![
        status_cell(outcome.status),
        Cell::plain(&run.id),
        time_cell(run.started_at),
        duration_cell(outcome.duration_ms),
        Cell::ranked(PALETTE.status(outcome.status, bar), took),
        Cell::plain(notes.into_iter().flatten().collect::<Vec<_>>().join("  ").trim()),
    ];
    Row { target: Target::Result(run.id.clone(), position), cells }
}
