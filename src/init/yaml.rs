//! YAML as a person would lay it out: lists of words on a line, scripts as blocks, few quotes.

use std::fmt::Write;

use serde_json::Value;

const WIDTH: usize = 100;
/// What YAML 1.1 or 1.2 would not read as text.
const KEYWORDS: [&str; 9] = ["false", "n", "no", "null", "off", "on", "true", "y", "yes"];

pub fn document(map: &Value) -> String {
    let mut text = String::new();
    write_map(&mut text, map, 0);
    text
}

pub fn comment(line: &str) -> String {
    format!("# {}\n", line.replace(|c| !is_printable(c), "?"))
}

/// The first key of a list item goes where the text ends, after the dash.
fn write_map(text: &mut String, map: &Value, indent: usize) {
    for (key, value) in map.as_object().into_iter().flatten() {
        if text.is_empty() || text.ends_with('\n') {
            text.push_str(&" ".repeat(indent));
        }
        let _ = write!(text, "{}:", scalar(key, true));
        write_value(text, value, indent + 2);
    }
}

fn write_value(text: &mut String, value: &Value, indent: usize) {
    let margin = " ".repeat(indent);
    match value {
        Value::Object(map) if !map.is_empty() => {
            text.push('\n');
            write_map(text, value, indent);
        }
        Value::Array(items) if items.iter().all(Value::is_string) => {
            let words = items.iter().filter_map(Value::as_str).map(|item| scalar(item, true));
            write_words(text, &words.collect::<Vec<_>>(), &margin);
        }
        Value::Array(items) => {
            text.push('\n');
            for item in items {
                let _ = write!(text, "{margin}- ");
                write_map(text, item, indent + 2);
            }
        }
        Value::String(script) if fits_a_block(script) => {
            text.push_str(if script.ends_with('\n') { " |\n" } else { " |-\n" });
            for line in script.lines() {
                let _ = writeln!(text, "{}{line}", if line.is_empty() { "" } else { &margin });
            }
        }
        Value::String(line) => drop(writeln!(text, " {}", scalar(line, false))),
        other => drop(writeln!(text, " {other}")),
    }
}

fn write_words(text: &mut String, words: &[String], margin: &str) {
    text.push_str(" [");
    for (position, word) in words.iter().enumerate() {
        let column = text.len() - text.rfind('\n').map_or(0, |at| at + 1);
        match position {
            0 => {}
            _ if column + word.len() + 3 > WIDTH => drop(write!(text, ",\n{margin}")),
            _ => text.push_str(", "),
        }
        text.push_str(word);
    }
    text.push_str("]\n");
}

fn fits_a_block(script: &str) -> bool {
    script.contains('\n')
        && !script.starts_with(char::is_whitespace)
        && script.lines().last().is_some_and(|line| !line.trim().is_empty())
        && script.chars().all(|c| is_printable(c) || matches!(c, '\n' | '\t'))
}

fn is_printable(c: char) -> bool {
    !c.is_control() && !matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn scalar(text: &str, is_in_brackets: bool) -> String {
    let starts_as_text = text.starts_with(|c: char| c.is_alphabetic() || "$/_".contains(c))
        || ["./", "../", ". "].iter().any(|start| text.starts_with(start))
        || text.starts_with('.') && text.contains('/');
    let has_syntax = text.ends_with([' ', ':'])
        || [": ", " #"].iter().any(|sign| text.contains(sign))
        || is_in_brackets && text.contains([',', '[', ']', '{', '}', ':', '?'])
        || KEYWORDS.contains(&text.to_lowercase().as_str());
    if starts_as_text && !has_syntax && text.chars().all(is_printable) {
        return text.to_owned();
    }
    let escape = |c: char| match c {
        '"' | '\\' | '\n' | '\t' => c.escape_default().to_string(),
        _ if is_printable(c) => c.to_string(),
        _ => format!("\\u{:04x}", u32::from(c)),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use crate::document::untyped_yaml;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 2000,
            rng_seed: RngSeed::Fixed(9),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_reads_back_the_same(
            text in "[a$.]?([-a:#,'\"\\\\{}\\[\\]|>&*!?%~/ \t\r\n\u{85}\u{a0}\u{feff}]|\n|null|.){0,8}"
        ) {
            let value = json!({"a": text, "b": [text, text], "c": [{"d": text, "e": {format!("k{text}"): "f"}}]});

            prop_assert_eq!(untyped_yaml::parse(&super::document(&value)).unwrap(), value);
        }
    }
}
