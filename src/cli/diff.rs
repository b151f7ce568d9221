//! `testfile diff`.

use std::path::PathBuf;

use anyhow::Result;

use super::json_flag::JsonFlag;
use crate::analysis::catalog::Catalog;
use crate::analysis::diff::Diff;
use crate::store::history::History;
use crate::terminal::std_stream::StdStream;
use crate::view::text::diff;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A run's id, or the start of it
    older: String,
    /// The run to compare with it
    newer: String,
    /// The project's folder, or its Testfile
    #[arg(default_value = ".")]
    path: PathBuf,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(args: &Args) -> Result<()> {
    let history = History::at(&args.path)?;
    let (older, newer) = (history.find(Some(&args.older))?, history.find(Some(&args.newer))?);
    let palette = StdStream::stdout().palette();
    let text = |changes: &Diff| diff::render(changes, &older.record, &newer.record, palette);
    args.json.or_text(&Diff::of(&older, &newer, || Catalog::open(&history).ok()), text)
}
