//! Env files. Errors give a line's number, never its text, which may be a secret.

use std::path::Path;

use super::MAX_FILE_MIB;
use super::template::{Template, is_identifier};
use crate::text;

pub fn read(path: &Path) -> Result<Vec<(String, Template)>, String> {
    let text = text::read_file(path, MAX_FILE_MIB)
        .map_err(|error| format!("cannot read the env file {}: {error}", path.display()))?;
    parse(&text).map_err(|(line, cause)| format!("{}:{line}: {cause}", path.display()))
}

pub fn parse(text: &str) -> Result<Vec<(String, Template)>, (usize, String)> {
    let mut entries = Vec::new();
    let text = text::with_newlines(text);
    let mut lines = (1..).zip(text.lines());
    while let Some((number, line)) = lines.next() {
        let line = line.trim_start();
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let (name, raw) = assignment(line).ok_or((number, "expected NAME=value".to_owned()))?;
        let mut ahead = lines.clone();
        let value = match quoted(raw.trim_start(), ahead.by_ref().map(|(_, line)| line)) {
            Quoted::Value(value) => {
                lines = ahead;
                value
            }
            Quoted::Unclosed => {
                return Err((number, format!("the quote around {name} is never closed")));
            }
            Quoted::No => without_comment(raw).trim().to_owned(),
        };
        entries.push((
            name.to_owned(),
            Template::parse(value.into()).map_err(|cause| (number, cause))?,
        ));
    }
    Ok(entries)
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (left, value) = line.split_once('=')?;
    let left = left.trim_end();
    let exported = left.strip_prefix("export").filter(|rest| rest.starts_with(char::is_whitespace));
    let name = exported.unwrap_or(left).trim_start();
    is_identifier(name, "").then_some((name, value))
}

fn without_comment(value: &str) -> &str {
    value.split_once(" #").map_or(value, |(value, _)| value)
}

enum Quoted {
    Value(String),
    Unclosed,
    No,
}

/// A value ends at the first closing quote that only a comment follows.
fn quoted<'a>(first: &'a str, mut further: impl Iterator<Item = &'a str>) -> Quoted {
    let Some(quote) = first.chars().next().filter(|c| matches!(c, '"' | '\'')) else {
        return Quoted::No;
    };
    let mut value = String::new();
    let mut line = &first[1..];
    loop {
        let ends_value =
            |at: &usize| matches!(line[at + 1..].trim_start().chars().next(), None | Some('#'));
        let is_last = |at: &usize| {
            line[at + 1..].starts_with(char::is_whitespace) || !line[at + 1..].contains(quote)
        };
        if let Some(end) =
            line.match_indices(quote).map(|(at, _)| at).find(|at| ends_value(at) && is_last(at))
        {
            return Quoted::Value(value + &line[..end]);
        }
        // As in `"a" and b`: the quotes are part of an unquoted value.
        if value.is_empty() && line.contains(quote) {
            return Quoted::No;
        }
        value.extend([line, "\n"]);
        let Some(next) = further.next() else { return Quoted::Unclosed };
        line = next;
    }
}
