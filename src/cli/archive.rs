//! `testfile archive pack` and `import`.

use std::fs::File;
use std::io::BufWriter;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::transfer;
use crate::fs::atomic_file::directory_of;
use crate::run::output_file::{OutputKind, ensure_replaceable};
use crate::store::archive::{self, Staging};
use crate::store::history::History;
use crate::store::run::Run;
use crate::view::output;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Write a recorded run as one file
    Pack {
        /// The project's folder, or its Testfile
        #[arg(default_value = ".")]
        path: PathBuf,
        /// The run's id, or the start of it [default: the latest]
        #[arg(long, value_name = "ID")]
        run: Option<String>,
        /// A gzipped tar, or a zip if it ends in .zip [default: testfile-run-<ID>.tgz]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Add the runs in a .tgz or .zip to the history
    Import {
        archive: PathBuf,
        /// The project's folder, or its Testfile
        #[arg(default_value = ".")]
        path: PathBuf,
    },
}

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::Pack { path, run, output } => {
            let run = History::at(&path)?.find(run.as_deref())?;
            archive::check_id(&run.record.id)?;
            let file =
                output.unwrap_or_else(|| format!("testfile-run-{}.tgz", run.record.id).into());
            ensure_replaceable(&file, OutputKind::Archive)?;
            interruptible(move || {
                pack(&run, &file).with_context(|| format!("cannot write {}", file.display()))
            })
        }
        Command::Import { archive, path } => {
            let history = History::at(&path)?;
            interruptible(move || {
                import(&history, &archive)
                    .with_context(|| format!("cannot import {}", archive.display()))
            })
        }
    }
}

/// The thread that does `work` has too small a stack for reading a deep record.
fn interruptible(work: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
    transfer::interruptible(async { tokio::task::spawn_blocking(work).await? })
}

fn pack(run: &Run, file: &Path) -> Result<()> {
    let write = |out: &File| match file.extension() {
        Some(extension) if extension.eq_ignore_ascii_case("zip") => {
            archive::write_zip(run, BufWriter::new(out))
        }
        _ => archive::write_tgz(run, out),
    };
    ensure!(
        !dunce::canonicalize(directory_of(file))?.starts_with(dunce::canonicalize(&run.directory)?),
        "it would lie in the run that it holds"
    );
    output::replace_file(file, write)?;
    let done = format!("packed {} into {}", run.record.id, file.display());
    // The archive may have gone to /dev/stdout.
    if !file.symlink_metadata()?.is_file() {
        output::say(&done);
        return Ok(());
    }
    output::print(&format!("{done}\n"))
}

fn import(history: &History, archive: &Path) -> Result<()> {
    ensure!(!archive.metadata()?.is_dir(), "it is a folder, not a .tgz or .zip");
    let runs = Staging::new(history)?.import(archive)?;
    ensure!(!runs.is_empty(), "it holds no run: there is no run.yaml in it");
    transfer::print_imported(&runs)
}
