//! `testfile gitlab sync` and `list`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::json_flag::JsonFlag;
use super::transfer::{self, PATIENCE};
use crate::remote::gitlab::{Client, Query};
use crate::store::history::History;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Add the runs that jobs kept to the history
    Sync {
        #[command(flatten)]
        search: Search,
        /// The project's folder, or its Testfile
        #[arg(default_value = ".")]
        path: PathBuf,
    },
    /// List the job artifacts that a sync would take
    List {
        #[command(flatten)]
        search: Search,
        #[command(flatten)]
        json: JsonFlag,
    },
}

#[derive(Debug, clap::Args)]
pub struct Search {
    /// Its path, such as group/name, or its number
    project: String,
    /// Look at the newest N pipelines
    #[arg(long, value_name = "N", default_value = "5")]
    latest: NonZeroUsize,
    /// Take this job and its parallel legs
    #[arg(long, value_name = "NAME", default_value = "testfile")]
    job: String,
    /// Look only at the pipelines of this branch or tag
    #[arg(long = "ref", value_name = "REF")]
    reference: Option<String>,
    /// The GitLab server [default: in a GitLab job its own, else https://gitlab.com]
    #[arg(long, value_name = "URL")]
    host: Option<String>,
    /// Also take what merge requests from forks uploaded
    #[arg(long)]
    forks: bool,
}

pub async fn run(command: Command) -> Result<()> {
    let (Command::Sync { search, .. } | Command::List { search, .. }) = &command;
    let client = Client::from_environment(search.host.as_deref(), &search.project, PATIENCE)?;
    let query = Query {
        latest: search.latest.get(),
        job: search.job.clone(),
        reference: search.reference.clone(),
        with_forks: search.forks,
    };
    let found = client.list(&query);
    match &command {
        Command::Sync { path, .. } => transfer::sync(&History::at(path)?, &found.await?).await,
        Command::List { json, .. } if json.is_set() => {
            json.write(&json!({"project": search.project, "artifacts": found.await?}))
        }
        Command::List { .. } => transfer::print_table(
            ["pipeline", "job", "name", "created"],
            found.await?.into_iter().map(|artifact| {
                let (pipeline, job) = (artifact.pipeline.to_string(), artifact.job.to_string());
                [pipeline, job, artifact.job_name, artifact.created_at.unwrap_or_default()]
            }),
        ),
    }
}
