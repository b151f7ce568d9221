//! The programs that a line of shell code starts, as far as that can be told without running it.

#[rustfmt::skip]
const BUILTINS: [&str; 43] = [
    ".", ":", "[", "[[", "alias", "bg", "break", "builtin", "cd", "command", "continue", "declare", "echo", "eval",
    "exec", "exit", "export", "false", "fg", "getopts", "hash", "jobs", "kill", "local", "popd", "printf", "pushd",
    "pwd", "read", "readonly", "return", "set", "shift", "source", "test", "times", "trap", "true", "type", "ulimit",
    "umask", "unset", "wait",
];
#[rustfmt::skip]
const KEYWORDS: [&str; 16] = [
    "!", "case", "do", "done", "elif", "else", "esac", "fi", "for", "function", "if", "select", "then", "time",
    "until", "while",
];
/// These change nothing for what follows them, unless they are redirected.
const INERT: [&str; 4] = [":", "echo", "printf", "true"];

#[derive(Debug, PartialEq, Eq)]
pub struct Word {
    pub name: String,
    /// Nothing in the line can provide the program first, and without it the line fails.
    pub is_decisive: bool,
}

#[derive(Default)]
struct Piece {
    words: Vec<String>,
    /// The operator that ends it; `;` also stands for a line end.
    end: &'static str,
}

pub fn programs(line: &str) -> Vec<Word> {
    let pieces = cut(line);
    // Brackets, here-documents and keywords make pieces optional, or no commands at all.
    let is_plain = !line.contains("<<")
        && pieces.iter().all(|piece| {
            piece.words.first().is_some_and(|first| !KEYWORDS.contains(&first.as_str()))
                && !piece.words.iter().any(|word| word.starts_with(['(', '{']))
                && !piece.words.iter().any(|word| word.ends_with("()"))
        });
    let last = pieces.len().saturating_sub(1);
    // From this piece on, the line fails if any piece does.
    let chain = pieces[..last].iter().rposition(|piece| piece.end != "&&").map_or(0, |at| at + 1);
    let is_detached = pieces.last().is_some_and(|piece| piece.end == "&");
    let mut is_prepared = false;
    let mut is_pipeline_busy = false;
    let mut words = Vec::new();
    for (position, piece) in pieces.iter().enumerate() {
        let start = piece.words.iter().position(|word| !is_prefix(word));
        let name = start.map(|start| piece.words[start].trim_matches(['(', ')']));
        let sets_path = piece.words.iter().any(|word| word.starts_with("PATH="));
        if let Some(name) = name.filter(|name| is_program(name)) {
            let is_decisive =
                is_plain && position >= chain && !(is_prepared || sets_path || is_detached);
            words.push(Word { name: name.to_owned(), is_decisive });
        }
        is_pipeline_busy |= !name.is_some_and(|name| INERT.contains(&name))
            || piece.words.iter().any(|word| word.contains(['>', '`']) || word.contains("$("));
        // The parts of a pipeline start together, so none prepares another.
        is_prepared |= piece.end == "||" || (piece.end != "|" && is_pipeline_busy);
    }
    words
}

/// What may stand before a command's name.
fn is_prefix(word: &str) -> bool {
    let word = word.trim_start_matches('(');
    let is_name = |name: &str| crate::document::template::is_identifier(name, "");
    matches!(word, "" | "{") || word.split_once('=').is_some_and(|(name, _)| is_name(name))
}

fn is_program(name: &str) -> bool {
    !(name.is_empty()
        || BUILTINS.contains(&name)
        || KEYWORDS.contains(&name)
        || name.contains(|c| "$`'\"\\*?~<>(){}[]".contains(c)))
}

/// Cuts at the operators that stand outside quotes, substitutions and comments.
fn cut(line: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    let (mut piece, mut word) = (Piece::default(), String::new());
    // The characters that will close what is open.
    let mut open: Vec<char> = Vec::new();
    let mut rest = line.chars().chain(['\n']).peekable();
    while let Some(c) = rest.next() {
        let inside = open.last().copied();
        match c {
            _ if inside == Some(c) => drop(open.pop()),
            _ if inside == Some('\'') => {}
            '\\' => {
                word.extend(rest.next().filter(|&next| next != '\n').iter().flat_map(|&n| [c, n]));
                continue;
            }
            '(' if word.ends_with('$') || inside == Some(')') => open.push(')'),
            '{' if word.ends_with('$') => open.push('}'),
            '"' | '`' => open.push(c),
            '\'' if inside != Some('"') => open.push(c),
            _ if inside.is_some() => {}
            '#' if word.is_empty() => {
                while rest.next_if(|&next| next != '\n').is_some() {}
                continue;
            }
            // As in `2>&1` and `>|`.
            '&' | '|' if word.ends_with(['<', '>']) => {}
            ';' | '\n' | '&' | '|' | ' ' | '\t' | '\r' => {
                piece.words.extend(Some(std::mem::take(&mut word)).filter(|word| !word.is_empty()));
                let is_double = matches!(c, '&' | '|') && rest.next_if_eq(&c).is_some();
                piece.end = match (c, is_double) {
                    ('&', true) => "&&",
                    ('|', true) => "||",
                    ('&', _) => "&",
                    ('|', _) => "|",
                    (';' | '\n', _) => ";",
                    _ => continue,
                };
                pieces.extend(Some(std::mem::take(&mut piece)).filter(|p| !p.words.is_empty()));
                continue;
            }
            _ => {}
        }
        word.push(c);
    }
    pieces
}
