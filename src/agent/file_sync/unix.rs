//! Names, modes and links on Linux and macOS; the twin of `windows.rs`.

use std::ffi::OsStr;
use std::fs::{Metadata, OpenOptions};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

/// These tell of a write that kept the size and the time.
pub type Identity = (u64, i64, i64);

pub fn identity(found: &Metadata) -> Identity {
    (found.ino(), found.ctime(), found.ctime_nsec())
}

pub fn mode(found: &Metadata) -> u32 {
    found.mode()
}

pub fn with_mode(options: &mut OpenOptions, mode: u32) -> &mut OpenOptions {
    options.mode(mode)
}

pub fn path_of(name: &[u8]) -> PathBuf {
    OsStr::from_bytes(name).into()
}

pub fn name_of(path: &Path) -> Vec<u8> {
    path.as_os_str().as_bytes().to_vec()
}

pub fn create_link(target: &[u8], path: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(path_of(target), path)
}
