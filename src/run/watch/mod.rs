//! `testfile start --watch`: runs, waits for a change, and runs again.

mod change_classifier;
mod events;
mod rules;
mod tree;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use change_classifier::ChangeClassifier;
use tokio::sync::Notify;
use tree::Tree;

use super::RunOptions;
use super::load::LoadedSuite;
use crate::document::{self, LoadError};
use crate::fs::glob;
use crate::process::{Interrupts, Terminal};
use crate::terminal::std_stream::StdStream;
use crate::terminal::style::{ACTIVE, DIM};
use crate::text;
use crate::view::output;

/// How long after a run its outputs may still be written to, as by a `tee` behind this command.
const POST_RUN_WINDOW: Duration = Duration::from_millis(500);
const MAX_NAMED: usize = 3;

struct Watch {
    tree: Tree,
    blame: ChangeClassifier,
    /// Only with a terminal.
    enter_key: Option<Arc<Notify>>,
}

pub fn run(
    options: &RunOptions,
    run_once: fn(&RunOptions, &LoadedSuite) -> Result<ExitCode>,
) -> Result<ExitCode> {
    let testfile = document::locate(&options.path)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // This also hears the signals that come during a run, which has a runtime of its own.
    let mut interrupts =
        runtime.block_on(async { Interrupts::listen() }).context("cannot listen for signals")?;
    let mut watch = Watch {
        tree: Tree::watch(&testfile, options.report_file())?,
        blame: ChangeClassifier::default(),
        enter_key: Terminal::ours().map(|_| listen_for_enter()),
    };
    let mut is_first = true;
    loop {
        let result = options.load().and_then(|loaded| {
            watch.tree.follow(&loaded);
            run_once(options, &loaded)
        });
        let exit_code = match result {
            Ok(code) => code,
            // No edit of a file mends a wrong flag.
            Err(error) if is_first && !error.is::<LoadError>() => return Err(error),
            Err(error) => {
                output::report_error(&error);
                let broken = error.downcast_ref().and_then(LoadError::file);
                broken.into_iter().for_each(|file| watch.tree.add_definition(file));
                ExitCode::FAILURE
            }
        };
        is_first = false;
        let cause = runtime.block_on(async {
            tokio::select! {
                biased;
                _ = interrupts.next() => None,
                cause = watch.next_cause() => Some(cause),
            }
        });
        let Some(cause) = cause else { return Ok(exit_code) };
        say(ACTIVE, &format!("── {} ──", cause?));
    }
}

impl Watch {
    /// Returns when there is a reason to run again, and gives it.
    async fn next_cause(&mut self) -> Result<String> {
        let written = self.tree.changes_so_far().await?;
        let verdict = self.blame.after_run(written, &self.tree);
        if !verdict.outputs.is_empty() {
            let names = self.names(&verdict.outputs);
            say(DIM, &format!("{names} changed in run after run: taken as the tests' own output"));
        }
        if !verdict.edits.is_empty() {
            return Ok(format!("{} changed during the run", self.names(&verdict.edits)));
        }
        let again = if self.enter_key.is_some() { "Enter runs again, " } else { "" };
        say(DIM, &format!("Waiting for changes ({again}Ctrl+C quits)"));
        let since = Instant::now();
        loop {
            let pressed = async {
                self.enter_key.as_ref()?.notified().await;
                Some(())
            };
            let mut changes = tokio::select! {
                changes = self.tree.next_changes() => changes?,
                Some(()) = pressed => return Ok("running again".to_owned()),
            };
            if since.elapsed() < POST_RUN_WINDOW {
                changes.retain(|file| !self.blame.is_output(file));
            }
            if !changes.is_empty() {
                self.blame.while_idle(&changes);
                return Ok(format!("{} changed", self.names(&changes)));
            }
        }
    }

    fn names(&self, files: &BTreeSet<PathBuf>) -> String {
        let name = |file: &Path| text::to_slash_path(&glob::relative(self.tree.root(), file));
        let named: Vec<_> = files.iter().take(MAX_NAMED).map(|file| name(file)).collect();
        let rest = match files.len() - named.len() {
            0 => String::new(),
            more => format!(" and {more} more"),
        };
        text::one_line(&(named.join(", ") + &rest)).into_owned()
    }
}

fn say(style: anstyle::Style, text: &str) {
    output::say(&format!("\n{}", StdStream::stderr().palette().paint(style, text)));
}

fn listen_for_enter() -> Arc<Notify> {
    let pressed = Arc::new(Notify::new());
    let teller = pressed.clone();
    std::thread::spawn(move || {
        io::stdin().lines().map_while(Result::ok).for_each(|_| teller.notify_one());
    });
    pressed
}
