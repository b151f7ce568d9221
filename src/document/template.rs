//! `${{ scope.key || default }}` in text.

use std::ops::Range;
use std::sync::Arc;

use serde::Serialize;

use super::MAX_FILE_MIB;
use crate::text;

const SCOPES: [&str; 4] = ["env", "ports", "matrix", "split"];

/// Supplies the values of templates.
pub trait Values {
    fn value(&self, scope: &str, key: &str) -> Option<&str>;
    /// The keys of a scope, to suggest one when another is missing.
    fn keys(&self, scope: &str) -> Vec<&str>;
}

/// Text whose templates name only known scopes.
#[derive(Clone, Debug, Serialize)]
pub struct Template(Arc<str>);

pub struct Reference<'a> {
    pub bytes: Range<usize>,
    pub scope: &'a str,
    pub key: &'a str,
    pub default: Option<&'a str>,
}

impl Template {
    pub fn parse(text: Arc<str>) -> Result<Self, String> {
        if let Some(Reference { scope, .. }) =
            references(&text).find(|found| !SCOPES.contains(&found.scope))
        {
            let hint = match scope {
                "each" => "; it works only in the `template` of a `foreach`".to_owned(),
                _ => text::suggestion(scope, SCOPES),
            };
            return Err(format!(
                "unknown template scope `{scope}` (there are {}){hint}",
                SCOPES.join(", ")
            ));
        }
        Ok(Self(text))
    }

    pub fn as_written(&self) -> &str {
        &self.0
    }

    pub fn is_constant(&self) -> bool {
        references(&self.0).next().is_none()
    }

    pub fn mentions_scope(&self, scope: &str) -> bool {
        self.referenced_keys(scope).next().is_some()
    }

    pub fn referenced_keys(&self, scope: &str) -> impl Iterator<Item = &str> {
        references(&self.0).filter(move |found| found.scope == scope).map(|found| found.key)
    }

    pub fn references(&self) -> impl Iterator<Item = Reference<'_>> {
        references(&self.0)
    }

    /// The text with every template blanked out at its own length, to find the syntax around them.
    pub fn skeleton(&self) -> String {
        let blank = |found: &Reference| Ok::<_, ()>(Some("x".repeat(found.bytes.len())));
        substitute(&self.0, blank).unwrap_or_default()
    }

    pub(super) fn slice(&self, bytes: Range<usize>) -> Self {
        Self(self.0[bytes].into())
    }

    pub fn resolve(&self, values: &impl Values) -> Result<String, String> {
        // A variable that each level of tests doubles would otherwise fill the memory.
        let mut filled = 0;
        substitute(&self.0, |Reference { scope, key, default, .. }| {
            let value = values.value(scope, key);
            let value = value.filter(|value| !value.is_empty()).or(*default).or(value);
            filled += value.map_or(0, str::len) as u64;
            match value {
                _ if filled > MAX_FILE_MIB << 20 => {
                    Err(format!("its templates expand past the limit of {MAX_FILE_MIB} MiB"))
                }
                Some(value) => Ok(Some(value)),
                None => {
                    let hint = text::suggestion(key, values.keys(scope));
                    Err(format!("${{{{ {scope}.{key} }}}} has no value{hint}"))
                }
            }
        })
    }

    /// As in conditions, where a missing value is empty.
    pub fn resolve_or_empty(&self, values: &impl Values) -> String {
        let value = |found: &Reference| {
            let value = values.value(found.scope, found.key).filter(|value| !value.is_empty());
            Ok::<_, ()>(Some(value.or(found.default).unwrap_or_default().to_owned()))
        };
        substitute(&self.0, value).unwrap_or_default()
    }
}

/// One pass over `text`; a reference for which `replace` gives nothing stays as it is.
pub fn substitute<'a, T: AsRef<str>, E>(
    text: &'a str,
    mut replace: impl FnMut(&Reference<'a>) -> Result<Option<T>, E>,
) -> Result<String, E> {
    let mut result = String::with_capacity(text.len());
    let mut copied = 0;
    for reference in references(text) {
        if let Some(value) = replace(&reference)? {
            result.push_str(&text[copied..reference.bytes.start]);
            result.push_str(value.as_ref());
            copied = reference.bytes.end;
        }
    }
    result.push_str(&text[copied..]);
    Ok(result)
}

fn references(text: &str) -> impl Iterator<Item = Reference<'_>> {
    let mut from = 0;
    // Remembered, so that many openings before one `}` stay linear.
    let mut close = 0;
    std::iter::from_fn(move || {
        loop {
            let start = from + text[from..].find("${{")?;
            from = start + 3;
            if close < from {
                close = from + text[from..].find('}')?;
            }
            if text[close..].starts_with("}}")
                && let Some(reference) = reference(&text[from..close], start..close + 2)
            {
                from = close + 2;
                return Some(reference);
            }
        }
    })
}

fn reference(inner: &str, bytes: Range<usize>) -> Option<Reference<'_>> {
    let (scope, rest) = leading_identifier(inner.trim_start(), "")?;
    let (key, rest) = leading_identifier(rest.strip_prefix('.')?, "-")?;
    let default = match rest.trim_start() {
        "" => None,
        rest => Some(unquote(rest.strip_prefix("||")?.trim())),
    };
    Some(Reference { bytes, scope, key, default })
}

/// Splits an identifier, which may also hold the `extra` characters, off the start of `text`.
fn leading_identifier<'a>(text: &'a str, extra: &str) -> Option<(&'a str, &'a str)> {
    let end = text.find(|c: char| !(c.is_ascii_alphanumeric() || c == '_' || extra.contains(c)));
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        .then(|| text.split_at(end.unwrap_or(text.len())))
}

pub fn is_identifier(text: &str, extra: &str) -> bool {
    leading_identifier(text, extra).is_some_and(|(_, rest)| rest.is_empty())
}

/// Removes one enclosing pair of quotes.
pub fn unquote(text: &str) -> &str {
    ['"', '\''].iter().find_map(|&quote| text.strip_circumfix(quote, quote)).unwrap_or(text)
}
