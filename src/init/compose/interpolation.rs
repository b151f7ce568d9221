//! Compose's `${NAME:-default}`, as templates that read the same variables.

use anyhow::anyhow;

use crate::document::env_file;
use crate::init::directory::Directory;
use crate::init::draft::{Draft, literal};
use crate::secrets::classify::is_credential_name;

const MAX_NESTING: usize = 16;

pub struct Interpolation {
    /// The `.env` beside the Compose file, and the names in it. Its values are never copied.
    env_file: String,
    defined: Vec<String>,
}

enum Piece<'a> {
    Text(&'a str),
    Variable { name: &'a str, default: Option<String> },
}

impl Interpolation {
    pub fn new(directory: &Directory, draft: &mut Draft) -> Self {
        let entries = draft.read_extra(&directory.source(".env"), |source| {
            env_file::parse(&source.text()?)
                .map_err(|(line, cause)| anyhow!("line {line}: {cause}"))
        });
        let defined = entries.into_iter().map(|(name, _)| name).collect();
        Self { env_file: directory.label(".env"), defined }
    }

    pub fn template(&self, text: &str, draft: &mut Draft) -> String {
        let (mut result, mut plain) = (String::new(), String::new());
        for piece in pieces(text) {
            match piece {
                Piece::Text(text) => plain += text,
                Piece::Variable { name, default } => {
                    result += &literal(&std::mem::take(&mut plain));
                    result += &self.variable(name, default.as_deref(), draft);
                }
            }
        }
        result + &literal(&plain)
    }

    /// Without a default, a variable that is not set stops the run with its name.
    pub fn variable(&self, name: &str, default: Option<&str>, draft: &mut Draft) -> String {
        if default.is_none() && self.defined.iter().any(|defined| defined == name) {
            draft.env_files.insert(literal(&self.env_file));
        }
        match is_credential_name(name) {
            true => draft.secrets.insert(name.to_owned()),
            false => draft.forward_env.insert(name.to_owned()),
        };
        match default {
            None => format!("${{{{ env.{name} }}}}"),
            Some(text) if text.contains('}') => literal(text),
            Some(text) if text.is_empty() || text.contains([' ', '"', '\'']) => {
                format!("${{{{ env.{name} || '{text}' }}}}")
            }
            Some(text) => format!("${{{{ env.{name} || {text} }}}}"),
        }
    }
}

/// What `text` gives where no variable is set.
pub fn with_defaults(text: &str) -> String {
    let value = |piece| match piece {
        Piece::Text(text) => text.to_owned(),
        Piece::Variable { default, .. } => default.unwrap_or_default(),
    };
    pieces(text).into_iter().map(value).collect()
}

fn pieces(mut text: &str) -> Vec<Piece<'_>> {
    let mut pieces = Vec::new();
    while let Some((before, rest)) = text.split_once('$') {
        pieces.push(Piece::Text(before));
        let (piece, length) = match rest.starts_with('$') {
            true => (Piece::Text("$"), 1),
            false => variable(rest).unwrap_or((Piece::Text("$"), 0)),
        };
        pieces.push(piece);
        text = &rest[length..];
    }
    pieces.push(Piece::Text(text));
    pieces
}

/// The variable that follows a `$`, and its length.
fn variable(text: &str) -> Option<(Piece<'_>, usize)> {
    let inner = text.trim_prefix('{');
    let end = inner.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(inner.len());
    let name =
        Some(&inner[..end]).filter(|name| name.starts_with(|c: char| !c.is_ascii_digit()))?;
    if !text.starts_with('{') {
        return Some((Piece::Variable { name, default: None }, end));
    }
    let mut depth = 1_usize;
    let (close, _) = inner.char_indices().find(|&(_, c)| {
        depth = depth + usize::from(c == '{') - usize::from(c == '}');
        depth == 0 || depth > MAX_NESTING
    })?;
    if depth > 0 {
        return None;
    }
    let piece = match inner[end..close].trim_start_matches(':').split_at_checked(1) {
        Some(("-", default)) => Piece::Variable { name, default: Some(with_defaults(default)) },
        // What it gives if the variable is not set.
        Some(("+", _)) => Piece::Text(""),
        _ => Piece::Variable { name, default: None },
    };
    Some((piece, close + 2))
}
