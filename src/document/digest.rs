//! One hash of all that a document was made of, the same in every checkout.
//!
//! It covers values and their order, so comments, quoting and line ends do not change it.
//! Release gates pin it: a change to what is hashed here breaks every one of them.

use sha2::{Digest, Sha256};

use super::node::{Node, ScalarKind, Value};
use super::overrides::Override;

/// `included` are the files by their paths from the including one, in the order of reading.
pub fn of(outermost: &Node, included: &[(String, Node)], overrides: &[Override]) -> String {
    let mut hasher = Sha256::new();
    add_node(&mut hasher, outermost);
    for (path, node) in included {
        add_text(&mut hasher, b'i', path);
        add_node(&mut hasher, node);
    }
    for setting in overrides {
        add_text(&mut hasher, b'o', &setting.path);
        add_text(&mut hasher, b'v', &setting.value);
    }
    hex::encode(hasher.finalize())
}

fn add_node(hasher: &mut Sha256, node: &Node) {
    match &node.value {
        Value::Scalar(ScalarKind::Null, _) => add_length(hasher, b'n', 0),
        Value::Scalar(_, text) => add_text(hasher, b's', text),
        Value::List(items) => {
            add_length(hasher, b'l', items.len());
            items.iter().for_each(|item| add_node(hasher, item));
        }
        Value::Map(map) => {
            add_length(hasher, b'm', map.len());
            for (key, entry) in map.iter() {
                add_text(hasher, b'k', key);
                add_node(hasher, &entry.node);
            }
        }
    }
}

fn add_text(hasher: &mut Sha256, tag: u8, text: &str) {
    add_length(hasher, tag, text.len());
    hasher.update(text);
}

fn add_length(hasher: &mut Sha256, tag: u8, length: usize) {
    hasher.update([tag]);
    hasher.update((length as u64).to_be_bytes());
}
