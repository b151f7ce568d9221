//! A run spread over the pods of a cluster: what each is given, and what comes back.

mod console;
mod payload;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
pub use console::Console;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};
use serde::Serialize;

use crate::agent::protocol::RunRequest;
use crate::container::job::{PROJECT_DIRECTORY, WorkerEvent, WorkerTask};
use crate::container::{OWN_DIRECTORY, PATCH_VARIABLE, read_patch};
use crate::plan::scope::Host;
use crate::plan::selection::Selection;
use crate::plan::suite::Suite;
use crate::store::archive::{Staging, unpack_runs};
use crate::store::run::Run;

pub const SHARD_COMMAND: &str = "__shard";

/// In a worker's pod: where its run is left for the way home.
pub fn leg_file() -> String {
    format!("{OWN_DIRECTORY}/leg.tgz")
}

/// The shards of one selection.
pub struct Shards<'a> {
    total: u32,
    staging: &'a Staging,
    console: &'a Console,
    env: BTreeMap<String, String>,
    papers: Vec<(String, String)>,
    project: Shared<LocalBoxFuture<'static, Result<PathBuf, String>>>,
    /// For each worker that is over: its exit code, or why it has none.
    outcomes: RefCell<BTreeMap<u32, Result<i32, String>>>,
}

impl<'a> Shards<'a> {
    /// Begins to pack the project. `assignment` is what [`SHARD_COMMAND`] reads.
    pub fn new(
        (suite, host, selection): (&Suite, &Host, &Selection),
        assignment: &impl Serialize,
        total: u32,
        staging: &'a Staging,
        console: &'a Console,
    ) -> Result<Self> {
        let patch = read_patch(&host.env).map_err(anyhow::Error::msg)?;
        let papers = vec![
            (format!("{OWN_DIRECTORY}/assignment.json"), serde_json::to_string(assignment)?),
            (format!("{OWN_DIRECTORY}/patch.json"), patch.to_string()),
        ];
        let mut env = payload::variables(suite, host, selection);
        env.insert(PATCH_VARIABLE.to_owned(), papers[1].0.clone());
        let root = suite.project_directory().to_owned();
        let needed = payload::needed_files(suite, host, selection);
        // Once, so that every worker and attempt tests the same files, whatever is edited meanwhile.
        let file = staging.path().join("project.gz");
        let packing = tokio::task::spawn_blocking(move || {
            payload::pack(&root, &needed, &file).map(|()| file)
        });
        let project =
            async { packing.await? }.map(|packed| packed.map_err(|error| format!("{error:#}")));
        let project = project.boxed_local().shared();
        Ok(Self { total, staging, console, env, papers, project, outcomes: RefCell::default() })
    }

    /// The runs that came home, and a line for each worker that brought none.
    pub fn legs(&self) -> (Vec<Run>, Vec<(u32, String)>) {
        let (mut legs, mut lacking) = (Vec::new(), Vec::new());
        for (&index, outcome) in &*self.outcomes.borrow() {
            let open = |code| self.open_leg(index, code).map_err(|error| format!("{error:#}"));
            match outcome.clone().and_then(open) {
                Ok(runs) => legs.extend(runs),
                Err(why) => lacking.push((index + 1, why)),
            }
        }
        (legs, lacking)
    }

    fn open_leg(&self, index: u32, code: i32) -> Result<Vec<Run>> {
        let file = self.result_file(index);
        ensure!(file.metadata()?.len() > 0, "it ended with exit code {code}, and recorded no run");
        let runs = unpack_runs(&file, &self.staging.directory(&index.to_string())?);
        let _ = std::fs::remove_file(file);
        runs.context("cannot read its run")
    }
}

impl WorkerTask for Shards<'_> {
    fn order(&self, index: u32) -> RunRequest {
        let program = format!("{OWN_DIRECTORY}/testfile");
        let position = format!("{}/{}", index + 1, self.total);
        RunRequest {
            words: vec![program, SHARD_COMMAND.to_owned(), self.papers[0].0.clone(), position],
            directory: PROJECT_DIRECTORY.to_owned(),
            env: self.env.clone(),
            ports: Vec::new(),
            trees: vec![PROJECT_DIRECTORY.to_owned()],
            papers: self.papers.clone(),
            result: Some(leg_file()),
        }
    }

    async fn project(&self) -> Result<PathBuf, String> {
        self.project.clone().await
    }

    fn result_file(&self, index: u32) -> PathBuf {
        Path::join(self.staging.path(), format!("{index}.tgz"))
    }

    async fn tell(&self, index: u32, news: WorkerEvent) {
        if let WorkerEvent::Over(outcome) = &news {
            self.outcomes.borrow_mut().insert(index, outcome.clone());
        }
        self.console.tell(index, news).await;
    }
}
