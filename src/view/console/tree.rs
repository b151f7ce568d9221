//! A run's results as a tree. A large one shows only what is worth a look.

use std::collections::HashMap;
use std::fmt::Write;

use crate::model::record::{RunRecord, Status, SuiteNode, TestEntry};
use crate::terminal::style::{DIM, NOTABLE, Palette};
use crate::text;

/// Up to this many entries, every one gets a row.
const SMALL_RUN: usize = 40;
const QUIET_ROWS_PER_GROUP: usize = 12;
const NOTABLE_ROWS_PER_GROUP: usize = 50;

struct Tree<'a> {
    entries: HashMap<&'a str, &'a TestEntry>,
    palette: Palette,
    out: String,
}

pub fn render(record: &RunRecord, palette: Palette) -> String {
    let entries = record.tests.iter().map(|entry| (entry.path.as_str(), entry)).collect();
    let mut tree = Tree { entries, palette, out: String::new() };
    if let Some(root) = &record.suite {
        tree.add(root, 0);
    }
    tree.out
}

impl<'a> Tree<'a> {
    fn entry(&self, node: &SuiteNode) -> Option<&'a TestEntry> {
        self.entries.get(node.path.as_str()).copied()
    }

    fn is_notable(&self, node: &SuiteNode) -> bool {
        node.walk()
            .filter_map(|node| self.entry(node))
            .any(|entry| (entry.status.is_bad() && entry.started_at.is_some()) || entry.is_flaky())
    }

    fn add(&mut self, node: &SuiteNode, depth: usize) {
        let Some(entry) = self.entry(node) else { return };
        let is_small = self.entries.len() <= SMALL_RUN;
        let is_folded = !node.kind.is_leaf() && !is_small && depth > 0 && !self.is_notable(node);
        let size = if is_folded { format!(" ({})", self.counts([node])) } else { String::new() };
        let name = text::one_line(&node.name);
        let symbol = self.palette.symbol(entry.status, entry.tolerated);
        let _ = writeln!(
            self.out,
            "{}{symbol} {name}{}{}",
            "  ".repeat(depth),
            self.palette.paint(DIM, size),
            remarks(entry, self.palette)
        );
        if is_folded {
            return;
        }
        let children: Vec<_> =
            node.children.iter().filter(|child| self.entry(child).is_some()).collect();
        let shows_all = is_small || children.len() <= QUIET_ROWS_PER_GROUP;
        let (mut shown, mut hidden) = (0, Vec::new());
        for child in children {
            if shows_all || (shown < NOTABLE_ROWS_PER_GROUP && self.is_notable(child)) {
                shown += 1;
                self.add(child, depth + 1);
            } else {
                hidden.push(child);
            }
        }
        if !hidden.is_empty() {
            let rest = self.palette.paint(DIM, format!("… {}", self.counts(hidden)));
            let _ = writeln!(self.out, "{}{rest}", "  ".repeat(depth + 1));
        }
    }

    fn counts<'n>(&self, nodes: impl IntoIterator<Item = &'n SuiteNode>) -> String {
        let leaves = nodes.into_iter().flat_map(SuiteNode::walk).filter(|node| node.kind.is_leaf());
        counts(leaves.filter_map(|node| self.entry(node)), Palette { is_coloured: false })
    }
}

/// The duration and the notes.
pub fn remarks(entry: &TestEntry, palette: Palette) -> String {
    let duration = entry.duration().filter(|_| entry.status != Status::Skipped);
    let duration = duration.map(|took| format!("  {}", palette.paint(DIM, text::duration(took))));
    duration.unwrap_or_default() + &notes(entry, palette)
}

/// Each after two blanks.
pub fn notes(entry: &TestEntry, palette: Palette) -> String {
    let marks = [
        entry.cached.then(|| palette.paint(DIM, "cached")),
        entry.cases.as_ref().map(|cases| palette.paint(DIM, format!("cases: {cases}"))),
        entry
            .attempts
            .filter(|_| entry.is_flaky())
            .map(|attempts| palette.paint(NOTABLE, format!("flaky: passed at attempt {attempts}"))),
        entry.tolerated.then(|| palette.paint(NOTABLE, "tolerated")),
        (entry.status == Status::Skipped)
            .then(|| palette.paint(DIM, if entry.blocked { "not run" } else { "skipped" })),
        entry
            .error
            .as_deref()
            .filter(|_| entry.started_at.is_some())
            .map(|error| text::one_line(error).into_owned()),
    ];
    marks.into_iter().flatten().map(|mark| format!("  {mark}")).collect()
}

/// Such as `3 passed (1 cached), 1 failed`.
pub fn counts<'a>(leaves: impl IntoIterator<Item = &'a TestEntry>, palette: Palette) -> String {
    type Mark = (&'static str, fn(&TestEntry) -> bool);
    let leaves: Vec<_> = leaves.into_iter().collect();
    let marks: [Mark; 3] = [
        ("cached", |leaf| leaf.cached),
        ("flaky", TestEntry::is_flaky),
        ("tolerated", |leaf| leaf.tolerated),
    ];
    let describe = |status: Status| {
        let own = || leaves.iter().filter(move |leaf| leaf.status == status);
        let marked = marks
            .iter()
            .map(|(name, is_marked)| (own().filter(|leaf| is_marked(leaf)).count(), name));
        let marked: Vec<_> = marked
            .filter(|(count, _)| *count > 0)
            .map(|(count, name)| format!("{count} {name}"))
            .collect();
        let detail =
            if marked.is_empty() { String::new() } else { format!(" ({})", marked.join(", ")) };
        own().next().map(|_| {
            palette.status(status, format!("{} {}", own().count(), status.name())) + &detail
        })
    };
    let parts: Vec<_> = [Status::Passed, Status::Failed, Status::Aborted, Status::Skipped]
        .into_iter()
        .filter_map(describe)
        .collect();
    if parts.is_empty() { "no tests".to_owned() } else { parts.join(", ") }
}
