//! A YAML tree that remembers where each value stands and how it was spelled.
//!
//! Children are shared, so aliases and `foreach` copies cost nothing until edited.

use std::sync::Arc;

use indexmap::IndexMap;

use super::diagnostic::{LoadError, LoadResult, Span};

#[derive(Clone, Debug)]
pub struct Node {
    pub value: Value,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub enum Value {
    Scalar(ScalarKind, Arc<str>),
    List(Arc<Vec<Node>>),
    Map(Arc<Map>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScalarKind {
    Null,
    Boolean,
    Number,
    Text,
}

pub type Map = IndexMap<Arc<str>, Entry>;

#[derive(Clone, Debug)]
pub struct Entry {
    pub key_span: Span,
    pub node: Node,
}

impl From<Node> for Entry {
    fn from(node: Node) -> Self {
        Self { key_span: node.span.clone(), node }
    }
}

impl Node {
    pub fn text_at(span: &Span, text: &str) -> Self {
        Self { value: Value::Scalar(ScalarKind::Text, text.into()), span: span.clone() }
    }

    pub fn list_at(span: &Span, items: Vec<Node>) -> Self {
        Self { value: Value::List(Arc::new(items)), span: span.clone() }
    }

    pub fn map_at(span: &Span, map: Map) -> Self {
        Self { value: Value::Map(Arc::new(map)), span: span.clone() }
    }

    pub fn get(&self, key: &str) -> Option<&Node> {
        match &self.value {
            Value::Map(map) => map.get(key).map(|entry| &entry.node),
            _ => None,
        }
    }

    /// About how many bytes it takes with its aliases written out.
    pub fn size(&self) -> usize {
        1 + match &self.value {
            Value::Scalar(_, text) => text.len(),
            Value::List(items) => items.iter().map(Self::size).sum(),
            Value::Map(map) => map.iter().map(|(key, entry)| key.len() + entry.node.size()).sum(),
        }
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    pub fn map(&self) -> LoadResult<&Map> {
        match &self.value {
            Value::Map(map) => Ok(map),
            _ => Err(self.expected("a map")),
        }
    }

    pub fn list(&self) -> LoadResult<&[Node]> {
        match &self.value {
            Value::List(items) => Ok(items),
            _ => Err(self.expected("a list")),
        }
    }

    /// A number or boolean counts as the text that was written.
    pub fn text(&self) -> LoadResult<&Arc<str>> {
        match &self.value {
            Value::Scalar(kind, text) if *kind != ScalarKind::Null => Ok(text),
            _ => Err(self.expected("text")),
        }
    }

    pub fn expected(&self, what: &str) -> LoadError {
        let found = match &self.value {
            Value::Scalar(ScalarKind::Null, _) => "nothing",
            Value::Scalar(ScalarKind::Boolean, _) => "a boolean",
            Value::Scalar(ScalarKind::Number, _) => "a number",
            Value::Scalar(ScalarKind::Text, _) => "text",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
        };
        self.span.error(format!("expected {what}, found {found}"))
    }
}
