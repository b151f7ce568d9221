//! A log or a text of any size, to scroll, search and copy from.

use std::io;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use ratatui::Frame;
use ratatui::layout::{Position, Rect};
use ratatui::style::Stylize;
use ratatui::text::Line;

use super::keys::Input;
use super::wrap::{Place, Rows};
use super::{Step, terminal};
use crate::text;
use crate::view::log::{Direction, Log, Query};

/// Terminals drop much more than this without a word.
const MAX_COPY_BYTES: u64 = 512 << 10;

pub struct Pager {
    /// Absent for a text, which never grows.
    file: Option<PathBuf>,
    log: Log,
    top: Place,
    cursor: Place,
    /// The cursor stays on the last row.
    is_following: bool,
    /// Absent while lines are wrapped.
    shift: Option<usize>,
    /// The line where a selection begins.
    anchor: Option<u64>,
    query: Option<Query>,
    search: Option<Search>,
    /// As last drawn.
    area: Rect,
}

struct Search {
    from: u64,
    direction: Direction,
    has_gone_round: bool,
}

impl Pager {
    pub fn of_text(text: &str) -> io::Result<Self> {
        Ok(Self::new(Log::of_text(text)?, None))
    }

    /// It opens on its end, where the cause of a failure usually is.
    pub fn of_file(file: PathBuf) -> io::Result<Self> {
        Ok(Self::new(Log::open(&file)?, Some(file)))
    }

    fn new(log: Log, file: Option<PathBuf>) -> Self {
        let (top, cursor, shift, anchor, query, search) = Default::default();
        let (is_following, area) = (file.is_some(), Rect::new(0, 0, 80, 24));
        Self { file, log, top, cursor, is_following, shift, anchor, query, search, area }
    }

    pub fn catch_up(&mut self) -> io::Result<()> {
        if let Some(file) = &self.file {
            self.log = Log::open(file)?;
        }
        Ok(())
    }

