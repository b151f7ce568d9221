//! YAML 1.2 text to a [`Node`] tree: core schema, aliases and `<<` merges, within limits.

use std::collections::HashMap;
use std::sync::Arc;

use serde_saphyr::granit_parser::{self as parser, Event, Parser, ScalarStyle, ScanError};

use super::diagnostic::{LoadError, LoadResult, Source, Span};
use super::node::{Entry, Map, Node, ScalarKind, Value};
use super::{MAX_DEPTH, MAX_FILE_MIB};

/// A test is a map inside a list, and its own keys nest a little further.
const MAX_YAML_DEPTH: usize = 2 * MAX_DEPTH + 10;

/// The extent of a node once its aliases are written out.
#[derive(Clone, Copy, Default)]
struct Extent {
    bytes: usize,
    depth: usize,
}

struct Open {
    span: Span,
    anchor: usize,
    is_map: bool,
    children: Vec<Node>,
    bytes_before: usize,
    depth: usize,
}

pub fn parse(source: &Arc<Source>, text: &str) -> LoadResult<Node> {
    let mut tree = Tree::default();
    for item in Parser::new_from_str(text) {
        let (event, place) = item.map_err(|error| syntax_error(source, &error))?;
        tree.add(event, span(source, &place))?;
    }
    tree.root.ok_or_else(|| Span { source: source.clone(), bytes: 0..0 }.error("the file is empty"))
}

fn span(source: &Arc<Source>, place: &parser::Span) -> Span {
    Span { source: source.clone(), bytes: place.byte_range().unwrap_or_default() }
}

fn syntax_error(source: &Arc<Source>, error: &ScanError) -> LoadError {
    let at = error.marker().byte_offset().unwrap_or_default();
    Span { source: source.clone(), bytes: at..at + 1 }
        .error(format!("invalid YAML: {}", error.info()))
}

#[derive(Default)]
struct Tree {
    root: Option<Node>,
    open: Vec<Open>,
    anchors: HashMap<usize, (Node, Extent)>,
    bytes: usize,
}

impl Tree {
    fn add(&mut self, event: Event, span: Span) -> LoadResult<()> {
        let is_map = matches!(event, Event::MappingStart { .. });
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let kind = match tag.as_ref().map(|tag| tag.core_suffix()) {
                    Some(Some("str")) => ScalarKind::Text,
                    // `if: !cond` reads as a tag, which would silently drop the `!`.
                    Some(None) => {
                        return Err(span.error("a value that starts with `!` must be quoted"));
                    }
                    None if !matches!(style, ScalarStyle::Plain { .. }) => ScalarKind::Text,
                    _ => plain_kind(&value),
                };
                let extent = Extent { bytes: value.len() + 1, depth: 0 };
                self.bytes += extent.bytes;
                self.close(
                    Node { value: Value::Scalar(kind, value.into()), span },
                    extent,
                    anchor_id,
                )
            }
            Event::Alias { anchor_id, .. } => {
                let known = self.anchors.get(&anchor_id).cloned();
                let (node, extent) =
                    known.ok_or_else(|| span.error("this alias is inside its own anchor"))?;
                self.bytes += extent.bytes;
                if self.bytes as u64 > MAX_FILE_MIB << 20 {
                    return Err(
                        span.error(format!("aliases expand past the limit of {MAX_FILE_MIB} MiB"))
                    );
                }
                self.close(node, extent, 0)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                check_depth(self.open.len(), &span)?;
                let bytes_before = self.bytes;
                self.bytes += 1;
                self.open.push(Open {
                    span,
                    anchor: anchor_id,
                    is_map,
                    children: Vec::new(),
                    bytes_before,
                    depth: 0,
                });
                Ok(())
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(mut open) = self.open.pop() else { return Ok(()) };
                open.span.bytes.end = span.bytes.end;
                let node = match open.is_map {
                    true => Node::map_at(&open.span, entries(open.children)?),
                    false => Node::list_at(&open.span, open.children),
                };
                self.close(
                    node,
                    Extent { bytes: self.bytes - open.bytes_before, depth: open.depth + 1 },
                    open.anchor,
                )
            }
            _ => Ok(()),
        }
    }

    fn close(&mut self, node: Node, extent: Extent, anchor: usize) -> LoadResult<()> {
        check_depth(extent.depth, &node.span)?;
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), extent));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.depth = parent.depth.max(extent.depth);
                parent.children.push(node);
            }
            None if self.root.is_some() => {
                return Err(node.span.error("expected one YAML document, found a second"));
            }
            None => self.root = Some(node),
        }
        Ok(())
    }
}

fn check_depth(depth: usize, span: &Span) -> LoadResult<()> {
    if depth > MAX_YAML_DEPTH {
        return Err(span.error(format!("this is nested past the limit of {MAX_DEPTH} levels")));
    }
    Ok(())
}

/// Pairs keys with values. A map's own keys win over merged ones, and earlier merges over later.
fn entries(children: Vec<Node>) -> LoadResult<Map> {
    let mut map = Map::with_capacity(children.len() / 2);
    let mut merged_keys = std::collections::HashSet::new();
    let mut children = children.into_iter();
    while let (Some(key), Some(node)) = (children.next(), children.next()) {
        let Value::Scalar(_, name) = &key.value else {
            return Err(key
                .span
                .error("a key must be text; quote a value that starts with `{` or `[`"));
        };
        if &**name == "<<" {
            for other in node.list().unwrap_or(std::slice::from_ref(&node)) {
                for (name, entry) in other.map()? {
                    if !map.contains_key(name) {
                        map.insert(name.clone(), entry.clone());
                        merged_keys.insert(name.clone());
                    }
                }
            }
        } else {
            // An empty value has no text of its own to point at.
            let span = if node.span.bytes.is_empty() { key.span.clone() } else { node.span };
            let entry =
                Entry { key_span: key.span.clone(), node: Node { value: node.value, span } };
            if map.insert(name.clone(), entry).is_some() && !merged_keys.remove(name) {
                return Err(key.span.error(format!("the key `{name}` is repeated")));
            }
        }
    }
    Ok(map)
}

fn plain_kind(text: &str) -> ScalarKind {
    match text {
        "" | "~" | "null" | "Null" | "NULL" => ScalarKind::Null,
        "true" | "True" | "TRUE" | "false" | "False" | "FALSE" => ScalarKind::Boolean,
        _ if number(text).is_some() => ScalarKind::Number,
        _ => ScalarKind::Text,
    }
}

pub fn number(text: &str) -> Option<f64> {
    match text.split_at_checked(2) {
        Some(("0x", digits)) => u32::from_str_radix(digits, 16).ok().map(f64::from),
        Some(("0o", digits)) => u32::from_str_radix(digits, 8).ok().map(f64::from),
        _ => text.parse().ok().filter(|number: &f64| number.is_finite()),
    }
}
