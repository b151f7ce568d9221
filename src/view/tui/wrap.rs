//! A log as rows of a screen, found from any place without reading what lies before it.

use std::io;

use ratatui::style::{Color, Style};
use ratatui::text::Span;
use unicode_width::UnicodeWidthChar;

use super::paint;
use crate::view::log::{Line, Log, Query};

const TAB_STOP: usize = 8;
const HIT: Style = Style::new().fg(Color::Black).bg(Color::Yellow).underlined();

/// A row of the line at `offset`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub offset: u64,
    pub row: usize,
}

pub struct ScreenRow {
    pub place: Place,
    pub spans: Vec<Span<'static>>,
    pub has_hit: bool,
}

#[derive(Clone, Copy)]
pub struct Rows<'a> {
    pub log: &'a Log,
    pub query: Option<&'a Query>,
    pub width: usize,
    /// Lines are wrapped, unless this says how many columns are scrolled away.
    pub shift: Option<usize>,
}

impl Rows<'_> {
    /// Up to `count` rows, beginning with the one at `from`.
    pub fn from(self, from: Place, count: usize) -> io::Result<Vec<ScreenRow>> {
        let (mut rows, mut offset) = (Vec::new(), from.offset);
        while rows.len() < count && offset < self.log.length() {
            let piece = self.log.after(offset, count - rows.len())?;
            let all = piece.lines.iter().flat_map(|line| self.of(line));
            rows.extend(all.filter(|row| row.place >= from).take(count - rows.len()));
            offset = piece.end;
        }
        Ok(rows)
    }

    pub fn forward(self, from: Place, rows: usize) -> io::Result<Place> {
        Ok(self.from(from, rows + 1)?.last().map_or(from, |row| row.place))
    }

    pub fn back(self, mut place: Place, mut rows: usize) -> io::Result<Place> {
        while rows > place.row && place.offset > 0 {
            for line in self.log.before(place.offset, rows)?.lines.iter().rev() {
                if rows > place.row {
                    rows -= place.row + 1;
                    place = Place { offset: line.offset, row: self.of(line).len() - 1 };
                }
            }
        }
        Ok(Place { row: place.row.saturating_sub(rows), ..place })
    }

    pub fn last(self) -> io::Result<Place> {
        self.back(Place { offset: self.log.length(), row: 0 }, 1)
    }

    /// The row of the line at `offset` that shows the query first.
    pub fn first_hit(self, offset: u64) -> io::Result<Place> {
        let rows = self.log.after(offset, 1)?.lines.first().map(|line| self.of(line));
        let hit = rows.into_iter().flatten().find(|row| row.has_hit);
        Ok(hit.map_or(Place { offset, row: 0 }, |row| row.place))
    }

    /// At least one.
    fn of(self, line: &Line) -> Vec<ScreenRow> {
        let hits = self.query.map_or_default(|query| query.ranges(&line.text()));
        let mut hits = hits.into_iter().peekable();
        let blank = |row| ScreenRow {
            place: Place { offset: line.offset, row },
            spans: Vec::new(),
            has_hit: false,
        };
        let (mut rows, mut row) = (Vec::new(), blank(0));
        let (mut byte, mut column, shift) = (0, 0, self.shift.unwrap_or(0));
        let letters = line.spans.iter().flat_map(|span| {
            let style = paint::style(span.style);
            span.text.chars().map(move |letter| (letter, style))
        });
        for (letter, style) in letters {
            while hits.next_if(|hit| hit.end <= byte).is_some() {}
            let is_hit = hits.peek().is_some_and(|hit| hit.start <= byte);
            let style = if is_hit { HIT } else { style };
            byte += letter.len_utf8();
            let (letter, times) =
                if letter == '\t' { (' ', TAB_STOP - column % TAB_STOP) } else { (letter, 1) };
            let width = letter.width().unwrap_or(0) * times;
            if column > 0 && column + width > shift + self.width {
                if self.shift.is_some() {
                    break;
                }
                let next = blank(rows.len() + 1);
                rows.push(std::mem::replace(&mut row, next));
                column = 0;
            }
            if column >= shift {
                if row.spans.last().is_none_or(|span| span.style != style) {
                    row.spans.push(Span::styled(String::new(), style));
                }
                let last = row.spans.len() - 1;
                row.spans[last].content.to_mut().extend(std::iter::repeat_n(letter, times));
                row.has_hit |= is_hit;
            }
            column += width;
        }
        rows.push(row);
        rows
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn wrapping_loses_nothing_and_is_the_same_in_both_directions(
            text in "[ab界\n]{1,200}",
            width in 2..12usize,
            step in 0..20usize,
        ) {
            let log = Log::of_text(&text).unwrap();
            let rows = Rows { log: &log, query: None, width, shift: None };
            let all = rows.from(Place::default(), 1000).unwrap();
            let shown: String = all.iter().flat_map(|row| &row.spans).map(|it| &*it.content).collect();
            prop_assert_eq!(shown, text.replace('\n', ""));
            prop_assert_eq!(rows.last().unwrap(), all[all.len() - 1].place);
            for (at, row) in all.iter().enumerate() {
                prop_assert!(row.spans.iter().map(Span::width).sum::<usize>() <= width);
                prop_assert_eq!(rows.back(row.place, step).unwrap(), all[at.saturating_sub(step)].place);
                let later = (at + step).min(all.len() - 1);
                prop_assert_eq!(rows.forward(row.place, step).unwrap(), all[later].place);
            }
        }
    }
}
