//! The whole suite with a run's results hung on it, and the filters of a run's page.

use std::collections::HashSet;

use crate::analysis::filter::has_words;
use crate::analysis::outline::{self, Row};
use crate::model::record::{SuiteNode, TestEntry};
use crate::view::web::run_view::{RunView, State};
use crate::view::web::url::Address;

pub struct Node<'a> {
    pub name: &'a str,
    pub path: &'a str,
    pub depth: usize,
    pub is_group: bool,
    /// One for each leg; none if the test was not selected.
    pub results: Vec<Row<'a>>,
    /// The worst of the results.
    pub state: State,
}

impl<'a> Node<'a> {
    /// The result that `state` is of.
    pub fn worst(&self, shown: &RunView) -> Option<Row<'a>> {
        self.results.iter().copied().find(|row| shown.state_of(row.test) == self.state)
    }

    /// A leaf, or a group that failed by itself.
    pub fn has_own_result(&self) -> bool {
        !self.is_group || self.results.iter().any(|row| row.test.error.is_some())
    }
}

/// Parents first.
pub fn all<'a>(shown: &'a RunView, filter: &TestFilter) -> Vec<Node<'a>> {
    let record = shown.record();
    let suite = record.suite.iter().flat_map(SuiteNode::walk);
    let listed: HashSet<_> = suite.map(|node| &*node.path).collect();
    let rows = outline::rows(record);
    let recorded = rows.chunk_by(|a, b| a.test.path == b.test.path).map(|rows| {
        let Row { name, depth, is_group, test, .. } = rows[0];
        let results: Vec<_> =
            rows.iter().copied().filter(|row| is_group || filter.is_on_leg(row.test)).collect();
        let state = results.iter().map(|row| shown.state_of(row.test)).min();
        let state = state.unwrap_or(State::Absent);
        Node { name, path: &test.path, depth, is_group, results, state }
    });
    let (mut recorded, mut nodes) = (recorded.peekable(), Vec::new());
    let mut pending: Vec<_> = record.suite.iter().map(|root| (root, 0)).collect();
    while let Some((node, depth)) = pending.pop() {
        nodes.push(recorded.next_if(|next| next.path == node.path).unwrap_or(Node {
            name: &node.name,
            path: &node.path,
            depth,
            is_group: !node.kind.is_leaf(),
            results: Vec::new(),
            state: State::Absent,
        }));
        nodes.extend(std::iter::from_fn(|| recorded.next_if(|next| !listed.contains(next.path))));
        pending.extend(node.children.iter().rev().map(|child| (child, depth + 1)));
    }
    nodes.extend(recorded);
    nodes
}

pub struct TestFilter<'a> {
    words: &'a str,
    status: &'a str,
    leg: &'a str,
    pub under: &'a str,
}

impl<'a> TestFilter<'a> {
    pub fn of(address: &'a Address) -> Self {
        let [words, status, leg, under] = ["q", "status", "leg", "under"].map(|it| address.get(it));
        Self { words, status, leg, under }
    }

    /// Someone is looking for particular tests, so none is to be folded away.
    pub fn is_search(&self) -> bool {
        !self.words.is_empty() || !self.status.is_empty()
    }

    pub fn is_on_leg(&self, test: &TestEntry) -> bool {
        self.admits_origin(test.origin.as_deref())
    }

    pub fn admits_origin(&self, origin: Option<&str>) -> bool {
        self.leg.is_empty() || origin == Some(self.leg)
    }

    pub fn admits(&self, path: &str, state: State) -> bool {
        let below = path.strip_prefix(self.under);
        let has_status = match self.status {
            "" => state != State::Absent,
            "bad" => state.is_bad(),
            key => key == state.key(),
        };
        has_status
            && (self.under.is_empty() || below.is_some_and(|rest| rest.starts_with('/')))
            && (self.words.is_empty() || has_words(path, self.words))
    }

    pub fn admits_node(&self, shown: &RunView, node: &Node) -> bool {
        let states = node.results.iter().map(|row| shown.state_of(row.test));
        node.has_own_result() && states.chain([node.state]).any(|it| self.admits(node.path, it))
    }
}
