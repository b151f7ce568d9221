//! `testfile explain`.

use std::path::PathBuf;

use anyhow::Result;

use super::json_flag::JsonFlag;
use super::runs::open_catalog;
use crate::analysis::explain::{Explanation, Limits};
use crate::view::text::explain;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A run's id, or the start of it; by default the latest
    run: Option<String>,
    /// The project's folder, or its Testfile
    #[arg(default_value = ".")]
    path: PathBuf,
    /// How many failures to describe
    #[arg(long, value_name = "N", default_value_t = Limits::default().failures)]
    max_failures: usize,
    /// How many of the last lines of each log to show
    #[arg(long, value_name = "N", default_value_t = Limits::default().log_lines)]
    log_lines: usize,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(args: &Args) -> Result<()> {
    let catalog = open_catalog(&args.path)?;
    let run = catalog.find(args.run.as_deref())?;
    let limits = Limits { failures: args.max_failures, log_lines: args.log_lines };
    let explanation = Explanation::of(&catalog, &run, limits);
    args.json.or_text(&explanation, |explanation| explain::render(explanation, &run.record))
}
