//! What the commands that move runs share: interruption, progress and the report.

use std::pin::pin;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};

use crate::process::Interrupts;
use crate::remote::http::RetryPolicy;
use crate::remote::sync::{self, Observer, Outcome, RemoteArchiveInfo, Source};
use crate::store::archive::{self, Imported};
use crate::store::history::History;
use crate::text;
use crate::view::output;
use crate::view::text::table;

/// How long interrupted work has to clean up after itself.
const GRACE: Duration = Duration::from_secs(1);

pub const PATIENCE: RetryPolicy = RetryPolicy {
    announce: |wait| output::say(&format!("waiting {} for a rate limit", text::duration(wait))),
    ..RetryPolicy::silent(Duration::from_secs(300))
};

/// A signal ends the work as an error, so that it leaves no half-written files.
pub fn interruptible<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(async {
        let mut interrupts = Interrupts::listen().context("cannot listen for signals")?;
        let mut work = pin!(work);
        tokio::select! {
            result = &mut work => return result,
            _ = interrupts.next() => archive::interrupt(),
        }
        match tokio::time::timeout(GRACE, work).await {
            Ok(Ok(done)) => Ok(done),
            _ => bail!("interrupted"),
        }
    });
    // Deleting what was unpacked takes its time, but a read from a stalled pipe never ends.
    runtime.shutdown_timeout(5 * GRACE);
    result
}

pub fn print_imported(runs: &[Imported]) -> Result<()> {
    let line = |run: &Imported| match run.is_new {
        true => format!("imported {}\n", run.id),
        false => format!("skipped {}: already in the history\n", run.id),
    };
    output::print(&runs.iter().map(line).collect::<String>())
}

/// Fails if any archive did, after trying them all.
pub async fn sync(history: &History, sources: &[impl Source]) -> Result<()> {
    let style = ProgressStyle::with_template("{msg} archives, {bytes} at {bytes_per_sec}")?;
    let report = Report {
        bar: ProgressBar::no_length()
            .with_style(style)
            .with_message(format!("0/{}", sources.len())),
        archives: sources.len(),
        tally: Mutex::default(),
    };
    let result = sync::sync(history, sources, &report).await;
    report.bar.finish_and_clear();
    let TransferCounts { imported, skipped, failed, .. } = report.tally.into_inner()?;
    output::print(&format!("{} imported, {skipped} skipped\n", text::count(imported, "run")))?;
    result?;
    ensure!(
        failed == 0,
        "{failed} of {} could not be imported",
        text::count(sources.len(), "archive")
    );
    Ok(())
}

struct Report {
    bar: ProgressBar,
    archives: usize,
    tally: Mutex<TransferCounts>,
}

#[derive(Default)]
struct TransferCounts {
    finished: usize,
    failed: usize,
    imported: usize,
    skipped: usize,
}

impl Observer for Report {
    fn received(&self, bytes: usize) {
        self.bar.inc(bytes as u64);
    }

    fn finished(&self, offer: &RemoteArchiveInfo, outcome: Outcome) {
        let Ok(mut tally) = self.tally.lock() else { return };
        let name = text::one_line(&offer.name);
        self.bar.suspend(|| match outcome {
            Outcome::Runs(runs) if runs.is_empty() => output::say(&format!("{name} holds no run")),
            Outcome::Runs(runs) => {
                let new = runs.iter().filter(|run| run.is_new).count();
                tally.imported += new;
                tally.skipped += runs.len() - new;
                // A stdout that cannot be written is reported with the totals.
                let _ = print_imported(&runs);
            }
            Outcome::Expired => output::say(&format!("{name} has expired")),
            Outcome::Failed(error) => {
                tally.failed += 1;
                output::report_error(&error.context(format!("cannot import {name}")));
            }
        });
        tally.finished += 1;
        self.bar.set_message(format!("{}/{}", tally.finished, self.archives));
    }
}

/// Columns as wide as their widest cell, under a heading; a note if there are no rows.
pub fn print_table<const N: usize>(
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Result<()> {
    let mut lines = vec![heading.map(str::to_owned)];
    lines.extend(rows.map(|row| row.map(|cell| text::one_line(&cell).into_owned())));
    if lines.len() == 1 {
        output::say("no artifacts found");
        return Ok(());
    }
    output::print(&table(&lines, &[]))
}
