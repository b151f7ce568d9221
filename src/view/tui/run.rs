//! One run: its tree on a timeline, and below it what the marked row has to say.

use std::fmt::Write;

use anyhow::Result;
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::Text;
use ratatui::widgets::{Block, Borders, Padding, Paragraph};

use super::keys::Input;
use super::lists::{List, Listing, duration_cell};
use super::paint::{self, PALETTE};
use super::table::{Cell, Column, Fit, Row, Table, column};
use super::test::{self, TabbedPager};
use super::{Page, Step};
use crate::analysis::catalog::Catalog;
use crate::analysis::diff::Diff;
use crate::analysis::timeline::{Bar, Timeline, Track};
use crate::model::record::{Status, TestEntry, Time};
use crate::store::journal;
use crate::store::run::Run;
use crate::terminal::style::{ACTIVE, BAD, DIM};
use crate::text;
use crate::view::console::tree;
use crate::view::text::{diff, duration, run as describe};

const COLUMNS: &[Column] = &[
    column("test", Fit::Text, 0),
    column("took", Fit::Number, 1),
    column("timeline", Fit::Whole, 2),
    column("notes", Fit::Text, 3),
];

/// A run that is finished, or what there is of it so far.
#[derive(Clone)]
pub struct Opened {
    pub id: String,
    pub run: Run,
    pub is_running: bool,
}

pub fn load(catalog: &Catalog, id: &str) -> Result<Opened> {
    let is_running = catalog.running.iter().any(|running| running == id);
    if is_running && let Ok((mut run, _)) = journal::read(&catalog.history.run_directory(id)) {
        run.record.duration_ms = Time::now().ms_since(run.record.started_at);
        return Ok(Opened { id: id.to_owned(), run, is_running });
    }
    Ok(Opened { id: id.to_owned(), run: catalog.history.find(Some(id))?, is_running: false })
}

impl Opened {
    pub fn is_pending(&self, test: &TestEntry) -> bool {
        self.is_running && test.is_unfinished()
    }
}

/// A position in the record's `tests` or `services`.
#[derive(Clone, Copy, PartialEq)]
enum Target {
    Test(usize),
    Service(usize),
}

pub struct RunPage {
    opened: Opened,
    table: Table<Target>,
    heading: Vec<String>,
    /// Of the timeline; 0 until the page is drawn.
    cells: usize,
}

impl RunPage {
    pub fn open(catalog: &Catalog, id: &str) -> Result<Self> {
        let opened = load(catalog, id)?;
        let mut page = Self { opened, table: Table::new(COLUMNS), heading: Vec::new(), cells: 0 };
        page.fill();
        // From the last row, the next failure is the first.
        page.table.handle(Input::End);
        if !page.mark_next_failure() {
            page.table.handle(Input::Start);
        }
        Ok(page)
    }

    fn mark_next_failure(&mut self) -> bool {
        let record = &self.opened.run.record;
        let groups = record.group_paths();
        let is_fault = |target: &Target, least: Status| match *target {
            Target::Service(position) => record.services[position].has_failed(),
            Target::Test(position) => {
                let test = &record.tests[position];
                test.status >= least
                    && !self.opened.is_pending(test)
                    && test.has_own_result(&groups)
            }
        };
        self.table.mark_next(|target| is_fault(target, Status::Failed))
            || self.table.mark_next(|target| is_fault(target, Status::Aborted))
    }

    fn fill(&mut self) {
        let Opened { run: Run { record, .. }, is_running, .. } = &self.opened;
        let timeline = Timeline::of(record);
        let rows = timeline.bars.iter().map(|bar| self.row(bar, &timeline)).collect();
        self.table.replace(rows);
        let ended = record.leaves().filter(|leaf| !self.opened.is_pending(leaf));
        let status = match is_running {
            true => PALETTE.paint(ACTIVE, "RUNNING"),
            false => PALETTE.status(record.status, record.status.name().to_uppercase()),
        };
        let counts = tree::counts(ended, PALETTE);
        self.heading = vec![format!(" {status}  {counts} in {}", duration(record.duration_ms))];
        if let Some(missing) = record.missing() {
            let legs = format!(" Incomplete; missing: {}", missing.legs.join("; "));
            self.heading.push(PALETTE.paint(BAD, text::one_line(&legs)));
        }
    }

