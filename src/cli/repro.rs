//! `testfile repro`.

use std::path::PathBuf;

use anyhow::Result;

use super::json_flag::JsonFlag;
use crate::analysis::repro::{DEFAULT_LOG_LINES, Repro};
use crate::analysis::{filter, lookup};
use crate::store::history::History;
use crate::terminal::std_stream::StdStream;
use crate::view::text::repro;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A run's id, or the start of it
    run: String,
    /// The test's whole path
    test: String,
    /// The project's folder, or its Testfile
    #[arg(default_value = ".")]
    path: PathBuf,
    /// In a merged run, the leg with this variant; by default one where the test failed
    #[arg(long, value_name = "KEY=VALUE")]
    variant: Vec<String>,
    /// How many of the last lines of its log to show
    #[arg(long, value_name = "N", default_value_t = DEFAULT_LOG_LINES)]
    log_lines: usize,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(args: &Args) -> Result<()> {
    let run = History::at(&args.path)?.find(Some(&args.run))?;
    let test = lookup::test(&run.record, &args.test, &filter::parse_variants(&args.variant)?)?;
    let text = |steps: &Repro| repro::render(steps, &run, StdStream::stdout().palette());
    args.json.or_text(&Repro::of(&run, test, args.log_lines), text)
}
