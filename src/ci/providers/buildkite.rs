//! Buildkite.

use crate::ci::{Job, LONE_LEG, junit_defaults, leg_from_zero, number, short_commit, variable};
use crate::env::Env;
use crate::model::record::Ci;

pub fn job(env: &Env) -> Job {
    let get = |name| variable(env, name);
    // A build that was started by hand may not have resolved its commit.
    let commit = get("BUILDKITE_COMMIT").filter(|commit| commit != "HEAD");
    let leg = leg_from_zero(
        number(env, "BUILDKITE_PARALLEL_JOB"),
        number(env, "BUILDKITE_PARALLEL_JOB_COUNT"),
    );
    Job {
        labels: vec![
            ("branch", get("BUILDKITE_BRANCH")),
            ("sha", short_commit(commit.as_deref())),
            ("job", get("BUILDKITE_STEP_KEY").or_else(|| get("BUILDKITE_LABEL"))),
            ("ci-run", get("BUILDKITE_BUILD_NUMBER")),
            ("pr", get("BUILDKITE_PULL_REQUEST").filter(|number| number != "false")),
        ],
        ci: Ci {
            commit,
            run: get("BUILDKITE_BUILD_ID"),
            // Not the label, which may differ from leg to leg.
            job: get("BUILDKITE_STEP_KEY").or_else(|| get("BUILDKITE_STEP_ID")),
            attempt: number(env, "BUILDKITE_RETRY_COUNT").map(|count| count.saturating_add(1)),
            ..Ci::default()
        },
        leg: leg.or(Some(LONE_LEG)),
        defaults: junit_defaults(),
        tokens: &["BUILDKITE_AGENT_ACCESS_TOKEN", "BUILDKITE_AGENT_JOB_API_TOKEN"],
        ..Job::default()
    }
}
