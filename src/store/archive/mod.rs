//! Runs as single files, and the one way for a run from elsewhere into a history.

mod gzip;
mod pack;
mod search;
mod staging;
mod unpack;

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

pub use pack::{write_tgz, write_zip};
pub use search::find_runs;
pub(super) use staging::move_directory;
pub use staging::{Imported, Staging, check_id};
pub use unpack::{Limits, unpack_legs, unpack_runs};

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Makes all packing and unpacking in this process fail, and so clean up after itself.
pub fn interrupt() {
    IS_INTERRUPTED.store(true, Ordering::Relaxed);
}

pub fn check_interrupted() -> io::Result<()> {
    if IS_INTERRUPTED.load(Ordering::Relaxed) {
        return Err(io::Error::other("interrupted"));
    }
    Ok(())
}

/// A reader that heeds `interrupt`.
struct Interruptible<R>(R);

impl<R: io::Read> io::Read for Interruptible<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        check_interrupted()?;
        self.0.read(buffer)
    }
}
