//! `testfile tui`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::analysis::catalog::Catalog;
use crate::store::history::History;
use crate::view::tui::{self, View};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The project's folder, or its Testfile
    #[arg(default_value = ".")]
    path: PathBuf,
    /// The list to begin with
    #[arg(long, value_enum, default_value = "runs")]
    view: View,
    /// The title; by default the folder's name
    #[arg(long)]
    name: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    let history = History::at(&args.path)?;
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "`tui` needs a terminal; `runs` and `explain` print the same as text"
    );
    let directory = history.project_directory().file_name();
    let name =
        args.name.clone().unwrap_or_else(|| directory.unwrap_or_default().display().to_string());
    tui::show(Catalog::open(&history)?, &name, args.view)
}
