//! `testfile report`.

use std::path::PathBuf;

use anyhow::Result;

use super::runs::open_catalog;
use crate::view::output;
use crate::view::web;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The run's id, or the start of it; by default the latest
    run: Option<String>,
    /// The project's folder, or its Testfile
    #[arg(default_value = ".")]
    path: PathBuf,
    /// The file to write; `-` for stdout
    #[arg(short, long, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let catalog = open_catalog(&args.path)?;
    let page = web::render_report(&catalog, catalog.find(args.run.as_deref())?)?;
    let file = args.output.display();
    if args.output.as_os_str() == "-" {
        return output::print(&page);
    }
    output::save_text(&args.output, &page)?;
    output::print(&format!("wrote {file}\n"))
}
