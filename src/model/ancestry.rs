//! Which entries of a record a path lies below.

use std::collections::HashSet;

use super::record::TestEntry;

/// The lengths of the entries' paths. They rule out most beginnings of a path unread: names may
/// hold slashes, and looking up the text before each one would be quadratic.
pub struct Ancestry(HashSet<usize>);

impl Ancestry {
    pub fn among(tests: &[TestEntry]) -> Self {
        Self(tests.iter().map(|test| test.path.len()).collect())
    }

    /// The beginnings of `path` that may be an entry's path, nearest first.
    pub fn of<'a>(&self, path: &'a str) -> impl Iterator<Item = &'a str> {
        path.rmatch_indices('/').filter(|(at, _)| self.0.contains(at)).map(|(at, _)| &path[..at])
    }
}
