//! `testfile prune`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::analysis::catalog::{Catalog, Summary};
use crate::analysis::filter::has_label;
use crate::model::record::Time;
use crate::store::history::History;
use crate::store::retention::empty_trash;
use crate::text;
use crate::view::output;

// Given together, the conditions must all hold. Runs in progress always stay.
#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(group(clap::ArgGroup::new("which").required(true).multiple(true)))]
pub struct Args {
    /// The project's folder, or its Testfile
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Only runs that started longer ago than this, such as 12h, 30d or 8w
    #[arg(long, value_name = "AGE", value_parser = parse_age, group = "which")]
    older_than: Option<Duration>,
    /// Spare the newest N runs; with --label, the newest N of those
    #[arg(long, value_name = "N", group = "which")]
    keep: Option<usize>,
    /// Only runs with this label; if repeated, with all of them
    #[arg(short, long, value_name = "KEY[=VALUE]", group = "which")]
    label: Vec<String>,
    /// List the runs, and delete nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let mut catalog = Catalog::open(&History::at(&args.path)?)?;
    for cause in &catalog.unreadable {
        output::warn(&format!("{cause}; it stays"));
    }
    let history = &catalog.history;
    let now = Time::now();
    let is_old = |run: &Summary| {
        args.older_than.is_none_or(|age| Duration::from_millis(now.ms_since(run.started_at)) > age)
    };
    let doomed = (catalog.runs.iter())
        .filter(|run| args.label.iter().all(|label| has_label(&run.labels, label)))
        .skip(args.keep.unwrap_or(0))
        .filter(|run| is_old(run));
    let verb = if args.dry_run { "would delete" } else { "deleted" };
    let (mut deleted, mut failed) = (0, 0);
    for run in doomed {
        let deletion = if args.dry_run { Ok(()) } else { history.delete(&run.id) };
        match deletion
            .with_context(|| format!("cannot delete {}", history.run_directory(&run.id).display()))
        {
            Ok(()) => {
                deleted += 1;
                output::print(&format!("{verb} {}\n", text::one_line(&run.id)))?;
            }
            Err(error) => {
                failed += 1;
                output::report_error(&error);
            }
        }
    }
    if !args.dry_run {
        empty_trash(history);
    }
    output::print(&format!("{verb} {deleted} of {}\n", text::count(catalog.runs.len(), "run")))?;
    // So that the index forgets them too.
    catalog.refresh()?;
    ensure!(failed == 0, "{} could not be deleted", text::count(failed, "run"));
    Ok(())
}

/// There is no `m`: someone who meant months would lose all but the last minutes.
pub fn parse_age(text: &str) -> Result<Duration, &'static str> {
    let text = text.trim().to_lowercase();
    let in_unit = |(unit, hours): (char, u64)| {
        let number: u32 = text.strip_suffix(unit)?.trim_end().parse().ok()?;
        Some(Duration::from_hours(u64::from(number) * hours))
    };
    let age = [('h', 1), ('d', 24), ('w', 7 * 24)].into_iter().find_map(in_unit);
    age.ok_or("expected a whole number of hours, days or weeks, such as 12h, 30d or 8w")
}
