//! What a run opens on: what is missing, what failed and why, and whether that is news.

use askama::Template;

use super::log::Lines;
use super::screenshots::{self, Pictures};
use crate::analysis::diff::ChangeKind;
use crate::analysis::explain::{Explanation, FailedService, Failure, FlakinessStats};
use crate::analysis::rerun_command::RerunCommand;
use crate::analysis::verdict::Verdict;
use crate::model::record::{MergedRun, TestEntry};
use crate::text;
use crate::view::web::run_view::{RunView, State};
use crate::view::web::{format, url};

const TAIL_LINES: usize = 15;
const REPORT_TAIL_LINES: usize = 200;
const PICTURES_PER_FAILURE: usize = 4;
/// Later failures start with their logs folded.
const OPEN_FAILURES: usize = 5;
const MAX_LEGS: usize = 24;

#[derive(Template)]
#[template(path = "problems.html", config = "src/view/web/askama.toml")]
pub struct Problems<'a> {
    shown: &'a RunView,
    explanation: &'a Explanation,
    /// The first ones, or of many the worst.
    legs: Vec<&'a MergedRun>,
    services: Vec<(&'a FailedService, Option<Lines>)>,
    cards: Vec<Card<'a>>,
    left_out: usize,
    /// The leaves that failed in the baseline, and pass now.
    fixed: usize,
}

struct Card<'a> {
    failure: &'a Failure,
    state: State,
    url: String,
    badges: Vec<Badge>,
    pictures: Pictures<'a>,
    tail: Option<Lines>,
    is_tail_open: bool,
    command: String,
}

/// A tone and a text.
pub type Badge = (&'static str, String);

impl<'a> Problems<'a> {
    pub fn of(shown: &'a RunView, explanation: &'a Explanation) -> Self {
        let record = shown.record();
        let groups = record.group_paths();
        let needs_card = |test: &TestEntry| {
            let is_unrun = record.merged.is_some()
                && test.origin.is_none()
                && test.started_at.is_none()
                && explanation.missing.is_some();
            shown.state_of(test).is_bad() && test.has_own_result(&groups) && !is_unrun
        };
        let tail_lines = if shown.is_report { REPORT_TAIL_LINES } else { TAIL_LINES };
        let mut room = screenshots::REPORT_BYTES;
        let mut cards = Vec::new();
        for failure in &explanation.failures {
            let test = &record.tests[failure.position];
            if needs_card(test) {
                cards.push(Card {
                    failure,
                    state: shown.state_of(test),
                    url: shown.test_url(failure.position),
                    badges: badges(failure, explanation),
                    pictures: Pictures::of(shown, test, PICTURES_PER_FAILURE, &mut room),
                    tail: Lines::tail(shown, test.log.as_deref(), tail_lines),
                    is_tail_open: failure.cases.is_empty() && cards.len() < OPEN_FAILURES,
                    command: RerunCommand::new(record, test).format_start(),
                });
            }
        }
        let with_tail = |service: &'a FailedService| {
            let log = record.services[service.position].log.as_deref();
            (service, Lines::tail(shown, log, tail_lines))
        };
        let mut legs = shown.legs();
        if legs.len() > MAX_LEGS {
            legs.sort_by_key(|leg| State::of(leg.status));
            legs.truncate(MAX_LEGS);
        }
        let changes = explanation.previous.iter().flat_map(|previous| &previous.changes);
        Self {
            shown,
            explanation,
            legs,
            services: explanation.failed_services.iter().map(with_tail).collect(),
            left_out: record.tests.iter().filter(|test| needs_card(test)).count() - cards.len(),
            cards,
            fixed: changes.filter(|change| change.kind == ChangeKind::Fixed).count(),
        }
    }
}

fn badges(failure: &Failure, explanation: &Explanation) -> Vec<Badge> {
    let news = match explanation.previous.as_ref().and_then(|it| it.find_change(failure)) {
        Some(ChangeKind::NewlyFailed) => Some(("failed", "new")),
        Some(ChangeKind::StillFailing) => Some(("neutral", "failed before too")),
        _ => None,
    };
    let tolerated = failure.tolerated.then_some(("notable", "tolerated"));
    let plain = tolerated.into_iter().chain(news).map(|(tone, text)| (tone, text.to_owned()));
    plain.chain(standing_badge(&failure.standing)).collect()
}

pub fn verdict_tone(verdict: &Verdict) -> &'static str {
    match verdict {
        Verdict::Broken => "failed",
        Verdict::Flaky => "notable",
        Verdict::Healthy => "passed",
        Verdict::Unknown => "neutral",
    }
}

fn standing_badge(standing: &FlakinessStats) -> Option<Badge> {
    let (results, fails) = standing.recent_results.zip(standing.recent_failures)?;
    let text = format!("{}: {fails} of {results} failed", standing.verdict.name());
    (standing.verdict >= Verdict::Flaky).then(|| (verdict_tone(&standing.verdict), text))
}
