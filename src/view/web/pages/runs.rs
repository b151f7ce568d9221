//! The list of runs.

use askama::Template;

use super::Page;
use crate::analysis::catalog::{Catalog, Summary};
use crate::analysis::filter::RunFilter;
use crate::model::record::{Status, Time};
use crate::view::web::format;
use crate::view::web::parts::chart::{Bar, Chart};
use crate::view::web::parts::controls::{self, Filters, Pager, Sort};
use crate::view::web::parts::heading::chips;
use crate::view::web::response::Reply;
use crate::view::web::run_view::{RunView, State, StatusCounts};
use crate::view::web::site::Site;
use crate::view::web::url::{self, Address};

const PAGE_ROWS: usize = 50;
const DEFAULT_DAYS: u16 = 30;
const DAY_MS: i64 = 24 * 60 * 60 * 1000;
const MAX_CHIPS: usize = 6;

#[derive(Template)]
#[template(path = "runs.html", config = "src/view/web/askama.toml")]
struct Runs<'a> {
    catalog: &'a Catalog,
    address: &'a Address,
    filters: Filters<'a>,
    chart: Chart,
    sort: Sort<'a>,
    rows: Vec<Row>,
    pager: Pager,
    /// How many more there are without the limit on age.
    older: usize,
}

struct Row {
    id: String,
    state: State,
    started_at: Time,
    duration_ms: u64,
    tally: StatusCounts,
    chips: Vec<(String, String)>,
    /// Such as the shard, or that it is a merge.
    kind: Option<String>,
    is_incomplete: bool,
    /// The first failure that is not tolerated.
    culprit: Option<String>,
}

pub fn page(site: &Site, address: &Address) -> Reply<Page> {
    let catalog = &*site.catalog()?;
    let filter = controls::run_filter(address, &address.all("status"))?;
    let filter = RunFilter { text: address.get("q").to_owned(), ..filter };
    let mut runs = catalog.matching(&filter);
    let of_any_age = runs.len();
    if address.get("age") != "all" {
        let days = i64::from(address.number("age").unwrap_or(DEFAULT_DAYS));
        runs.retain(|run| run.started_at.ms() >= Time::now().ms() - days * DAY_MS);
    }
    let older = of_any_age - runs.len();
    let chart = Chart::new(runs.iter().map(|run| Bar::of_run(run)), true);
    let sort = Sort::of(address, "-started");
    let failed = |run: &Summary| run.leaf_counts.get(&Status::Failed).copied();
    sort.apply(&mut runs, |a, b| match sort.column {
        "status" => a.status.cmp(&b.status),
        "id" => a.id.cmp(&b.id),
        "tests" => (failed(a), a.outcomes.len()).cmp(&(failed(b), b.outcomes.len())),
        "duration" => a.duration_ms.cmp(&b.duration_ms),
        _ => a.started_at.cmp(&b.started_at),
    });
    let pager = Pager::cut(address, &mut runs, PAGE_ROWS);
    let running = catalog.running.iter().filter(|_| pager.skipped == 0);
    let live = running.filter_map(|id| site.open(id).ok()).map(|shown| Row::live(&shown));
    let rows = live.chain(runs.iter().map(|run| Row::finished(run))).collect();
    let ages = [("7", "Last 7 days"), ("90", "Last 90 days"), ("all", "Any age")];
    let filters = Filters::new(address, "Filter runs")
        .words("status", ["failed", "aborted", "passed"])
        .of_runs(catalog)
        .menu("age", "Last 30 days", ages);
    Page::new("runs", "Runs", &Runs { catalog, address, filters, chart, sort, rows, pager, older })
}

impl Row {
    fn live(shown: &RunView) -> Self {
        let record = shown.record();
        Self {
            id: shown.id.clone(),
            state: shown.state(),
            started_at: record.started_at,
            duration_ms: record.duration_ms,
            tally: shown.tally.clone(),
            chips: chips(&record.variants, &record.labels).take(MAX_CHIPS).collect(),
            kind: None,
            is_incomplete: false,
            culprit: None,
        }
    }

    fn finished(run: &Summary) -> Self {
        let mut tally: StatusCounts =
            run.leaf_counts.iter().map(|(status, count)| (State::of(*status), *count)).collect();
        tally.entry(State::Failed).and_modify(|count| *count -= run.tolerated_count);
        tally.insert(State::Tolerated, run.tolerated_count);
        tally.retain(|_, count| *count > 0);
        Self {
            id: run.id.clone(),
            state: State::of(run.status),
            started_at: run.started_at,
            duration_ms: run.duration_ms,
            tally,
            chips: chips(&run.variants, &run.labels).take(MAX_CHIPS).collect(),
            kind: run.distinctions().into_iter().nth(run.variants.len()),
            is_incomplete: run.is_incomplete,
            culprit: run.first_failure.clone(),
        }
    }
}
