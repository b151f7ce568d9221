//! A folder as a stream of entries: on its way into a pod, and as the changes that come back.

mod host_side;
mod pod_side;
#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(windows, path = "windows.rs")]
mod system;

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read, Write};
use std::path::Path;
use std::time::SystemTime;

pub use host_side::{SyncedFiles, UploadSnapshot};
pub use pod_side::Unpacked;
use serde::{Deserialize, Serialize};
pub use system::path_of;

use super::protocol::CHUNK_BYTES;

/// The runner's own folder, and one of a volume that only root may read.
const NEVER_SENT: [&str; 2] = [".testfile", "lost+found"];

/// A path from the root, with `/` between its parts.
pub type Name = Vec<u8>;

#[derive(Serialize, Deserialize)]
enum Kind {
    Directory,
    /// Its content follows as blocks, since a file may grow while it is read.
    File {
        mode: u32,
        modified: SystemTime,
    },
    Link(Name),
    /// Written again, with the content that it had.
    Touched,
    Gone,
}

/// What differs after any write.
#[derive(Clone, PartialEq, Eq)]
struct Stamp {
    is_directory: bool,
    bytes: u64,
    mode: u32,
    modified: Option<SystemTime>,
    identity: system::Identity,
}

type Stamps = HashMap<Name, Stamp>;

impl Stamp {
    fn of(found: &Metadata) -> Self {
        Self {
            is_directory: found.is_dir(),
            bytes: found.len(),
            mode: system::mode(found),
            modified: found.modified().ok(),
            identity: system::identity(found),
        }
    }

    fn at(path: &Path) -> Option<Self> {
        path.symlink_metadata().ok().as_ref().map(Self::of)
    }
}

/// Writes these names below `root`, with all that is in the folders among them.
/// A link among `by_content` goes as the file that it leads to.
pub fn pack(
    root: &Path,
    names: Vec<Name>,
    by_content: &[Name],
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut writer = Writer::new(out);
    walk(root, names, |name, path, found| match found.is_symlink() && by_content.contains(name) {
        true => writer.add(name, path, &path.metadata()?),
        false => writer.add(name, path, found),
    })?;
    writer.finish()
}

/// Visits a folder before what is in it, and follows no link. The empty name is the root's.
fn walk(
    root: &Path,
    mut pending: Vec<Name>,
    mut visit: impl FnMut(&Name, &Path, &Metadata) -> io::Result<()>,
) -> io::Result<()> {
    while let Some(name) = pending.pop() {
        let path = root.join(path_of(&name));
        let mut step = || {
            if !name.is_empty() {
                let found = path.symlink_metadata()?;
                visit(&name, &path, &found)?;
                if !found.is_dir() {
                    return Ok(());
                }
            }
            let separator: &[u8] = if name.is_empty() { b"" } else { b"/" };
            for entry in fs::read_dir(&path)? {
                let own = entry?.file_name();
                if !NEVER_SENT.iter().any(|never| own == *never) {
                    pending.push([&name, separator, own.as_encoded_bytes()].concat());
                }
            }
            io::Result::Ok(())
        };
        match step() {
            // Another test has just deleted it.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            done => done.map_err(failure("send", &path))?,
        }
    }
    Ok(())
}

fn failure(verb: &str, path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {verb} {}: {error}", path.display()))
}

struct Writer<'a> {
    out: &'a mut dyn Write,
    buffer: Vec<u8>,
}

impl<'a> Writer<'a> {
    fn new(out: &'a mut dyn Write) -> Self {
        Self { out, buffer: vec![0; CHUNK_BYTES] }
    }

    /// Sockets, pipes and devices are left out.
    fn add(&mut self, name: &Name, path: &Path, found: &Metadata) -> io::Result<()> {
        if found.is_dir() {
            self.entry(name, &Kind::Directory)
        } else if found.is_symlink() {
            self.entry(name, &Kind::Link(system::name_of(&fs::read_link(path)?)))
        } else if found.is_file() {
            let mut file = File::open(path)?;
            let modified = found.modified()?.max(SystemTime::UNIX_EPOCH);
            self.entry(name, &Kind::File { mode: system::mode(found), modified })?;
            loop {
                let length = file.read(&mut self.buffer)?;
                write_block(self.out, &self.buffer[..length])?;
                if length == 0 {
                    return Ok(());
                }
            }
        } else {
            Ok(())
        }
    }

    fn entry(&mut self, name: &Name, kind: &Kind) -> io::Result<()> {
        write_block(self.out, &postcard::to_vec(&(name, kind)).map_err(io::Error::other)?)
    }

    fn finish(self) -> io::Result<()> {
        write_block(self.out, &[])
    }
}

fn write_block(out: &mut dyn Write, bytes: &[u8]) -> io::Result<()> {
    out.write_all(&(bytes.len() as u32).to_le_bytes())?;
    out.write_all(bytes)
}

struct Reader<'a> {
    source: &'a mut dyn Read,
    buffer: Vec<u8>,
}

impl<'a> Reader<'a> {
    fn new(source: &'a mut dyn Read) -> Self {
        Self { source, buffer: vec![0; CHUNK_BYTES] }
    }

    fn entry(&mut self) -> io::Result<Option<(Name, Kind)>> {
        self.block()?.map(|block| postcard::from_bytes(block).map_err(io::Error::other)).transpose()
    }

    fn content(&mut self, mut take: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        while let Some(block) = self.block()? {
            take(block)?;
        }
        Ok(())
    }

    /// None for the empty one that ends a file or a tree.
    fn block(&mut self) -> io::Result<Option<&[u8]>> {
        let mut length = [0; 4];
        self.source.read_exact(&mut length)?;
        let block = self.buffer.get_mut(..u32::from_le_bytes(length) as usize);
        let block = block.ok_or_else(|| io::Error::other("the stream is garbled"))?;
        self.source.read_exact(block)?;
        Ok(Some(&*block).filter(|block| !block.is_empty()))
    }
}

fn create_file(path: &Path, mode: u32) -> io::Result<File> {
    system::with_mode(File::options().write(true).create_new(true), mode & 0o777).open(path)
}
