//! An approximate reading of POSIX shell code, for warnings only.

/// Whether a statement of `code` follows, on a later line, one whose exit status is not checked.
pub fn ignores_failed_line(code: &str) -> bool {
    if !code.trim_end().contains('\n') {
        return false;
    }
    let mut has_unchecked_statement = false;
    for line in split_logical_lines(code) {
        let words: Vec<_> = line.split([' ', '\t', ';']).filter(|word| !word.is_empty()).collect();
        let is_errexit_flag =
            |word: &&str| *word == "errexit" || word.starts_with('-') && word.contains('e');
        match words[..] {
            ["set", ref flags @ ..] if flags.iter().any(is_errexit_flag) => break,
            _ if line.contains("$?") => has_unchecked_statement = false,
            ["else" | "elif", ..] => has_unchecked_statement = false,
            [] | ["fi" | "done" | "esac" | "}" | "then" | "do" | "{" | "set", ..] => {}
            _ if has_unchecked_statement => return true,
            ["if" | "for" | "while" | "until" | "case", ..] => {}
            [.., last] if last.ends_with(['&', '{', ')']) && !line.contains("$(") => {}
            _ => has_unchecked_statement = !line.contains("|| exit"),
        }
        has_unchecked_statement &= !line.ends_with(";;");
    }
    false
}

/// Joins continued lines, and omits comments, quoted text and the bodies of here-documents.
fn split_logical_lines(code: &str) -> Vec<String> {
    let (mut logical_lines, mut current) = (Vec::new(), String::new());
    let (mut quote, mut bracket_depth) = (None, 0_usize);
    let mut lines = code.lines();
    while let Some(line) = lines.next() {
        let (mut is_escaped, mut delimiter) = (false, None);
        for (offset, character) in line.char_indices() {
            match (quote, character) {
                _ if std::mem::take(&mut is_escaped) => {}
                (None | Some('"' | '`'), '\\') => is_escaped = true,
                (Some(mark), _) => quote = quote.filter(|_| mark != character),
                (None, '"' | '\'' | '`') => {
                    quote = Some(character);
                    current.push('_');
                }
                (None, '#') if offset == 0 || line[..offset].ends_with([' ', '\t']) => break,
                (None, _) => {
                    match character {
                        '(' => bracket_depth += 1,
                        ')' => bracket_depth = bracket_depth.saturating_sub(1),
                        '<' if current.ends_with('<') && !current.ends_with("<<") => {
                            delimiter = parse_delimiter(&line[offset + 1..]);
                        }
                        _ => {}
                    }
                    current.push(character);
                }
            }
        }
        if let Some(delimiter) = delimiter {
            lines.by_ref().take_while(|line| line.trim() != delimiter).for_each(drop);
        }
        let has_operator = current.trim_end().ends_with('|') || current.trim_end().ends_with("&&");
        if !is_escaped && !has_operator && quote.is_none() && bracket_depth == 0 {
            logical_lines.push(std::mem::take(&mut current).trim().to_owned());
        }
    }
    logical_lines
}

/// The delimiter of a here-document, from the text after `<<`.
fn parse_delimiter(text: &str) -> Option<&str> {
    let text = text.trim_start_matches(['-', ' ', '\'', '"', '\\']);
    text.split(|c: char| !c.is_alphanumeric() && c != '_').next().filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unchecked_statement_before_another_is_reported() {
        for code in [
            "false\ntrue",
            "set -x\na # &&\n\nb\n",
            "a\nset -x\nb\nset -e",
            "cat <<EOF\na\nEOF\nb",
            "for f in *; do\n a\n b\ndone",
            "a 'x\ny'\nb",
        ] {
            assert!(ignores_failed_line(code), "{code}");
        }
        for code in [
            "a; b\n",
            "# comment\na\n",
            "set -euo pipefail\na\nb",
            "set -o errexit\na\nb",
            "a &&\n b |\n c \\\n --flag",
            "python -c '\na\nb\n'",
            "python - <<'EOF'\na\nb\nEOF",
            "if a; then\n b\nelse\n c\nfi",
            "case $a in\n x) b;;\n y) c;;\nesac",
            "a || exit 1\nb",
            "a\ntest $? = 3",
        ] {
            assert!(!ignores_failed_line(code), "{code}");
        }
    }
}
