//! Code spans and fences, inside which nothing is markup.

use crate::store::cases::Case;
use crate::text;

const MAX_NAME_LEN: usize = 300;

pub fn code(text: &str) -> String {
    format_full_code(&text::cut(text::one_line(text).trim(), MAX_NAME_LEN))
}

/// A code span that is not shortened, as for a command that the reader copies.
pub fn format_full_code(text: &str) -> String {
    let text = text::one_line(text);
    let ticks = "`".repeat(longest_ticks(&text) + 1);
    let margin = if ticks.len() > 1 { " " } else { "" };
    if text.is_empty() { String::new() } else { format!("{ticks}{margin}{text}{margin}{ticks}") }
}

pub fn fenced(text: &str) -> String {
    let fence = "`".repeat(longest_ticks(text).max(2) + 1);
    if text.is_empty() { String::new() } else { format!("{fence}text\n{text}\n{fence}\n\n") }
}

/// Its title, place and message, on one line.
pub fn case(case: &Case) -> String {
    let place = case.place().map(|place| format!(" at {}", code(&place)));
    let message = case.message.as_ref().map(|message| format!(": {}", code(message)));
    code(&case.title()) + &place.unwrap_or_default() + &message.unwrap_or_default()
}

fn longest_ticks(text: &str) -> usize {
    text.split(|c| c != '`').map(str::len).max().unwrap_or(0)
}
