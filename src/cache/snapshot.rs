//! The names, contents and executable bits of the files of one `InputSource`.
//!
//! A file is not read again while its stamp is unchanged. The stamp includes the time of
//! the last inode change, which no program can set back.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, mpsc};

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::digest::{Digest, compute_digest};
use crate::fs::file_stat::{self, FileStat};
use crate::fs::glob::WalkEntry;
use crate::plan::input_set::InputSource;

pub struct Snapshot {
    pub header: Header,
    /// The header and then the files, which are decoded only if the fingerprint does not match.
    encoded: Vec<u8>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Header {
    /// Of the names, contents and executable bits.
    pub digest: Digest,
    /// Without the entries for symlinks.
    pub file_count: usize,
    /// The sum of a hash of each name and stamp, so that the order of the walk does not count.
    pub fingerprint: u64,
    /// Whether any later change of a file changes `fingerprint`.
    pub is_settled: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct FileState {
    pub name: String,
    /// The digest is then that of the link's text; a file that it leads to has its own entry.
    is_symlink: bool,
    digest: [u8; 32],
    stamp: FileStat,
    /// Whether it was read so long after its last change that another change alters `stamp`.
    is_settled: bool,
}

impl FileState {
    fn key(&self) -> (&str, bool) {
        (&self.name, self.is_symlink)
    }

    pub fn content(&self) -> (&[u8; 32], bool) {
        (&self.digest, self.stamp.is_executable)
    }

    pub fn is_equivalent(&self, other: &Self) -> bool {
        self.stamp == other.stamp && self.is_settled == other.is_settled
    }
}

/// A file as the walk found it, before it is read.
pub struct FoundFile {
    pub path: PathBuf,
    pub name: String,
    pub is_symlink: bool,
    pub stamp: FileStat,
}

/// Reads each file once per run, however many sources contain it.
#[derive(Default)]
pub struct FileHasher {
    digests: Mutex<HashMap<(PathBuf, FileStat), SharedDigest>>,
}

type SharedDigest = Arc<OnceLock<Option<[u8; 32]>>>;

impl FileHasher {
    /// Reuses the digests in `earlier`, which is sorted by name. `now` precedes the stamps of `files`.
    pub fn hash_files(
        &self,
        files: Vec<FoundFile>,
        earlier: &[FileState],
        now: std::time::Duration,
    ) -> io::Result<Vec<FileState>> {
        let hash = |buffer: &mut Vec<u8>,
                    FoundFile { path, name, is_symlink, stamp }: FoundFile| {
            let is_settled = stamp.is_settled(now);
            let digest = match find_file(earlier, (&name, is_symlink)) {
                Some(known) if known.is_settled && known.stamp == stamp => Ok(known.digest),
                _ if is_symlink => hash_symlink(&path),
                _ if is_settled => self.hash_once(path, stamp, buffer),
                _ => file_stat::sha256(&path, buffer),
            };
            let digest =
                digest.map_err(|error| io::Error::other(format!("cannot read {name}: {error}")))?;
            Ok(FileState { name, is_symlink, digest, stamp, is_settled })
        };
        files.into_par_iter().with_min_len(8).map_init(Vec::new, hash).collect()
    }

    fn hash_once(
        &self,
        path: PathBuf,
        stamp: FileStat,
        buffer: &mut Vec<u8>,
    ) -> io::Result<[u8; 32]> {
        let shared = self.digests.lock().unwrap().entry((path.clone(), stamp)).or_default().clone();
        let digest = *shared.get_or_init(|| file_stat::sha256(&path, buffer).ok());
        // Reading again yields the error.
        digest.map_or_else(|| file_stat::sha256(&path, buffer), Ok)
    }
}

fn hash_symlink(path: &Path) -> io::Result<[u8; 32]> {
    use sha2::Digest;
    Ok(sha2::Sha256::digest(path.read_link()?.as_os_str().as_encoded_bytes()).into())
}

fn find_file<'a>(files: &'a [FileState], key: (&str, bool)) -> Option<&'a FileState> {
    files.binary_search_by(|file| file.key().cmp(&key)).ok().map(|index| &files[index])
}

