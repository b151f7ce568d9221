//! The tools: a type for the arguments of each, whose comments become its schema.

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use rmcp::handler::server::common::schema_for_input;
use rmcp::model::{self, JsonObject, ToolAnnotations};
use rmcp::schemars::{self, JsonSchema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Value, json};

use crate::analysis::catalog::{Catalog, Summary, Variants};
use crate::analysis::diff::Diff;
use crate::analysis::explain::{Explanation, FlakinessStats, Heading, Limits};
use crate::analysis::filter::{self, RunFilter};
use crate::analysis::lookup;
use crate::analysis::repro::{DEFAULT_LOG_LINES, Repro};
use crate::analysis::run_set::RunSet;
use crate::analysis::verdict::Samples;
use crate::model::record::Status;
use crate::view::log::Log;

const DEFAULT_RUNS: usize = 20;
/// The official client takes no message above 10 MiB, and the text is escaped twice.
const MAX_LOG_BYTES: u64 = 2 << 20;

pub struct Tool {
    pub name: &'static str,
    description: &'static str,
    schema: fn() -> Result<Arc<JsonObject>, String>,
    pub answer: fn(&Catalog, JsonObject) -> Result<String>,
}

trait Question: DeserializeOwned + JsonSchema + 'static {
    fn answer(self, catalog: &Catalog) -> Result<impl Serialize>;
}

impl Tool {
    const fn of<Q: Question>(name: &'static str, description: &'static str) -> Self {
        let answer = |catalog: &Catalog, arguments| {
            let question: Q = serde_json::from_value(Value::Object(arguments))
                .context("the arguments do not fit the tool")?;
            Ok(serde_json::to_string_pretty(&question.answer(catalog)?)?)
        };
        Self { name, description, schema: schema_for_input::<Q>, answer }
    }

    pub fn declaration(&self) -> model::Tool {
        model::Tool::new(self.name, self.description, (self.schema)().unwrap_or_default())
            .annotate(ToolAnnotations::new().read_only(true).idempotent(true).open_world(false))
    }
}

pub static ALL: [Tool; 8] = [
    Tool::of::<ListRuns>("list_runs", "Lists the recorded runs, newest first."),
    Tool::of::<GetRun>("get_run", "Gives a run's whole record: every test, service and setting."),
    Tool::of::<ExplainRun>(
        "explain_run",
        "Says why a run failed: failed tests, cases and services with the ends of their logs, \
         whether each is flaky, and what changed since the run before.",
    ),
    Tool::of::<ReproTest>(
        "repro_test",
        "Gives the command and environment that run a recorded test again. It runs nothing.",
    ),
    Tool::of::<GetTestLog>("get_test_log", "Gives a test's log, or its end, without colours."),
    Tool::of::<DiffRuns>(
        "diff_runs",
        "Compares two runs: tests and cases that newly fail, were fixed, added, removed or slowed.",
    ),
    Tool::of::<ListTests>("list_tests", "Lists the tests, and how each has fared lately."),
    Tool::of::<ListFlaky>("list_flaky", "Lists the tests and cases that are flaky or broken."),
];

fn one_or_many<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Strings {
        One(String),
        Many(Option<Vec<String>>),
    }
    Ok(match Strings::deserialize(from)? {
        Strings::One(one) => vec![one],
        Strings::Many(many) => many.unwrap_or_default(),
    })
}

#[derive(Deserialize, JsonSchema)]
struct ListRuns {
    /// Any of passed, failed and aborted.
    #[serde(default, deserialize_with = "one_or_many")]
    status: Vec<String>,
    /// Any of these labels, each KEY=VALUE or just KEY.
    #[serde(default, deserialize_with = "one_or_many")]
    label: Vec<String>,
    /// Any of these variants, each KEY=VALUE.
    #[serde(default, deserialize_with = "one_or_many")]
    variant: Vec<String>,
    /// The most runs to give; 20 by default.
    limit: Option<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ListedRun<'a> {
    #[serde(flatten)]
    heading: Heading,
    #[serde(skip_serializing_if = "Option::is_none")]
    merged_from: Option<usize>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    incomplete: bool,
    counts: &'a IndexMap<Status, usize>,
}

impl<'a> ListedRun<'a> {
    fn of(run: &'a Summary) -> Self {
        let heading = Heading {
            id: run.id.clone(),
            started_at: run.started_at,
            status: run.status,
            duration_ms: Some(run.duration_ms),
            machine: run.machine.clone(),
            variants: run.variants.clone(),
            labels: run.labels.clone(),
        };
        let (merged_from, incomplete) = (run.merged_from, run.is_incomplete);
        Self { heading, merged_from, incomplete, counts: &run.counts }
    }
}

impl Question for ListRuns {
    fn answer(self, catalog: &Catalog) -> Result<impl Serialize> {
        let matched =
            catalog.matching(&RunFilter::parse(&self.status, &self.label, &self.variant)?);
        let shown = matched.iter().take(self.limit.unwrap_or(DEFAULT_RUNS));
        let runs: Vec<_> = shown.map(|run| ListedRun::of(run)).collect();
        let mut answer =
            json!({"total": catalog.runs.len(), "matched": matched.len(), "runs": runs});
        if !catalog.unreadable.is_empty() {
            answer["unreadable"] = json!(catalog.unreadable);
        }
        Ok(answer)
    }
}

