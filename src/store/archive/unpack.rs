//! Archives from anywhere become plain files in one folder, within limits.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tar::EntryType;

use super::search::{self, Purpose};
use super::{Interruptible, check_id, check_interrupted, gzip};
use crate::store::names;
use crate::store::run::{RECORD_FILE, Run, read_record};
use crate::text;

const SIZE_VARIABLE: &str = "TESTFILE_MAX_ARCHIVE_MIB";
const ENTRIES_VARIABLE: &str = "TESTFILE_MAX_ARCHIVE_ENTRIES";
/// How many archives may enclose an archive.
const MAX_NESTING_DEPTH: usize = 3;
const BUFFER_BYTES: usize = 128 << 10;
/// The tar library keeps an entry's long name and attributes in memory.
const MAX_HEADER_BYTES: u64 = 4 << 20;
/// No system that we run on takes a longer path, and checking its folders would take minutes.
const MAX_NAME_BYTES: usize = 32 << 10;

/// What one archive may hold once it is unpacked.
#[derive(Clone, Copy)]
pub struct Limits {
    mib: u64,
    entries: u64,
}

impl Limits {
    pub fn from_environment() -> Result<Self> {
        let setting = |name, default| match std::env::var(name).as_deref().map(str::trim) {
            Err(_) | Ok("") => Ok(default),
            Ok(text) => text.parse().map_err(|_| anyhow!("{name} is `{text}`, not a whole number")),
        };
        Ok(Self {
            mib: setting(SIZE_VARIABLE, 10 << 10)?,
            entries: setting(ENTRIES_VARIABLE, 1_000_000)?,
        })
    }

    pub fn check_bytes(self, bytes: u64) -> Result<()> {
        ensure!(
            bytes.div_ceil(1 << 20) <= self.mib,
            "it holds more than the limit of {} MiB, which {SIZE_VARIABLE} raises",
            self.mib
        );
        Ok(())
    }

    fn check_entries(self, entries: u64) -> Result<()> {
        ensure!(
            entries <= self.entries,
            "it holds more than the limit of {} entries, which {ENTRIES_VARIABLE} raises",
            self.entries
        );
        Ok(())
    }
}

/// Unpacks a gzipped tar or a zip into the empty directory `target`, and returns the finished runs
/// in it and in the archives that it holds, if any. Errors do not name `archive`.
pub fn unpack_runs(archive: &Path, target: &Path) -> Result<Vec<Run>> {
    Unpacker::new(Purpose::Import)?.extract_runs(archive, target, 0)
}

/// Like [`unpack_runs`], but fails for anything that may be a run and cannot be opened.
pub fn unpack_legs(archive: &Path, target: &Path) -> Result<Vec<Run>> {
    Unpacker::new(Purpose::Merge)?.extract_runs(archive, target, 0)
}

fn open_runs(directories: &[PathBuf], root: &Path) -> Result<Vec<Run>> {
    search::open_all(directories, |directory| {
        let path = directory.join(RECORD_FILE);
        let record = read_record(&path).and_then(|record| {
            ensure!(!record.id.is_empty(), "it has no `id`");
            check_id(&record.id).map(|()| record)
        });
        let record =
            record.with_context(|| format!("cannot read {}", format_entry_name(&path, root)))?;
        Ok(Run { directory: directory.to_owned(), record })
    })
}

/// An entry's name, fit for a message.
pub(super) fn format_entry_name(path: &Path, root: &Path) -> String {
    let name = text::to_slash_path(path.trim_prefix(root));
    format!("`{:.300}`", text::one_line(&name))
}

enum Kind {
    Directory,
    File { bytes: u64, mode: u32 },
    Link,
    Special,
}

struct Unpacker {
    purpose: Purpose,
    limits: Limits,
    bytes: u64,
    entries: u64,
    buffer: Vec<u8>,
}

impl Unpacker {
    fn new(purpose: Purpose) -> Result<Self> {
        let limits = Limits::from_environment()?;
        Ok(Self { purpose, limits, bytes: 0, entries: 0, buffer: vec![0; BUFFER_BYTES] })
    }

    /// `depth` is the number of archives that enclose `archive`; they share the limits.
    fn extract_runs(&mut self, archive: &Path, target: &Path, depth: usize) -> Result<Vec<Run>> {
        ensure!(
            depth <= MAX_NESTING_DEPTH,
            "it is nested in more than {MAX_NESTING_DEPTH} archives"
        );
        // One directory per archive, because the root of an archive may itself be a run.
        let root = target.join(self.entries.to_string());
        fs::create_dir(&root)?;
        self.entries += u64::from(depth > 0);
        self.unpack(archive, &root)?;
        let found = search::search_directory(&root, self.purpose, &root)?;
        let mut runs = open_runs(&found.runs, &root)?;
        for inner in found.archives {
            let inner_runs = self.extract_runs(&inner, target, depth + 1);
            runs.extend(inner_runs.with_context(|| format_entry_name(&inner, &root))?);
        }
        Ok(runs)
    }

    fn unpack(&mut self, archive: &Path, target: &Path) -> Result<()> {
        let mut source = BufReader::with_capacity(BUFFER_BYTES, File::open(archive)?);
        match source.fill_buf()? {
            [] => bail!("it is empty"),
            [b'P', b'K', ..] => self.unzip(source, target),
            head if head.starts_with(&gzip::MAGIC) => self.untar(source, target),
            _ => bail!("it is neither a gzipped tar nor a zip"),
        }
    }

