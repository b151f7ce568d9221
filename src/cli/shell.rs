//! `testfile shell`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::container::Kind;
use crate::run::{RunOptions, shell};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The test's path, or an end of it that only one test has, such as its name
    #[arg(value_name = "TEST")]
    test: String,
    /// A Testfile, or a folder that holds one
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Run this in place of a shell; a single argument is shell code
    #[arg(last = true)]
    command: Vec<String>,
    /// Also show the output of services and the runner's own notes
    #[arg(short, long)]
    verbose: bool,
    /// Pass on the variables with this name; `*` is a wildcard
    #[arg(long, value_name = "PATTERN", value_parser = super::forward_env::PatternParser)]
    forward_env: Vec<String>,
    /// Override a value of the Testfile, such as `env.MODE=fast`
    #[arg(short, long, value_name = "PATH=VALUE")]
    config: Vec<String>,
    /// The container engine [default: TESTFILE_ENGINE, else the first that answers; Kubernetes only in a pod]
    #[arg(long, value_name = "NAME", ignore_case = true)]
    engine: Option<Kind>,
}

pub fn run(args: Args) -> Result<ExitCode> {
    let Args { test, path, command, verbose, forward_env, config, engine } = args;
    let options =
        RunOptions { path, verbose, forward_env, config, engine, ..RunOptions::default() };
    shell::open_shell(&options, &test, &command)
}
