//! `split`. A test with `parts` becomes a parallel group of that many leaves, which keeps its
//! services, hooks and artifacts while each part has its own log, retries and report.

use std::sync::Arc;

use super::Fields;
use super::values::{glob, globs, integer};
use crate::document::diagnostic::LoadResult;
use crate::document::keys;
use crate::document::model::{Body, Context, Leaf, Split, Test};
use crate::document::node::Node;

pub fn split(node: &Node) -> LoadResult<Box<Split>> {
    let fields = Fields::or_short_form(node, keys::SPLIT)?;
    let patterns =
        |node: &Node| if node.list().is_ok() { globs(node) } else { Ok(vec![glob(node)?]) };
    Ok(Box::new(Split {
        span: node.span.clone(),
        files: fields.required("files", patterns)?,
        parts: fields
            .optional("parts", |node| integer(node, 1..=keys::MAX_PARTS as usize))?
            .unwrap_or(1),
    }))
}

pub fn in_parts(split: &Split, leaf: impl Fn() -> LoadResult<Leaf>) -> LoadResult<Body> {
    let part = |number| {
        Ok(Arc::new(Test {
            span: split.span.clone(),
            name: format!("part {number}"),
            body: Body::Leaf(leaf()?),
            tags: Vec::new(),
            condition: None,
            workdir: None,
            context: Context::default(),
            timeout: None,
            continue_on_error: false,
            setup: None,
            teardown: None,
            artifacts: Vec::new(),
            matrix: None,
            container: None,
            max_parallel: None,
            needs: Vec::new(),
            shard: None,
            split: None,
        }))
    };
    (1..=split.parts).map(part).collect::<LoadResult<_>>().map(Body::Parallel)
}