    fn row(&self, bar: &Bar, timeline: &Timeline) -> Row<Target> {
        let (mut label, mut drawn) =
            (describe::label(bar, PALETTE), describe::drawn(bar, timeline, self.cells, PALETTE));
        let (target, took, mut notes) = match bar.of {
            Track::Test(row) => {
                (Target::Test(row.position), row.test.duration_ms, tree::notes(row.test, PALETTE))
            }
            Track::Service(position, service) => {
                let notes = match self.opened.is_running && service.duration_ms.is_none() {
                    true => String::new(),
                    false => describe::service_notes(service),
                };
                (Target::Service(position), service.duration_ms, notes)
            }
        };
        if matches!(bar.of, Track::Test(row) if self.opened.is_pending(row.test)) {
            let (symbol, state) =
                if bar.span.is_some() { ('●', "running") } else { ('○', "waiting") };
            let symbol = PALETTE.paint(ACTIVE, symbol);
            label = format!("{}{symbol} {}", "  ".repeat(bar.depth), describe::name(bar));
            (drawn, notes) =
                (PALETTE.paint(ACTIVE, text::plain(&drawn)), PALETTE.paint(DIM, state));
        }
        let cells = vec![
            Cell::painted(label),
            duration_cell(took),
            Cell::ranked(drawn, bar.span.as_ref().map_or(u64::MAX, |span| span.start)),
            Cell::painted(notes.trim_start().to_owned()),
        ];
        Row { target, cells }
    }

    fn facts(&self) -> String {
        let mut out = String::new();
        for (title, value) in describe::facts(&self.opened.run) {
            let _ = writeln!(out, "{}{value}", PALETTE.paint(DIM, format!("{title:12}")));
        }
        out
    }
}

impl Page for RunPage {
    fn title(&self) -> String {
        format!("{}{}", text::one_line(&self.opened.id), self.table.filter_note())
    }

    fn hints(&self) -> &'static str {
        "Enter open, Esc back, f next failure, i facts, c compare, t history, / filter, s sort"
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let cells = (usize::from(area.width) / 5).clamp(8, 40);
        if std::mem::replace(&mut self.cells, cells) != cells {
            self.fill();
        }
        let most = if area.height < 12 { area.height } else { area.height * 11 / 20 };
        let table_height = (self.table.len().max(1) + 1).min(most.into()) as u16;
        let [heading, table, below] = Layout::vertical([
            Constraint::Length(self.heading.len() as u16),
            Constraint::Max(table_height),
            Constraint::Fill(1),
        ])
        .areas(area);
        frame
            .render_widget(Text::from_iter(self.heading.iter().map(|it| paint::line(it))), heading);
        self.table.draw(frame, table, "This run has no tests.");
        let room = usize::from(below.height.saturating_sub(1));
        let preview = match self.table.marked() {
            Some(&Target::Test(position)) => test::preview(&self.opened, position, room),
            Some(&Target::Service(position)) => test::service_preview(&self.opened, position, room),
            None => return,
        };
        let rule = Block::new().borders(Borders::TOP).border_style(Style::new().dim());
        let lines = Text::from_iter(preview.lines().map(paint::line));
        frame.render_widget(Paragraph::new(lines).block(rule.padding(Padding::left(1))), below);
    }

    fn handle(&mut self, input: Input, catalog: &Catalog) -> Result<Step> {
        let record = &self.opened.run.record;
        let page: Box<dyn Page> = match (self.table.handle(input), self.table.marked().copied()) {
            (Some(Input::Back), _) => return Ok(Step::Back),
            (Some(Input::Letter('f')), _) => {
                let is_found = self.mark_next_failure();
                return Ok(if is_found { Step::Stay } else { Step::Say("nothing failed".into()) });
            }
            (Some(Input::Letter('i')), _) => Box::new(TabbedPager::text("facts", &self.facts())?),
            (Some(Input::Letter('c')), _) => {
                if self.opened.is_running {
                    return Ok(Step::Say("the run is not finished".into()));
                }
                let Some(diff) = Diff::from_baseline(catalog, &self.opened.run) else {
                    return Ok(Step::Say("no earlier run is comparable".into()));
                };
                let title = format!("since {}", text::one_line(&diff.base));
                let changes = diff::render_changes(&diff.changes, PALETTE);
                Box::new(TabbedPager::text(&title, changes.trim_start())?)
            }
            (Some(Input::Letter('t')), Some(Target::Test(position))) => {
                Box::new(List::new(Listing::Results(record.tests[position].path.clone()), catalog))
            }
            (Some(Input::Open), Some(Target::Test(position))) => Box::new(TabbedPager::of_test(
                &self.opened,
                position,
                &record.tests[position].title(),
            )?),
            (Some(Input::Open), Some(Target::Service(position))) => {
                Box::new(TabbedPager::of_service(&self.opened.run, &record.services[position])?)
            }
            _ => return Ok(Step::Stay),
        };
        Ok(Step::Open(page))
    }

    fn find(&mut self, text: &str, _: bool) -> Result<()> {
        self.table.filter_by(text);
        Ok(())
    }

    fn refresh(&mut self, catalog: &Catalog, has_changed: bool) -> Result<()> {
        if self.opened.is_running || has_changed {
            self.opened = load(catalog, &self.opened.id)?;
            self.fill();
        }
        Ok(())
    }
}
