//! The value types of the format.

use std::collections::HashSet;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;

use super::Fields;
use crate::document::diagnostic::{LoadResult, Span};
use crate::document::model::{Code, Container, Pull, Vars};
use crate::document::node::{Node, ScalarKind, Value};
use crate::document::template::{Template, is_identifier};
use crate::document::yaml;
use crate::fs::glob;
use crate::text;

/// Far beyond any run, and small enough to add to a clock.
const MAX_SECONDS: f64 = 1e9;

pub fn string(node: &Node) -> LoadResult<String> {
    node.text().map(|text| text.to_string())
}

pub fn non_empty_string(node: &Node) -> LoadResult<&str> {
    match &**node.text()? {
        "" => Err(node.span.error("this cannot be empty")),
        text => Ok(text),
    }
}

/// A value of `env` or `matrix`: numbers keep their spelling, booleans get one.
pub fn scalar(node: &Node) -> LoadResult<Arc<str>> {
    match &node.value {
        Value::Scalar(ScalarKind::Boolean, text) => Ok(text.to_lowercase().into()),
        _ => node.text().cloned(),
    }
}

fn parse_template(span: &Span, text: Arc<str>) -> LoadResult<Template> {
    Template::parse(text).map_err(|cause| span.error(cause))
}

pub fn template(node: &Node) -> LoadResult<Template> {
    parse_template(&node.span, node.text()?.clone())
}

pub fn non_empty_template(node: &Node) -> LoadResult<Template> {
    non_empty_string(node)?;
    template(node)
}

pub fn templates(node: &Node) -> LoadResult<Vec<Template>> {
    list(node, template)
}

pub fn glob(node: &Node) -> LoadResult<Template> {
    let pattern = non_empty_template(node)?;
    glob::check_syntax(&pattern.skeleton()).map_err(|cause| node.span.error(cause))?;
    Ok(pattern)
}

pub fn globs(node: &Node) -> LoadResult<Vec<Template>> {
    non_empty_list(node, glob)
}

pub fn boolean(node: &Node) -> LoadResult<bool> {
    match &node.value {
        Value::Scalar(ScalarKind::Boolean, text) => Ok(text.eq_ignore_ascii_case("true")),
        _ => Err(node.expected("`true` or `false`")),
    }
}

pub fn integer<T: TryFrom<i64> + PartialOrd + Display>(
    node: &Node,
    range: RangeInclusive<T>,
) -> LoadResult<T> {
    let Value::Scalar(ScalarKind::Number, text) = &node.value else {
        return Err(node.expected("a whole number"));
    };
    yaml::number(text)
        .filter(|number| number.fract() == 0.0)
        .and_then(|number| T::try_from(number as i64).ok())
        .filter(|number| range.contains(number))
        .ok_or_else(|| {
            node.span.error(format!(
                "expected a whole number from {} to {}",
                range.start(),
                range.end()
            ))
        })
}

pub fn duration(node: &Node) -> LoadResult<Duration> {
    node.text()
        .ok()
        .and_then(|text| parse_duration(text))
        .ok_or_else(|| node.span.error("expected a duration such as 30, 500ms, 1.5s, 1m30s or 2h"))
}

/// Whole seconds, or numbers that each carry a unit.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let (mut seconds, mut rest) = (0.0, text);
    if text.bytes().all(|byte| byte.is_ascii_digit()) {
        (seconds, rest) = (text.parse().ok()?, "");
    }
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let (_, factor) = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)]
            .into_iter()
            .find(|(name, _)| *name == unit)?;
        seconds += number.parse::<f64>().ok()? * factor;
        rest = tail;
    }
    Some(Duration::from_micros((seconds.min(MAX_SECONDS) * 1e6).round() as u64))
}

pub fn choice<T: Copy>(node: &Node, choices: &[(&str, T)]) -> LoadResult<T> {
    let text = node.text()?;
    choices.iter().find(|(name, _)| *name == &**text).map(|(_, value)| *value).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
        node.span.error(format!(
            "expected one of {}{}",
            names.join(", "),
            text::suggestion(text, names.clone())
        ))
    })
}

pub fn list<'a, T>(
    node: &'a Node,
    mut decode: impl FnMut(&'a Node) -> LoadResult<T>,
) -> LoadResult<Vec<T>> {
    node.list()?
        .iter()
        .enumerate()
        .map(|(index, item)| decode(item).map_err(|error| error.inside(index)))
        .collect()
}

pub fn non_empty_list<'a, T>(
    node: &'a Node,
    decode: impl FnMut(&'a Node) -> LoadResult<T>,
) -> LoadResult<Vec<T>> {
    if node.list()?.is_empty() {
        return Err(node.span.error("this list cannot be empty"));
    }
    list(node, decode)
}

/// A list of text that is neither empty nor repeats itself.
pub fn distinct(node: &Node, check: impl Fn(&Node) -> LoadResult<()>) -> LoadResult<Vec<String>> {
    let mut seen = HashSet::new();
    non_empty_list(node, |item| {
        check(item)?;
        let text = item.text()?;
        if !seen.insert(text) {
            return Err(item.span.error(format!("`{text}` is repeated")));
        }
        Ok(text.to_string())
    })
}

/// A map from identifiers, which may also hold the `extra` characters.
pub fn named<'a, T>(
    node: &'a Node,
    extra: &str,
    mut decode: impl FnMut(&'a Node) -> LoadResult<T>,
) -> LoadResult<IndexMap<String, T>> {
    let entries = node.map()?.iter().map(|(name, entry)| {
        check_name(name, extra, &entry.key_span)?;
        Ok((name.to_string(), decode(&entry.node).map_err(|error| error.inside(name))?))
    });
    entries.collect()
}

pub fn check_name(name: &str, extra: &str, span: &Span) -> LoadResult<()> {
    if !is_identifier(name, extra) {
        let rule = format!("use letters, digits and `_{extra}`, and start with a letter or `_`");
        return Err(span.error(format!("`{name}` is not a valid name: {rule}")));
    }
    Ok(())
}

pub fn vars(node: &Node) -> LoadResult<Vars> {
    named(node, "", |node| parse_template(&node.span, scalar(node)?))
}

/// The `command` or `script` that `key` names.
pub fn code(fields: &Fields, key: &str) -> LoadResult<Code> {
    Ok(Code { text: fields.required(key, non_empty_template)?, is_script: key == "script" })
}

pub fn container(fields: &Fields) -> LoadResult<Container> {
    let pulls = [("always", Pull::Always), ("missing", Pull::Missing), ("never", Pull::Never)];
    Ok(Container {
        image: fields.required("image", non_empty_template)?,
        env: fields.or_default("env", vars)?,
        volumes: fields.or_default("volumes", templates)?,
        pull: fields.optional("pull", |node| choice(node, &pulls))?,
        network: fields.optional("network", template)?,
    })
}
