//! A run's tests as a tree. Of a large one, quiet groups are folded into links, and the rest paged.

use askama::Template;

use super::controls::Pager;
use super::nodes::{self, Node, TestFilter};
use crate::model::record::describe_pairs;
use crate::text;
use crate::view::web::format;
use crate::view::web::run_view::{RunView, State};
use crate::view::web::url::Address;

const PAGE_ROWS: usize = 500;
/// Up to this many tests, every group starts open.
const SMALL_RUN: usize = 40;
const MAX_LEG_ICONS: usize = 8;

#[derive(Template)]
#[template(path = "tree.html", config = "src/view/web/askama.toml")]
pub struct Tree<'a> {
    shown: &'a RunView,
    address: &'a Address,
    rows: Vec<Row<'a>>,
    pager: Pager,
    /// How many tests of the suite are no part of the run.
    unselected: usize,
}

struct Row<'a> {
    name: &'a str,
    path: &'a str,
    depth: usize,
    state: State,
    url: String,
    shape: Shape,
    /// How many groups end before it.
    closes: usize,
    remarks: Vec<String>,
    error: String,
    took: String,
    /// The state, the variants and the address of each leg's result.
    legs: Vec<(State, String, String)>,
}

#[derive(PartialEq)]
enum Shape {
    Leaf,
    Folded,
    Closed,
    Open,
}

/// What a node's place in the tree adds to it.
#[derive(Clone, Copy, Default)]
struct Place {
    parent: Option<usize>,
    /// Of those that pass the filter.
    tests: usize,
    is_notable: bool,
}

impl<'a> Tree<'a> {
    pub fn of(shown: &'a RunView, address: &'a Address) -> Self {
        let filter = TestFilter::of(address);
        let nodes = nodes::all(shown, &filter);
        let is_wanted: Vec<_> = nodes.iter().map(|node| filter.admits_node(shown, node)).collect();
        let places = places(&nodes, &is_wanted);
        let lineage = |at| std::iter::successors(Some(at), |at: &usize| places[*at].parent);
        let mut units: Vec<_> = (0..nodes.len()).filter(|at| is_wanted[*at]).collect();
        let total = units.len();
        if total > PAGE_ROWS && !filter.is_search() {
            let is_quiet = |at: &usize| !places[*at].is_notable && places[*at].tests < total;
            for unit in &mut units {
                *unit = lineage(*unit).take_while(is_quiet).last().unwrap_or(*unit);
            }
            units.dedup();
        }
        let pager =
            Pager::cut_for(shown, address, &mut units, PAGE_ROWS, |at| places[*at].is_notable);

        let mut listed: Vec<_> = units.into_iter().flat_map(lineage).collect();
        listed.sort_unstable();
        listed.dedup();
        let (mut rows, mut open) = (Vec::new(), Vec::new());
        for (index, &at) in listed.iter().enumerate() {
            let (node, place) = (&nodes[at], places[at]);
            let depth = open.iter().position(|group| Some(*group) == place.parent).map(|it| it + 1);
            let closes = open.drain(depth.unwrap_or(0)..).count();
            let is_parent = listed.get(index + 1).is_some_and(|it| places[*it].parent == Some(at));
            let stands_out = filter.is_search() || place.is_notable || place.tests == total;
            let shape = match is_parent {
                true if stands_out || total <= SMALL_RUN => Shape::Open,
                true => Shape::Closed,
                false if node.is_group && !is_wanted[at] => Shape::Folded,
                false => Shape::Leaf,
            };
            open.extend(is_parent.then_some(at));
            let mut row = Row { closes, ..Row::of(shown, node, shape) };
            if row.shape == Shape::Folded {
                row.url = shown.link(address.with("under", node.path));
            }
            if matches!(row.shape, Shape::Folded | Shape::Closed) {
                row.remarks.insert(0, format::count(&place.tests, "test"));
            }
            rows.push(row);
        }
        let unselected = nodes.iter().filter(|node| !node.is_group && node.results.is_empty());
        Self { shown, address, rows, pager, unselected: unselected.count() }
    }

    fn open_at_end(&self) -> usize {
        let opened = self.rows.iter().filter(|row| row.is_parent()).count();
        opened - self.rows.iter().map(|row| row.closes).sum::<usize>()
    }
}

fn places(nodes: &[Node], is_wanted: &[bool]) -> Vec<Place> {
    let mut above = Vec::<usize>::new();
    let mut places = Vec::with_capacity(nodes.len());
    for (at, node) in nodes.iter().enumerate() {
        while above.pop_if(|last| nodes[*last].depth >= node.depth).is_some() {}
        let (tests, is_notable) = (is_wanted[at].into(), is_wanted[at] && node.state.is_notable());
        places.push(Place { parent: above.last().copied(), tests, is_notable });
        above.push(at);
    }
    for at in (0..places.len()).rev() {
        let Place { parent: Some(parent), tests, is_notable } = places[at] else { continue };
        places[parent].tests += tests;
        places[parent].is_notable |= is_notable;
    }
    places
}

impl<'a> Row<'a> {
    fn of(shown: &RunView, node: &Node<'a>, shape: Shape) -> Self {
        let worst = node.worst(shown);
        let test = worst.map(|row| row.test);
        let is_blocked = test.is_some_and(|test| test.blocked);
        let is_plain = matches!(node.state, State::Passed | State::Failed | State::Running);
        let remarks = [
            (!is_plain && !node.is_group)
                .then(|| if is_blocked { "not run" } else { node.state.words() }.to_owned()),
            test.and_then(|test| Some(format!("cases: {}", test.cases.as_ref()?))),
        ];
        let has_legs = !node.is_group && node.results.len() > 1;
        let legs = node.results.iter().filter(|_| has_legs).map(|row| {
            let variants = describe_pairs(&row.test.variants);
            (shown.state_of(row.test), variants, shown.test_url(row.position))
        });
        let mut legs: Vec<_> = legs.collect();
        if legs.len() > MAX_LEG_ICONS {
            legs.retain(|(state, ..)| state.is_notable());
            legs.truncate(MAX_LEG_ICONS);
        }
        let error = test.and_then(|test| test.error.as_deref()).unwrap_or_default();
        Self {
            name: node.name,
            path: node.path,
            depth: node.depth,
            state: node.state,
            url: worst.map_or_default(|row| shown.test_url(row.position)),
            shape,
            closes: 0,
            remarks: remarks.into_iter().flatten().collect(),
            error: text::cut(&text::plain(error), 160).into_owned(),
            took: format::took_if(test.and_then(|test| test.duration_ms)),
            legs,
        }
    }

    fn is_parent(&self) -> bool {
        matches!(self.shape, Shape::Open | Shape::Closed)
    }
}
