//! One test or one service of one run.

use askama::Template;

use super::Page;
use crate::analysis::catalog::{Catalog, sample_variants};
use crate::analysis::repro::Repro;
use crate::analysis::run_set::RunSet;
use crate::analysis::{lookup, results};
use crate::model::record::{ServiceEntry, TestEntry, describe_pairs};
use crate::store::cases::{self, Case};
use crate::text;
use crate::view::web::format;
use crate::view::web::parts::controls::Pager;
use crate::view::web::parts::log::{Lines, LogFrame};
use crate::view::web::parts::screenshots::Pictures;
use crate::view::web::response::{HttpError, Reply};
use crate::view::web::run_view::{RunView, State};
use crate::view::web::url::{self, Address};

const PAGE_CASES: usize = 100;
const MAX_SCREENSHOTS: usize = 24;
const MAX_ARTIFACTS: usize = 1000;
const RECENT_RESULTS: usize = 20;
const SERVICE_TAIL_LINES: usize = 15;

#[derive(Template)]
#[template(path = "result.html", config = "src/view/web/askama.toml")]
struct TestPage<'a> {
    shown: &'a RunView,
    test: &'a TestEntry,
    state: State,
    is_group: bool,
    /// The results of the same path, if there are several, with their positions.
    siblings: Vec<(usize, &'a TestEntry)>,
    position: usize,
    /// Newest first.
    recent: Vec<State>,
    repro: Repro,
    failed_cases: Vec<Case>,
    other_cases: Vec<Case>,
    pager: Pager,
    pictures: Pictures<'a>,
    services: Vec<(String, &'a ServiceEntry, Option<Lines>)>,
    log: LogFrame<'a>,
}

#[derive(Template)]
#[template(path = "service.html", config = "src/view/web/askama.toml")]
struct ServicePage<'a> {
    shown: &'a RunView,
    service: &'a ServiceEntry,
    log: LogFrame<'a>,
}

pub fn test(catalog: &Catalog, shown: &RunView, path: &str, address: &Address) -> Reply<Page> {
    let record = shown.record();
    let exact = address.number("result").and_then(|position: usize| record.tests.get(position));
    let found = exact.filter(|test| test.path == path).ok_or(());
    let test = found.or_else(|()| lookup::test(record, path, &[])).map_err(HttpError::missing)?;
    let mut siblings: Vec<_> =
        record.tests.iter().enumerate().filter(|(_, other)| other.path == path).collect();
    let position = record.tests.element_offset(test).unwrap_or(0);
    if siblings.len() == 1 {
        siblings.clear();
    }

    let variants = sample_variants(&record.variants, &test.variants);
    let history = results::history(&RunSet::all(catalog), path).into_iter();
    let recent = history.filter(|point| point.subject.variants == variants).take(RECENT_RESULTS);
    let pager = Pager::new(address, test.cases.as_ref().map_or(0, |it| it.total()), PAGE_CASES);
    let cases = cases::read(&shown.run, test).skip(pager.skipped).take(pager.length);
    let (failed_cases, other_cases) = cases.partition(Case::has_failed_once);
    let service = |service| {
        let url = shown.service_url(record.services.element_offset(service).unwrap_or(0));
        let log = service.log.as_deref().filter(|_| service.has_failed());
        (url, service, Lines::tail(shown, log, SERVICE_TAIL_LINES))
    };
    let page = TestPage {
        shown,
        test,
        state: shown.state_of(test),
        is_group: record.group_paths().contains(path),
        siblings,
        position,
        recent: recent.map(|point| State::of_outcome(point.outcome)).collect(),
        repro: Repro::of(&shown.run, test, 0),
        failed_cases,
        other_cases,
        pager,
        pictures: Pictures::of(shown, test, MAX_SCREENSHOTS, &mut 0),
        services: lookup::services(record, test).into_iter().map(service).collect(),
        log: LogFrame::of(shown, test.log.as_deref())?,
    };
    Page::new("runs", test.title(), &page)
}

pub fn service(shown: &RunView, position: &str) -> Reply<Page> {
    let service = position.parse().ok().and_then(|at: usize| shown.record().services.get(at));
    let service = service.ok_or_else(|| HttpError::missing("the run has no such service"))?;
    let log = LogFrame::of(shown, service.log.as_deref())?;
    Page::new("runs", &service.name, &ServicePage { shown, service, log })
}

/// An artifact's name without the folder that the run keeps it in.
fn artifact_name(reference: &str) -> &str {
    reference.splitn(3, '/').last().unwrap_or(reference)
}
