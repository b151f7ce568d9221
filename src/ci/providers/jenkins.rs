//! Jenkins. Its parallel stages do not know of each other, so there is no leg.

use crate::ci::{Job, junit_defaults, short_commit, variable};
use crate::env::Env;
use crate::model::record::Ci;

pub fn job(env: &Env) -> Job {
    let get = |name| variable(env, name);
    let branch = get("BRANCH_NAME").or_else(|| get("GIT_BRANCH"));
    let branch = branch.map(|name| name.trim_prefix("origin/").to_owned());
    let commit = get("GIT_COMMIT");
    let build = get("JOB_NAME").zip(get("BUILD_NUMBER"));
    Job {
        labels: vec![
            ("branch", branch),
            ("job", get("JOB_NAME")),
            ("sha", short_commit(commit.as_deref())),
            ("ci-run", get("BUILD_NUMBER")),
            ("node", get("NODE_NAME")),
        ],
        ci: Ci {
            commit,
            run: build.map(|(job, number)| format!("{job}#{number}")),
            job: get("STAGE_NAME"),
            ..Ci::default()
        },
        defaults: junit_defaults(),
        ..Job::default()
    }
}
