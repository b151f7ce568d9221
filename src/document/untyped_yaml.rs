//! YAML that is no Testfile on disk: another tool's file, or a Testfile yet to be written.

use std::sync::Arc;

use serde_json::Value as Json;

use super::diagnostic::{LoadResult, Source};
use super::node::{Node, ScalarKind, Value};
use super::{decode, yaml};

/// Every scalar but null becomes the text that was written, so that `3.10` stays `3.10`.
pub fn parse(text: &str) -> LoadResult<Json> {
    tree(text).map(|node| json(&node))
}

/// Checks a Testfile that has neither `include` nor `foreach`.
pub fn check(text: &str) -> LoadResult<()> {
    decode::document(&tree(text)?).map(drop)
}

fn tree(text: &str) -> LoadResult<Node> {
    yaml::parse(&Arc::new(Source::File { path: Default::default(), text: text.to_owned() }), text)
}

fn json(node: &Node) -> Json {
    match &node.value {
        Value::Scalar(ScalarKind::Null, _) => Json::Null,
        Value::Scalar(_, text) => (**text).into(),
        Value::List(items) => items.iter().map(json).collect(),
        Value::Map(map) => map.iter().map(|(key, entry)| (&**key, json(&entry.node))).collect(),
    }
}
