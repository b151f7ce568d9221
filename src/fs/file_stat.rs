//! Whether a file has changed: its stamp tells without reading it, its digest for certain.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileStat {
    pub size: u64,
    inode: u64,
    pub modified: Option<Duration>,
    changed: Option<Duration>,
    pub is_executable: bool,
}

impl FileStat {
    #[cfg(unix)]
    pub fn of(file: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        let changed = u64::try_from(file.ctime())
            .ok()
            .map(|seconds| Duration::new(seconds, file.ctime_nsec() as u32));
        Self {
            size: file.len(),
            inode: file.ino(),
            modified: modified(file),
            changed,
            is_executable: file.mode() & 0o111 != 0,
        }
    }

    /// There is no change time here.
    #[cfg(windows)]
    pub fn of(file: &Metadata) -> Self {
        Self {
            size: file.len(),
            inode: 0,
            modified: modified(file),
            changed: None,
            is_executable: false,
        }
    }

    /// `ctime`, or on Windows the time of the last write.
    pub fn get_change_time(&self) -> Option<Duration> {
        self.changed.or(self.modified)
    }

    /// The last change is so long ago that another would show. Never so without a change time.
    pub fn is_settled(&self, now: Duration) -> bool {
        self.changed.is_some_and(|changed| is_past(changed, now))
    }

    /// The same, trusting the time of the last write where there is no other.
    pub fn seems_settled(&self, now: Duration) -> bool {
        self.get_change_time().is_some_and(|changed| is_past(changed, now))
    }
}

pub fn now() -> Duration {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

/// File times advance in steps: a clock tick, or on coarse file systems two seconds.
fn is_past(changed: Duration, now: Duration) -> bool {
    changed + Duration::from_millis(if changed.subsec_nanos() == 0 { 2100 } else { 50 }) < now
}

fn modified(file: &Metadata) -> Option<Duration> {
    file.modified().ok()?.duration_since(SystemTime::UNIX_EPOCH).ok()
}

/// `buffer` can serve many files.
pub fn sha256(path: &Path, buffer: &mut Vec<u8>) -> io::Result<[u8; 32]> {
    let mut file = File::open(path)?;
    let mut hasher = Sha256::new();
    buffer.resize(64 << 10, 0);
    loop {
        match file.read(buffer)? {
            0 => return Ok(hasher.finalize().into()),
            length => hasher.update(&buffer[..length]),
        }
    }
}
