//! `testfile mcp`.

use std::path::PathBuf;

use anyhow::Result;

use crate::store::history::History;
use crate::view::mcp;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The project's folder, or its Testfile
    #[arg(default_value = ".")]
    path: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    mcp::serve(History::at(&args.path)?)
}
