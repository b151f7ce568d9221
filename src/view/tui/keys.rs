//! What keys and the mouse mean, and how that is told.

use ratatui::crossterm::event::{Event, KeyCode, KeyModifiers, MouseButton, MouseEventKind};
use ratatui::layout::Position;
use ratatui::style::Stylize;
use ratatui::text::Line;

const WHEEL_ROWS: isize = 3;
const SIDEWAYS_STEP: isize = 8;

pub const HELP: &str = "\
Everywhere
  ↑ ↓  k j         move; so does the wheel
  PgUp PgDn Space  by a page
  Home End  g G    to the start, to the end
  ← →  h l         scroll sideways
  Enter            open; so does a click on the marked row
  Esc  Backspace   go back
  q  Ctrl+C        quit

Lists
  Tab   runs or tests
  /     filter by words
  s S   sort by the next column, reverse; or click a title

A run
  f     next failure
  i     labels, legs, environment and other facts
  c     changes since the previous comparable run
  t     the test's results in all runs

A test
  Tab   summary, log, logs of its services; or click one
  /     search
  n N   next hit, previous hit
  w     wrap lines, or not
  v     begin a selection; or drag
  y     copy the selection, or the line
";

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    Rows(isize),
    Pages(isize),
    Start,
    End,
    Sideways(isize),
    Tab(isize),
    Open,
    Back,
    Quit,
    Erase,
    Letter(char),
    Click(Position),
    Drag(Position),
}

impl Input {
    pub fn of(event: &Event, is_typing: bool) -> Option<Self> {
        if let Event::Mouse(mouse) = event {
            let at = Position::new(mouse.column, mouse.row);
            return Some(match mouse.kind {
                MouseEventKind::Down(MouseButton::Left) => Self::Click(at),
                MouseEventKind::Drag(MouseButton::Left) => Self::Drag(at),
                MouseEventKind::ScrollDown => Self::Rows(WHEEL_ROWS),
                MouseEventKind::ScrollUp => Self::Rows(-WHEEL_ROWS),
                MouseEventKind::ScrollLeft => Self::Sideways(-SIDEWAYS_STEP),
                MouseEventKind::ScrollRight => Self::Sideways(SIDEWAYS_STEP),
                _ => return None,
            });
        }
        let key = event.as_key_press_event()?;
        Some(match key.code {
            // AltGr comes as Ctrl with Alt, and types a letter.
            KeyCode::Char(letter) if key.modifiers == KeyModifiers::CONTROL => {
                return (letter == 'c').then_some(Self::Quit);
            }
            KeyCode::Char(letter) if is_typing => Self::Letter(letter),
            KeyCode::Backspace if is_typing => Self::Erase,
            KeyCode::Up | KeyCode::Char('k') => Self::Rows(-1),
            KeyCode::Down | KeyCode::Char('j') => Self::Rows(1),
            KeyCode::PageUp => Self::Pages(-1),
            KeyCode::PageDown | KeyCode::Char(' ') => Self::Pages(1),
            KeyCode::Home | KeyCode::Char('g') => Self::Start,
            KeyCode::End | KeyCode::Char('G') => Self::End,
            KeyCode::Left | KeyCode::Char('h') => Self::Sideways(-SIDEWAYS_STEP),
            KeyCode::Right | KeyCode::Char('l') => Self::Sideways(SIDEWAYS_STEP),
            KeyCode::Tab => Self::Tab(1),
            KeyCode::BackTab => Self::Tab(-1),
            KeyCode::Enter => Self::Open,
            KeyCode::Esc | KeyCode::Backspace => Self::Back,
            KeyCode::Char('q') => Self::Quit,
            KeyCode::Char(letter) => Self::Letter(letter),
            _ => return None,
        })
    }
}

/// As many of `hints`, such as `/ filter, s sort`, as fit beside those for help and leaving.
pub fn hints(hints: &'static str, width: usize) -> Line<'static> {
    let mut hints: Vec<_> = hints.split(", ").chain(["? keys", "q quit"]).collect();
    while hints.len() > 2 && hints.iter().map(|hint| hint.len() + 2).sum::<usize>() > width {
        hints.remove(hints.len() - 3);
    }
    let spans = hints.into_iter().filter_map(|hint| hint.split_once(' '));
    spans.flat_map(|(key, does)| [format!(" {key}").cyan(), format!(" {does} ").dim()]).collect()
}
