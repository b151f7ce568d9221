//! The current `Snapshot` of each `InputSource`, shared by all tests of a run and kept on disk.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::bounded_directory::BoundedDirectory;
use super::digest::{Digest, compute_digest};
use super::snapshot::{FileHasher, Snapshot, compute_fingerprint};
use crate::plan::input_set::InputSource;

/// Counts the commands that have ended. A walk serves every request made before the next one ends.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Generation(u64);

/// A source's newest snapshot, and the generation in which its walk began.
type Slot = Mutex<Option<(Generation, Arc<Snapshot>)>>;

pub struct FileIndex {
    directory: PathBuf,
    generation: AtomicU64,
    slots: Mutex<HashMap<Digest, Arc<Slot>>>,
    pub hasher: FileHasher,
}

impl FileIndex {
    pub fn new(directory: PathBuf) -> Self {
        let (generation, slots, hasher) = Default::default();
        Self { directory, generation, slots, hasher }
    }

    pub fn generation(&self) -> Generation {
        Generation(self.generation.load(Ordering::SeqCst))
    }

    pub fn invalidate(&self) {
        self.generation.fetch_add(1, Ordering::SeqCst);
    }

    /// A snapshot from `min_generation` or later. Concurrent callers wait for one walk.
    pub fn get_snapshot(
        &self,
        source: &InputSource,
        min_generation: Generation,
    ) -> io::Result<Arc<Snapshot>> {
        let key = compute_digest(source);
        let slot = self.slots.lock().unwrap().entry(key).or_default().clone();
        let mut slot = slot.lock().unwrap();
        let stored = self.open_directory(key);
        let previous = match slot.take() {
            Some((generation, snapshot)) if generation >= min_generation => {
                return Ok(slot.insert((generation, snapshot)).1.clone());
            }
            Some((_, snapshot)) => Some(snapshot),
            None => stored.read_newest().and_then(Snapshot::decode).map(Arc::new),
        };
        let generation = self.generation();
        let snapshot = match previous {
            Some(previous)
                if previous.header.is_settled
                    && previous.header.fingerprint == compute_fingerprint(source)? =>
            {
                previous
            }
            _ => {
                let snapshot = Snapshot::take(source, previous.as_deref(), &self.hasher)?;
                let is_new = previous.is_none_or(|old| old.encoded() != snapshot.encoded());
                if is_new && snapshot.header.file_count > 0 {
                    // Without the stored snapshot, the next run only reads the files again.
                    let _ = stored.write(snapshot.header.digest, snapshot.encoded());
                }
                Arc::new(snapshot)
            }
        };
        Ok(slot.insert((generation, snapshot)).1.clone())
    }

    /// An earlier snapshot, to name the file that has changed since.
    pub fn load_snapshot(&self, source: &InputSource, digest: Digest) -> Option<Snapshot> {
        Snapshot::decode(self.open_directory(compute_digest(source)).read(digest)?)
    }

    fn open_directory(&self, source_key: Digest) -> BoundedDirectory {
        BoundedDirectory(self.directory.join(source_key.to_string()))
    }
}
