//! A directory of files that are named by a digest, of which only the newest are kept.
//!
//! Each file is replaced atomically, so concurrent runs keep each other's files.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use super::digest::Digest;

/// So that a variable or an input that differs on every run cannot fill the disk.
const MAX_FILES: usize = 8;

pub struct BoundedDirectory(pub PathBuf);

impl BoundedDirectory {
    pub fn read(&self, key: Digest) -> Option<Vec<u8>> {
        fs::read(self.0.join(key.to_string())).ok()
    }

    pub fn read_newest(&self) -> Option<Vec<u8>> {
        fs::read(self.list_oldest_first().pop()?).ok()
    }

    pub fn write(&self, key: Digest, content: &[u8]) -> io::Result<()> {
        let write = || {
            fs::create_dir_all(&self.0)?;
            let mut temp_file = tempfile::NamedTempFile::new_in(&self.0)?;
            temp_file.write_all(content)?;
            temp_file.persist(self.0.join(key.to_string())).map_err(io::Error::from)
        };
        write().map_err(|error| {
            io::Error::other(format!("cannot write to {}: {error}", self.0.display()))
        })?;
        for expired in self.list_oldest_first().iter().rev().skip(MAX_FILES) {
            let _ = fs::remove_file(expired);
        }
        Ok(())
    }

    pub fn remove(&self, key: Digest) {
        let _ = fs::remove_file(self.0.join(key.to_string()));
    }

    fn list_oldest_first(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.0).into_iter().flatten().flatten();
        let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
        paths.sort_by_cached_key(|path| fs::metadata(path).and_then(|file| file.modified()).ok());
        paths
    }
}
