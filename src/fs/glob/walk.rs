//! Visits what one pattern matches on disk, folders in parallel.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rayon::prelude::*;

use super::pattern::{Pattern, Positions, Segment};
use super::{Purpose, WalkEntry, relative};

pub struct Walk<'a> {
    pattern: &'a Pattern,
    exclusions: Vec<&'a Pattern>,
    visit: &'a (dyn Fn(&WalkEntry) + Sync),
    /// Symlinks to directories, which the next round of `run` enters.
    pending_symlinks: Mutex<Vec<Directory>>,
}

struct Directory {
    path: PathBuf,
    /// The name from the base, ending in `/` unless empty.
    prefix: String,
    positions: Positions,
}

impl<'a> Walk<'a> {
    pub fn new(
        pattern: &'a Pattern,
        exclusions: Vec<&'a Pattern>,
        visit: &'a (dyn Fn(&WalkEntry) + Sync),
    ) -> Self {
        Self { pattern, exclusions, visit, pending_symlinks: Mutex::default() }
    }

    pub fn run(&self, base: &Path) -> io::Result<()> {
        let path = self.pattern.root.clone();
        let prefix =
            relative(base, &path).iter().map(|part| format!("{}/", part.display())).collect();
        self.enter(&Directory { path, prefix, positions: self.pattern.start() })?;
        // Each target is entered once per matcher state, so cycles end and a workspace's
        // cross-links take linear time. Sorted rounds make the chosen name deterministic.
        let mut visited = HashSet::new();
        loop {
            let mut symlinks = std::mem::take(&mut *self.pending_symlinks.lock().unwrap());
            if symlinks.is_empty() {
                return Ok(());
            }
            symlinks.sort_by(|a, b| a.path.cmp(&b.path));
            symlinks.retain(|symlink| {
                let Ok(target) = dunce::canonicalize(&symlink.path) else { return true };
                let excluded: Vec<_> =
                    self.exclusions.iter().map(|pattern| pattern.after(&symlink.path)).collect();
                !self.is_repetition(&symlink.path, &target)
                    && visited.insert((target, symlink.positions, excluded))
            });
            symlinks.par_iter().try_for_each(|symlink| self.enter(symlink))?;
        }
    }

    /// A symlink to a directory on its own path would give a `split` each file twice.
    fn is_repetition(&self, symlink: &Path, target: &Path) -> bool {
        let is_target = |path: &Path| dunce::canonicalize(path).is_ok_and(|real| real == target);
        self.pattern.purpose == Purpose::Split && symlink.ancestors().skip(1).any(is_target)
    }

    fn enter(&self, directory: &Directory) -> io::Result<()> {
        let inner = self.read(directory).map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("cannot read {}: {error}", directory.path.display()),
            )
        })?;
        match inner.as_slice() {
            [] => Ok(()),
            [only] => self.enter(only),
            several => several.par_iter().try_for_each(|directory| self.enter(directory)),
        }
    }

    /// Visits the matches in `folder`, and gives the folders that may hold more.
    fn read(&self, directory: &Directory) -> io::Result<Vec<Directory>> {
        let literal = |(_, segment): (usize, &'_ Segment)| match segment {
            Segment::Literal(name) => Some(name.clone()),
            _ => None,
        };
        let literals: Option<Vec<_>> =
            self.pattern.expected(directory.positions).map(literal).collect();
        let mut inner = Vec::new();
        if let Some(names) = literals {
            for name in names {
                let own_metadata = || fs::symlink_metadata(directory.path.join(&name));
                inner.extend(self.consider(directory, name.as_ref(), true, own_metadata)?);
            }
        } else if let Some(entries) = present(fs::read_dir(&directory.path))? {
            for entry in entries {
                let entry = entry?;
                let maybe_directory = !entry.file_type().is_ok_and(|kind| kind.is_file());
                inner.extend(self.consider(
                    directory,
                    &entry.file_name(),
                    maybe_directory,
                    || entry.metadata(),
                )?);
            }
        }
        Ok(inner)
    }

    fn consider(
        &self,
        directory: &Directory,
        name: &OsStr,
        maybe_directory: bool,
        own_metadata: impl FnOnce() -> io::Result<Metadata>,
    ) -> io::Result<Option<Directory>> {
        let pattern = self.pattern;
        let mut positions = pattern.step(directory.positions, name, true);
        let is_match = pattern.is_match(positions);
        let goes_on = |positions| pattern.expected(positions).next().is_some();
        if !(is_match || maybe_directory && goes_on(positions)) {
            return Ok(None);
        }
        let path = || directory.path.join(name);
        let Some(mut metadata) = present(own_metadata())? else { return Ok(None) };
        let is_excluded = || self.exclusions.iter().any(|p| p.matches(&path()));
        let is_pruned = || self.exclusions.iter().any(|p| p.covers(&path()));
        let mut is_deferred = false;
        if metadata.is_symlink() {
            let target = fs::metadata(path());
            let is_file = target.as_ref().is_ok_and(Metadata::is_file);
            let is_relevant = if is_file { is_match && !is_excluded() } else { !is_pruned() };
            if is_relevant {
                (self.visit)(&WalkEntry::new(&directory.path, &directory.prefix, name, &metadata));
            }
            // A link that leads nowhere, or to itself, is not a file.
            let Ok(target) = target else { return Ok(None) };
            metadata = target;
            let literal_positions = pattern.step(directory.positions, name, false);
            is_deferred = pattern.purpose.is_for_sources() && literal_positions != positions;
            if !is_deferred {
                positions = literal_positions;
            }
        }
        let sighting = WalkEntry::new(&directory.path, &directory.prefix, name, &metadata);
        let counts =
            metadata.is_file() || (metadata.is_dir() && pattern.purpose == Purpose::Entries);
        if is_match && counts && !is_excluded() {
            (self.visit)(&sighting);
        }
        let is_entered = metadata.is_dir() && goes_on(positions) && !is_pruned();
        let inner = is_entered.then(|| Directory {
            path: path(),
            prefix: sighting.name() + "/",
            positions,
        });
        if is_deferred {
            self.pending_symlinks.lock().unwrap().extend(inner);
            return Ok(None);
        }
        Ok(inner)
    }
}

/// What is not there, or vanished during the walk, is simply no match.
fn present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        other => other.map(Some),
    }
}
