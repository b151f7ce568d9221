//! The terminal UI: a stack of pages, of which the top one is shown.

mod keys;
mod lists;
mod pager;
mod paint;
mod run;
mod table;
mod terminal;
mod test;
mod wrap;

use std::time::{Duration, Instant};

use anyhow::Result;
use ratatui::Frame;
use ratatui::crossterm::event;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;

use crate::analysis::catalog::Catalog;
use crate::text;
use keys::Input;
use lists::{List, Listing};

/// How often the disk is looked at.
const REFRESH: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug)]
pub enum View {
    Runs,
    Tests,
}

impl crate::text::Choice for View {
    const ALL: &'static [Self] = &[Self::Runs, Self::Tests];

    fn name(self) -> &'static str {
        match self {
            Self::Runs => "runs",
            Self::Tests => "tests",
        }
    }
}

trait Page {
    /// For the trail at the top. It may be coloured.
    fn title(&self) -> String;
    /// The keys that matter most here, for the last line.
    fn hints(&self) -> &'static str;
    fn draw(&mut self, frame: &mut Frame, area: Rect);
    fn handle(&mut self, input: Input, catalog: &Catalog) -> Result<Step>;
    /// The page's filter or search is now `text`; with `is_final`, Enter was pressed.
    fn find(&mut self, text: &str, is_final: bool) -> Result<()>;
    /// `has_changed` says whether the finished runs have.
    fn refresh(&mut self, catalog: &Catalog, has_changed: bool) -> Result<()>;
    /// Does a part of some long work; false if there is none.
    fn work(&mut self) -> Result<bool> {
        Ok(false)
    }
}

enum Step {
    Stay,
    Say(String),
    Open(Box<dyn Page>),
    Back,
}

struct App {
    catalog: Catalog,
    name: String,
    /// Never empty.
    pages: Vec<Box<dyn Page>>,
    /// What has been typed after `/`.
    prompt: Option<String>,
    message: Option<String>,
    is_done: bool,
}

pub fn show(catalog: Catalog, name: &str, view: View) -> Result<()> {
    let listing = match view {
        View::Runs => Listing::Runs,
        View::Tests => Listing::Tests,
    };
    let mut app = App {
        pages: vec![Box::new(List::new(listing, &catalog))],
        catalog,
        name: text::one_line(name).into_owned(),
        prompt: None,
        message: None,
        is_done: false,
    };
    let mut screen = terminal::Screen::enter()?;
    let mut refreshed = Instant::now();
    while !app.is_done {
        let is_busy = app.attempt(|app| app.page().work());
        screen.terminal.draw(|frame| app.draw(frame))?;
        let mut patience = if is_busy { Duration::ZERO } else { REFRESH };
        // Keys that are waiting share a frame, unless they lead to a page that has no size yet.
        let depth = app.pages.len();
        while !app.is_done && app.pages.len() == depth && event::poll(patience)? {
            if let Some(input) = Input::of(&event::read()?, app.prompt.is_some()) {
                app.message = None;
                app.attempt(|app| app.handle(input));
            }
            patience = Duration::ZERO;
        }
        if refreshed.elapsed() >= REFRESH {
            app.attempt(App::refresh);
            refreshed = Instant::now();
        }
    }
    Ok(())
}

impl App {
    fn page(&mut self) -> &mut dyn Page {
        let top = self.pages.len() - 1;
        &mut *self.pages[top]
    }

    /// A run or a log that is gone or broken is a message, never the end.
    fn attempt<T: Default>(&mut self, work: impl FnOnce(&mut Self) -> Result<T>) -> T {
        work(self).unwrap_or_else(|error| {
            self.message = Some(format!("{error:#}"));
            T::default()
        })
    }

    fn refresh(&mut self) -> Result<()> {
        let has_changed = self.catalog.refresh()?;
        // Every page gets its turn, and only the visible one may complain.
        let mut last = Ok(());
        for page in &mut self.pages {
            last = page.refresh(&self.catalog, has_changed);
        }
        last
    }

    fn handle(&mut self, input: Input) -> Result<()> {
        let step = match input {
            Input::Quit => {
                self.is_done = true;
                return Ok(());
            }
            _ if self.prompt.is_some() => return self.edit_prompt(input),
            Input::Letter('/') => {
                self.prompt = Some(String::new());
                return Ok(());
            }
            Input::Letter('?') => {
                Step::Open(Box::new(test::TabbedPager::text("keys", keys::HELP)?))
            }
            _ => {
                let top = self.pages.len() - 1;
                self.pages[top].handle(input, &self.catalog)?
            }
        };
        match step {
            Step::Stay => {}
            Step::Say(message) => self.message = Some(message),
            Step::Open(page) => self.pages.push(page),
            Step::Back => self.pages.truncate((self.pages.len() - 1).max(1)),
        }
        Ok(())
    }

    fn edit_prompt(&mut self, input: Input) -> Result<()> {
        let mut typed = self.prompt.take().unwrap_or_default();
        match input {
            Input::Letter(letter) => typed.push(letter),
            Input::Erase => drop(typed.pop()),
            Input::Back => typed.clear(),
            _ => {}
        }
        let is_final = matches!(input, Input::Open | Input::Back);
        self.prompt = (!is_final).then(|| typed.clone());
        self.page().find(&typed, is_final)
    }

    fn draw(&mut self, frame: &mut Frame) {
        let rows = [Constraint::Length(1), Constraint::Fill(1), Constraint::Length(1)];
        let [top, body, bottom] = Layout::vertical(rows).areas(frame.area());
        let titles = self.pages.iter().map(|page| page.title());
        let mut trail: Vec<_> = [self.name.clone()].into_iter().chain(titles).collect();
        while trail.len() > 1 && paint::width(&trail.join(" › ")) >= top.width.into() {
            trail.remove(0);
        }
        frame.render_widget(paint::line(&format!(" {}", trail.join(" › "))).bold(), top);
        self.page().draw(frame, body);
        let hints = self.page().hints();
        let last = match (&self.prompt, &self.message) {
            (Some(typed), _) => Line::from(format!(" /{typed}▏")),
            (_, Some(message)) => Line::from(format!(" {}", text::one_line(message))).yellow(),
            _ => keys::hints(hints, bottom.width.into()),
        };
        frame.render_widget(last, bottom);
    }
}
