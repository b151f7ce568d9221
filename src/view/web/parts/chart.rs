//! Durations over time as bars, coloured by result.

use askama::Template;

use crate::analysis::catalog::Summary;
use crate::model::record::Time;
use crate::view::web::run_view::State;
use crate::view::web::{format, url};

pub const MAX_BARS: usize = 60;

#[derive(Template)]
#[template(path = "chart.html", config = "src/view/web/askama.toml")]
pub struct Chart {
    /// Oldest first.
    bars: Vec<Bar>,
    step_ms: u64,
    is_low: bool,
}

pub struct Bar {
    pub url: String,
    pub state: State,
    pub duration_ms: u64,
    pub at: Time,
}

impl Bar {
    pub fn of_run(run: &Summary) -> Self {
        let (url, state) = (url::run(&run.id), State::of(run.status));
        Self { url, state, duration_ms: run.duration_ms, at: run.started_at }
    }
}

impl Chart {
    pub fn new(newest_first: impl Iterator<Item = Bar>, is_low: bool) -> Self {
        let mut bars: Vec<_> = newest_first.take(MAX_BARS).collect();
        bars.reverse();
        let longest = bars.iter().map(|bar| bar.duration_ms).max().unwrap_or(0);
        Self { bars, step_ms: format::round_step(longest, 2), is_low }
    }

    fn top_ms(&self) -> u64 {
        self.step_ms.saturating_mul(2)
    }
}
