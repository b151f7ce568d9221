//! `testfile s3 push`, `pull` and `list`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::json_flag::JsonFlag;
use super::transfer;
use crate::remote::s3::{Bucket, EXTENSION};
use crate::store::history::History;
use crate::view::output::{self};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Upload a recorded run
    Push {
        #[command(flatten)]
        ends: Ends,
        /// The run's id, or the start of it [default: the latest]
        #[arg(long, value_name = "ID")]
        run: Option<String>,
    },
    /// Add uploaded runs to the history
    Pull {
        #[command(flatten)]
        ends: Ends,
        /// The run's whole id
        #[arg(long, value_name = "ID", group = "which")]
        run: Option<String>,
        /// Take the newest N runs
        #[arg(long, value_name = "N", default_value = "1", group = "which")]
        latest: NonZeroUsize,
        /// Take every run
        #[arg(long, group = "which")]
        all: bool,
    },
    /// List the uploaded runs, newest first
    List {
        /// Such as s3://bucket/project
        #[arg(value_name = "S3-PREFIX")]
        prefix: String,
        #[command(flatten)]
        json: JsonFlag,
    },
}

#[derive(Debug, clap::Args)]
pub struct Ends {
    /// Such as s3://bucket/project
    #[arg(value_name = "S3-PREFIX")]
    prefix: String,
    /// The project's folder, or its Testfile
    #[arg(default_value = ".")]
    path: PathBuf,
}

pub async fn run(command: Command) -> Result<()> {
    match command {
        Command::Push { ends, run } => {
            let run = History::at(&ends.path)?.find(run.as_deref())?;
            let url = Bucket::open(&ends.prefix).await?.push(&run).await?;
            output::print(&format!("pushed {} to {url}\n", run.record.id))
        }
        Command::Pull { ends, run, latest, all } => {
            let history = History::at(&ends.path)?;
            let bucket = Bucket::open(&ends.prefix).await?;
            let mut objects = match run {
                Some(id) => vec![bucket.object(&id)?],
                None => bucket.list().await?,
            };
            ensure!(!objects.is_empty(), "there are no runs in {}", bucket.url);
            objects.truncate(if all { usize::MAX } else { latest.get() });
            transfer::sync(&history, &objects).await
        }
        Command::List { prefix, json } => {
            let bucket = Bucket::open(&prefix).await?;
            let objects = bucket.list().await?;
            let names: Vec<_> = objects.into_iter().map(|object| object.id + EXTENSION).collect();
            if json.is_set() {
                return json.write(&json!({"prefix": prefix, "archives": names}));
            }
            if names.is_empty() {
                output::say(&format!("there are no runs in {}", bucket.url));
            }
            output::print(&names.into_iter().map(|name| name + "\n").collect::<String>())
        }
    }
}
