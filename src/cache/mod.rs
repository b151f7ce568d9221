//! The result cache: a leaf is not executed again while everything that it depends on is unchanged.
//!
//! Each configuration of each test has one entry. Deleting any part of the cache loses nothing.
//! The methods of `ResultCache` that read files block.

mod bounded_directory;
mod configuration;
mod dependencies;
mod digest;
mod executions;
mod file_index;
mod snapshot;

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bounded_directory::BoundedDirectory;
use configuration::Configuration;
pub use dependencies::ImageIds;
use dependencies::{Dependencies, Difference, InputState};
use digest::{Digest, compute_digest};
use executions::{Execution, ExecutionLog};
use file_index::FileIndex;
pub use file_index::Generation;
use serde::{Deserialize, Serialize};
use snapshot::{FileState, FoundFile, list_differences};

use crate::fs::file_stat::{self, FileStat};
use crate::plan::dependency_graph::{DependencyGraph, Edges, find_preparation};
use crate::plan::input_set::{InputSet, ProjectRoots};
use crate::plan::preview::Level;
use crate::plan::scope::Host;
use crate::plan::selection::Selection;
use crate::plan::suite::{ROOT, Suite, TestId};
use crate::secrets::masker::Masker;
use crate::text;

#[derive(Clone, Copy, PartialEq)]
pub enum CacheMode {
    ReadWrite,
    /// Every lookup is a miss, and the entries are renewed.
    WriteOnly,
    /// Nothing will be executed.
    DryRun,
}

pub struct ResultCache {
    suite: Arc<Suite>,
    roots: ProjectRoots,
    directory: PathBuf,
    mode: CacheMode,
    files: FileIndex,
    executions: ExecutionLog,
    /// Per test: whether another test depends on it.
    is_prerequisite: Vec<bool>,
    /// Per test: whether a leaf with `inputs` depends on it.
    has_cacheable_dependent: Vec<bool>,
    /// Per test: a leaf without `inputs` that it depends on.
    undeclared_prerequisite: Vec<Option<TestId>>,
}

/// A leaf that has `inputs`, or whose execution the entry of another leaf depends on.
pub struct CacheQuery {
    id: TestId,
    configuration: Configuration,
    pub inputs: InputSet,
    workdir: PathBuf,
}

/// Identifies the entry of one configuration of a leaf.
pub struct EntryKey {
    pub id: TestId,
    configuration: Digest,
}

impl CacheQuery {
    pub fn get_entry_key(&self) -> EntryKey {
        EntryKey { id: self.id, configuration: self.configuration.digest }
    }
}

pub enum CacheLookup {
    Hit { reason: String, cases: String },
    Miss(Box<CacheMiss>),
}

/// A leaf that is about to be executed.
pub struct CacheMiss {
    /// `None` for a leaf without `inputs`.
    pub reason: Option<String>,
    /// For a leaf without `inputs`: it depends on the same state as in its last execution.
    pub repeats_last_execution: bool,
    pub query: CacheQuery,
    /// `None` if the leaf cannot be cached, as `reason` says.
    before: Option<InputState>,
    prerequisites: Vec<(String, Digest)>,
}

pub struct ExecutionResult {
    pub has_passed: bool,
    /// The names that `artifacts` matched, sorted.
    pub artifacts: Vec<String>,
    pub cases: String,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    configuration: Configuration,
    dependencies: Dependencies,
    artifacts: Vec<FileState>,
    cases: String,
}

fn get_test_key(suite: &Suite, id: TestId) -> Digest {
    compute_digest(&(suite.file.file_name(), &suite[id].path))
}

impl ResultCache {
    /// `None` if `suite` has no `inputs` and no other suite has left entries to invalidate.
    pub fn open(suite: &Arc<Suite>, directory: &Path, mode: CacheMode) -> Option<Self> {
        if !suite.leaves_below(ROOT).any(|id| suite[id].has_inputs()) && !directory.exists() {
            return None;
        }
        let whole_suite = Selection::whole(suite);
        let graph = DependencyGraph::new(suite, &whole_suite, Edges::All);
        let leaves: Vec<_> = whole_suite.leaves(suite).collect();
        let (cacheable, undeclared): (Vec<_>, Vec<_>) =
            leaves.iter().partition(|&&id| suite[id].has_inputs());
        let is_dry_run = mode == CacheMode::DryRun;
        Some(Self {
            roots: ProjectRoots::find(suite),
            files: FileIndex::new(directory.join("files")),
            executions: ExecutionLog::open(
                suite.clone(),
                &graph,
                directory.join("executions"),
                is_dry_run,
            ),
            is_prerequisite: find_preparation(suite, &whole_suite, &leaves),
            has_cacheable_dependent: graph.find_prerequisites(cacheable.into_iter()),
            undeclared_prerequisite: graph.find_dependents(undeclared.into_iter()),
            suite: suite.clone(),
            directory: directory.to_owned(),
            mode,
        })
    }

