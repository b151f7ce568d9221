//! Which runs were recorded in this folder, and which of them are still going.
//!
//! A claim is the file `claims/<id>`, locked while its runner lives. It lies outside the
//! run's folder, so it never travels with a run: an imported one is not ours to delete.

use std::fs::{self, File};
use std::io::{self, Seek, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::history::History;
use super::run::{RECORD_FILE, Run, readers};
use crate::model::record::Time;

const DAY_MS: u64 = 24 * 60 * 60 * 1000;

#[derive(Default, Serialize, Deserialize)]
struct RunLockMetadata {
    started_at: Time,
    /// A shard or variant, which is waiting to be merged.
    is_leg: bool,
    /// Such a run is evidence for a release. `None` in claims of earlier releases.
    has_subject: Option<bool>,
    /// The size of `run.yaml` as we wrote it; another size means that someone annotated it.
    record_bytes: Option<u64>,
}

pub struct RunLock(File);

impl RunLock {
    /// Fails with `AlreadyExists` if another run has the id.
    pub fn create(history: &History, id: &str) -> io::Result<Self> {
        fs::create_dir_all(history.claims_directory())?;
        let file = File::create_new(history.claims_directory().join(id))?;
        // Some network file systems cannot lock; their runs then never count as dead.
        let _ = file.lock();
        Ok(Self(file))
    }

    /// The claim of a runner that is gone. With `wait`, waits for it to go.
    pub fn take_over(history: &History, id: &str, wait: bool) -> Option<Self> {
        let path = history.claims_directory().join(id);
        let file = File::options()
            .read(true)
            .write(true)
            .open(&path)
            .or_else(|_| File::open(&path))
            .ok()?;
        let is_locked = if wait { file.lock().is_ok() } else { file.try_lock().is_ok() };
        is_locked.then_some(Self(file))
    }

    /// Notes what decides later whether the run may be deleted.
    pub fn describe(&mut self, run: &Run) {
        let facts = RunLockMetadata {
            started_at: run.record.started_at,
            is_leg: run.record.is_leg(),
            has_subject: Some(has_subject(run)),
            record_bytes: record_bytes(&run.directory),
        };
        let mut write = || {
            let json = serde_json::to_vec(&facts)?;
            self.0.rewind()?;
            self.0.write_all(&json)?;
            self.0.set_len(json.len() as u64)
        };
        // A run whose claim says nothing is merely kept.
        let _: io::Result<()> = write();
    }
}

fn has_subject(run: &Run) -> bool {
    run.record.tested.as_ref().is_some_and(|tested| tested.subject.is_some())
}

fn record_bytes(directory: &Path) -> Option<u64> {
    fs::metadata(directory.join(RECORD_FILE)).ok().map(|found| found.len())
}

/// Rewrites the claim of an earlier release, and returns whether its run has a subject.
fn update_claim(history: &History, id: &str) -> Option<bool> {
    let run = readers(1).ok()?.install(|| Run::open(&history.run_directory(id))).ok()?;
    RunLock::take_over(history, id, false)?.describe(&run);
    Some(has_subject(&run))
}

/// So old that its runner cannot be just about to lock it.
fn is_stale(claim: &Path) -> bool {
    let age = || fs::metadata(claim).ok()?.modified().ok()?.elapsed().ok();
    age().is_some_and(|age| age.as_millis() > DAY_MS.into())
}

/// The ids of our own runs beyond the newest `keep` that nobody is waiting for.
pub fn expired(history: &History, keep: usize) -> Vec<String> {
    let entries = fs::read_dir(history.claims_directory()).into_iter().flatten().flatten();
    let ids: Vec<_> = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    if ids.len() <= keep {
        return Vec::new();
    }
    let mut own = Vec::new();
    for id in ids {
        let claim = history.claims_directory().join(&id);
        let facts: Option<RunLockMetadata> =
            fs::read(&claim).ok().and_then(|json| serde_json::from_slice(&json).ok());
        match facts {
            Some(RunLockMetadata { record_bytes: written @ Some(_), has_subject, .. })
                if has_subject == Some(true)
                    || written != record_bytes(&history.run_directory(&id)) =>
            {
                let _ = fs::remove_file(claim);
            }
            Some(facts) => own.push((facts, id)),
            // Windows lets nobody read a locked file: this run is going, and so among the newest.
            None if RunLock::take_over(history, &id, false).is_none() => {
                own.push((
                    RunLockMetadata { started_at: Time::now(), ..RunLockMetadata::default() },
                    id,
                ));
            }
            // A full disk or a kill cut its start short, and there is no run to keep.
            None if record_bytes(&history.run_directory(&id)).is_none() && is_stale(&claim) => {
                own.push((RunLockMetadata::default(), id));
            }
            None => {}
        }
    }
    own.sort_by(|(a, a_id), (b, b_id)| (b.started_at, b_id).cmp(&(a.started_at, a_id)));
    let is_wanted = |(facts, id): &(RunLockMetadata, String)| {
        let awaits_merge = facts.is_leg && Time::now().ms_since(facts.started_at) < DAY_MS;
        awaits_merge
            || RunLock::take_over(history, id, false).is_none()
            || (facts.has_subject.is_none() && update_claim(history, id) == Some(true))
    };
    own.into_iter().skip(keep).filter(|run| !is_wanted(run)).map(|(_, id)| id).collect()
}
