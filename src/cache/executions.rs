//! The last execution of each prerequisite, which is what its dependents find on disk.
//!
//! A prerequisite's effects are unknown beyond its `artifacts`. So only its last execution can be
//! a hit, and the entry of a dependent is valid only after the same executions.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::digest::{Digest, compute_digest};
use super::get_test_key;
use crate::plan::dependency_graph::DependencyGraph;
use crate::plan::suite::{ROOT, Suite, TestId};

#[derive(Clone, Copy, PartialEq, Hash, Serialize, Deserialize)]
pub struct Execution {
    /// Of its configuration, inputs, images and prerequisites.
    pub inputs: Digest,
    /// Of its status and artifacts.
    pub outputs: Digest,
}

impl Execution {
    /// For one that is running, was killed, or has unknown inputs.
    pub fn unknown() -> Self {
        Self { inputs: Digest::random(), outputs: Digest::random() }
    }
}

pub struct ExecutionLog {
    suite: Arc<Suite>,
    directory: PathBuf,
    /// False if the stored executions may have been overwritten by a test that no longer exists.
    is_valid: bool,
    /// The direct prerequisites of each test.
    prerequisites: Vec<Vec<TestId>>,
    memo: Mutex<Memo>,
}

#[derive(Default)]
struct Memo {
    executions: HashMap<TestId, Option<Execution>>,
    /// For a test: a digest of the executions in its subtree and of all their prerequisites.
    states: HashMap<TestId, Digest>,
}

impl ExecutionLog {
    pub fn open(
        suite: Arc<Suite>,
        graph: &DependencyGraph,
        directory: PathBuf,
        is_dry_run: bool,
    ) -> Self {
        // A renamed build step, as on another branch, writes the same outputs under another key.
        let list_file = directory.join("tests");
        let keys: Vec<_> = suite.leaves_below(ROOT).map(|id| get_test_key(&suite, id)).collect();
        let stored = fs::read(&list_file).ok();
        let stored = stored.and_then(|bytes| postcard::from_bytes::<Vec<Digest>>(&bytes).ok());
        let is_unchanged = stored.as_ref() == Some(&keys);
        let is_valid = is_unchanged
            || stored.is_some_and(|stored| {
                let keys: HashSet<_> = keys.iter().collect();
                stored.iter().all(|key| keys.contains(key))
            });
        if !is_dry_run && !is_unchanged {
            if !is_valid {
                let _ = fs::remove_dir_all(&directory);
            }
            let list = postcard::to_vec(&keys).unwrap_or_default();
            let _ = fs::create_dir_all(&directory).and_then(|()| fs::write(list_file, list));
        }
        let prerequisites =
            suite.subtree(ROOT).map(|id| graph.get_prerequisites(id).collect()).collect();
        Self { suite, directory, is_valid, prerequisites, memo: Mutex::default() }
    }

    pub fn get_last(&self, id: TestId) -> Option<Execution> {
        self.load(&mut self.memo.lock().unwrap(), id)
    }

    fn load(&self, memo: &mut Memo, id: TestId) -> Option<Execution> {
        *memo.executions.entry(id).or_insert_with(|| self.is_valid.then(|| self.read(id))?)
    }

    fn read(&self, id: TestId) -> Option<Execution> {
        postcard::from_bytes(&fs::read(self.get_path(id)).ok()?).ok()
    }

    /// Replaces the last execution of `id`; `None` forgets it.
    pub fn set_last(&self, id: TestId, execution: Option<Execution>) {
        let mut memo = self.memo.lock().unwrap();
        memo.executions.insert(id, execution);
        if memo.states.contains_key(&id) {
            memo.states.clear();
        }
        drop(memo);
        let encoded = execution.and_then(|execution| postcard::to_vec(&execution).ok());
        if encoded.is_none_or(|bytes| fs::write(self.get_path(id), bytes).is_err()) {
            let _ = fs::remove_file(self.get_path(id));
        }
    }

    /// Whether `id` is the instance of its matrix that last ran in `workdir`.
    pub fn is_last_instance(&self, id: TestId, workdir: &Path) -> bool {
        self.get_instance_path(id, workdir).is_none_or(|file| {
            fs::read(file).is_ok_and(|path| path == self.suite[id].path.as_bytes())
        })
    }

    pub fn set_last_instance(&self, id: TestId, workdir: &Path) {
        if let Some(file) = self.get_instance_path(id, workdir)
            && fs::write(&file, &self.suite[id].path).is_err()
        {
            let _ = fs::remove_file(file);
        }
    }

    /// The instances of a matrix may overwrite each other's outputs, unless `artifacts` tracks those.
    fn get_instance_path(&self, id: TestId, workdir: &Path) -> Option<PathBuf> {
        let node = &self.suite[id];
        (!node.matrix.is_empty() && node.written.artifacts.is_empty()).then(|| {
            let names: Vec<_> =
                self.suite.lineage(id).map(|id| &self.suite[id].written.name).collect();
            self.directory.join(compute_digest(&(names, workdir)).to_string())
        })
    }

    /// Whether another run has begun to execute `id` since this one did.
    pub fn was_executed_concurrently(&self, id: TestId) -> bool {
        self.read(id).is_some_and(|stored| Some(stored) != self.get_last(id))
    }

    /// The path and state of each direct prerequisite of `id` and of its ancestors.
    pub fn list_prerequisite_states(&self, id: TestId) -> Vec<(String, Digest)> {
        let memo = &mut self.memo.lock().unwrap();
        let prerequisites = self.suite.lineage(id).flat_map(|id| &self.prerequisites[id]);
        prerequisites.map(|&id| (self.suite[id].path.clone(), self.get_state(memo, id))).collect()
    }

    /// Iterative, since a sequence is a chain of up to 100,000 prerequisites.
    fn get_state(&self, memo: &mut Memo, test: TestId) -> Digest {
        let mut pending = vec![test];
        while let Some(&id) = pending.last() {
            let parts = || self.suite[id].children.iter().chain(&self.prerequisites[id]);
            let pending_count = pending.len();
            if !memo.states.contains_key(&id) {
                pending.extend(parts().filter(|part| !memo.states.contains_key(part)));
                if pending.len() > pending_count {
                    continue;
                }
                let execution = self.suite[id].kind.is_leaf().then(|| self.load(memo, id));
                let states: Vec<_> = parts().map(|part| memo.states[part]).collect();
                memo.states.insert(id, compute_digest(&(execution, states)));
            }
            pending.pop();
        }
        memo.states[&test]
    }

    fn get_path(&self, id: TestId) -> PathBuf {
        self.directory.join(get_test_key(&self.suite, id).to_string())
    }
}
