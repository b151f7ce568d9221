//! GitHub Actions.
//!
//! A cancelled step has ten seconds, which are for stopping and recording. So the action's main
//! step notes its run in `GITHUB_STATE`, and its post step publishes what that one did not.

mod annotations;
mod artifacts;
mod commands;
mod context;
mod failures;
mod rest;
mod service;
mod summary;

use std::cell::{Cell, OnceCell};
use std::path::Path;

use anyhow::{Result, bail};

use artifacts::Upload;
use commands::{Commands, append, assignment};

use crate::ci::settings::Settings;
use crate::ci::{Job, JobResult, Step, System};
use crate::env::Env;
use crate::model::record::{Status, count_statuses};
use crate::store::history::History;
use crate::store::run::Run;
use crate::{net, text};

const RUN_STATE: &str = "run";
const PUBLISHED_STATE: &str = "published";

pub struct GitHub<'a> {
    env: &'a Env,
    step: Option<Step>,
    commands: Commands,
    artifact_id: OnceCell<String>,
    annotates: Cell<bool>,
}

impl<'a> GitHub<'a> {
    pub fn new(env: &'a Env, step: Option<Step>) -> Self {
        let commands = Commands::new();
        Self { env, step, commands, artifact_id: OnceCell::new(), annotates: true.into() }
    }

    /// To the file that `variable` names.
    fn append(&self, variable: &str, text: &str) {
        let appended = self.env.non_empty(variable).map(|file| append(file.as_ref(), text));
        if let Some(Err(error)) = appended {
            self.warn(&format!("cannot write {variable}: {error}"));
        }
    }

    fn set_outputs(&self, outputs: &[(&str, &str)]) {
        if self.step != Some(Step::Post) {
            let entries = outputs.iter().map(|(name, value)| assignment(name, value));
            self.append("GITHUB_OUTPUT", &entries.collect::<String>());
        }
    }

    async fn upload(&self, run: &Run, settings: &Settings) -> Result<()> {
        let name = artifacts::name(settings, &self.job());
        match artifacts::upload(self.env, run, &name, settings).await {
            Ok(Upload::Done { id }) => drop(self.artifact_id.set(id)),
            Ok(Upload::Clash) => bail!(
                "another job or step of this workflow run has already uploaded an artifact named \
                 {name}; give each an `artifact-name` of its own that starts with `{}`",
                settings.artifact_prefix
            ),
            Err(error) => self.warn(&format!("the run was not uploaded as {name}: {error:#}")),
        }
        Ok(())
    }

    async fn tell_repository(&self, run: &Run, remarks: &[String], settings: &Settings) {
        if settings.comment {
            let link = context::run_url(self.env);
            let body = summary::for_comment(run, remarks, link.as_deref());
            let subject = artifacts::leg_name(settings, &self.job());
            if let Err(error) = rest::comment(self.env, settings, &subject, &body).await {
                self.warn(&format!("no comment was posted: {error:#}"));
            }
        }
        if settings.statuses
            && let Err(error) = rest::statuses(self.env, settings, &run.record).await
        {
            self.warn(&format!("commit statuses: {error:#}"));
        }
    }
}

impl System for GitHub<'_> {
    fn job(&self) -> Job {
        context::job(self.env)
    }

    fn input(&self, name: &str) -> Option<&str> {
        self.env.get(&format!("INPUT_{}", name.to_uppercase()))
    }

    fn is_private(&self, variable: &str) -> bool {
        const PREFIXES: [&str; 3] = ["INPUT_", "ACTIONS_RUNTIME_", "ACTIONS_ID_TOKEN_REQUEST_"];
        const NAMES: [&str; 4] =
            ["ACTIONS_RESULTS_URL", "ACTIONS_CACHE_URL", "GITHUB_STATE", "TESTFILE_TOKEN"];
        NAMES.contains(&variable) || PREFIXES.iter().any(|prefix| variable.starts_with(prefix))
    }

    fn open(&self) {
        self.commands.suspend();
        self.set_outputs(&[("outcome", "failed")]);
    }

    fn run_listener(&self) -> Option<fn(&Path)> {
        (self.step == Some(Step::Main)).then_some(note_run)
    }

    fn unpublished_run(&self) -> Option<Run> {
        let state = |name| self.env.non_empty(&format!("STATE_{name}"));
        let directory = Path::new(state(RUN_STATE).filter(|_| state(PUBLISHED_STATE).is_none())?);
        let history = History { directory: directory.ancestors().nth(2)?.to_owned() };
        // A step that was killed has left only its journal.
        history.recover(directory.file_name()?.to_str()?, true)
    }

    fn legs(&self, _history: &History, settings: &Settings, scratch: &Path) -> Result<Vec<Run>> {
        let own_name = artifacts::name(settings, &self.job());
        net::block_on(artifacts::legs(self.env, &own_name, &settings.artifact_prefix, scratch))
    }

    fn defers(&self, run: &Run) -> bool {
        self.step == Some(Step::Main) && run.record.cancelled && run.record.merged.is_none()
    }

    fn publish(&self, ending: &JobResult, settings: &Settings) -> Result<()> {
        self.annotates.set(settings.annotations);
        let Some(run) = &ending.run else { return Ok(()) };
        if settings.annotations {
            let workspace = self.env.non_empty("GITHUB_WORKSPACE").unwrap_or(".");
            annotations::write(run, workspace.as_ref(), &self.commands);
        }
        if settings.summary {
            self.append("GITHUB_STEP_SUMMARY", &summary::for_job(run, &ending.remarks));
        }
        let uploaded = net::block_on(async {
            // First, since the merge depends on it and statuses may have to wait.
            let uploaded =
                if settings.upload_run { self.upload(run, settings).await } else { Ok(()) };
            self.tell_repository(run, &ending.remarks, settings).await;
            uploaded
        });
        if self.step == Some(Step::Main) {
            self.append("GITHUB_STATE", &assignment(PUBLISHED_STATE, "true"));
        }
        uploaded
    }

    fn close(&self, ending: &JobResult) {
        self.set_outputs(&[("outcome", ending.outcome()), ("run-id", ending.run_id())]);
        if let Some(run) = &ending.run {
            let counts = count_statuses(run.record.leaves());
            let count = |statuses: &[Status]| {
                statuses.iter().filter_map(|status| counts.get(status)).sum::<usize>().to_string()
            };
            self.set_outputs(&[
                ("run-dir", &run.directory.to_string_lossy()),
                ("predicate", &ending.predicate.clone().unwrap_or_default().to_string_lossy()),
                ("artifact-id", self.artifact_id.get().map_or("", String::as_str)),
                ("passed", &count(&[Status::Passed])),
                ("failed", &count(&[Status::Failed, Status::Aborted])),
                ("skipped", &count(&[Status::Skipped])),
            ]);
        }
        if let Some(error) = ending.error.as_ref().filter(|_| self.annotates.get()) {
            self.commands.annotate("error", &own_title(), &text::cut(error, 4096));
        }
        self.commands.release();
    }

    fn warn(&self, text: &str) {
        self.commands.annotate("warning", &own_title(), text);
    }
}

fn own_title() -> [(&'static str, String); 1] {
    [("title", "Testfile".to_owned())]
}

fn note_run(directory: &Path) {
    if let Some(state) = std::env::var_os("GITHUB_STATE") {
        let _ = append(state.as_ref(), &assignment(RUN_STATE, &directory.to_string_lossy()));
    }
}
