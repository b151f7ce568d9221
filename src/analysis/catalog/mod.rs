//! The whole history at a glance: a summary of each run, and each test's result in it.
//!
//! It is kept in an index. A run is read again unless the stamp of its `run.yaml` is unchanged.

mod baseline;
mod records;
mod store;
mod summary;

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, bail};
use indexmap::IndexSet;

use super::filter::RunFilter;
use crate::fs::file_stat::FileStat;
use crate::store::history::History;
use crate::store::journal::JOURNAL_FILE;
use crate::store::run::Run;
use crate::text;
pub use summary::{Outcome, Subject, Summary, Variants, sample_variants};

pub struct Catalog {
    pub history: History,
    /// Newest first.
    pub runs: Vec<Summary>,
    /// The ids of runs in progress, newest first; `journal::read` gives each so far.
    pub running: Vec<String>,
    /// A line for each run that was skipped, with the cause.
    pub unreadable: Vec<String>,
    subjects: Vec<Subject>,
}

impl Catalog {
    pub fn open(history: &History) -> Result<Self> {
        let (subjects, runs) = store::load(history).unwrap_or_default();
        let (running, unreadable) = Default::default();
        let mut catalog = Self { history: history.clone(), runs, running, unreadable, subjects };
        catalog.refresh()?;
        Ok(catalog)
    }

    /// Catches up with the disk, for a `stat` per run. False if no finished run has changed.
    pub fn refresh(&mut self) -> Result<bool> {
        let stamped = |id: String| (id.clone(), self.history.stamp(&id));
        let mut unread: HashMap<_, _> = self.history.ids()?.into_iter().map(stamped).collect();
        let known = self.runs.len();
        self.runs.retain(|run| {
            let is_current = run.stamp.is_some() && unread.get(&run.id) == Some(&run.stamp);
            is_current && unread.remove(&run.id).is_some()
        });
        let kept = self.runs.len();
        (self.running, self.unreadable) = Default::default();
        if kept < known {
            self.forget_unused_subjects();
        }
        if !unread.is_empty() {
            self.read(&unread)?;
        }
        let has_changed = kept < known || kept < self.runs.len();
        if has_changed {
            self.runs.sort_by(|a, b| (b.started_at, &b.id).cmp(&(a.started_at, &a.id)));
            // Where nothing can be written, views are merely slower.
            let _ = store::save(&self.history, &self.subjects, &self.runs);
            let ids: HashSet<_> = self.runs.iter().map(|run| run.id.as_str()).collect();
            self.history.index().evict_json_unless(|id| ids.contains(id));
        }
        Ok(has_changed)
    }

    fn read(&mut self, unread: &HashMap<String, Option<FileStat>>) -> Result<()> {
        let ids: Vec<_> = unread.keys().map(String::as_str).collect();
        let history = &self.history;
        let opened = history.read_each(&ids, |id| history.open(id))?;
        let mut subjects: IndexSet<_> = std::mem::take(&mut self.subjects).into_iter().collect();
        for (&id, run) in ids.iter().zip(opened) {
            match run {
                Ok(Some(run)) => {
                    self.runs.push(Summary::of(id, unread[id], &run.record, &mut subjects));
                }
                Ok(None) if history.run_directory(id).join(JOURNAL_FILE).exists() => {
                    self.running.push(id.to_owned());
                }
                Ok(None) => {}
                Err(error) => {
                    self.unreadable.push(text::one_line(&format!("{error:#}")).into_owned());
                }
            }
        }
        self.subjects = subjects.into_iter().collect();
        self.running.sort_by(|a, b| b.cmp(a));
        self.unreadable.sort();
        Ok(())
    }

    fn forget_unused_subjects(&mut self) {
        let old = std::mem::take(&mut self.subjects);
        let mut moved = vec![None; old.len()];
        for outcome in self.runs.iter_mut().flat_map(|run| &mut run.outcomes) {
            let from = outcome.subject as usize;
            outcome.subject = *moved[from].get_or_insert_with(|| {
                self.subjects.push(old[from].clone());
                self.subjects.len() as u32 - 1
            });
        }
    }

    /// For commands to which an empty history is an error.
    pub fn require_runs(&self) -> Result<()> {
        match (self.runs.is_empty(), self.unreadable.is_empty()) {
            (false, _) => Ok(()),
            (true, true) => Err(self.history.empty_error()),
            (true, false) => bail!("no run in {} can be read", self.history.directory.display()),
        }
    }

    /// Newest first.
    pub fn matching(&self, filter: &RunFilter) -> Vec<&Summary> {
        self.runs.iter().filter(|run| filter.admits(run)).collect()
    }

    pub fn all(&self) -> Vec<&Summary> {
        self.runs.iter().collect()
    }

    /// The whole record.
    pub fn load(&self, run: &Summary) -> Result<Run> {
        self.history.open(&run.id)?.with_context(|| format!("the run {} is gone", run.id))
    }

    /// The run with this id or prefix; without one, the latest.
    pub fn find(&self, name: Option<&str>) -> Result<Run> {
        let latest =
            self.runs.iter().max_by_key(|run| (run.merged_at.unwrap_or(run.started_at), &run.id));
        match (name, latest) {
            (None, Some(latest)) => self.load(latest),
            _ => self.history.find(name),
        }
    }

    /// What `Outcome::subject` counts in.
    pub fn subjects(&self) -> &[Subject] {
        &self.subjects
    }

    pub fn subject(&self, outcome: &Outcome) -> &Subject {
        &self.subjects[outcome.subject as usize]
    }
}
