//! Lines of a log in their colours, and the frame in which `log.js` pages and searches them.

use std::fmt::Write;
use std::io;
use std::ops::Range;

use anstyle::{Ansi256Color, Color, Effects, RgbColor, Style};
use askama::Template;

use crate::view::web::format;

use crate::view::log::{Line, Log, Piece, Query};
use crate::view::web::run_view::RunView;

pub const PIECE_LINES: usize = 500;
/// Line numbers take reading all that comes before, so larger logs have none.
const NUMBERED_BYTES: u64 = 64 << 20;
const TAIL_CHARACTERS: usize = 2000;

#[derive(Default, Template)]
#[template(path = "piece.html", config = "src/view/web/askama.toml")]
pub struct Lines {
    start: u64,
    end: u64,
    length: u64,
    pub is_growing: bool,
    lines_before: Option<u64>,
    lines: Vec<Vec<Stretch>>,
}

/// Text of one style that is a search hit as a whole or not at all.
struct Stretch {
    css: String,
    text: String,
    is_hit: bool,
}

impl Lines {
    pub fn of(log: &Log, piece: &Piece, query: Option<&Query>) -> io::Result<Self> {
        let first = (log.length() <= NUMBERED_BYTES).then(|| log.line_number(piece.start));
        Ok(Self {
            start: piece.start,
            end: piece.end,
            length: log.length(),
            is_growing: false,
            lines_before: first.transpose()?.map(|number| number - 1),
            lines: piece.lines.iter().map(|line| stretches(line, query)).collect(),
        })
    }

    /// The end of a log, with overlong lines cut. Nothing if it is empty or cannot be read.
    pub fn tail(shown: &RunView, log: Option<&str>, lines: usize) -> Option<Self> {
        let mut piece = Log::open(&shown.run.file(log?)?).ok()?.tail(lines).ok()?;
        for line in &mut piece.lines {
            let mut room = TAIL_CHARACTERS;
            line.spans.retain_mut(|span| {
                let had_room = room > 0;
                span.text = crate::text::cut(&span.text, room).into_owned();
                room = room.saturating_sub(span.text.chars().count());
                had_room
            });
        }
        let lines: Vec<_> = piece.lines.iter().map(|line| stretches(line, None)).collect();
        (!lines.is_empty()).then(|| Self { lines, ..Self::default() })
    }
}

fn stretches(line: &Line, query: Option<&Query>) -> Vec<Stretch> {
    let hits = query.map_or_default(|query| query.ranges(&line.text()));
    let mut hits = hits.into_iter().peekable();
    let (mut stretches, mut place) = (Vec::new(), 0);
    for span in &line.spans {
        let mut rest = &*span.text;
        while !rest.is_empty() {
            hits.next_if(|hit| hit.end <= place);
            let Range { start, end } = hits.peek().cloned().unwrap_or(usize::MAX..usize::MAX);
            let is_hit = start <= place;
            let text;
            (text, rest) = rest.split_at(rest.len().min(if is_hit { end } else { start } - place));
            place += text.len();
            stretches.push(Stretch { css: css(span.style), text: text.to_owned(), is_hit });
        }
    }
    stretches
}

fn css(style: Style) -> String {
    let effects = style.get_effects();
    let (mut front, mut back) = (style.get_fg_color(), style.get_bg_color());
    let mut css = String::new();
    if effects.contains(Effects::INVERT) {
        (front, back) = (back, front);
        css += "background:var(--text);color:var(--sunken);";
    }
    match (front.map(colour), back.map(colour)) {
        // Colours that suit both themes as text are not apart enough to stand on each other.
        (_, Some(back)) => _ = write!(css, "background:{back};color:var(--sunken);"),
        (Some(front), None) => _ = write!(css, "color:{front};"),
        (None, None) => {}
    }
    let rules = [
        (Effects::BOLD, "font-weight:bold;"),
        (Effects::DIMMED, "opacity:.7;"),
        (Effects::ITALIC, "font-style:italic;"),
        (Effects::UNDERLINE, "text-decoration:underline;"),
        (Effects::STRIKETHROUGH, "text-decoration:line-through;"),
    ];
    css.extend(rules.iter().filter(|(effect, _)| effects.contains(*effect)).map(|(_, rule)| *rule));
    css
}

fn colour(colour: Color) -> String {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    let (red, green, blue) = match colour {
        Color::Ansi(basic) => return self::colour(Ansi256Color::from_ansi(basic).into()),
        Color::Ansi256(Ansi256Color(8)) => return "var(--ansi8)".to_owned(),
        Color::Ansi256(Ansi256Color(basic @ ..16)) => return format!("var(--ansi{})", basic % 8),
        Color::Ansi256(Ansi256Color(cube @ ..232)) => {
            let cube = cube - 16;
            (level(cube / 36), level(cube / 6 % 6), level(cube % 6))
        }
        Color::Ansi256(Ansi256Color(grey)) => [8 + 10 * (grey - 232); 3].into(),
        Color::Rgb(RgbColor(red, green, blue)) => (red, green, blue),
    };
    // The hue stays; the lightness is moved to where the theme's background lets it be read.
    format!(
        "oklch(from #{red:02x}{green:02x}{blue:02x} clamp(var(--darkest),l,var(--lightest)) c h)"
    )
}

#[derive(Template)]
#[template(path = "log.html", config = "src/view/web/askama.toml")]
pub struct LogFrame<'a> {
    shown: &'a RunView,
    /// Absent if nothing was printed.
    file: Option<&'a str>,
    lines: Lines,
}

impl<'a> LogFrame<'a> {
    pub fn of(shown: &'a RunView, file: Option<&'a str>) -> io::Result<Self> {
        let Some(path) = file.and_then(|file| shown.run.file(file)) else {
            return Ok(Self {
                shown,
                file: file.filter(|_| shown.is_live),
                lines: Lines::default(),
            });
        };
        let log = Log::open(&path)?;
        Ok(Self { shown, file, lines: Lines::of(&log, &log.tail(PIECE_LINES)?, None)? })
    }
}
