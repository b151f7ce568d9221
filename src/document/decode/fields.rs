//! A map with a fixed set of keys.

use crate::document::diagnostic::{LoadError, LoadResult};
use crate::document::keys::Keys;
use crate::document::node::Node;
use crate::text;

pub struct Fields<'a> {
    pub(super) node: &'a Node,
    /// The key that `node` itself is the value of, in a short form such as `retry: 2`.
    short_form: Option<&'static str>,
}

impl<'a> Fields<'a> {
    pub fn of(node: &'a Node, known: Keys) -> LoadResult<Self> {
        Self::ignoring(node, known, |_| false)
    }

    pub fn ignoring(node: &'a Node, known: Keys, is_ignored: fn(&str) -> bool) -> LoadResult<Self> {
        let (map, known) = (node.map()?, known.iter().map(|key| key.name));
        if let Some((key, entry)) = map
            .iter()
            .find(|(key, _)| !known.clone().any(|name| name == &***key) && !is_ignored(key))
        {
            let hint = match text::suggestion(key, known.clone()) {
                hint if hint.is_empty() => {
                    format!("; the keys here are {}", Vec::from_iter(known).join(", "))
                }
                hint => hint,
            };
            return Err(entry.key_span.error(format!("unknown key `{key}`{hint}")));
        }
        Ok(Self { node, short_form: None })
    }

    /// Also takes a lone value, as that of the first key.
    pub fn or_short_form(node: &'a Node, known: Keys) -> LoadResult<Self> {
        if node.is_map() {
            Self::of(node, known)
        } else {
            Ok(Self { node, short_form: known.first().map(|key| key.name) })
        }
    }

    pub fn has(&self, key: &str) -> bool {
        self.node.get(key).is_some()
    }

    pub fn optional<T>(
        &self,
        key: &str,
        decode: impl FnOnce(&'a Node) -> LoadResult<T>,
    ) -> LoadResult<Option<T>> {
        if self.short_form == Some(key) {
            return decode(self.node).map(Some);
        }
        self.node.get(key).map(|node| decode(node).map_err(|error| error.inside(key))).transpose()
    }

    pub fn or_default<T: Default>(
        &self,
        key: &str,
        decode: impl FnOnce(&'a Node) -> LoadResult<T>,
    ) -> LoadResult<T> {
        self.optional(key, decode).map(Option::unwrap_or_default)
    }

    pub fn required<T>(
        &self,
        key: &str,
        decode: impl FnOnce(&'a Node) -> LoadResult<T>,
    ) -> LoadResult<T> {
        self.optional(key, decode)?
            .ok_or_else(|| self.node.span.error(format!("the key `{key}` is missing here")))
    }

    /// The only one of `keys` that is present.
    pub fn one_of(&self, keys: &[&'static str]) -> LoadResult<&'static str> {
        let mut present = keys.iter().filter(|key| self.has(key));
        match (present.next(), present.next()) {
            (Some(key), None) => Ok(key),
            (Some(first), Some(second)) => {
                Err(self.error_at(second, format!("`{second}` cannot stand beside `{first}`")))
            }
            _ => Err(self.node.span.error(format!("expected one of the keys {}", keys.join(", ")))),
        }
    }

    /// Refuses each of `keys`, with `why` completing the sentence.
    pub fn forbid(&self, keys: &[&str], why: &str) -> LoadResult<()> {
        match keys.iter().find(|key| self.has(key)) {
            Some(key) => Err(self.error_at(key, format!("`{key}` {why}"))),
            None => Ok(()),
        }
    }

    fn error_at(&self, key: &str, message: String) -> LoadError {
        self.node.map().map_or(&self.node.span, |map| &map[key].key_span).error(message)
    }
}
