//! Bash neither takes quotes off what it hands over nor puts them on what it inserts, and it cuts
//! words at `=` and `:`. So its line is read here, and the answers are quoted here.

use super::candidates::{self, Answer};

/// `replaced` is the end of `line` that bash will exchange for an answer.
pub fn complete(root: &clap::Command, line: &str, replaced: &str) -> Answer {
    let (words, current, _) = read(line);
    let (_, kept, quote) = read(line.trim_suffix(replaced));
    match candidates::complete(root, &words, &current) {
        Answer::Files => Answer::Files,
        Answer::Words(found) => {
            let ends = found.keys().filter_map(|word| quoted(word.strip_prefix(&kept)?, quote));
            Answer::Words(ends.map(|end| (end, String::new())).collect())
        }
    }
}

/// The finished words, the unfinished one, and the quote that is open in it.
fn read(line: &str) -> (Vec<String>, String, Option<char>) {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut rest = line.chars().peekable();
    while let Some(c) = rest.next() {
        if quote.is_none() && c.is_ascii_whitespace() {
            words.extend(word.take());
            continue;
        }
        let word = word.get_or_insert_default();
        match (quote, c) {
            (None, '\'' | '"') => quote = Some(c),
            (Some(open), _) if c == open => quote = None,
            (None, '\\') => word.extend(rest.next()),
            (Some('"'), '\\') => word.push(rest.next_if(|&c| "$`\"\\".contains(c)).unwrap_or(c)),
            _ => word.push(c),
        }
    }
    (words, word.unwrap_or_default(), quote)
}

/// Nothing for a text that cannot stand in the open quote without leaving it.
fn quoted(text: &str, quote: Option<char>) -> Option<String> {
    let (impossible, is_special): (&str, fn(char) -> bool) = match quote {
        Some('\'') => ("'", |_| false),
        Some(_) => ("\"!", |c| "$`\\".contains(c)),
        None => ("", |c| c.is_ascii() && !c.is_alphanumeric() && !"_-+%,./:=".contains(c)),
    };
    let escape = |c| is_special(c).then_some('\\').into_iter().chain([c]);
    (!text.contains(|c| impossible.contains(c))).then(|| text.chars().flat_map(escape).collect())
}
