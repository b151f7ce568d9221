//! Where a run is put together, so that it appears in the history whole or not at all.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use super::unpack_runs;
use crate::model::record::RunRecord;
use crate::store::history::History;
use crate::store::identity::is_same_run;
use crate::store::journal::JOURNAL_FILE;
use crate::store::names;
use crate::store::run::{RECORD_FILE, Run, readers};
use crate::store::run_lock::RunLock;
use crate::text;

pub(super) const STAGING_DIRECTORY: &str = ".incoming";

/// A scratch folder on the history's file system, deleted when dropped.
pub struct Staging {
    history: History,
    scratch: TempDir,
    /// Shared by all who stage here. Declared last, so that it outlives the folder.
    _lock: File,
}

#[derive(Clone, Debug)]
pub struct Imported {
    pub id: String,
    /// Otherwise the history already had this run.
    pub is_new: bool,
}

impl Staging {
    pub fn new(history: &History) -> Result<Self> {
        let all = history.directory.join(STAGING_DIRECTORY);
        let create = || {
            history.prepare()?;
            let mut options = File::options();
            options.read(true).write(true).create(true).truncate(false);
            let open_lock = || options.open(all.with_extension("lock"));
            // With nobody else at work, whatever lies here was left by a killed process.
            if let sole = open_lock()?
                && sole.try_lock().is_ok()
            {
                let _ = fs::remove_dir_all(&all);
            }
            let lock = open_lock()?;
            // Where files cannot be locked, nobody sweeps either.
            let _ = lock.lock_shared();
            fs::create_dir_all(&all)?;
            anyhow::Ok(Self {
                history: history.clone(),
                scratch: TempDir::new_in(&all)?,
                _lock: lock,
            })
        };
        create().with_context(|| format!("cannot write in {}", history.directory.display()))
    }

    pub fn path(&self) -> &Path {
        self.scratch.path()
    }

    /// A new, empty folder in the scratch folder.
    pub fn directory(&self, name: &str) -> Result<PathBuf> {
        let directory = self.path().join(name);
        fs::create_dir(&directory)
            .with_context(|| format!("cannot write {}", directory.display()))?;
        Ok(directory)
    }

    /// Adds the runs of a `.tgz` or `.zip`; if one of them is bad, none. There may be none at all.
    pub fn import(self, archive: &Path) -> Result<Vec<Imported>> {
        let runs = unpack_runs(archive, &self.directory("unpacked")?)?;
        let mut records_by_id = HashMap::new();
        for Run { record, .. } in &runs {
            let first = *records_by_id.entry(&record.id).or_insert(record);
            ensure!(
                is_same_run(first, record),
                "it holds different runs with the id {}",
                record.id
            );
            self.ensure_no_conflict(record)?;
        }
        let import_run = |run: &Run| {
            let imported = self.add(&run.directory, &run.record.id)?;
            // Another process may have taken the id since the check above.
            if !imported.is_new {
                self.ensure_no_conflict(&run.record)?;
            }
            Ok(imported)
        };
        runs.iter().map(import_run).collect()
    }

    /// Fails if the history has a different run with the id of `record`.
    fn ensure_no_conflict(&self, record: &RunRecord) -> Result<()> {
        let (history, id) = (&self.history, &record.id);
        let directory = history.run_directory(id);
        if !directory.exists() {
            return Ok(());
        }
        // A run in progress has a locked claim before it has a journal.
        let is_claimed = history.claims_directory().join(id).exists()
            && RunLock::take_over(history, id, false).is_none();
        // What an interrupted deletion leaves where it cannot rename the directory.
        if !is_claimed
            && ![JOURNAL_FILE, RECORD_FILE].iter().any(|name| directory.join(name).exists())
        {
            history.move_to_trash(id)?;
            return Ok(());
        }
        let stored = readers(1)?.install(|| history.open(id))?;
        ensure!(
            stored.is_some_and(|stored| is_same_run(&stored.record, record)),
            "the history has a different run with the id {id}; import into another project, or \
             delete {}",
            directory.display()
        );
        Ok(())
    }

    /// Moves a finished run from the scratch folder into the history, unless that has its id.
    pub fn add(&self, directory: &Path, id: &str) -> Result<Imported> {
        check_id(id)?;
        let target = self.history.run_directory(id);
        let outcome = |is_new| Ok(Imported { id: id.to_owned(), is_new });
        if target.exists() {
            return outcome(false);
        }
        // One of our own runs, deleted by hand and now brought back, is no longer ours to delete.
        if RunLock::take_over(&self.history, id, false).is_some() {
            let _ = fs::remove_file(self.history.claims_directory().join(id));
        }
        match move_directory(directory, &target) {
            Ok(()) => outcome(true),
            Err(_) if target.exists() => outcome(false),
            Err(error) => Err(error).with_context(|| format!("cannot write {}", target.display())),
        }
    }
}

/// Windows refuses while a file in it is open, as new ones are to virus scanners and indexers.
pub fn move_directory(from: &Path, to: &Path) -> io::Result<()> {
    let mut pauses = (4..12).map(|power| Duration::from_millis(1 << power));
    loop {
        match (fs::rename(from, to), pauses.next()) {
            (Err(error), Some(pause))
                if cfg!(windows) && error.kind() == ErrorKind::PermissionDenied && !to.exists() =>
            {
                std::thread::sleep(pause);
            }
            (moved, _) => return moved,
        }
    }
}

/// An id names a folder and an object, so it must not be a path.
pub fn check_id(id: &str) -> Result<()> {
    let is_plain = names::is_plain(id) && !id.contains(|c: char| c == '\\' || c.is_control());
    ensure!(is_plain, "the run id `{:.300}` is not a plain folder name", text::one_line(id));
    Ok(())
}
