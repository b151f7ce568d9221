//! Coloured text, as the commands print it, becomes spans. No control character gets through.

use anstyle::{Color as Ansi, Effects};
use ratatui::style::{Color, Modifier, Style};
use ratatui::text::{Line, Span};

use crate::terminal::style::Palette;
use crate::view::log::Styler;

/// The backend itself leaves colours out under `NO_COLOR`.
pub const PALETTE: Palette = Palette { is_coloured: true };

pub fn line(text: &str) -> Line<'static> {
    let spans = Styler::default().line(text).into_iter();
    spans.map(|span| Span::styled(span.text.replace('\t', "    "), style(span.style))).collect()
}

pub fn width(text: &str) -> usize {
    console::measure_text_width(text)
}

pub fn style(from: anstyle::Style) -> Style {
    let colour = |colour| match colour {
        Ansi::Ansi(basic) => Color::Indexed(basic as u8),
        Ansi::Ansi256(indexed) => Color::Indexed(indexed.0),
        Ansi::Rgb(rgb) => Color::Rgb(rgb.0, rgb.1, rgb.2),
    };
    let effects = [
        (Effects::BOLD, Modifier::BOLD),
        (Effects::DIMMED, Modifier::DIM),
        (Effects::ITALIC, Modifier::ITALIC),
        (Effects::UNDERLINE, Modifier::UNDERLINED),
        (Effects::INVERT, Modifier::REVERSED),
        (Effects::STRIKETHROUGH, Modifier::CROSSED_OUT),
    ];
    let effects = effects.into_iter().filter(|(effect, _)| from.get_effects().contains(*effect));
    Style {
        fg: from.get_fg_color().map(colour),
        bg: from.get_bg_color().map(colour),
        add_modifier: effects.map(|(_, modifier)| modifier).collect(),
        ..Style::new()
    }
}
