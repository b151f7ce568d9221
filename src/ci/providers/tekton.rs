//! Tekton. It tells a step nothing by itself, so our Tasks pass its context in these variables.

use std::fs;
use std::path::Path;
use std::time::Duration;

use crate::ci::{Job, JobResult, System, number, variable};
use crate::env::Env;
use crate::model::record::{Ci, Status};
use crate::store::cases;
use crate::store::run::Run;
use crate::text;

pub const TASK_RUN: &str = "TEKTON_TASK_RUN";
const NAMESPACE: &str = "TEKTON_NAMESPACE";
const PIPELINE_RUN: &str = "TEKTON_PIPELINE_RUN";
/// A name may be used again, on the same volume. An older Tekton tells only the name.
const PIPELINE_RUN_UID: &str = "TEKTON_PIPELINE_RUN_UID";
const PIPELINE_TASK: &str = "TEKTON_PIPELINE_TASK";
const RETRY_COUNT: &str = "TEKTON_RETRY_COUNT";
const COMMIT: &str = "TEKTON_COMMIT";
/// The folder of the result files.
const RESULTS: &str = "TEKTON_RESULTS";

/// A pod's containers, Tekton's own included, share 12 KiB for their results. One that does not
/// fit its share vanishes without a word, and `outcome` with it.
const SUMMARY_BYTES: usize = 1200;
/// The kill follows SIGTERM after 30 seconds, and the run may still have to be uploaded.
const KILL_AFTER: Duration = Duration::from_secs(20);

pub struct Tekton<'a>(pub &'a Env);

impl System for Tekton<'_> {
    fn job(&self) -> Job {
        let get = |name| variable(self.0, name);
        Job {
            labels: vec![
                ("ci", Some("tekton".to_owned())),
                ("ci-run", get(TASK_RUN)),
                ("namespace", get(NAMESPACE)),
            ],
            ci: Ci {
                commit: get(COMMIT),
                run: [PIPELINE_RUN_UID, PIPELINE_RUN, TASK_RUN].into_iter().find_map(get),
                job: get(PIPELINE_TASK),
                attempt: number(self.0, RETRY_COUNT).map(|count| count.saturating_add(1)),
                ..Ci::default()
            },
            kill_after: Some(KILL_AFTER),
            shares_checkout: true,
            has_shard_variant: true,
            ..Job::default()
        }
    }

    fn open(&self) {
        self.close(&JobResult { exit_code: 1, ..JobResult::default() });
    }

    fn close(&self, ending: &JobResult) {
        let lines = match &ending.run {
            Some(run) => summary_lines(run),
            None => ending.error.iter().flat_map(|error| error.lines()).map(Into::into).collect(),
        };
        let summary = cut_to_fit(&lines);
        let directory = Path::new(self.0.non_empty(RESULTS).unwrap_or("/tekton/results"));
        // From the workspace, which the next Task may mount elsewhere.
        let workspace = std::env::current_dir().unwrap_or_default();
        let predicate = ending.predicate.as_deref().unwrap_or(Path::new(""));
        let predicate = text::to_slash_path(predicate.trim_prefix(workspace));
        let results = [
            ("outcome", ending.outcome()),
            ("run-id", ending.run_id()),
            ("predicate", &predicate),
            ("summary", &summary),
        ];
        for (name, value) in results {
            if let Err(error) = fs::write(directory.join(name), value) {
                self.warn(&format!("cannot write the result `{name}`: {error}"));
            }
        }
    }
}

/// A line per test, failures first.
fn summary_lines(run: &Run) -> Vec<String> {
    let record = &run.record;
    let groups = record.group_paths();
    let mut tests: Vec<_> =
        record.tests.iter().filter(|test| test.has_own_result(&groups)).collect();
    tests.sort_by_key(|test| (test.status != Status::Failed, !test.status.is_bad()));
    let missing = record.missing().into_iter();
    let missing = missing.flat_map(|missing| &missing.legs).map(|leg| format!("missing {leg}"));
    let tests = tests.iter().map(|test| {
        format!("{} {}{}", test.status.name(), test.title(), cases::failed_in_brief(run, test))
    });
    missing.chain(tests).collect()
}

fn cut_to_fit(lines: &[String]) -> String {
    let mut kept = Vec::new();
    let mut room = SUMMARY_BYTES - "\\n… and 1000000 more".len();
    for line in lines {
        let line = text::cut(&text::one_line(line), 160).into_owned();
        // Results travel as JSON from Go, which also escapes these three.
        let size = serde_json::Value::from(&*line).to_string().len()
            + 5 * line.matches(['<', '>', '&']).count();
        let Some(left) = room.checked_sub(size) else { break };
        room = left;
        kept.push(line);
    }
    if kept.len() < lines.len() {
        kept.push(format!("… and {} more", lines.len() - kept.len()));
    }
    kept.join("\n")
}