    /// To be called whenever a command has ended, since it may have written any file.
    pub fn invalidate_files(&self) {
        self.files.invalidate();
    }

    pub fn generation(&self) -> Generation {
        self.files.generation()
    }

    /// `None` if no entry can depend on the leaf `id`. `levels` go from it up to the document.
    pub fn build_query<'a>(
        &self,
        id: TestId,
        host: &Host,
        selection: &Selection,
        levels: &[&Level],
        random_ports: impl Iterator<Item = (&'a String, &'a u16)>,
    ) -> Result<Option<CacheQuery>, String> {
        let suite = &*self.suite;
        let is_tracked = suite[id].has_inputs() || self.has_cacheable_dependent[id];
        let Some(leaf) = suite[id].leaf().filter(|_| is_tracked) else { return Ok(None) };
        let split_files = selection.files.get(&id);
        Ok(Some(CacheQuery {
            id,
            configuration: Configuration::new(suite, host, leaf, split_files, levels, random_ports),
            inputs: InputSet::new(suite, &self.roots, id, levels)?,
            workdir: levels[0].scope.workdir.clone(),
        }))
    }

    /// For a leaf that is executed without a query; it may be cacheable on another branch.
    pub fn forget_execution(&self, id: TestId) {
        self.executions.set_last(id, None);
    }

    /// After a miss, the caller executes the leaf and then calls `store`.
    pub fn look_up(
        &self,
        query: CacheQuery,
        image_ids: ImageIds,
        generation: Generation,
    ) -> CacheLookup {
        let id = query.id;
        let prerequisites = self.executions.list_prerequisite_states(id);
        let before = InputState::capture(&query.inputs, image_ids, &self.files, generation);
        let (mut reason, mut repeats_last_execution) = (before.as_ref().err().cloned(), false);
        if let Ok(state) = &before {
            let dependencies = state.to_dependencies(&prerequisites);
            let inputs = dependencies.combine_with(query.configuration.digest);
            repeats_last_execution = self.is_prerequisite[id]
                && self.executions.get_last(id).is_some_and(|last| last.inputs == inputs);
            match self.suite[id].has_inputs().then(|| self.find_entry(&query, state, &dependencies))
            {
                Some(Ok(entry))
                    if !self.is_prerequisite[id]
                        || repeats_last_execution
                            && self.executions.is_last_instance(id, &query.workdir) =>
                {
                    let files =
                        text::count(state.count_declared_files(&query.inputs), "input file");
                    let reason = format!("cache hit: {files} unchanged since it last passed");
                    return CacheLookup::Hit { reason, cases: entry.cases };
                }
                Some(Ok(_)) => {
                    reason = Some("a later execution may have replaced its outputs".to_owned());
                }
                Some(Err(difference)) => reason = Some(difference),
                None => {}
            }
        }
        if self.mode != CacheMode::DryRun {
            self.remove_entry(&query.get_entry_key());
            self.executions.set_last(id, self.is_prerequisite[id].then(Execution::unknown));
            if self.is_prerequisite[id] {
                self.executions.set_last_instance(id, &query.workdir);
            }
        }
        CacheLookup::Miss(Box::new(CacheMiss {
            reason: (reason.filter(|_| self.suite[id].has_inputs()))
                .map(|reason| format!("cache miss: {reason}")),
            repeats_last_execution,
            query,
            before: before.ok(),
            prerequisites,
        }))
    }

    pub fn remove_entry(&self, key: &EntryKey) {
        self.open_entries(key.id).remove(key.configuration);
    }

    /// For secrets that became known after the entry was written.
    pub fn remove_entry_with_secret(&self, key: &EntryKey, masker: &Masker) {
        let encoded = self.open_entries(key.id).read(key.configuration).unwrap_or_default();
        if masker.contains_secret(&encoded) {
            self.remove_entry(key);
        }
    }

    /// The valid entry for `query`, or else what has changed.
    fn find_entry(
        &self,
        query: &CacheQuery,
        state: &InputState,
        dependencies: &Dependencies,
    ) -> Result<Entry, String> {
        if self.mode == CacheMode::WriteOnly {
            return Err("--no-cache or --subject is set".to_owned());
        }
        let entries = self.open_entries(query.id);
        let encoded = entries.read(query.configuration.digest).or_else(|| entries.read_newest());
        let mut entry: Entry = (encoded.and_then(|bytes| postcard::from_bytes(&bytes).ok()))
            .ok_or("no earlier pass is stored")?;
        if entry.configuration.digest != query.configuration.digest {
            return Err(query.configuration.describe_difference(&entry.configuration));
        }
        match state.find_difference(dependencies, &entry.dependencies, &query.inputs, &self.files) {
            Some(Difference::Input(description)) => return Err(description),
            Some(Difference::Prerequisite(path)) => {
                let hint = self.undeclared_prerequisite[query.id].map_or_default(|id| {
                    let path = &self.suite[id].path;
                    format!(" ({path} declares no `inputs`, so every file of the project counts)")
                });
                return Err(format!("the prerequisite {path} changed{hint}"));
            }
            None => {}
        }
        let names = entry.artifacts.iter().map(|artifact| &artifact.name);
        let artifacts = self.hash_artifacts(&query.workdir, names, &entry.artifacts);
        let artifacts = artifacts.map_err(|error| error.to_string())?;
        if let Some(difference) = list_differences(&artifacts, &entry.artifacts).next() {
            return Err(format!("the artifact {difference}"));
        }
        if !artifacts.iter().zip(&entry.artifacts).all(|(now, then)| now.is_equivalent(then)) {
            // The new stamps spare the next lookup reading the files.
            entry.artifacts = artifacts;
            let _ = self.write_entry(query.id, &entry);
        }
        Ok(entry)
    }

    /// Records an execution, and stores it if it passed. An error says why a pass was not stored.
    pub fn store(
        &self,
        miss: CacheMiss,
        result: ExecutionResult,
        image_ids: ImageIds,
        generation: Generation,
    ) -> Result<(), String> {
        let CacheMiss { query, before: Some(before), prerequisites, .. } = miss else {
            return Ok(());
        };
        let id = query.id;
        let is_cacheable = result.has_passed && self.suite[id].has_inputs();
        if !is_cacheable && !self.is_prerequisite[id] {
            return Ok(());
        }
        let record = || {
            let after = InputState::capture(&query.inputs, image_ids, &self.files, generation)?;
            if let Some(change) = after.describe_concurrent_change(&before, &query.inputs) {
                return Err(format!("{change} while the test ran"));
            }
            let dependencies = after.to_dependencies(&prerequisites);
            let artifacts = self.hash_artifacts(&query.workdir, result.artifacts.iter(), &[]);
            let artifacts = artifacts.map_err(|error| error.to_string())?;
            if self.is_prerequisite[id] {
                if self.executions.was_executed_concurrently(id) {
                    self.executions.set_last(id, Some(Execution::unknown()));
                    return Err("another run executed the test at the same time".to_owned());
                }
                let contents: Vec<_> =
                    artifacts.iter().map(|it| (&it.name, it.content())).collect();
                let execution = Execution {
                    inputs: dependencies.combine_with(query.configuration.digest),
                    outputs: compute_digest(&(result.has_passed, contents)),
                };
                self.executions.set_last(id, Some(execution));
            }
            if !is_cacheable {
                return Ok(());
            }
            let (configuration, cases) = (query.configuration, result.cases);
            self.write_entry(id, &Entry { configuration, dependencies, artifacts, cases })
                .map_err(|error| error.to_string())
        };
        record().or_else(|reason| if is_cacheable { Err(reason) } else { Ok(()) })
    }

    /// Omits the `names` that are not files.
    fn hash_artifacts<'a>(
        &self,
        workdir: &Path,
        names: impl Iterator<Item = &'a String>,
        earlier: &[FileState],
    ) -> io::Result<Vec<FileState>> {
        let now = file_stat::now();
        let find_file = |name: &String| {
            let path = path_clean::clean(workdir.join(name));
            let stamp = FileStat::of(&fs::metadata(&path).ok().filter(fs::Metadata::is_file)?);
            Some(FoundFile { path, name: name.clone(), is_symlink: false, stamp })
        };
        self.files.hasher.hash_files(names.filter_map(find_file).collect(), earlier, now)
    }

    fn write_entry(&self, id: TestId, entry: &Entry) -> io::Result<()> {
        let encoded = postcard::to_vec(entry).map_err(io::Error::other)?;
        self.open_entries(id).write(entry.configuration.digest, &encoded)
    }

    fn open_entries(&self, id: TestId) -> BoundedDirectory {
        BoundedDirectory(self.directory.join(get_test_key(&self.suite, id).to_string()))
    }
}
