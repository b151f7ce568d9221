//! One test of one run: a summary, its log, and the logs of its services, side by side as tabs.

use std::ops::Range;

use anyhow::{Context, Result};
use ratatui::Frame;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::keys::Input;
use super::pager::Pager;
use super::paint::{self, PALETTE};
use super::run::{self, Opened};
use super::{Page, Step};
use crate::analysis::catalog::Catalog;
use crate::analysis::lookup;
use crate::analysis::rerun_command::RerunCommand;
use crate::model::record::{ServiceEntry, Status, TestEntry};
use crate::store::cases::{self, Case};
use crate::store::run::Run;
use crate::terminal::style::{BOLD, DIM};
use crate::text;
use crate::view::console::tree;
use crate::view::text::run as describe;

const CASES_IN_SUMMARY: usize = 100;
const LINES_IN_SUMMARY: usize = 12;

pub struct TabbedPager {
    title: String,
    /// Never empty.
    sheets: Vec<(String, Pager)>,
    current: usize,
    /// Of a run in progress: its id, and the test's position.
    follows: Option<(String, usize)>,
    /// As last drawn: the row of the tabs, and the columns of each.
    tabs: (u16, Vec<Range<usize>>),
}

impl TabbedPager {
    fn new(title: &str, sheets: Vec<(String, Pager)>) -> Self {
        let title = text::one_line(title).into_owned();
        Self { title, sheets, current: 0, follows: None, tabs: Default::default() }
    }

    pub fn text(title: &str, content: &str) -> Result<Self> {
        Ok(Self::new(title, vec![(title.to_owned(), Pager::of_text(content)?)]))
    }

    pub fn of_service(run: &Run, service: &ServiceEntry) -> Result<Self> {
        let log = service.log.as_ref().and_then(|log| run.file(log));
        let pager = Pager::of_file(log.context("this service has no log")?)?;
        Ok(Self::new(&format!("service {}", service.name), vec![("log".to_owned(), pager)]))
    }

    pub fn of_test(opened: &Opened, position: usize, title: &str) -> Result<Self> {
        let run = &opened.run;
        let test = run.record.tests.get(position).context("the run has changed")?;
        let mut sheets = vec![("summary".to_owned(), Pager::of_text(&summary(opened, test))?)];
        let services = lookup::services(&run.record, test).into_iter();
        let services = services.map(|service| (format!("service {}", service.name), &service.log));
        for (name, log) in [("log".to_owned(), &test.log)].into_iter().chain(services) {
            if let Some(file) = log.as_ref().and_then(|log| run.file(log)) {
                sheets.push((text::one_line(&name).into_owned(), Pager::of_file(file)?));
            }
        }
        let follows = opened.is_pending(test).then(|| (opened.id.clone(), position));
        let current = usize::from(follows.is_some() && sheets.len() > 1);
        Ok(Self { follows, current, ..Self::new(title, sheets) })
    }

    fn pager(&mut self) -> &mut Pager {
        &mut self.sheets[self.current].1
    }
}

impl Page for TabbedPager {
    fn title(&self) -> String {
        self.title.clone()
    }

    fn hints(&self) -> &'static str {
        match self.sheets.len() {
            1 => "Esc back, / search, n next, w wrap, v select, y copy",
            _ => "Tab switch, Esc back, / search, n next, w wrap, v select, y copy",
        }
    }

    fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let [top, body] =
            Layout::vertical([Constraint::Length(1), Constraint::Fill(1)]).areas(area);
        self.pager().draw(frame, body);
        let state = self.pager().state();
        let room = usize::from(top.width).saturating_sub(paint::width(&state) + 1);
        let widths: Vec<_> = self.sheets.iter().map(|(name, _)| paint::width(name) + 2).collect();
        let fits = |first: &usize| widths[*first..=self.current].iter().sum::<usize>() <= room;
        let first = (0..self.current).find(fits).unwrap_or(self.current);
        let (mut tabs, mut columns) = (Line::default(), vec![0..0; self.sheets.len()]);
        for (at, (name, _)) in self.sheets.iter().enumerate().skip(first) {
            columns[at] = tabs.width()..tabs.width() + widths[at];
            let tab = format!(" {name} ");
            tabs.push_span(if at == self.current { tab.reversed() } else { tab.dim() });
        }
        self.tabs = (top.y, columns);
        frame.render_widget(tabs, Rect { width: room as u16, ..top });
        frame.render_widget(Line::from(state).dim().right_aligned(), top);
    }

    fn handle(&mut self, input: Input, _: &Catalog) -> Result<Step> {
        let count = self.sheets.len();
        match input {
            Input::Tab(step) => {
                self.current = (self.current + count).wrapping_add_signed(step) % count
            }
            Input::Open if self.current == 0 => self.current = 1 % count,
            Input::Click(at) if at.y == self.tabs.0 => {
                let clicked = self.tabs.1.iter().position(|tab| tab.contains(&at.x.into()));
                self.current = clicked.unwrap_or(self.current);
            }
            _ => return self.pager().handle(input),
        }
        Ok(Step::Stay)
    }

    fn find(&mut self, text: &str, is_final: bool) -> Result<()> {
        self.pager().find(text, is_final);
        Ok(())
    }

    fn refresh(&mut self, catalog: &Catalog, _: bool) -> Result<()> {
        if let Some((id, position)) = self.follows.take() {
            let mut fresh = Self::of_test(&run::load(catalog, &id)?, position, &self.title)?;
            // The logs stay where they were; only the summary is new.
            let shown = &self.sheets[self.current].0;
            fresh.current = fresh.sheets.iter().position(|(name, _)| name == shown).unwrap_or(0);
            for (name, pager) in self.sheets.drain(1..) {
                if let Some(same) = fresh.sheets.iter_mut().find(|(other, _)| *other == name) {
                    same.1 = pager;
                }
            }
            *self = fresh;
        }
        Ok(self.pager().catch_up()?)
    }

    fn work(&mut self) -> Result<bool> {
        self.pager().search_on()
    }
}

