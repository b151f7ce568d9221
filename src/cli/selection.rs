//! The selection flags that `start`, `inspect` and `doctor` share.

use std::path::PathBuf;

use crate::model::record::ShardIndex;
use crate::plan::filter::Filters;
use crate::run::select::SelectionOptions;

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct FilterArgs {
    /// Keep tests by a part of their path, by tag, or by KEY:VALUE of a matrix
    #[arg(short = 'f', long = "filter", value_name = "VALUE")]
    any: Vec<String>,
    /// Keep tests whose path contains the text, in any letter case
    #[arg(short = 'n', long = "filter-name", value_name = "TEXT")]
    names: Vec<String>,
    /// Keep tests that have or inherit one of the tags
    #[arg(short = 't', long = "filter-tags", value_name = "A,B")]
    tags: Vec<String>,
    /// Of the matrices with that key, keep only the instances with that value
    #[arg(short = 'm', long = "filter-matrix", value_name = "KEY:VALUE")]
    matrix: Vec<String>,
    /// Keep exactly this test and what is below it, without prerequisites
    #[arg(long, value_name = "TEST_PATH", allow_hyphen_values = true)]
    only: Vec<String>,
    /// Give each `split` test that has this file only the named files; other tests are unaffected
    #[arg(long = "file", value_name = "PATH")]
    files: Vec<String>,
}

impl FilterArgs {
    pub fn to_filters(&self) -> Filters {
        let Self { any, names, tags, matrix, only, files } = self.clone();
        Filters { any, names, tags, matrix, only, files }
    }
}

#[derive(Clone, Debug, clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct SelectionArgs {
    #[command(flatten)]
    filters: FilterArgs,
    /// Keep the tests whose newest result is a failure, blocked and new ones, and their prerequisites
    #[arg(long)]
    failed: bool,
    /// Keep the tests that the changes in git can affect, and their prerequisites
    #[arg(long)]
    changed: bool,
    /// Like --changed, against this branch or commit
    #[arg(long, value_name = "REF")]
    changed_since: Option<String>,
    /// Keep part I of N of the selected tests, with their prerequisites
    #[arg(long, value_name = "I/N")]
    shard: Option<ShardIndex>,
    /// Balance the shards by these durations: a file from `testfile timings`, or a run
    #[arg(long, value_name = "FILE")]
    timings: Option<PathBuf>,
}

impl SelectionArgs {
    pub fn to_options(&self) -> SelectionOptions {
        let Self { filters, failed, changed, changed_since, shard, timings } = self.clone();
        let filters = filters.to_filters();
        SelectionOptions {
            filters,
            failed,
            changed,
            changed_since,
            shard,
            timings,
            ..Default::default()
        }
    }
}
