//! One small adapter per CI system: context in, results out. They know nothing of each other.

pub mod private_copy;
mod providers;
pub mod settings;

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::env::Env;
use crate::model::record::{Ci, Pairs, ShardIndex};
use crate::store::history::History;
use crate::store::run::Run;
use crate::terminal::std_stream::StdStream;
use providers::{buildkite, circleci, github, gitlab, jenkins, tekton};
use settings::Settings;

/// What a system says about the job that we run in.
#[derive(Clone, Default)]
pub struct Job {
    /// Those without a value are left out of the record.
    pub labels: Vec<(&'static str, Option<String>)>,
    pub ci: Ci,
    /// 1 of 1 for a lone job; none where the system does not tell.
    pub leg: Option<ShardIndex>,
    /// How many keys the job's matrix has.
    pub matrix_keys: usize,
    /// The matrix values, where they can serve as variants.
    pub matrix: Pairs,
    /// What a setting is when nothing mentions it.
    pub defaults: Vec<(&'static str, Option<String>)>,
    /// The variables that hold the system's tokens. It masks them in its own log, but not in a run.
    pub tokens: &'static [&'static str],
    /// How long a cancelled run may take to stop in order, before the system kills it.
    pub kill_after: Option<Duration>,
    /// The shards of a run work on one volume at the same time.
    pub shares_checkout: bool,
    /// The shard is also recorded as a variant.
    pub has_shard_variant: bool,
}

/// How the job's work ended.
#[derive(Default)]
pub struct JobResult {
    /// The run of this very invocation.
    pub run: Option<Run>,
    /// The file in that run which holds it as an unsigned in-toto predicate.
    pub predicate: Option<PathBuf>,
    pub exit_code: u8,
    /// What kept the job from running or recording tests, fit to be shown.
    pub error: Option<String>,
    /// What readers of the result should know besides, a sentence each.
    pub remarks: Vec<String>,
}

impl JobResult {
    pub fn outcome(&self) -> &'static str {
        if self.exit_code == 0 { "passed" } else { "failed" }
    }

    pub fn run_id(&self) -> &str {
        self.run.as_ref().map_or("", |run| &run.record.id)
    }
}

pub trait System {
    fn job(&self) -> Job;

    /// A setting from a channel that only this system has.
    fn input(&self, _name: &str) -> Option<&str> {
        None
    }

    /// Whether a variable is the system's word to us, which no wildcard may hand to a test.
    fn is_private(&self, _variable: &str) -> bool {
        false
    }

    /// Comes before anything else. If nothing follows, the job must count as failed.
    fn open(&self) {}

    /// What to call with the run's folder before the first test starts.
    fn run_listener(&self) -> Option<fn(&Path)> {
        None
    }

    /// For a step that follows the job's own: the run which that one left unpublished.
    fn unpublished_run(&self) -> Option<Run> {
        None
    }

    /// The runs that this pipeline run has recorded so far. `scratch` lasts as long as they are used.
    fn legs(&self, history: &History, _settings: &Settings, _scratch: &Path) -> Result<Vec<Run>> {
        let pipeline = self.job().ci.run.context(
            "found no CI system that says which pipeline run this is; use `testfile merge`",
        )?;
        let ids = history.ids()?;
        let ids: Vec<_> = ids.iter().map(String::as_str).collect();
        let is_ours =
            |run: &Run| run.record.ci.as_ref().is_some_and(|ci| ci.run.as_ref() == Some(&pipeline));
        // One that cannot be read is an error, since it may be a leg that failed.
        let read = |id: &str| history.open(id).map(|run| run.filter(is_ours)).transpose();
        let mut legs: Vec<_> = history.read_each(&ids, read)?.flatten().collect::<Result<_>>()?;
        legs.sort_by_key(|run| Reverse((run.record.started_at, run.record.id.clone())));
        Ok(legs)
    }

    /// Whether publishing this run is left to a later step.
    fn defers(&self, _run: &Run) -> bool {
        false
    }

    /// Shows the run where the system can. Trouble is only a warning, so an error fails the job.
    fn publish(&self, _ending: &JobResult, _settings: &Settings) -> Result<()> {
        Ok(())
    }

    /// Comes last, on every path.
    fn close(&self, _ending: &JobResult) {}

    fn warn(&self, text: &str) {
        StdStream::stderr().write(format!("warning: {text}\n").as_bytes());
    }
}

/// Which step of the GitHub Action has started us.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Main,
    Post,
}

impl crate::text::Choice for Step {
    const ALL: &'static [Self] = &[Self::Main, Self::Post];

    fn name(self) -> &'static str {
        match self {
            Self::Main => "main",
            Self::Post => "post",
        }
    }
}

pub fn detect(env: &Env, step: Option<Step>) -> Box<dyn System + '_> {
    let is_set = |name| env.non_empty(name).is_some();
    // Tekton first: only our own Task sets its variable, whatever else the image has.
    if is_set(tekton::TASK_RUN) {
        Box::new(tekton::Tekton(env))
    } else if is_set("GITHUB_ACTIONS") {
        Box::new(github::GitHub::new(env, step))
    } else if is_set("GITLAB_CI") {
        Box::new(gitlab::job(env))
    } else if is_set("BUILDKITE") {
        Box::new(buildkite::job(env))
    } else if is_set("CIRCLECI") {
        Box::new(circleci::job(env))
    } else if is_set("JENKINS_URL") || is_set("JENKINS_HOME") {
        Box::new(jenkins::job(env))
    } else {
        Box::new(Job::default())
    }
}

/// A system that shows nothing but the files that a job leaves.
impl System for Job {
    fn job(&self) -> Job {
        self.clone()
    }
}

/// Trimmed, unless that leaves nothing.
fn variable(env: &Env, name: &str) -> Option<String> {
    env.get(name).map(str::trim).filter(|value| !value.is_empty()).map(str::to_owned)
}

fn number(env: &Env, name: &str) -> Option<u32> {
    variable(env, name)?.parse().ok()
}

fn short_commit(commit: Option<&str>) -> Option<String> {
    commit.map(|commit| commit.chars().take(7).collect())
}

/// For a system that counts from 0.
fn leg_from_zero(index: Option<u32>, total: Option<u32>) -> Option<ShardIndex> {
    Some(ShardIndex { index: index?.saturating_add(1), total: total? }).filter(|leg| leg.is_valid())
}

const LONE_LEG: ShardIndex = ShardIndex { index: 1, total: 1 };

fn junit_defaults() -> Vec<(&'static str, Option<String>)> {
    vec![("reporter", Some("junit".to_owned())), ("output", Some("junit.xml".to_owned()))]
}
