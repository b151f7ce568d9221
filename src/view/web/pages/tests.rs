//! Every test across runs, and those that cannot be relied on.

use std::collections::{BTreeSet, HashSet};

use askama::Template;

use super::Page;
use crate::analysis::filter::has_words;
use crate::analysis::results::{self, TestTotals};
use crate::analysis::verdict::{self, FlakyReport, Sample, Samples};
use crate::model::record::SuiteNode;
use crate::view::web::format;
use crate::view::web::parts::controls::{self, Filters, Pager, Sort};
use crate::view::web::parts::problems::verdict_tone;
use crate::view::web::response::Reply;
use crate::view::web::run_view::State;
use crate::view::web::site::Site;
use crate::view::web::url::{self, Address};

const PAGE_ROWS: usize = 200;

#[derive(Template)]
#[template(path = "tests.html", config = "src/view/web/askama.toml")]
struct Tests<'a> {
    filters: Filters<'a>,
    sort: Sort<'a>,
    tests: Vec<TestTotals>,
    pager: Pager,
}

#[derive(Template)]
#[template(path = "flaky.html", config = "src/view/web/askama.toml")]
struct FlakyTests<'a> {
    filters: Filters<'a>,
    considered: usize,
    judged: usize,
    rows: Vec<verdict::Flaky>,
    pager: Pager,
}

pub fn page(site: &Site, address: &Address) -> Reply<Page> {
    let catalog = &*site.catalog()?;
    let runs = controls::chosen_runs(catalog, address)?;
    // Tags are as the newest run has them.
    let newest = runs.runs.first().and_then(|run| site.open(&run.id).ok());
    let nodes = || newest.iter().flat_map(|it| &it.record().suite).flat_map(SuiteNode::walk);
    let tags: BTreeSet<_> = nodes().flat_map(|node| &node.tags).collect();
    let [wanted_tags, statuses, verdicts] = ["tag", "status", "verdict"].map(|it| address.all(it));
    let tagged = nodes().filter(|node| node.tags.iter().any(|tag| wanted_tags.contains(tag)));
    let tagged: HashSet<_> = tagged.flat_map(SuiteNode::walk).map(|node| &node.path).collect();
    let admits = |wanted: &[String], own| wanted.is_empty() || wanted.iter().any(|it| it == own);

    let mut tests = results::totals(&runs);
    tests.retain(|test| {
        !test.is_group
            && (wanted_tags.is_empty() || tagged.contains(&test.path))
            && admits(&statuses, test.last_status.name())
            && admits(&verdicts, test.verdict.name())
            && has_words(&test.path, address.get("q"))
    });
    let sort = Sort::of(address, "-status");
    sort.apply(&mut tests, |a, b| match sort.column {
        "path" => a.path.cmp(&b.path),
        "recent" => a.sample.fails().cmp(&b.sample.fails()),
        "verdict" => a.verdict.cmp(&b.verdict),
        "passes" => a.passes.cmp(&b.passes),
        "fails" => a.fails.cmp(&b.fails),
        "duration" => a.last_duration_ms.cmp(&b.last_duration_ms),
        _ => a.last_status.cmp(&b.last_status),
    });
    let pager = Pager::cut(address, &mut tests, PAGE_ROWS);
    let filters = Filters::new(address, "Filter tests")
        .words("status", ["failed", "aborted", "passed", "skipped"])
        .words("verdict", ["broken", "flaky", "healthy", "unknown"])
        .words("tag", tags)
        .of_runs(catalog);
    Page::new("tests", "Tests", &Tests { filters, sort, tests, pager })
}

pub fn flaky_page(site: &Site, address: &Address) -> Reply<Page> {
    let catalog = &*site.catalog()?;
    let runs = controls::chosen_runs(catalog, address)?;
    let FlakyReport { considered, flaky: mut rows, cases, judged } = Samples::of(&runs).flaky();
    rows.extend(cases);
    rows.retain(|it| {
        has_words(&format!("{} {}", it.path, it.case.as_deref().unwrap_or("")), address.get("q"))
    });
    let pager = Pager::cut(address, &mut rows, PAGE_ROWS);
    let filters = Filters::new(address, "Filter tests and cases").of_runs(catalog);
    Page::new("flaky", "Flaky tests", &FlakyTests { filters, considered, judged, rows, pager })
}

fn states(sample: &Sample) -> Vec<State> {
    sample.results.iter().copied().map(State::of).collect()
}
