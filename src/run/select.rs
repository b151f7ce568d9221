//! Applies filters, `--failed`, `--changed` and `--shard`, in that order.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};

use super::load::LoadedSuite;
use crate::analysis::rerun;
use crate::analysis::timings::of_run;
use crate::git::Changes;
use crate::model::record::ShardIndex;
use crate::plan::dependency_graph::find_omitted_prerequisite;
use crate::plan::filter::Filters;
use crate::plan::selection::Selection;
use crate::plan::suite::Suite;
use crate::plan::timings::Timings;
use crate::plan::{changed, failed, shard, split};
use crate::store::history::History;
use crate::store::revision::WorkTree;
use crate::store::run::{RECORD_FILE, Run};
use crate::text;
use crate::view::output;

const MAX_TIMINGS_MIB: u64 = 64;

#[derive(Clone, Debug, Default)]
pub struct SelectionOptions {
    pub filters: Filters,
    pub failed: bool,
    pub changed: bool,
    /// Implies `changed`.
    pub changed_since: Option<String>,
    pub shard: Option<ShardIndex>,
    /// A timings file, a run's directory or record, or a run id.
    pub timings: Option<PathBuf>,
    /// Read once, so that `--watch` keeps to the same tests after they have passed.
    pub settled_units: OnceLock<HashSet<failed::Unit>>,
    /// In CI, the branch under test, or empty if unknown. There the base branch runs everything.
    pub ci_branch: Option<String>,
}

impl SelectionOptions {
    pub fn select(&self, loaded: &LoadedSuite) -> Result<Selection> {
        let (mut selection, timings) = self.choose(loaded)?;
        deal(&mut selection, &loaded.suite, self.shard, &timings);
        Ok(selection)
    }

    /// What all shards together run, and the timings to divide it by.
    pub fn choose(&self, loaded: &LoadedSuite) -> Result<(Selection, Timings)> {
        let suite = &loaded.suite;
        let mut selection = self.filters.select(suite)?;
        self.filters.describe_unmatched_values(suite).iter().for_each(|line| output::warn(line));
        if selection.is_narrowed
            && self.filters.only.is_empty()
            && let Some(id) = find_omitted_prerequisite(suite, &selection)
        {
            let path = text::one_line(&suite[id].path);
            output::say(&format!("note: the filters omit the earlier step {path}"));
        }
        selection.files = split::find(suite, &loaded.host, &selection)?;
        selection.matched_files = selection.files.clone();
        self.filters.select_files(&mut selection, suite)?;
        if self.failed {
            let settled = match self.settled_units.get() {
                Some(settled) => settled,
                None => {
                    let settled = find_settled_units(&selection, suite)?;
                    self.settled_units.get_or_init(|| settled)
                }
            };
            step(&mut selection, "none of these tests is failing or new", |selection| {
                failed::narrow(selection, suite, settled)
            });
        }
        if self.changed || self.changed_since.is_some() {
            let changes = Changes::since(suite.project_directory(), self.changed_since.as_deref())?;
            let base = &changes.base_ref;
            if self.ci_branch.as_ref().is_some_and(|branch| changes.is_base_branch(branch)) {
                output::say(&format!("this commit is on {base}, so `changed` omits no test"));
            } else {
                let why = format!("no test is affected by the changes since {base}");
                step(&mut selection, &why, |selection| {
                    changed::narrow(selection, suite, &loaded.host, &changes)
                });
            }
        }
        let timings = match &self.timings {
            Some(source) => read_timings(source, &History::at(&suite.file)?)?,
            None => Timings::default(),
        };
        Ok((selection, timings))
    }
}

fn find_settled_units(selection: &Selection, suite: &Suite) -> Result<HashSet<failed::Unit>> {
    let history = History::at(&suite.file)?;
    // A pass on another branch says little about this one, so those runs come last.
    let branch = WorkTree::discover(suite.project_directory()).and_then(|tree| tree.head.branch);
    let is_of_branch = |run: &Run| {
        let recorded = run.record.git.as_ref().and_then(|git| git.branch.as_ref());
        recorded.zip(branch.as_ref()).is_none_or(|(a, b)| a == b)
    };
    let others = history.open_newest_first()?.filter(|run| !is_of_branch(run));
    let runs = history.open_newest_first()?.filter(is_of_branch);
    let mut runs = runs.chain(others).peekable();
    runs.peek().ok_or_else(|| history.empty_error()).context("--failed needs an earlier run")?;
    Ok(rerun::find_settled_units(failed::list_units(selection, suite), runs))
}

/// Keeps one shard of what was chosen, if any is named, and hands out the files of each `split`.
pub fn deal(
    selection: &mut Selection,
    suite: &Suite,
    shard: Option<ShardIndex>,
    timings: &Timings,
) {
    if let Some(position) = shard {
        let why = format!("no test is left for shard {position}");
        step(selection, &why, |selection| shard::narrow(selection, suite, position, timings));
    }
    split::fill_parts(selection, suite, timings);
}

fn step(selection: &mut Selection, why_empty: &str, narrow: impl Fn(&mut Selection)) {
    let had_tests = !selection.is_empty();
    narrow(selection);
    if had_tests && selection.is_empty() {
        output::say(&format!("nothing to run: {why_empty}"));
    }
}

/// `source` is a timings file, a run's folder or record, or the id of a run in `history`.
fn read_timings(source: &Path, history: &History) -> Result<Timings> {
    let of_run = |run: Run| of_run(&run);
    let read = || {
        if source.is_dir() {
            Run::open(source).map(of_run)
        } else if source.ends_with(RECORD_FILE) {
            Run::open(source.parent().unwrap_or(source)).map(of_run)
        } else if source.exists() {
            Ok(serde_json::from_str(&text::read_file(source, MAX_TIMINGS_MIB)?)?)
        } else {
            let run = history.find(Some(&source.to_string_lossy()));
            run.map(of_run).context("there is no such file")
        }
    };
    read().with_context(|| format!("cannot read the timings in {}", source.display()))
}
