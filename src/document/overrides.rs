//! `TESTFILE_CONFIG_…` and `--config`: edits to the expanded document.

use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::diagnostic::{LoadError, LoadResult, Source, Span};
use super::node::{Map, Node, ScalarKind, Value};
use super::{MAX_DEPTH, yaml};
use crate::secrets::source::redact_argument;

pub const CONFIG_FLAG: &str = "--config";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Override {
    /// The segments as typed, joined by dots.
    pub path: String,
    /// The variable's name, or `--config`.
    pub from: String,
    pub value: String,
}

/// The host's variables sorted by name, then the flags in order.
pub fn collect<'a>(
    host: impl IntoIterator<Item = (&'a str, &'a str)>,
    flags: &[String],
) -> LoadResult<Vec<Override>> {
    let from_variable = |(name, value): (&str, &str)| {
        let path = name.strip_prefix("TESTFILE_CONFIG_")?.replace("__", ".");
        Some(Override { path, from: name.to_owned(), value: value.to_owned() })
    };
    let mut overrides: Vec<_> = host.into_iter().filter_map(from_variable).collect();
    overrides.sort_by(|a, b| a.from.cmp(&b.from));
    for flag in flags {
        // In `PATH:VALUE` and `PATH VALUE`, an `=` is part of the value.
        let setting = flag.split_once('=').filter(|(path, _)| !path.trim().contains([':', ' ']));
        let (path, value) = setting.ok_or_else(|| {
            LoadError::new(format!("--config `{}`: expected PATH=VALUE", redact_argument(flag)))
        })?;
        overrides.push(Override {
            path: path.trim().replace("__", "."),
            from: CONFIG_FLAG.to_owned(),
            value: value.to_owned(),
        });
    }
    Ok(overrides)
}

/// The last setting of each path, in order of first use.
pub fn effective(overrides: &[Override]) -> Vec<Override> {
    let by_path: IndexMap<_, _> =
        overrides.iter().map(|setting| (&setting.path, setting.clone())).collect();
    by_path.into_values().collect()
}

impl Override {
    pub(super) fn apply(&self, document: &mut Node) -> LoadResult<()> {
        let description = if self.from == CONFIG_FLAG {
            format!("{CONFIG_FLAG} {}", self.path)
        } else {
            self.from.clone()
        };
        let span = Span { source: Arc::new(Source::Override { description }), bytes: 0..0 };
        let segments = self.segments();
        if segments.len() > 2 * MAX_DEPTH {
            return Err(
                span.error(format!("the path is nested past the limit of {MAX_DEPTH} levels"))
            );
        }
        let mut target = document;
        for segment in segments {
            if segment.is_empty() {
                return Err(span.error("the override's path has an empty segment"));
            }
            target = child(target, segment, &span)?;
        }
        *target = self.typed_value(&span)?;
        Ok(())
    }

    /// In a variable's name only `__` separates.
    fn segments(&self) -> Vec<&str> {
        match self.from.strip_prefix("TESTFILE_CONFIG_") {
            Some(path) => path.split("__").collect(),
            None => self.path.split('.').collect(),
        }
    }

    fn typed_value(&self, span: &Span) -> LoadResult<Node> {
        let trimmed = self.value.trim();
        let kind = match trimmed {
            _ if trimmed.starts_with(['[', '{', '"', '\'']) => {
                return yaml::parse(&span.source, trimmed);
            }
            "true" | "false" => ScalarKind::Boolean,
            "null" | "~" => ScalarKind::Null,
            _ if is_plain_decimal(trimmed) => ScalarKind::Number,
            _ => return Ok(Node::text_at(span, &self.value)),
        };
        Ok(Node { value: Value::Scalar(kind, trimmed.into()), span: span.clone() })
    }
}

fn child<'a>(node: &'a mut Node, segment: &str, span: &Span) -> LoadResult<&'a mut Node> {
    match &mut node.value {
        Value::Scalar(..) => {
            Err(span.error(format!("cannot set `{segment}` inside a single value")))
        }
        Value::List(items) => {
            let length = items.len();
            let item =
                segment.parse::<usize>().ok().and_then(|index| Arc::make_mut(items).get_mut(index));
            item.ok_or_else(|| {
                span.error(format!(
                    "`{segment}` is no index into this list of {length}; the first is 0"
                ))
            })
        }
        Value::Map(map) => {
            let loosely = |key: &str| key.to_lowercase().replace('-', "_");
            let key = map
                .get_key_value(segment)
                .map(|(key, _)| key)
                .or_else(|| map.keys().find(|key| key.eq_ignore_ascii_case(segment)))
                .or_else(|| map.keys().find(|key| loosely(key) == loosely(segment)))
                .map_or_else(|| segment.into(), Arc::clone);
            Ok(&mut Arc::make_mut(map)
                .entry(key)
                .or_insert_with(|| Node::map_at(span, Map::new()).into())
                .node)
        }
    }
}

fn is_plain_decimal(text: &str) -> bool {
    let is_digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let unsigned = text.trim_prefix('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, "0"));
    is_digits(whole) && is_digits(fraction) && (whole == "0" || !whole.starts_with('0'))
}
