//! The application layer: loads, selects and executes what a `RunOptions` describes.

mod dry_run;
pub mod execution;
mod invocation;
pub mod load;
mod options;
pub mod output_file;
pub mod select;
pub mod shell;
mod watch;
pub mod workers;

use std::process::ExitCode;

use anyhow::Result;
use load::LoadedSuite;
pub use options::{RunOptions, WorkerPool};

use crate::document;
use crate::store::revision::WorkTree;

pub fn load_and_run(options: &RunOptions) -> Result<ExitCode> {
    // Git takes about as long as the rest of a trivial run, so it starts first.
    let file = document::locate(&options.path).ok().filter(|_| options.workers.is_none());
    let work_tree = file.and_then(|file| WorkTree::discover(file.parent()?));
    let git_status = work_tree.map(|tree| tree.start_status(options.report_file()));
    let loaded = options.load()?;
    loaded.git_status.set(git_status);
    run_loaded(options, &loaded)
}

pub fn watch_and_run(options: &RunOptions) -> Result<ExitCode> {
    watch::run(options, run_loaded)
}

/// Prints what would run, and what the cache would answer.
pub fn print_plan(options: &RunOptions) -> Result<()> {
    let loaded = options.load()?;
    dry_run::print(options, &loaded, &options.selection.select(&loaded)?)
}

fn run_loaded(options: &RunOptions, loaded: &LoadedSuite) -> Result<ExitCode> {
    if let Some(pool) = &options.workers {
        return workers::run(options, loaded, pool);
    }
    let selection = options.selection.select(loaded)?;
    Ok(options.conclude(&execution::run(options, loaded, selection)?.run, loaded))
}
