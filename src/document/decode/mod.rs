//! The shape check: a [`Node`] tree becomes the model, or an error at the value at fault.

mod fields;
mod needs;
mod service;
mod split;
mod test;
pub mod values;

pub use fields::Fields;
pub use service::log_pattern;
pub use test::{body_key, for_each, max_parallel, test_fields};

use super::diagnostic::LoadResult;
use super::keys;
use super::model::{Context, Document, Port};
use super::node::{Node, Value};
use values::{integer, list, named, non_empty_list, non_empty_template, string, vars};

pub fn document_fields(node: &Node) -> LoadResult<Fields<'_>> {
    let fields = Fields::ignoring(node, keys::DOCUMENT, |key| key.starts_with("x-"))?;
    fields.required("version", |node| {
        integer(node, 0..=0).map_err(|_| {
            node.span.error("expected `version: 0`, the only version that this runner knows")
        })
    })?;
    Ok(fields)
}

pub fn document(node: &Node) -> LoadResult<Document> {
    let fields = document_fields(node)?;
    Ok(Document {
        name: fields.optional("name", string)?,
        context: context(&fields)?,
        test: fields.required("test", test::outside_parallel)?,
        digest: String::new(),
    })
}

fn context(fields: &Fields) -> LoadResult<Context> {
    let files = |node: &Node| match node.value {
        Value::List(_) => non_empty_list(node, non_empty_template),
        _ => Ok(vec![non_empty_template(node)?]),
    };
    Ok(Context {
        env: fields.or_default("env", vars)?,
        env_files: fields.or_default("envFile", files)?,
        included_env_file_count: count_included_env_files(fields)?,
        forward_env: fields.or_default("forwardEnv", |node| list(node, string))?,
        secrets: fields.or_default("secrets", |node| list(node, string))?,
        ports: fields.or_default("ports", |node| named(node, "", port))?,
        services: fields.or_default("services", service::services)?,
    })
}

/// Expansion moves an included file's top-level items to a test of the including file, where
/// their spans identify them.
fn count_included_env_files(fields: &Fields) -> LoadResult<Option<usize>> {
    let Some(own_file) = fields.node.span.file() else { return Ok(None) };
    let count_included = |node: &Node| {
        let items = match &node.value {
            Value::List(items) => &items[..],
            _ => std::slice::from_ref(node),
        };
        let is_included = |item: &&Node| item.span.file().is_some_and(|file| file != own_file);
        Ok(items.iter().take_while(is_included).count())
    };
    for key in super::expand::INCLUDED_LIST_KEYS {
        if fields.or_default(key, count_included)? > 0 {
            return fields.or_default("envFile", count_included).map(Some);
        }
    }
    Ok(None)
}

pub fn port(node: &Node) -> LoadResult<Port> {
    if node.text().is_ok_and(|text| &**text == "random") {
        return Ok(Port::Random);
    }
    integer(node, 1..=u16::MAX)
        .map(Port::Fixed)
        .map_err(|_| node.span.error("expected `random` or a port from 1 to 65535"))
}