    fn untar(&mut self, source: impl BufRead, target: &Path) -> Result<()> {
        let allowance = Cell::new(MAX_HEADER_BYTES);
        let source = Interruptible(gzip::Reader::new(source));
        let mut tar = tar::Archive::new(LimitedReader { source, allowance: &allowance });
        for entry in tar.entries()? {
            let mut entry = entry.map_err(damaged)?;
            let kind = match entry.header().entry_type() {
                EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                    Kind::File { bytes: entry.size(), mode: entry.header().mode().unwrap_or(0) }
                }
                EntryType::Directory => Kind::Directory,
                EntryType::Symlink | EntryType::Link => Kind::Link,
                EntryType::XGlobalHeader => continue,
                _ => Kind::Special,
            };
            let name = entry.path().map_err(damaged)?.into_owned();
            allowance.set(u64::MAX);
            self.place(target, &name, &kind, &mut entry)?;
            allowance.set(MAX_HEADER_BYTES);
        }
        // The checksum comes after tar's last block.
        io::copy(&mut tar.into_inner(), &mut io::sink()).map(drop).map_err(damaged)
    }

    fn unzip(&mut self, source: BufReader<File>, target: &Path) -> Result<()> {
        let mut zip = zip::ZipArchive::new(source).map_err(damaged)?;
        self.limits.check_entries(zip.len() as u64)?;
        self.limits
            .check_bytes(zip.decompressed_size().unwrap_or(0).try_into().unwrap_or(u64::MAX))?;
        // No checksum covers the names, but each is there twice.
        zip.validate_header_consistency().map_err(damaged)?;
        for index in 0..zip.len() {
            let mut entry = zip.by_index(index).map_err(|error| match error {
                zip::result::ZipError::Io(_) | zip::result::ZipError::InvalidArchive(_) => {
                    damaged(error)
                }
                unsupported => unsupported.into(),
            })?;
            let kind = if entry.is_symlink() {
                Kind::Link
            } else if entry.is_dir() {
                Kind::Directory
            } else {
                Kind::File { bytes: entry.size(), mode: entry.unix_mode().unwrap_or(0) }
            };
            // Windows PowerShell separates with backslashes.
            let name = entry.name().map_err(damaged)?.replace('\\', "/");
            self.place(target, Path::new(&name), &kind, &mut entry)?;
        }
        Ok(())
    }

    /// No link is ever made, so a name of plain parts cannot lead out of `target`.
    fn place(&mut self, target: &Path, name: &Path, kind: &Kind, content: impl Read) -> Result<()> {
        let refuse = |cause: &str| anyhow!("{} {cause}", format_entry_name(name, Path::new("")));
        if name.as_os_str().len() > MAX_NAME_BYTES {
            return Err(refuse("has too long a name"));
        }
        let mut path = PathBuf::from(target);
        for part in name.components() {
            match part {
                Component::CurDir => {}
                Component::Normal(part) if names::is_plain(&part.to_string_lossy()) => {
                    path.push(part)
                }
                Component::Normal(_) => return Err(refuse("is no valid file name on this system")),
                _ => return Err(refuse("would land outside the history")),
            }
        }
        let (directory, bytes) = match kind {
            Kind::Directory => (&*path, 0),
            Kind::File { bytes, .. } => (path.parent().unwrap_or(target), *bytes),
            Kind::Link => return Err(refuse("is a link")),
            Kind::Special => return Err(refuse("is neither a file nor a folder")),
        };
        // Folders that a name only implies take room too.
        let new_directories =
            directory.ancestors().take_while(|directory| !directory.exists()).count() as u64;
        self.entries += (new_directories + u64::from(directory != path)).max(1);
        self.bytes = self.bytes.saturating_add(bytes);
        self.limits.check_entries(self.entries)?;
        self.limits.check_bytes(self.bytes)?;
        let write = || {
            if new_directories > 0 {
                fs::create_dir_all(directory)?;
            }
            match *kind {
                Kind::File { bytes, mode } => self.fill(create(&path, mode)?, content, bytes),
                _ => Ok(()),
            }
        };
        write().with_context(|| format!("cannot unpack {}", format_entry_name(&path, target)))
    }

    /// Reads to the end, where a zip checks its sum, but never writes more than was declared.
    fn fill(&mut self, mut file: File, mut content: impl Read, mut left: u64) -> Result<()> {
        loop {
            check_interrupted()?;
            let length = content.read(&mut self.buffer).map_err(damaged)?;
            match left.checked_sub(length as u64) {
                Some(0) if length == 0 => return Ok(()),
                Some(rest) if length > 0 => left = rest,
                _ => return Err(damaged("its size is not the declared one")),
            }
            io::Write::write_all(&mut file, &self.buffer[..length])?;
        }
    }
}

/// Of the archive's permissions, only the right to execute is kept.
#[cfg_attr(not(unix), allow(unused_variables))]
fn create(path: &Path, mode: u32) -> Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o666 | (mode & 0o111));
    match options.write(true).create_new(true).open(path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => bail!("the name is there twice"),
        file => Ok(file?),
    }
}

fn damaged(cause: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("it is damaged or cut short: {:.300}", text::one_line(&cause.to_string()))
}

/// Fails once more is read than the allowance, which its owner renews.
struct LimitedReader<'a, R> {
    source: R,
    allowance: &'a Cell<u64>,
}

impl<R: Read> Read for LimitedReader<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.source.read(buffer)?;
        let left = self.allowance.get().checked_sub(length as u64);
        self.allowance
            .set(left.ok_or_else(|| io::Error::other("too much data outside its files"))?);
        Ok(length)
    }
}
