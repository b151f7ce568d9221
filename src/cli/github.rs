//! `testfile github sync` and `list`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result};
use indicatif::HumanBytes;
use serde_json::json;

use super::json_flag::JsonFlag;
use super::transfer::{self, PATIENCE};
use crate::remote::github::Client;
use crate::remote::github::artifacts::{self, Query};
use crate::remote::setting;
use crate::store::history::History;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Add the runs that workflows uploaded to the history
    Sync {
        #[command(flatten)]
        search: Search,
        /// The project's folder, or its Testfile
        #[arg(default_value = ".")]
        path: PathBuf,
    },
    /// List the artifacts that a sync would take
    List {
        #[command(flatten)]
        search: Search,
        #[command(flatten)]
        json: JsonFlag,
    },
}

#[derive(Debug, clap::Args)]
pub struct Search {
    #[arg(value_name = "OWNER/REPO")]
    repository: String,
    /// Look at the newest N completed workflow runs
    #[arg(long, value_name = "N", default_value = "100")]
    latest: NonZeroUsize,
    /// Take the artifacts whose names start with this
    #[arg(long, value_name = "NAME", default_value = "testfile-run")]
    artifact: String,
    /// Take only the artifacts of exactly that name
    #[arg(long)]
    exact: bool,
    /// Also take what pull requests from forks uploaded
    #[arg(long)]
    forks: bool,
}

pub async fn run(command: Command) -> Result<()> {
    let (Command::Sync { search, .. } | Command::List { search, .. }) = &command;
    let token = (setting("GITHUB_TOKEN").or_else(|| setting("GH_TOKEN")))
        .context("GitHub needs a token that may read Actions: set GITHUB_TOKEN or GH_TOKEN")?;
    let api_url = setting("GITHUB_API_URL");
    let client = Client::new(api_url.as_deref(), &search.repository, &token, PATIENCE)?;
    let query = Query {
        latest: search.latest.get(),
        name: search.artifact.clone(),
        is_exact: search.exact,
        with_forks: search.forks,
    };
    let found = artifacts::list(&client, &query);
    match &command {
        Command::Sync { path, .. } => transfer::sync(&History::at(path)?, &found.await?).await,
        Command::List { json, .. } if json.is_set() => {
            json.write(&json!({"repo": search.repository, "artifacts": found.await?}))
        }
        Command::List { .. } => transfer::print_table(
            ["workflow run", "workflow", "artifact", "created", "size"],
            found.await?.into_iter().map(|artifact| {
                [
                    artifact.workflow_run.to_string(),
                    artifact.workflow_name,
                    artifact.name,
                    artifact.created_at.unwrap_or_default(),
                    artifact.size_bytes.map_or_default(|size| HumanBytes(size).to_string()),
                ]
            }),
        ),
    }
}
