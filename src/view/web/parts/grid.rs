//! A merged run as a table: a row for each test, a column for each leg, missing ones included.

use std::collections::HashMap;

use askama::Template;

use super::controls::Pager;
use super::nodes::{self, TestFilter};
use crate::model::record::MergedRun;
use crate::view::web::format;
use crate::view::web::run_view::{RunView, State};
use crate::view::web::url::Address;

const PAGE_CELLS: usize = 4000;
const PAGE_ROWS: usize = 200;
const MAX_MISSING_COLUMNS: usize = 16;

#[derive(Template)]
#[template(path = "grid.html", config = "src/view/web/askama.toml")]
pub struct Grid<'a> {
    legs: Vec<&'a MergedRun>,
    missing: Vec<String>,
    rows: Vec<Row<'a>>,
    pager: Pager,
}

struct Row<'a> {
    path: &'a str,
    url: String,
    /// By leg.
    cells: Vec<Option<Cell>>,
    /// The merge has put in a result for it, as no leg did.
    is_unrun: bool,
}

#[derive(Clone)]
struct Cell {
    state: State,
    took: String,
    url: String,
}

impl<'a> Grid<'a> {
    pub fn of(shown: &'a RunView, address: &Address) -> Self {
        let filter = TestFilter::of(address);
        let mut legs = shown.legs();
        legs.retain(|leg| filter.admits_origin(Some(&leg.id)));
        let columns: HashMap<_, _> = legs.iter().map(|leg| &leg.id).zip(0..).collect();
        let mut nodes = nodes::all(shown, &filter);
        nodes.retain(|node| !node.is_group && filter.admits_node(shown, node));
        let size = (PAGE_CELLS / legs.len().max(1)).clamp(1, PAGE_ROWS);
        let pager = Pager::cut_for(shown, address, &mut nodes, size, |it| it.state.is_notable());
        let row = |node: nodes::Node<'a>| {
            let mut cells: Vec<Option<Cell>> = vec![None; legs.len()];
            for result in &node.results {
                let column = result.test.origin.as_ref().and_then(|origin| columns.get(origin));
                let Some(&column): Option<&usize> = column else { continue };
                let state = shown.state_of(result.test);
                if cells[column].as_ref().is_none_or(|known| state < known.state) {
                    let took = format::took_if(result.test.duration_ms);
                    cells[column] =
                        Some(Cell { state, took, url: shown.test_url(result.position) });
                }
            }
            Row {
                path: node.path,
                url: node.worst(shown).map_or_default(|it| shown.test_url(it.position)),
                cells,
                is_unrun: node.results.iter().any(|result| result.test.origin.is_none()),
            }
        };
        let rows = nodes.into_iter().map(row).collect();
        let mut missing = shown.missing_legs().to_vec();
        if missing.len() > MAX_MISSING_COLUMNS {
            let more = missing.drain(MAX_MISSING_COLUMNS - 1..).count();
            missing.push(format!("{} more", format::number(&more)));
        }
        Self { legs, missing, rows, pager }
    }
}