/// The `Header::fingerprint` of `source` now. It costs one `stat` per file, and no memory.
pub fn compute_fingerprint(source: &InputSource) -> io::Result<u64> {
    let sum = AtomicU64::new(0);
    source.visit(&|file| _ = add_to_fingerprint(file, &sum))?;
    Ok(sum.into_inner())
}

fn add_to_fingerprint(file: &WalkEntry, sum: &AtomicU64) -> FileStat {
    let stamp = FileStat::of(file.metadata);
    let hash =
        BuildHasherDefault::<DefaultHasher>::new().hash_one((file.prefix, file.file_name, stamp));
    sum.fetch_add(hash, Ordering::Relaxed);
    stamp
}

impl Snapshot {
    /// Reads only the files whose stamp differs from that in `earlier`.
    pub fn take(
        source: &InputSource,
        earlier: Option<&Self>,
        hasher: &FileHasher,
    ) -> io::Result<Self> {
        let (now, sum) = (file_stat::now(), AtomicU64::new(0));
        let (sender, receiver) = mpsc::channel();
        source.visit(&|file| {
            let (stamp, is_symlink) = (add_to_fingerprint(file, &sum), file.metadata.is_symlink());
            let _ =
                sender.send(FoundFile { path: file.path(), name: file.name(), is_symlink, stamp });
        })?;
        let mut found: Vec<_> = receiver.try_iter().collect();
        found.sort_unstable_by(|a, b| {
            (&a.name, a.is_symlink, &a.path).cmp(&(&b.name, b.is_symlink, &b.path))
        });
        found.dedup_by(|a, b| a.name == b.name && a.is_symlink == b.is_symlink && a.path == b.path);
        let files = hasher.hash_files(found, &earlier.map_or_default(Self::decode_files), now)?;
        let contents: Vec<_> = files.iter().map(|file| (file.key(), file.content())).collect();
        let header = Header {
            digest: compute_digest(&contents),
            file_count: files.iter().filter(|file| !file.is_symlink).count(),
            fingerprint: sum.into_inner(),
            is_settled: files.iter().all(|file| file.is_settled),
        };
        let encoded = postcard::to_vec(&(header, &files)).map_err(io::Error::other)?;
        Ok(Self { header, encoded })
    }

    pub fn decode(encoded: Vec<u8>) -> Option<Self> {
        let (header, _) = postcard::take_from_bytes(&encoded).ok()?;
        Some(Self { header, encoded })
    }

    pub fn encoded(&self) -> &[u8] {
        &self.encoded
    }

    fn decode_files(&self) -> Vec<FileState> {
        postcard::from_bytes::<(Header, _)>(&self.encoded).map_or_default(|(_, files)| files)
    }

    /// Names the first file that differs from `earlier`.
    pub fn describe_difference(&self, earlier: &Self) -> Option<String> {
        if self.header.digest == earlier.header.digest {
            return None;
        }
        let (files, earlier_files) = (self.decode_files(), earlier.decode_files());
        let appeared = files.iter().find(|file| find_file(&earlier_files, file.key()).is_none());
        let difference = list_differences(&files, &earlier_files).next();
        difference.or_else(|| Some(format!("{} appeared", appeared?.name)))
    }

    /// Whether a file of `earlier` changed or disappeared. New files do not count.
    pub fn modifies(&self, earlier: &Self) -> bool {
        self.header.digest != earlier.header.digest
            && list_differences(&self.decode_files(), &earlier.decode_files()).next().is_some()
    }

    /// Names a file that was written since `earlier`: it may have had other content in between.
    pub fn describe_rewrite(&self, earlier: &Self) -> Option<String> {
        if self.header.fingerprint == earlier.header.fingerprint {
            return None;
        }
        let mut pairs = self.decode_files().into_iter().zip(earlier.decode_files());
        let (file, _) = pairs.find(|(now, then)| now.stamp.modified != then.stamp.modified)?;
        Some(format!("{} was rewritten", file.name))
    }
}

/// Names each file of `earlier` that is changed or absent in `files`. Both are sorted by name.
pub fn list_differences(
    files: &[FileState],
    earlier: &[FileState],
) -> impl Iterator<Item = String> {
    earlier.iter().filter_map(|old| match find_file(files, old.key()) {
        None => Some(format!("{} disappeared", old.name)),
        Some(new) => (new.content() != old.content()).then(|| format!("{} changed", old.name)),
    })
}
