//! Names, modes and links on Windows; the twin of `unix.rs`.

use std::fs::{Metadata, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub type Identity = Option<SystemTime>;

pub fn identity(found: &Metadata) -> Identity {
    found.created().ok()
}

/// As in a folder that Docker mounts: any file may be a script.
pub fn mode(_: &Metadata) -> u32 {
    0o755
}

pub fn with_mode(options: &mut OpenOptions, _: u32) -> &mut OpenOptions {
    options
}

pub fn path_of(name: &[u8]) -> PathBuf {
    String::from_utf8_lossy(name).into_owned().into()
}

pub fn name_of(path: &Path) -> Vec<u8> {
    crate::text::to_slash_path(path).into_bytes()
}

pub fn create_link(_: &[u8], _: &Path) -> io::Result<()> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "it is a link"))
}