fn heading(opened: &Opened, test: &TestEntry) -> Vec<String> {
    let name = PALETTE.paint(BOLD, text::one_line(&test.title()));
    if opened.is_pending(test) {
        return vec![format!("{name} has not ended yet")];
    }
    let symbol = PALETTE.symbol(test.status, test.tolerated);
    let notes = tree::notes(&TestEntry { error: None, ..test.clone() }, PALETTE);
    let status = PALETTE.status(test.status, test.status.name());
    let status = if test.status == Status::Skipped { String::new() } else { format!("  {status}") };
    let causes =
        test.error.iter().chain(&test.reason).map(|it| format!("  {}", text::one_line(it)));
    [format!("{symbol} {name}{status}{notes}")].into_iter().chain(causes).collect()
}

fn case_line(case: &Case) -> String {
    format!("  {}", describe::failed_case(case, PALETTE))
}

/// The end of a log, with its colours. Whoever shows it passes it through `Styler`.
fn log_end(run: &Run, log: Option<&String>, lines: usize) -> Vec<String> {
    let tail = lookup::log_tail(run, log.map(String::as_str), lines).unwrap_or_default();
    let quote = |line: &str| {
        let line = text::last_drawn(line);
        format!("{} {line}{}", PALETTE.paint(DIM, '│'), PALETTE.reset())
    };
    tail.lines().map(quote).collect()
}

/// At most `room` lines.
pub fn preview(opened: &Opened, position: usize, room: usize) -> String {
    let test = &opened.run.record.tests[position];
    let mut lines = heading(opened, test);
    lines.extend(cases::failed(&opened.run, test).take(room / 2).map(|case| case_line(&case)));
    lines.extend(log_end(&opened.run, test.log.as_ref(), room.saturating_sub(lines.len())));
    lines.join("\n")
}

pub fn service_preview(opened: &Opened, position: usize, room: usize) -> String {
    let service = &opened.run.record.services[position];
    let name = PALETTE.paint(BOLD, format!("service {}", text::one_line(&service.name)));
    let cause = text::one_line(service.error.as_deref().unwrap_or_default());
    let mut lines = vec![format!("{name}  {cause}")];
    lines.extend(log_end(&opened.run, service.log.as_ref(), room.saturating_sub(1)));
    lines.join("\n")
}

fn summary(opened: &Opened, test: &TestEntry) -> String {
    let run = &opened.run;
    let mut lines = heading(opened, test);
    let mut section = |title: &str, rows: Vec<String>| {
        if !rows.is_empty() {
            lines.extend([String::new(), PALETTE.paint(BOLD, title)]);
            lines.extend(rows);
        }
    };
    section("To run it again", vec![RerunCommand::new(&run.record, test).format_start()]);
    let with_details = |case: Case| {
        let details = text::shown(case.details.as_deref().unwrap_or_default(), usize::MAX);
        let details = details.lines().map(|line| PALETTE.paint(DIM, format!("      {line}")));
        [case_line(&case)].into_iter().chain(details).collect::<Vec<_>>()
    };
    let failed = cases::failed(run, test).take(CASES_IN_SUMMARY);
    section("Failed cases", failed.flat_map(with_details).collect());
    for service in lookup::services(&run.record, test).into_iter().filter(|it| it.has_failed()) {
        let title = format!("Service {} failed", text::one_line(&service.name));
        section(&title, log_end(run, service.log.as_ref(), LINES_IN_SUMMARY));
    }
    section("End of the log", log_end(run, test.log.as_ref(), LINES_IN_SUMMARY));
    let files = test.artifacts.iter().filter_map(|artifact| run.file(artifact));
    section("Artifacts", files.map(|it| text::one_line(&it.to_string_lossy()).into()).collect());
    lines.join("\n")
}
