//! One test across runs: how it fared and how long it took, for each set of variants.

use std::collections::BTreeMap;

use askama::Template;

use super::Page;
use crate::analysis::catalog::Variants;
use crate::analysis::results;
use crate::analysis::run_set::Point;
use crate::analysis::verdict::{Sample, Samples};
use crate::view::web::format;
use crate::view::web::parts::chart::{Bar, Chart, MAX_BARS};
use crate::view::web::parts::controls::{self, Filters, Pager};
use crate::view::web::parts::problems::verdict_tone;
use crate::view::web::response::{HttpError, Reply};
use crate::view::web::run_view::State;
use crate::view::web::site::Site;
use crate::view::web::url::{self, Address};

const PAGE_ROWS: usize = 50;
const MAX_CHARTS: usize = 12;

#[derive(Template)]
#[template(path = "history.html", config = "src/view/web/askama.toml")]
struct History<'a> {
    path: &'a str,
    filters: Filters<'a>,
    trends: Vec<Trend<'a>>,
    left_out: usize,
    points: Vec<Point<'a>>,
    pager: Pager,
}

struct Trend<'a> {
    variants: &'a Variants,
    sample: Sample,
    /// Of the charted passes that really ran.
    median_ms: Option<u32>,
    slowest_ms: Option<u32>,
    chart: Chart,
}

pub fn page(site: &Site, path: &str, address: &Address) -> Reply<Page> {
    let catalog = &*site.catalog()?;
    if !catalog.subjects().iter().any(|subject| subject.path == path) {
        return Err(HttpError::missing(format!("no run has the test {path}")));
    }
    let runs = controls::chosen_runs(catalog, address)?;
    let mut points = results::history(&runs, path);
    let mut series = BTreeMap::<_, Vec<_>>::new();
    points.iter().for_each(|it| series.entry(&it.subject.variants).or_default().push(*it));
    let samples = Samples::of(&runs);
    let trend = |(variants, points): (_, &Vec<Point>)| {
        let passes = points.iter().take(MAX_BARS).map(|point| point.outcome);
        let passes = passes.filter(|outcome| State::of_outcome(outcome) == State::Passed);
        let mut durations: Vec<_> = passes.filter_map(|outcome| outcome.duration_ms).collect();
        durations.sort_unstable();
        Trend {
            variants,
            sample: samples.of_test(path, variants),
            median_ms: durations.get(durations.len() / 2).copied(),
            slowest_ms: durations.last().copied(),
            chart: Chart::new(points.iter().map(bar), series.len() > 2),
        }
    };
    let charted = series.iter().take(MAX_CHARTS).map(|(variants, points)| (*variants, points));
    let (trends, left_out) =
        (charted.map(trend).collect(), series.len().saturating_sub(MAX_CHARTS));
    let pager = Pager::cut(address, &mut points, PAGE_ROWS);
    let filters = Filters::new(address, "").of_runs(catalog);
    Page::new("tests", path, &History { path, filters, trends, left_out, points, pager })
}

fn bar(point: &Point) -> Bar {
    let position = point.run.merged_from.map(|_| point.position);
    Bar {
        url: url::result(&point.run.id, &point.subject.path, position),
        state: State::of_outcome(point.outcome),
        duration_ms: point.outcome.duration_ms.unwrap_or(0).into(),
        at: point.run.started_at,
    }
}
