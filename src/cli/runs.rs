//! `testfile runs`.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::json_flag::JsonFlag;
use crate::analysis::catalog::Catalog;
use crate::analysis::filter::RunFilter;
use crate::analysis::run_set::RunSet;
use crate::analysis::verdict::Samples;
use crate::store::history::History;
use crate::terminal::std_stream::StdStream;
use crate::view::output::{self};
use crate::view::text::runs;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The project's folder, or its Testfile
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Only runs that are passed, failed or aborted
    #[arg(long, value_name = "STATUS")]
    filter_status: Vec<String>,
    /// Only runs with this label
    #[arg(long, value_name = "KEY[=VALUE]")]
    filter_label: Vec<String>,
    /// Only runs with this variant, or with a leg that has it
    #[arg(long, value_name = "KEY=VALUE")]
    filter_variant: Vec<String>,
    /// List the tests and cases that are flaky or broken in these runs
    #[arg(long)]
    flaky: bool,
    /// With --flaky, go by only the newest N runs
    #[arg(long, value_name = "N")]
    last: Option<NonZeroUsize>,
    #[command(flatten)]
    json: JsonFlag,
}

pub fn run(args: &Args) -> Result<()> {
    let filter = RunFilter::parse(&args.filter_status, &args.filter_label, &args.filter_variant)?;
    let catalog = open_catalog(&args.path)?;
    let mut matching = RunSet::matching(&catalog, &filter);
    let palette = StdStream::stdout().palette();
    if args.flaky {
        matching.runs.truncate(args.last.map_or(usize::MAX, NonZeroUsize::get));
        let samples = Samples::of(&matching);
        return args.json.or_text(&samples.flaky(), |report| runs::flaky(report, palette));
    }
    if args.json.is_set() {
        return args.json.stream(|out| catalog.write_records(&matching.runs, out));
    }
    output::print(&runs::list(&matching.runs, catalog.runs.len(), palette))
}

/// Names the runs that cannot be read. An empty history is an error.
pub fn open_catalog(path: &Path) -> Result<Catalog> {
    let catalog = Catalog::open(&History::at(path)?)?;
    catalog.unreadable.iter().for_each(|cause| output::warn(cause));
    catalog.require_runs()?;
    Ok(catalog)
}
