//! The command line: a file per command, and the one place that turns errors into exit codes.

mod archive;
mod attest;
mod changes;
mod choices;
mod ci;
mod ci_flags;
mod clean;
mod completion;
mod diff;
mod doctor;
mod explain;
pub mod forward_env;
mod github;
mod gitlab;
mod init;
pub mod inspect;
mod inspect_run;
mod json_flag;
mod mcp;
mod merge;
mod output_check;
mod prune;
mod reference;
mod report;
mod repro;
mod runs;
mod s3;
mod schema;
mod selection;
mod serve;
mod shell;
pub mod start;
mod tags;
pub mod timings;
mod transfer;
mod tui;
mod validate;
mod verify;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::run::execution::GUARD_COMMAND;
use crate::run::workers;
use crate::store::history::History;
use crate::view::output;
use crate::{STACK_BYTES, container, net, process};

/// Runs a project's tests from a Testfile, and records the result.
///
/// Without a command, the arguments belong to `start`.
#[derive(Parser)]
#[command(
    name = "testfile",
    bin_name = "testfile",
    version,
    propagate_version = true,
    args_override_self = true,
    max_term_width = 100
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

// Only the flags of the command in use are built. A doc comment on its `Args` would replace the one here.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run the tests
    Start(Box<start::Args>),
    /// Show the tests that a selection holds; `inspect run` shows a recorded run
    Inspect(Box<inspect::Args>),
    /// Open a shell, or run a command, with a test's services and environment
    Shell(shell::Args),
    /// Write a Testfile from what the project already has
    Init(init::Args),
    /// Check a Testfile without running anything
    Validate(validate::Args),
    /// Check that this machine can run the tests
    Doctor(doctor::Args),
    /// Be a whole CI job: check, run, and publish what the CI system can show
    Ci(ci::Args),
    /// List the tags of a suite
    Tags(tags::Args),
    /// Show the files that `--changed` goes by
    Changes(changes::Args),
    /// Make one run of several shards or variants, and fail if any is missing
    Merge(merge::Args),
    /// Write how long each test takes, for `--timings`
    Timings(timings::Args),
    /// List the recorded runs, or the flaky tests
    Runs(runs::Args),
    /// Say why a run failed, as Markdown
    Explain(explain::Args),
    /// Show what changed between two runs
    Diff(diff::Args),
    /// Show how to run a recorded test again
    Repro(repro::Args),
    /// Browse the recorded runs in the terminal
    Tui(tui::Args),
    /// Let an agent read the recorded runs, as an MCP server on stdio
    Mcp(mcp::Args),
    /// Show the recorded runs in a browser, and answer REST requests about them
    Serve(serve::Args),
    /// Write a run as one self-contained web page
    Report(report::Args),
    /// Delete recorded runs by age, count or label
    Prune(prune::Args),
    /// Pack a run into a file, or import one
    #[command(subcommand)]
    Archive(archive::Command),
    /// Share runs through an S3 bucket
    #[command(subcommand)]
    S3(s3::Command),
    /// Fetch runs from GitHub Actions
    #[command(subcommand)]
    Github(github::Command),
    /// Fetch runs from GitLab CI
    #[command(subcommand)]
    Gitlab(gitlab::Command),
    /// Remove the containers and pods that dead runs left behind
    Clean(clean::Args),
    /// Write a run as an in-toto test result, signed or to be signed
    Attest(attest::Args),
    /// Check a signed test result, as the gate of a release
    Verify(verify::Args),
    /// Print the JSON Schema of a Testfile, for editors
    Schema,
    /// Print the script that completes commands, test paths and tags in a shell
    Completion(completion::Args),
    /// Answers the script of `completion`
    #[command(name = completion::QUERY_COMMAND, hide = true)]
    Complete(completion::Query),
    /// Prints the manual's page of commands and flags
    #[command(name = "__reference", hide = true)]
    Reference,
    /// Runs a command in a pod, for the runner at the other end of stdin
    #[command(name = crate::agent::AGENT_COMMAND, hide = true)]
    Agent { runner: String },
    /// Runs one worker's shard, as this file says
    #[command(name = crate::workers::SHARD_COMMAND, hide = true)]
    Shard { assignment: PathBuf, position: crate::model::record::ShardIndex },
    /// Waits beside a run, and removes its containers if the runner is killed
    #[command(name = container::GUARD_COMMAND, hide = true)]
    GuardContainers { token: String },
    /// Waits beside a run, and cleans up if the runner is killed
    #[command(name = GUARD_COMMAND, hide = true)]
    Guard { history: PathBuf, id: String, spare: Option<PathBuf> },
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        let done = |result: Result<()>| result.map(|()| ExitCode::SUCCESS);
        match self {
            Self::Start(args) => start::run(*args),
            Self::Init(args) => done(init::run(&args)),
            Self::Inspect(args) => done(inspect::run(&args)),
            Self::Shell(args) => shell::run(args),
            Self::Validate(args) => validate::run(&args),
            Self::Doctor(args) => doctor::run(&args),
            Self::Ci(args) => Ok(ci::run(&args)),
            Self::Tags(args) => done(tags::run(&args)),
            Self::Changes(args) => done(changes::run(&args)),
            Self::Merge(args) => merge::run(&args),
            Self::Timings(args) => done(timings::run(&args)),
            Self::Runs(args) => done(runs::run(&args)),
            Self::Explain(args) => done(explain::run(&args)),
            Self::Diff(args) => done(diff::run(&args)),
            Self::Repro(args) => done(repro::run(&args)),
            Self::Tui(args) => done(tui::run(&args)),
            Self::Mcp(args) => done(mcp::run(&args)),
            Self::Serve(args) => done(serve::run(&args)),
            Self::Report(args) => done(report::run(&args)),
            Self::Prune(args) => done(prune::run(&args)),
            Self::Archive(command) => done(archive::run(command)),
            Self::S3(command) => done(transfer::interruptible(s3::run(command))),
            Self::Github(command) => done(transfer::interruptible(github::run(command))),
            Self::Gitlab(command) => done(transfer::interruptible(gitlab::run(command))),
            Self::Clean(args) => clean::run(&args),
            Self::Agent { runner } => {
                done(crate::agent::serve(&runner).map_err(anyhow::Error::msg))
            }
            Self::Shard { assignment, position } => workers::run_shard(&assignment, position),
            Self::GuardContainers { token } => {
                container::guard(&token);
                Ok(ExitCode::SUCCESS)
            }
            Self::Attest(args) => done(attest::run(&args)),
            Self::Verify(args) => done(verify::run(&args)),
            Self::Schema => done(schema::run()),
            Self::Completion(args) => done(completion::run(&args)),
            Self::Complete(query) => done(completion::answer(&query, Cli::command())),
            Self::Reference => done(output::print(&reference::page(Cli::command()))),
            Self::Guard { history, id, spare } => {
                if let Some(spare) = spare {
                    let _ = std::fs::remove_dir_all(spare.join(&id));
                    let _ = std::fs::remove_dir(spare);
                }
                History { directory: history }.recover(&id, true);
                Ok(ExitCode::SUCCESS)
            }
        }
    }
}

