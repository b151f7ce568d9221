//! Our own colours. A test's colours always pass through.

use std::fmt::Display;

use anstyle::{AnsiColor, Style};

use crate::model::event::Status;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const NOTABLE: Style = AnsiColor::Yellow.on_default();
pub const ACTIVE: Style = AnsiColor::Cyan.on_default();

#[derive(Clone, Copy)]
pub struct Palette {
    pub is_coloured: bool,
}

impl Palette {
    /// Colours are for terminals that can show them, unless `NO_COLOR` is set.
    pub fn for_stream(is_terminal: bool) -> Self {
        Self { is_coloured: understands_escapes(is_terminal) && !anstyle_query::no_color() }
    }

    pub fn paint(self, style: Style, text: impl Display) -> String {
        if self.is_coloured { format!("{style}{text}{style:#}") } else { text.to_string() }
    }

    /// Ends whatever colour a test left switched on.
    pub fn reset(self) -> &'static str {
        if self.is_coloured { "\x1b[0m" } else { "" }
    }

    pub fn symbol(self, status: Status, is_tolerated: bool) -> String {
        match status {
            Status::Passed => self.paint(GOOD, '✓'),
            Status::Failed if is_tolerated => self.paint(NOTABLE, '✗'),
            Status::Failed => self.paint(BAD, '✗'),
            Status::Aborted => self.paint(NOTABLE, '!'),
            Status::Skipped => self.paint(DIM, '-'),
        }
    }

    /// A run's status, as the first word of its last line.
    pub fn verdict(self, status: Status) -> String {
        self.status(status, self.paint(BOLD, status.name().to_uppercase()))
    }

    pub fn status(self, status: Status, text: impl Display) -> String {
        let style = match status {
            Status::Passed => GOOD,
            Status::Failed => BAD,
            Status::Aborted => NOTABLE,
            Status::Skipped => DIM,
        };
        self.paint(style, text)
    }
}

pub fn understands_escapes(is_terminal: bool) -> bool {
    is_terminal
        && anstyle_query::windows::enable_ansi_colors()
            .unwrap_or_else(anstyle_query::term_supports_color)
}
