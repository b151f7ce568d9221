//! Rows to move through, filter and sort. Columns give way on a narrow screen.

use ratatui::Frame;
use ratatui::layout::{Alignment, Position, Rect};
use ratatui::style::{Color, Modifier, Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::Paragraph;

use super::keys::Input;
use super::paint;
use crate::analysis::filter::has_words;
use crate::text;

const GAP: usize = 2;
/// What a text column keeps before other columns go.
const MIN_TEXT: usize = 22;

pub struct Column {
    pub title: &'static str,
    pub fit: Fit,
    /// The highest goes first when there is no room; 0 stays.
    pub dispensability: u8,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    Whole,
    Number,
    /// Takes the room that is left, and scrolls sideways.
    Text,
}

pub const fn column(title: &'static str, fit: Fit, dispensability: u8) -> Column {
    Column { title, fit, dispensability }
}

pub struct Cell {
    /// Made safe already; it may be coloured.
    text: String,
    /// Sorts before the text does.
    rank: i64,
}

impl Cell {
    pub fn ranked(text: String, rank: impl TryInto<i64>) -> Self {
        Self { text, rank: rank.try_into().unwrap_or(i64::MAX) }
    }

    pub fn painted(text: String) -> Self {
        Self::ranked(text, 0)
    }

    /// For text from a record.
    pub fn plain(text: &str) -> Self {
        Self::painted(text::one_line(text).into_owned())
    }
}

pub struct Row<T> {
    /// What it stands for. The mark follows it when the rows are replaced.
    pub target: T,
    pub cells: Vec<Cell>,
}

pub struct Table<T> {
    columns: &'static [Column],
    natural_widths: Vec<usize>,
    rows: Vec<Row<T>>,
    /// Positions in `rows`, filtered and sorted.
    shown: Vec<usize>,
    mark: usize,
    top: usize,
    shift: usize,
    filter: String,
    sorted_by: Option<usize>,
    is_reversed: bool,
    /// As last drawn.
    area: Rect,
}

impl<T: Clone + PartialEq> Table<T> {
    pub fn new(columns: &'static [Column]) -> Self {
        let (natural_widths, rows, shown, filter, area) = Default::default();
        let (mark, top, shift, sorted_by, is_reversed) = Default::default();
        Self {
            columns,
            natural_widths,
            rows,
            shown,
            mark,
            top,
            shift,
            filter,
            sorted_by,
            is_reversed,
            area,
        }
    }

    pub fn marked(&self) -> Option<&T> {
        Some(&self.rows[*self.shown.get(self.mark)?].target)
    }

    pub fn len(&self) -> usize {
        self.shown.len()
    }

    /// Marks the next such row after the marked one, going round.
    pub fn mark_next(&mut self, is_wanted: impl Fn(&T) -> bool) -> bool {
        let mut round = (1..=self.len()).map(|step| (self.mark + step) % self.len());
        let found = round.find(|&at| is_wanted(&self.rows[self.shown[at]].target));
        self.mark = found.unwrap_or(self.mark);
        found.is_some()
    }

    pub fn replace(&mut self, rows: Vec<Row<T>>) {
        let marked = self.marked().cloned();
        let widest = |(at, column): (usize, &Column)| {
            let widths = rows.iter().map(|row| paint::width(&row.cells[at].text));
            // One more for the arrow of a sorted column.
            widths.max().filter(|width| *width > 0).map_or(0, |it| it.max(column.title.len() + 1))
        };
        self.natural_widths = self.columns.iter().enumerate().map(widest).collect();
        self.rows = rows;
        self.arrange();
        self.mark_next(|target| Some(target) == marked.as_ref());
    }

    pub fn filter_by(&mut self, words: &str) {
        words.clone_into(&mut self.filter);
        self.arrange();
    }

    fn arrange(&mut self) {
        let is_kept = |at: &usize| {
            let cells = self.rows[*at].cells.iter().map(|cell| text::plain(&cell.text) + " ");
            self.filter.is_empty() || has_words(&cells.collect::<String>(), &self.filter)
        };
        self.shown = (0..self.rows.len()).filter(is_kept).collect();
        if let Some(column) = self.sorted_by {
            let cell = |at: &usize| &self.rows[*at].cells[column];
            self.shown.sort_by_cached_key(|at| (cell(at).rank, text::plain(&cell(at).text)));
        }
        if self.is_reversed {
            self.shown.reverse();
        }
        self.mark = 0;
    }

    fn sort(&mut self, column: Option<usize>, is_reversed: bool) {
        (self.sorted_by, self.is_reversed) = (column, is_reversed);
        self.arrange();
    }

    /// What is left for the page: a click on the marked row comes back as `Open`.
    pub fn handle(&mut self, input: Input) -> Option<Input> {
        let page = self.area.height.saturating_sub(2).max(1) as isize;
        match input {
            Input::Rows(rows) => self.mark = self.mark.saturating_add_signed(rows),
            Input::Pages(pages) => self.mark = self.mark.saturating_add_signed(pages * page),
            Input::Start => self.mark = 0,
            Input::End => self.mark = usize::MAX,
            Input::Sideways(step) => self.shift = self.shift.saturating_add_signed(step),
            Input::Letter('s') => {
                let mut later = self.layout().into_iter().map(|(column, _)| Some(column));
                self.sort(later.find(|column| *column > self.sorted_by).flatten(), false);
            }
            Input::Letter('S') => self.sort(self.sorted_by, !self.is_reversed),
            Input::Back if !self.filter.is_empty() => self.filter_by(""),
            Input::Click(at) if self.area.contains(at) => return self.click(at),
            other => return Some(other),
        }
        self.mark = self.mark.min(self.len().saturating_sub(1));
        None
    }

    fn click(&mut self, at: Position) -> Option<Input> {
        let Some(row) = usize::from(at.y - self.area.y).checked_sub(1) else {
            let (column, _) = self.layout().into_iter().rfind(|(_, place)| place.x <= at.x)?;
            self.sort(Some(column), self.sorted_by == Some(column) && !self.is_reversed);
            return None;
        };
        let clicked = Some(self.top + row).filter(|row| *row < self.len())?;
        (std::mem::replace(&mut self.mark, clicked) == clicked).then_some(Input::Open)
    }

    /// The columns that have room, and where their titles are.
    fn layout(&self) -> Vec<(usize, Rect)> {
        let room = usize::from(self.area.width);
        let least = |at: usize| match self.columns[at].fit {
            Fit::Text => self.natural_widths[at].min(MIN_TEXT),
            _ => self.natural_widths[at],
        };
        let needed = |kept: &[usize]| kept.iter().map(|&at| least(at) + GAP).sum::<usize>();
        let mut kept: Vec<_> = (0..self.natural_widths.len()).filter(|&at| least(at) > 0).collect();
        while needed(&kept) > room
            && let Some(&first) = kept.iter().max_by_key(|&&at| self.columns[at].dispensability)
            && self.columns[first].dispensability > 0
        {
            kept.retain(|&at| at != first);
        }
        let (mut spare, mut x) = (room.saturating_sub(needed(&kept)), self.area.x + 1);
        let place = |at: usize| {
            let extra = spare.min(self.natural_widths[at] - least(at));
            let width = (least(at) + extra).min(room) as u16;
            let place = Rect { x, width, height: 1, ..self.area }.intersection(self.area);
            (spare, x) = (spare - extra, x.saturating_add(width).saturating_add(GAP as u16));
            (at, place)
        };
        kept.into_iter().map(place).collect()
    }

    /// `if_empty` is shown for want of rows.
    pub fn draw(&mut self, frame: &mut Frame, area: Rect, if_empty: &str) {
        self.area = area;
        if self.shown.is_empty() {
            let note = if self.rows.is_empty() { if_empty } else { "Nothing fits the filter." };
            return frame.render_widget(Line::from(format!(" {note}")).dim(), area);
        }
        let height = usize::from(area.height.saturating_sub(1));
        let highest = self.mark.min(self.len().saturating_sub(height));
        self.top = self.top.max((self.mark + 1).saturating_sub(height)).min(highest);
        let layout = self.layout();
        let hidden = |(at, place): &(usize, Rect)| match self.columns[*at].fit {
            Fit::Text => self.natural_widths[*at].saturating_sub(place.width.into()),
            _ => 0,
        };
        let shift = self.shift.min(layout.iter().map(hidden).max().unwrap_or(0));
        for entry @ &(at, place) in &layout {
            let Column { title, fit, .. } = self.columns[at];
            let side = if fit == Fit::Number { Alignment::Right } else { Alignment::Left };
            let arrow = if self.is_reversed { "↓" } else { "↑" };
            let arrow = if self.sorted_by == Some(at) { arrow } else { "" };
            frame.render_widget(Line::from(format!("{title}{arrow}")).dim().alignment(side), place);
            let shift = shift.min(hidden(entry)).min(u16::MAX.into());
            let cell = |&row: &usize| {
                let room = shift + usize::from(place.width);
                paint::line(&console::truncate_str(&self.rows[row].cells[at].text, room, "…"))
            };
            let cells: Vec<_> = self.shown.iter().skip(self.top).take(height).map(cell).collect();
            let below = Rect { y: place.y + 1, height: height as u16, ..place };
            let cells = Paragraph::new(cells).alignment(side).scroll((0, shift as u16));
            frame.render_widget(cells, below.intersection(area));
        }
        self.shift = shift;
        let marked = Rect { y: area.y + 1 + (self.mark - self.top) as u16, height: 1, ..area };
        let style = Style::new().fg(Color::Reset).reversed().remove_modifier(Modifier::DIM);
        frame.buffer_mut().set_style(marked.intersection(area), style);
    }

    /// Such as ` (3 with "main")`, to append to a title.
    pub fn filter_note(&self) -> String {
        match self.filter.is_empty() {
            true => String::new(),
            false => format!(" ({} with \"{}\")", self.len(), self.filter),
        }
    }
}
