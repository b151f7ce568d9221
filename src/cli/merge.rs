//! `testfile merge`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;

use crate::merge::{DEFAULT_SUFFIX, Expectation, merge};
use crate::model::record::Status;
use crate::store::archive::{Staging, find_runs, unpack_legs};
use crate::store::history::History;
use crate::store::run::{RECORD_FILE, Run, readers};
use crate::terminal::std_stream::StdStream;
use crate::view::console;
use crate::view::output;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A run's folder or id, a .tgz or .zip, or a folder with runs or archives below it
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// The project whose history gets the merged run, and has the runs given by id
    #[arg(long, value_name = "PATH", default_value = ".")]
    dir: PathBuf,
    /// The end of the merged run's id
    #[arg(long, value_name = "SUFFIX", default_value = DEFAULT_SUFFIX)]
    id_suffix: String,
    /// Fail unless there are N legs, or a leg for each of these values of a variant
    #[arg(long, value_name = "N|KEY=A,B")]
    expect: Vec<String>,
    /// GitHub's toJSON(needs): fail for a job that failed without leaving a failed run
    #[arg(long, value_name = "JSON")]
    needs: Option<String>,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let expectation = Expectation::parse(&args.expect)?.with_needs(args.needs.as_deref())?;
    let history = History::at(&args.dir)?;
    let staging = Staging::new(&history)?;
    let open = |(number, name): (usize, &PathBuf)| {
        let runs = open(name, &history, || staging.directory(&number.to_string()))?;
        ensure!(!runs.is_empty(), "there is no finished run in {}", name.display());
        Ok(runs)
    };
    let workers = readers(args.runs.len())?;
    let runs: Vec<_> =
        workers.install(|| args.runs.par_iter().enumerate().map(open).collect::<Result<_>>())?;
    let merged =
        merge(runs.into_iter().flatten().collect(), &expectation, &args.id_suffix, &history)?;
    merged.notes.iter().for_each(|note| output::warn(note));
    let record = &merged.run.record;
    output::print(&console::merge::render(&merged.run, StdStream::stdout().palette()))?;
    Ok(if record.status == Status::Passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn open(
    name: &Path,
    history: &History,
    scratch_directory: impl FnOnce() -> Result<PathBuf>,
) -> Result<Vec<Run>> {
    if name.is_dir() {
        find_runs(name, &scratch_directory()?)
    } else if name.ends_with(RECORD_FILE) {
        Ok(vec![Run::open(&name.with_file_name(""))?])
    } else if name.exists() {
        unpack_legs(name, &scratch_directory()?)
            .with_context(|| format!("cannot read {}", name.display()))
    } else {
        let run = history.find(Some(&name.to_string_lossy()));
        Ok(vec![run.with_context(|| format!("there is no file or folder {}", name.display()))?])
    }
}
