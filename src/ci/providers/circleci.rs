//! CircleCI.

use crate::ci::{Job, LONE_LEG, junit_defaults, leg_from_zero, number, short_commit, variable};
use crate::env::Env;
use crate::model::record::Ci;

pub fn job(env: &Env) -> Job {
    let get = |name| variable(env, name);
    let commit = get("CIRCLE_SHA1");
    // The number has a variable of its own only on forks; the other is a URL that ends in it.
    let pr = get("CIRCLE_PR_NUMBER")
        .or_else(|| Some(get("CIRCLE_PULL_REQUEST")?.rsplit('/').next()?.to_owned()));
    let leg = leg_from_zero(number(env, "CIRCLE_NODE_INDEX"), number(env, "CIRCLE_NODE_TOTAL"));
    Job {
        labels: vec![
            ("branch", get("CIRCLE_BRANCH")),
            ("sha", short_commit(commit.as_deref())),
            ("job", get("CIRCLE_JOB")),
            ("ci-run", get("CIRCLE_WORKFLOW_ID")),
            ("pr", pr),
        ],
        ci: Ci {
            commit,
            // A workflow that is run again gets a new id, but keeps its workspace.
            run: get("CIRCLE_WORKFLOW_WORKSPACE_ID").or_else(|| get("CIRCLE_WORKFLOW_ID")),
            job: get("CIRCLE_JOB"),
            ..Ci::default()
        },
        leg: leg.or(Some(LONE_LEG)),
        defaults: junit_defaults(),
        tokens: &["CIRCLE_OIDC_TOKEN", "CIRCLE_OIDC_TOKEN_V2"],
        ..Job::default()
    }
}