#[derive(Deserialize, JsonSchema)]
struct GetRun {
    /// A run's id, or the start of it; by default the latest.
    run: Option<String>,
}

impl Question for GetRun {
    fn answer(self, catalog: &Catalog) -> Result<impl Serialize> {
        Ok(catalog.find(self.run.as_deref())?.record)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ExplainRun {
    /// A run's id, or the start of it; by default the latest.
    run: Option<String>,
    /// How many failures to describe; 10 by default.
    max_failures: Option<usize>,
    /// How many of the last lines of each log to give; 20 by default.
    log_lines: Option<usize>,
}

impl Question for ExplainRun {
    fn answer(self, catalog: &Catalog) -> Result<impl Serialize> {
        let limits = Limits {
            failures: self.max_failures.unwrap_or(Limits::default().failures),
            log_lines: self.log_lines.unwrap_or(Limits::default().log_lines),
        };
        Ok(Explanation::of(catalog, &catalog.find(self.run.as_deref())?, limits))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ReproTest {
    /// The test's whole path.
    test: String,
    /// A run's id, or the start of it; by default the latest.
    run: Option<String>,
    /// In a merged run, the leg with all these variants, each KEY=VALUE; by default a failed one.
    #[serde(default, deserialize_with = "one_or_many")]
    variant: Vec<String>,
    /// How many of the last lines of its log to give; 40 by default.
    log_lines: Option<usize>,
}

impl Question for ReproTest {
    fn answer(self, catalog: &Catalog) -> Result<impl Serialize> {
        let run = catalog.find(self.run.as_deref())?;
        let test = lookup::test(&run.record, &self.test, &filter::parse_variants(&self.variant)?)?;
        Ok(Repro::of(&run, test, self.log_lines.unwrap_or(DEFAULT_LOG_LINES)))
    }
}

#[derive(Deserialize, JsonSchema)]
struct GetTestLog {
    /// The test's whole path.
    test: String,
    /// A run's id, or the start of it; by default the latest.
    run: Option<String>,
    /// How many of the last lines to give; 0, the default, gives all, up to 2 MiB.
    tail: Option<usize>,
}

impl Question for GetTestLog {
    fn answer(self, catalog: &Catalog) -> Result<impl Serialize> {
        let run = catalog.find(self.run.as_deref())?;
        let test = lookup::test(&run.record, &self.test, &[])?;
        let log = Log::open(&lookup::log(&run, test)?)?;
        let wanted = self.tail.filter(|lines| *lines > 0).unwrap_or(usize::MAX);
        let (mut lines, mut start) = (Vec::new(), log.length());
        while start > 0 && lines.len() < wanted {
            ensure!(
                log.length() - start < MAX_LOG_BYTES,
                "that is more than the limit of {} MiB; ask for a `tail` of at most {} lines",
                MAX_LOG_BYTES >> 20,
                lines.len()
            );
            let piece = log.before(start, wanted - lines.len())?;
            lines.extend(piece.lines.iter().rev().map(|line| line.text()));
            start = piece.start;
        }
        lines.reverse();
        Ok(json!({
            "run": run.record.id,
            "test": test.path,
            "status": test.status,
            "lines": log.line_number(start)? - 1 + lines.len() as u64,
            "text": lines.join("\n"),
        }))
    }
}

#[derive(Deserialize, JsonSchema)]
struct DiffRuns {
    /// A run's id, or the start of it.
    older: String,
    /// The run to compare with it; by default the latest.
    newer: Option<String>,
}

impl Question for DiffRuns {
    fn answer(self, catalog: &Catalog) -> Result<impl Serialize> {
        let older = catalog.find(Some(&self.older))?;
        let diff = Diff::of(&older, &catalog.find(self.newer.as_deref())?, || Some(catalog));
        let rename = |(key, value): (String, Value)| match &*key {
            "base" => ("older".to_owned(), value),
            "compare" => ("newer".to_owned(), value),
            _ => (key, value),
        };
        let keys: JsonObject = serde_json::from_value(json!(diff))?;
        Ok(keys.into_iter().map(rename).collect::<JsonObject>())
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ListTests {
    /// Only tests that failed among their recent results.
    #[serde(default)]
    failing_only: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ListedTest<'a> {
    path: &'a str,
    #[serde(skip_serializing_if = "Variants::is_empty")]
    variants: &'a Variants,
    #[serde(flatten)]
    standing: FlakinessStats,
    last_status: Status,
}

impl Question for ListTests {
    fn answer(self, catalog: &Catalog) -> Result<impl Serialize> {
        let samples = Samples::of(&RunSet::all(catalog));
        let tests: Vec<_> = (samples.iter())
            .filter(|(_, sample)| !self.failing_only || sample.fails() > 0)
            .map(|((path, variants), sample)| ListedTest {
                path,
                variants,
                standing: FlakinessStats::of(sample),
                last_status: sample.results[0],
            })
            .collect();
        Ok(json!({"tests": tests}))
    }
}

#[derive(Deserialize, JsonSchema)]
struct ListFlaky {
    /// Go by only this many of the newest runs.
    last: Option<NonZeroUsize>,
}

impl Question for ListFlaky {
    fn answer(self, catalog: &Catalog) -> Result<impl Serialize> {
        let mut runs = RunSet::all(catalog);
        runs.runs.truncate(self.last.map_or(usize::MAX, NonZeroUsize::get));
        Ok(Samples::of(&runs).flaky())
    }
}
