//! Text as people save it and as people read it.

mod terminal;

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::Duration;

pub use terminal::{first_code, last_drawn, plain, plain_parts, shown};

/// Reads a text file of at most `limit_mib`, honouring a byte order mark.
pub fn read_file(path: &Path, limit_mib: u64) -> io::Result<String> {
    let limit = limit_mib << 20;
    let mut text = String::new();
    encoding_rs_io::DecodeReaderBytesBuilder::new()
        .utf8_passthru(true)
        .strip_bom(true)
        .build(File::open(path)?)
        .take(limit + 1)
        .read_to_string(&mut text)?;
    if text.len() as u64 > limit {
        return Err(io::Error::other(format!("it is larger than the limit of {limit_mib} MiB")));
    }
    Ok(text)
}

/// With `\n` for the line ends of Windows and of old Macs.
pub fn with_newlines(text: &str) -> Cow<'_, str> {
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text.into()
    }
}

/// The candidate that `typed` is most likely a misspelling of.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing is quadratic, and nobody typed more than this.
    let typed = Some(typed).filter(|typed| typed.len() <= 1000)?.to_lowercase();
    candidates
        .into_iter()
        .map(|known| (strsim::jaro_winkler(&typed, &known.to_lowercase()), known))
        .filter(|(similarity, _)| *similarity > 0.8)
        .min_by(|a, b| b.0.total_cmp(&a.0))
        .map(|(_, known)| known)
}

/// "; did you mean `x`?", or nothing, to append to a message.
pub fn suggestion<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, candidates).map_or_default(|known| format!("; did you mean `{known}`?"))
}

/// `410ms`, `7.3s` or `2m5s`.
pub fn duration(duration: Duration) -> String {
    match duration.as_millis() {
        ms @ ..1000 => format!("{ms}ms"),
        ms @ ..59_950 => format!("{:.1}s", ms as f64 / 1000.0),
        ms => {
            let seconds = (ms + 500) / 1000;
            format!("{}m{}s", seconds / 60, seconds % 60)
        }
    }
}

pub fn millis(milliseconds: u64) -> String {
    duration(Duration::from_millis(milliseconds))
}

/// `1 test`, `2 tests`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Makes a name safe on one terminal line: control characters become their escapes.
pub fn one_line(text: &str) -> Cow<'_, str> {
    if !text.contains(char::is_control) {
        return Cow::Borrowed(text);
    }
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

/// At most `length` characters, of which the last is `…` if there were more.
pub fn cut(text: &str, length: usize) -> Cow<'_, str> {
    let mut starts = text.char_indices().skip(length.saturating_sub(1));
    match (starts.next(), starts.next()) {
        (Some((end, _)), Some(_)) => Cow::Owned(format!("{}…", &text[..end])),
        _ => Cow::Borrowed(text),
    }
}

/// `KEY=VALUE`, cut at the first `=` and trimmed. The key cannot be empty.
pub fn pair(text: &str) -> Option<(String, String)> {
    let (key, value) = text.split_once('=')?;
    Some((key.trim().to_owned(), value.trim().to_owned())).filter(|(key, _)| !key.is_empty())
}

/// One argument as it is typed into a POSIX shell.
pub fn shell_word(word: &str) -> Cow<'_, str> {
    let is_safe = |c: char| c.is_ascii_alphanumeric() || "_@%+=:,./-".contains(c);
    if !word.is_empty() && word.chars().all(is_safe) {
        Cow::Borrowed(word)
    } else {
        Cow::Owned(format!("'{}'", word.replace('\'', r"'\''")))
    }
}

/// A relative path with `/` between its parts on every platform.
pub fn to_slash_path(path: &Path) -> String {
    let text = path.to_string_lossy();
    if cfg!(windows) { text.replace('\\', "/") } else { text.into_owned() }
}

/// An enum whose values users type by name.
pub trait Choice: Copy + 'static {
    const ALL: &'static [Self];

    fn name(self) -> &'static str;

    /// Ignores letter case. The error lists the valid names.
    fn parse(text: &str) -> Result<Self, String> {
        let choice = Self::ALL.iter().find(|choice| choice.name().eq_ignore_ascii_case(text));
        choice.copied().ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|it| format!("`{}`", it.name())).collect();
            format!("expected one of {}", names.join(", "))
        })
    }
}