pub fn main() -> ExitCode {
    // Before all else: nearly every guardian is dismissed unused, so its start should cost little.
    if std::env::args_os().nth(1).is_some_and(|first| first == GUARD_COMMAND) {
        process::guard();
    }
    net::prepare_resolver();
    let roomy = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(run);
    let result = roomy.map_or_else(
        |error| Err(error.into()),
        |thread| thread.join().unwrap_or(Ok(ExitCode::FAILURE)),
    );
    result.unwrap_or_else(|error| {
        output::report_error(&error);
        ExitCode::FAILURE
    })
}

fn run() -> Result<ExitCode> {
    let arguments = with_default_command(std::env::args_os().collect());
    match Cli::command().try_get_matches_from(arguments) {
        Ok(mut matches) => {
            output_check::check_arguments(&matches)?;
            Cli::from_arg_matches_mut(&mut matches)?.command.run()
        }
        Err(error) if error.kind() == ErrorKind::DisplayVersion => {
            output::print(concat!(env!("CARGO_PKG_VERSION"), "\n")).map(|()| ExitCode::SUCCESS)
        }
        Err(error) => {
            let _ = error.print();
            Ok(if error.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
        }
    }
}

fn with_default_command(mut arguments: Vec<OsString>) -> Vec<OsString> {
    let first = arguments.get(1).and_then(|first| first.to_str());
    if !first.is_some_and(|first| {
        Command::has_subcommand(first) || ["help", "-h", "--help"].contains(&first)
    }) {
        arguments.insert(arguments.len().min(1), "start".into());
    }
    arguments
}
