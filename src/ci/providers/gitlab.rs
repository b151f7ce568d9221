//! GitLab CI/CD.

use crate::ci::{Job, LONE_LEG, junit_defaults, number, variable};
use crate::env::Env;
use crate::model::record::{Ci, ShardIndex};

pub fn job(env: &Env) -> Job {
    let get = |name| variable(env, name);
    let trigger = get("CI_PIPELINE_SOURCE").map(|source| match source.as_str() {
        "web" | "api" | "trigger" => "manual".to_owned(),
        "merge_request_event" => "merge_request".to_owned(),
        _ => source,
    });
    let base = get("CI_MERGE_REQUEST_TARGET_BRANCH_NAME");
    let mut labels = vec![("trigger", trigger)];
    labels.extend(match (get("CI_MERGE_REQUEST_IID"), get("CI_COMMIT_TAG")) {
        (mr @ Some(_), _) => vec![
            ("mr", mr),
            ("branch", get("CI_MERGE_REQUEST_SOURCE_BRANCH_NAME")),
            ("base", base.clone()),
        ],
        (_, tag @ Some(_)) => vec![("tag", tag)],
        _ => vec![("branch", get("CI_COMMIT_BRANCH"))],
    });
    labels.extend([
        ("actor", get("GITLAB_USER_LOGIN")),
        ("repo", get("CI_PROJECT_PATH")),
        ("job", get("CI_JOB_NAME")),
        ("sha", get("CI_COMMIT_SHORT_SHA")),
        ("ci-run", get("CI_PIPELINE_ID")),
    ]);
    let leg = number(env, "CI_NODE_INDEX")
        .zip(number(env, "CI_NODE_TOTAL"))
        .map(|(index, total)| ShardIndex { index, total })
        .filter(|leg| leg.is_valid());
    let name = get("CI_JOB_NAME");
    let parts = name.as_deref().map(|name| split_name(name, leg));
    Job {
        labels,
        ci: Ci {
            commit: get("CI_COMMIT_SHA"),
            run: get("CI_PIPELINE_ID"),
            job: parts.map(|(job, _)| job.to_owned()),
            ..Ci::default()
        },
        leg: leg.or(Some(LONE_LEG)),
        matrix_keys: parts.map_or(0, |(_, keys)| keys),
        defaults: [junit_defaults(), vec![("changed-since", base)]].concat(),
        tokens: &[
            "CI_JOB_TOKEN",
            "CI_REGISTRY_PASSWORD",
            "CI_DEPLOY_PASSWORD",
            "CI_DEPENDENCY_PROXY_PASSWORD",
        ],
        ..Job::default()
    }
}

/// Legs are named `test 2/3` or `test: [linux, 3.12]`. Gives `test`, and the number of values.
fn split_name(name: &str, leg: Option<ShardIndex>) -> (&str, usize) {
    let Some(leg) = leg else { return (name, 0) };
    match name.strip_suffix(']').and_then(|rest| rest.split_once(": [")) {
        Some((job, values)) => (job, values.split(", ").count()),
        None => (name.trim_suffix(&format!(" {leg}")), 0),
    }
}
