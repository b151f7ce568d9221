//! What changed between a run and another one.

use askama::Template;

use crate::analysis::catalog::Catalog;
use crate::analysis::diff::{Change, ChangeKind, Diff};
use crate::model::record::in_brackets;
use crate::view::web::format;
use crate::view::web::parts::controls::{Filters, Pager};
use crate::view::web::response::Reply;
use crate::view::web::run_view::{RunView, State};
use crate::view::web::site::Site;
use crate::view::web::url::{self, Address};

const PAGE_ROWS: usize = 300;
/// In each direction of time. Any other run can be named in the address.
const NEAR_RUNS: usize = 100;

#[derive(Template)]
#[template(path = "compare.html", config = "src/view/web/askama.toml")]
struct Comparison<'a> {
    /// The older and the newer.
    pair: Option<[&'a RunView; 2]>,
    sections: Vec<&'a [ChangeRow<'a>]>,
    pager: Pager,
}

struct ChangeRow<'a> {
    change: &'a Change,
    url: String,
    state: State,
}

pub fn choice<'a>(catalog: &Catalog, shown: &RunView, address: &'a Address) -> Filters<'a> {
    let place = catalog.runs.iter().position(|run| run.id == shown.id).unwrap_or(0);
    let near = catalog.runs.iter().skip(place.saturating_sub(NEAR_RUNS)).take(2 * NEAR_RUNS);
    let options = near.filter(|run| run.id != shown.id).map(|run| {
        let branch = run.branch.clone();
        let facts = [run.id.clone(), run.status.name().to_owned()].into_iter().chain(branch);
        (&run.id, facts.chain(run.distinctions()).collect::<Vec<_>>().join(" · "))
    });
    Filters::new(address, "").menu("with", "With the previous comparable run", options)
}

pub fn render(site: &Site, catalog: &Catalog, shown: &RunView, address: &Address) -> Reply<String> {
    let find_baseline = || Some(catalog.find_baseline(shown.record())?.id.clone());
    let other = address.all("with").pop().or_else(find_baseline);
    let other = other.map(|id| site.open(&id)).transpose()?.filter(|other| !other.is_live);
    let mut pair = other.as_deref().map(|other| [other, shown]);
    pair.iter_mut().for_each(|pair| pair.sort_by_key(|it| it.record().started_at));
    let diff =
        pair.map_or_default(|[older, newer]| Diff::of(&older.run, &newer.run, || Some(catalog)));
    let mut rows: Vec<_> = pair.map_or_default(|[older, newer]| {
        diff.changes.iter().map(|change| ChangeRow::new(change, older, newer)).collect()
    });
    let pager = Pager::cut(address, &mut rows, PAGE_ROWS);
    let sections = rows.chunk_by(|a, b| a.change.kind == b.change.kind).collect();
    Ok(Comparison { pair, sections, pager }.render()?)
}

impl<'a> ChangeRow<'a> {
    fn new(change: &'a Change, older: &RunView, newer: &RunView) -> Self {
        let state = match (change.kind, change.newer_index) {
            (ChangeKind::NewlyFailedCase, _) => State::Failed,
            (ChangeKind::FixedCase, _) => State::Passed,
            (ChangeKind::NewlySkippedCase, _) => State::Skipped,
            (ChangeKind::RemovedCase, _) | (_, None) => State::Absent,
            (_, Some(index)) => newer.state_of(&newer.record().tests[index]),
        };
        let url = match (change.newer_index, &change.case) {
            (Some(index), _) => newer.test_url(index),
            (None, Some(_)) => url::result(&newer.id, &change.path, None),
            (None, None) => url::result(&older.id, &change.path, None),
        };
        Self { change, url, state }
    }
}