    fn rows(&self) -> Rows<'_> {
        let width = self.area.width.saturating_sub(1).max(1).into();
        Rows { log: &self.log, query: self.query.as_ref(), width, shift: self.shift }
    }

    /// For the corner of the screen.
    pub fn state(&self) -> String {
        let percent = |offset: u64| offset.min(self.log.length()) * 100 / self.log.length().max(1);
        let place = match &self.search {
            Some(search) => format!("searching {}%", percent(search.from)),
            None if self.is_following => "end".to_owned(),
            None => format!("{}%", percent(self.cursor.offset)),
        };
        format!("{}{place} ", if self.shift.is_some() { "unwrapped  " } else { "" })
    }

    pub fn handle(&mut self, input: Input) -> Result<Step> {
        let page = self.area.height.saturating_sub(1).max(1) as isize;
        let was_searching = self.search.take().is_some();
        match input {
            Input::Rows(rows) => self.put(self.moved(self.cursor, rows)?),
            Input::Pages(pages) => {
                self.top = self.moved(self.top, pages * page)?;
                self.put(self.moved(self.cursor, pages * page)?);
            }
            Input::Start => self.put(Place::default()),
            Input::End => self.is_following = true,
            Input::Sideways(step) => {
                self.set_shift(Some(self.shift.unwrap_or(0).saturating_add_signed(step)));
            }
            Input::Letter('w') => self.set_shift(self.shift.xor(Some(0))),
            Input::Letter('n') => {
                self.begin_search(self.log.after(self.cursor.offset, 1)?.end, Direction::Forward);
            }
            Input::Letter('N') => self.begin_search(self.cursor.offset, Direction::Backward),
            Input::Letter('v') => self.anchor = self.anchor.xor(Some(self.cursor.offset)),
            Input::Letter('y') => return self.copy().map(Step::Say),
            Input::Click(at) => {
                self.anchor = None;
                self.point_at(at)?;
            }
            Input::Drag(at) => {
                self.anchor.get_or_insert(self.cursor.offset);
                self.point_at(at)?;
            }
            Input::Back if !was_searching && self.anchor.take().is_none() => return Ok(Step::Back),
            _ => {}
        }
        Ok(Step::Stay)
    }

    fn moved(&self, from: Place, rows: isize) -> io::Result<Place> {
        let step = if rows < 0 { Rows::back } else { Rows::forward };
        step(self.rows(), from, rows.unsigned_abs())
    }

    fn put(&mut self, cursor: Place) {
        (self.cursor, self.is_following) = (cursor, false);
    }

    fn point_at(&mut self, at: Position) -> io::Result<()> {
        self.put(self.rows().forward(self.top, at.y.saturating_sub(self.area.y).into())?);
        Ok(())
    }

    fn set_shift(&mut self, shift: Option<usize>) {
        (self.shift, self.top.row, self.cursor.row) = (shift, 0, 0);
    }

    /// Hits light up while the text is typed; the search begins with Enter.
    pub fn find(&mut self, text: &str, is_final: bool) {
        self.query = Query::new(text);
        if is_final {
            // From the end, the next hit is the first.
            let from = if self.is_following { 0 } else { self.cursor.offset };
            self.begin_search(from, Direction::Forward);
        }
    }

    fn begin_search(&mut self, from: u64, direction: Direction) {
        self.search = Some(Search { from, direction, has_gone_round: false });
    }

    /// Searches a stretch, so that keys are heard in between. False once it is over.
    pub fn search_on(&mut self) -> Result<bool> {
        let Some((search, query)) = self.search.take().zip(self.query.as_ref()) else {
            return Ok(false);
        };
        let hits = self.log.search(query, search.from, search.direction, 1)?;
        if let Some(&offset) = hits.lines.first() {
            self.put(self.rows().first_hit(offset)?);
            self.top = self.rows().back(self.cursor, usize::from(self.area.height) / 3)?;
            return Ok(false);
        }
        let other_end = if search.direction == Direction::Forward { 0 } else { self.log.length() };
        self.search = Some(match hits.resume {
            Some(from) => Search { from, ..search },
            None if search.has_gone_round => bail!("not found"),
            None => Search { from: other_end, has_gone_round: true, ..search },
        });
        Ok(true)
    }

    /// The offsets of the first and the last selected line.
    fn selection(&self) -> (u64, u64) {
        let anchor = self.anchor.unwrap_or(self.cursor.offset);
        (anchor.min(self.cursor.offset), anchor.max(self.cursor.offset))
    }

    fn copy(&mut self) -> Result<String> {
        let (mut offset, last) = self.selection();
        let limit = MAX_COPY_BYTES >> 10;
        ensure!(last - offset < MAX_COPY_BYTES, "that is more than the limit of {limit} KiB");
        let mut lines = Vec::new();
        while offset <= last && offset < self.log.length() {
            let piece = self.log.after(offset, usize::MAX)?;
            lines.extend(piece.lines.iter().filter(|it| it.offset <= last).map(|it| it.text()));
            offset = piece.end;
        }
        terminal::copy(&lines.join("\n"))?;
        self.anchor = None;
        Ok(format!("copied {}", text::count(lines.len(), "line")))
    }

    /// Brings the cursor into view, and leaves no room unused below the last row.
    fn scroll(&mut self) -> io::Result<()> {
        let above = usize::from(self.area.height.saturating_sub(1));
        let last = self.rows().last()?;
        self.cursor = if self.is_following { last } else { self.cursor.min(last) };
        let highest = self.cursor.min(self.rows().back(last, above)?);
        self.top = self.top.min(highest).max(self.rows().back(self.cursor, above)?);
        Ok(())
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect) {
        if std::mem::replace(&mut self.area, area).width != area.width {
            self.set_shift(self.shift);
        }
        let rows = match self.scroll().and_then(|()| self.rows().from(self.top, area.height.into()))
        {
            Ok(rows) => rows,
            Err(error) => return frame.render_widget(format!(" cannot read: {error}").red(), area),
        };
        let (first, last) = self.selection();
        for (row, place) in rows.into_iter().zip(area.rows()) {
            let margin = if row.place == self.cursor { "▌" } else { " " };
            let line = Line::from_iter([margin.cyan()].into_iter().chain(row.spans));
            let is_selected = self.anchor.is_some() && (first..=last).contains(&row.place.offset);
            frame.render_widget(if is_selected { line.reversed() } else { line }, place);
        }
    }
}
