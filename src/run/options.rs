//! Everything that describes one run. `start`, `ci`, `shell` and a worker each build one.

use std::fs;
use std::io::Write;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::execution::CiRunOptions;
use super::load::LoadedSuite;
use super::output_file::{OutputKind, ensure_replaceable};
use super::select::SelectionOptions;
use crate::container::Kind;
use crate::export::Reporter;
use crate::model::record::{Ci, Pairs};
use crate::store::run::Run;
use crate::view::console::display::Layout;
use crate::view::output;

/// The fields mirror the flags of `start`. The serialized form is what a worker receives, so the
/// skipped fields are those that only the coordinator acts on.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunOptions {
    /// A Testfile, or a directory that holds one.
    pub path: PathBuf,
    pub verbose: bool,
    pub fail_fast: bool,
    pub max_parallel: Option<NonZeroUsize>,
    pub no_cache: bool,
    pub forward_env: Vec<String>,
    pub config: Vec<String>,
    pub variants: Pairs,
    pub labels: Pairs,
    pub cdevents: Option<String>,
    pub json_stream: bool,
    #[serde(skip)]
    pub engine: Option<Kind>,
    #[serde(skip)]
    pub subject: Option<String>,
    #[serde(skip)]
    pub reporter: Option<Reporter>,
    #[serde(skip)]
    pub output: Option<PathBuf>,
    #[serde(skip)]
    pub selection: SelectionOptions,
    #[serde(skip)]
    pub workers: Option<WorkerPool>,
    /// What a CI provider knows about this job.
    #[serde(skip)]
    pub ci: Option<Ci>,
    #[serde(skip)]
    pub hosting: CiRunOptions,
}

#[derive(Clone, Debug)]
pub struct WorkerPool {
    pub size: u32,
    pub image: String,
}

impl RunOptions {
    pub fn load(&self) -> Result<LoadedSuite> {
        let mut loaded = LoadedSuite::from(&self.path, &self.config)?;
        loaded.host.forward.clone_from(&self.forward_env);
        loaded.set_subject(self.subject.as_deref(), loaded.suite.clone().project_directory())?;
        Ok(loaded)
    }

    pub fn report_file(&self) -> Option<&Path> {
        self.output.as_deref().filter(|file| file.as_os_str() != "-")
    }

    pub fn ensure_report_is_replaceable(&self) -> Result<()> {
        let Some((file, reporter)) = self.report_file().zip(self.reporter) else { return Ok(()) };
        ensure_replaceable(file, OutputKind::Report(reporter))
    }

    pub fn layout(&self) -> Result<Layout> {
        let reports_to_stdout = self.reporter.is_some() && self.report_file().is_none();
        ensure!(
            !(reports_to_stdout && self.json_stream),
            "--json-stream and --reporter both want stdout; give --output FILE"
        );
        Ok(match (self.json_stream, reports_to_stdout) {
            (true, _) => Layout::JsonStream,
            (_, true) => Layout::ConsoleOnStderr,
            _ => Layout::Console,
        })
    }

    /// Writes the report, and gives the exit code.
    pub fn conclude(&self, run: &Run, loaded: &LoadedSuite) -> ExitCode {
        let mut exit_code = run.record.exit_code;
        if let Err(error) = self.write_report(run, loaded.suite.document.name.as_deref()) {
            output::report_error(&error);
            exit_code = exit_code.max(1);
        }
        ExitCode::from(exit_code as u8)
    }

    pub fn write_report(&self, run: &Run, suite_name: Option<&str>) -> Result<()> {
        let Some(reporter) = self.reporter else { return Ok(()) };
        // Checked before the run too, but a test may have created the file since.
        self.ensure_report_is_replaceable()?;
        let write = |mut out: &mut dyn Write| match reporter {
            Reporter::Junit => Ok(run.write_junit(suite_name, &mut out)?),
            Reporter::Json => {
                serde_json::to_writer_pretty(&mut out, &run.record)?;
                Ok(out.write_all(b"\n")?)
            }
        };
        let save = || match self.report_file() {
            Some(file) => {
                fs::create_dir_all(file.parent().unwrap_or(file))?;
                output::stream_to_file(file, write)
            }
            None => output::stream_to_stdout(write)?,
        };
        let place = self.report_file().unwrap_or("stdout".as_ref());
        save().with_context(|| format!("cannot write the report to {}", place.display()))
    }
}
