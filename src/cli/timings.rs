//! `testfile timings`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::runs::open_catalog;
use crate::analysis::timings::of_history;
use crate::text;
use crate::view::output;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A Testfile, or a folder that holds one
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Write to this file instead of stdout
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let catalog = open_catalog(&args.path)?;
    let (history, mut timings) = (&catalog.history, of_history(&catalog)?);
    let exists = |file: &String| history.project_directory().join(file).exists();
    // If none does, this is a history without its checkout.
    for files in timings.files.values_mut().filter(|files| files.keys().any(exists)) {
        files.retain(|file, _| exists(file));
    }
    let timed = timings.tests.len() + timings.files.len();
    ensure!(
        timed > 0,
        "no recorded run has timed a test; cache hits do not count, so try `start --no-cache`"
    );
    let json = serde_json::to_string_pretty(&timings)? + "\n";
    let Some(file) = &args.output else { return output::print(&json) };
    output::save_text(file, &json)?;
    let tests = text::count(timed, "test");
    output::print(&format!("wrote the timings of {tests} to {}\n", file.display()))
}
