//! What GitHub says about the job: its variables, its event, and the action's view of the matrix.

use std::time::Duration;

use serde_json::Value;

use crate::ci::{Job, leg_from_zero, number, short_commit, variable};
use crate::env::Env;
use crate::model::record::{Ci, Pairs};
use crate::text;

/// SIGINT is followed by SIGTERM after 7.5 seconds, and by a kill after 10.
const KILL_AFTER: Duration = Duration::from_secs(6);

pub struct PullRequest {
    pub number: Option<String>,
    /// `GITHUB_SHA` is a merge commit, which nobody sees.
    pub head_commit: Option<String>,
}

/// None unless the event is about a pull request.
pub fn pull_request(env: &Env) -> Option<PullRequest> {
    variable(env, "GITHUB_EVENT_NAME").filter(|name| name.starts_with("pull_request"))?;
    let read = || {
        let text = text::read_file(env.get("GITHUB_EVENT_PATH")?.as_ref(), 64).ok()?;
        serde_json::from_str::<Value>(&text).ok()
    };
    let event = &read().unwrap_or_default()["pull_request"];
    let in_ref = || {
        let reference = variable(env, "GITHUB_REF")?;
        reference.strip_prefix("refs/pull/")?.split_once('/')?.0.parse().ok()
    };
    Some(PullRequest {
        number: in_ref().or(event["number"].as_u64()).map(|number: u64| number.to_string()),
        head_commit: event["head"]["sha"].as_str().map(str::to_owned),
    })
}

pub fn job(env: &Env) -> Job {
    let get = |name| variable(env, name);
    let trigger = get("GITHUB_EVENT_NAME").map(|name| match name.as_str() {
        "workflow_dispatch" | "repository_dispatch" => "manual".to_owned(),
        _ => name,
    });
    let commit = get("GITHUB_SHA");
    let mut labels = vec![("trigger", trigger)];
    labels.extend(match pull_request(env).zip(get("GITHUB_HEAD_REF")) {
        Some((request, head)) => {
            vec![("branch", Some(head)), ("base", get("GITHUB_BASE_REF")), ("pr", request.number)]
        }
        None if get("GITHUB_REF_TYPE").as_deref() == Some("tag") => {
            vec![("tag", get("GITHUB_REF_NAME"))]
        }
        None => vec![("branch", get("GITHUB_REF_NAME"))],
    });
    labels.extend([
        ("actor", get("GITHUB_ACTOR")),
        ("repo", get("GITHUB_REPOSITORY")),
        ("workflow", get("GITHUB_WORKFLOW")),
        ("job", get("GITHUB_JOB")),
        ("os", get("RUNNER_OS")),
        ("sha", short_commit(commit.as_deref())),
        ("ci-run", get("GITHUB_RUN_ID")),
    ]);
    let values: serde_json::Map<_, _> =
        get("INPUT_MATRIX").and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
    let mut matrix = Pairs::new();
    values.iter().for_each(|(key, value)| flatten(key.clone(), value, &mut matrix));
    Job {
        labels,
        ci: Ci {
            commit,
            run: get("GITHUB_RUN_ID"),
            job: get("GITHUB_JOB"),
            attempt: number(env, "GITHUB_RUN_ATTEMPT"),
            ..Ci::default()
        },
        leg: leg_from_zero(number(env, "INPUT_JOB-INDEX"), number(env, "INPUT_JOB-TOTAL")),
        matrix_keys: values.len(),
        matrix,
        defaults: vec![("changed-since", get("GITHUB_BASE_REF"))],
        tokens: &["ACTIONS_RUNTIME_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"],
        kill_after: Some(KILL_AFTER),
        ..Job::default()
    }
}

/// `{target: {os: linux}}` becomes `target.os=linux`.
fn flatten(key: String, value: &Value, pairs: &mut Pairs) {
    match value {
        Value::Object(inner) => {
            inner.iter().for_each(|(name, value)| flatten(format!("{key}.{name}"), value, pairs));
        }
        Value::String(text) => drop(pairs.insert(key, text.trim().to_owned())),
        other => drop(pairs.insert(key, other.to_string())),
    }
}

pub fn server(env: &Env) -> String {
    let url = variable(env, "GITHUB_SERVER_URL").unwrap_or("https://github.com".to_owned());
    url.trim_end_matches('/').to_owned()
}

/// The page of this workflow run.
pub fn run_url(env: &Env) -> Option<String> {
    let (repository, run) =
        variable(env, "GITHUB_REPOSITORY").zip(variable(env, "GITHUB_RUN_ID"))?;
    Some(format!("{}/{repository}/actions/runs/{run}", server(env)))
}
