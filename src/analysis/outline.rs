//! A run's results in the order of its tree, with the legs of one test side by side.

use std::collections::HashMap;

use crate::model::record::{RunRecord, TestEntry};

#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    /// In the record's `tests`.
    pub position: usize,
    pub test: &'a TestEntry,
    pub name: &'a str,
    pub depth: usize,
    pub is_group: bool,
}

pub fn rows(record: &RunRecord) -> Vec<Row<'_>> {
    // By path: the rank, the name and the depth.
    let mut places = HashMap::new();
    let mut pending: Vec<_> = record.suite.iter().map(|root| (root, 0)).collect();
    while let Some((node, depth)) = pending.pop() {
        let rank = places.len();
        places.entry(&*node.path).or_insert((rank, &*node.name, depth));
        pending.extend(node.children.iter().rev().map(|child| (child, depth + 1)));
    }
    let groups = record.group_paths();
    let mut rows = Vec::new();
    for (position, test) in record.tests.iter().enumerate() {
        let (path, rank) = (&*test.path, places.len());
        // What the suite does not list, such as a part of a `split`, goes after its parent.
        let below_parent = path.rsplit_once('/').and_then(|(parent, name)| {
            places.get(parent).map(|&(rank, _, depth)| (rank, name, depth + 1))
        });
        let unlisted = below_parent.filter(|_| record.suite.is_some()).unwrap_or_else(|| {
            below_parent.map_or((rank, path, 0), |(_, name, depth)| (rank, name, depth))
        });
        let (rank, name, depth) = *places.entry(path).or_insert(unlisted);
        rows.push((rank, Row { position, test, name, depth, is_group: groups.contains(path) }));
    }
    rows.sort_by_key(|(rank, row)| (*rank, row.depth));
    rows.into_iter().map(|(_, row)| row).collect()
}
