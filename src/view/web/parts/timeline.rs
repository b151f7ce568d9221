//! When each test and service was going.

use askama::Template;

use super::controls::Pager;
use super::nodes::TestFilter;
use crate::analysis::timeline::{Bar, Timeline, Track};
use crate::model::record::{Pairs, describe_pairs};
use crate::view::web::format;
use crate::view::web::run_view::{RunView, State};
use crate::view::web::url::Address;

const PAGE_ROWS: usize = 300;
const MAX_TICKS: u64 = 6;

#[derive(Template)]
#[template(path = "timeline.html", config = "src/view/web/askama.toml")]
pub struct Lanes<'a> {
    length_ms: u64,
    step_ms: u64,
    lanes: Vec<Lane<'a>>,
    pager: Pager,
}

struct Lane<'a> {
    name: &'a str,
    /// `test`, `group` or `service`.
    kind: &'static str,
    variants: &'a Pairs,
    state: State,
    position: usize,
    url: String,
    start_ms: u64,
    end_ms: u64,
    /// How long a service took to get ready.
    startup_ms: Option<u64>,
}

impl<'a> Lanes<'a> {
    pub fn of(shown: &'a RunView, address: &Address) -> Self {
        let filter = TestFilter::of(address);
        let Timeline { length_ms, bars } = Timeline::of(shown.record());
        let lane = |bar: Bar<'a>| {
            let span = bar.span?;
            let (name, kind, variants, origin, state, position, startup_ms) = match bar.of {
                Track::Test(row) => {
                    let (test, kind) = (row.test, if row.is_group { "group" } else { "test" });
                    let state = shown.state_of(test);
                    (&test.path, kind, &test.variants, &test.origin, state, row.position, None)
                }
                Track::Service(position, it) => {
                    let state = shown.service_state(it);
                    (&it.name, "service", &it.variants, &it.origin, state, position, it.startup_ms)
                }
            };
            let (start_ms, end_ms, url) = (span.start, span.end, String::new());
            (filter.admits(name, state) && filter.admits_origin(origin.as_deref())).then_some(
                Lane { name, kind, variants, state, position, url, start_ms, end_ms, startup_ms },
            )
        };
        let mut lanes: Vec<_> = bars.into_iter().filter_map(lane).collect();
        let matters = |lane: &Lane| lane.state.is_notable() || lane.is_service();
        let pager = Pager::cut_for(shown, address, &mut lanes, PAGE_ROWS, matters);
        for lane in &mut lanes {
            let url_of = if lane.is_service() { RunView::service_url } else { RunView::test_url };
            lane.url = url_of(shown, lane.position);
        }
        Self { length_ms, step_ms: format::round_step(length_ms, MAX_TICKS), lanes, pager }
    }

    fn ticks(&self) -> impl Iterator<Item = u64> {
        (0..=self.length_ms / self.step_ms).map(|steps| steps * self.step_ms)
    }

    fn share(&self, milliseconds: &u64) -> String {
        format::percent(*milliseconds, self.length_ms)
    }
}

impl Lane<'_> {
    fn is_service(&self) -> bool {
        self.kind == "service"
    }

    fn duration_ms(&self) -> u64 {
        self.end_ms - self.start_ms
    }

    fn leg(&self) -> String {
        describe_pairs(self.variants)
    }
}
