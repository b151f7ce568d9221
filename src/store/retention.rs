//! Keeps the history to its size, beside a run rather than after it.
//!
//! An old run leaves the history by one rename. Its files are deleted while the tests go,
//! and what a short run does not get to is left to the next: deleting hundreds of logs
//! takes several times as long as running one quick test.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::JoinHandle;

use super::history::History;
use super::run_lock;
use crate::model::record::RunRecord;

/// Every run deletes this many files more than it adds, so the trash cannot grow.
const EXTRA_DELETIONS: usize = 12;

pub struct Retention {
    thread: Option<JoinHandle<()>>,
    quota: Arc<AtomicUsize>,
}

impl Retention {
    /// Trouble here only leaves an old run in place.
    pub fn start(history: History, keep: usize) -> Self {
        let quota = Arc::new(AtomicUsize::new(usize::MAX));
        let limit = quota.clone();
        let prune = move || {
            for id in run_lock::expired(&history, keep) {
                let _ = history.move_to_trash(&id);
            }
            let mut deleted = 0;
            empty(&history.get_trash_directory(), &mut || {
                deleted += 1;
                deleted <= limit.load(Ordering::Relaxed)
            });
        };
        Self { thread: std::thread::Builder::new().spawn(prune).ok(), quota }
    }

    /// Waits until more has been deleted than `added` brought, or nothing is left to delete.
    pub fn finish(self, added: &RunRecord) {
        let files: usize = added.tests.iter().map(|test| 1 + 2 * test.artifacts.len()).sum();
        self.quota.store(files + added.services.len() + EXTRA_DELETIONS, Ordering::Relaxed);
        if let Some(thread) = self.thread {
            let _ = thread.join();
        }
    }
}

/// Deletes the files that retention, or a killed `prune`, has left in the trash.
pub fn empty_trash(history: &History) {
    empty(&history.get_trash_directory(), &mut || true);
}

/// Deletes what is in `folder` for as long as `may_go_on`; false if that ended it.
fn empty(directory: &Path, may_go_on: &mut dyn FnMut() -> bool) -> bool {
    fs::read_dir(directory).into_iter().flatten().flatten().all(|entry| {
        let path = entry.path();
        let is_directory = entry.file_type().is_ok_and(|kind| kind.is_dir());
        let goes = (!is_directory || empty(&path, may_go_on)) && may_go_on();
        if goes {
            let _ = if is_directory { fs::remove_dir(path) } else { fs::remove_file(path) };
        }
        goes
    })
}
