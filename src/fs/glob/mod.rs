//! The one glob dialect, for `foreach`, `include`, `inputs`, `artifacts` and `--changed`.
//!
//! A pattern is matched one path segment at a time, so a walk enters only the
//! folders that can hold a match, and testing a single path uses the same rules.

mod pattern;
mod walk;

use std::ffi::OsStr;
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::mpsc;

use pattern::Pattern;
pub use pattern::check_syntax;

/// What a list of patterns is for, which decides its finer points.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Files and folders themselves.
    Entries,
    /// Files only; a folder that is named stands for everything below it.
    Files,
    /// Like `Files`, and wildcards also enter symlinks to directories.
    Split,
    /// Like `Split`, and wildcards also match dot names.
    Inputs,
}

impl Purpose {
    fn is_for_sources(self) -> bool {
        matches!(self, Self::Split | Self::Inputs)
    }
}

/// A match as the walk meets it.
pub struct WalkEntry<'a> {
    directory: &'a Path,
    /// The folder's name from the base, ending in `/` unless empty.
    pub prefix: &'a str,
    pub file_name: &'a OsStr,
    /// Of a symlink's target, except in the extra entries of `Globs::visit_with_symlinks`.
    pub metadata: &'a Metadata,
}

impl<'a> WalkEntry<'a> {
    /// An entry for a file that no pattern found. `prefix` is the displayed name of `directory`.
    pub fn new(
        directory: &'a Path,
        prefix: &'a str,
        file_name: &'a OsStr,
        metadata: &'a Metadata,
    ) -> Self {
        Self { directory, prefix, file_name, metadata }
    }

    pub fn name(&self) -> String {
        [self.prefix, &self.file_name.to_string_lossy()].concat()
    }

    pub fn path(&self) -> PathBuf {
        self.directory.join(self.file_name)
    }
}

pub struct Match<T> {
    pub path: PathBuf,
    /// From the base folder, with `/` on every platform.
    pub name: String,
    pub detail: T,
}

/// Patterns in written order; one that starts with `!` takes earlier matches out again.
pub struct Globs {
    base: PathBuf,
    patterns: Vec<Pattern>,
}

impl Globs {
    pub fn new(base: &Path, texts: &[impl AsRef<str>], purpose: Purpose) -> Result<Self, String> {
        let base = path_clean::clean(base);
        let mut patterns = Vec::new();
        for text in texts {
            patterns.extend(Pattern::parse(&base, text.as_ref(), purpose)?);
        }
        Ok(Self { base, patterns })
    }

    /// Whether an absolute path would be found, were it there.
    pub fn matches(&self, path: &Path) -> bool {
        let last = self.patterns.iter().rfind(|pattern| pattern.matches(path));
        last.is_some_and(|pattern| !pattern.negated)
    }

    /// Whether a match could be at or below the absolute path `directory`.
    pub fn can_match_below(&self, directory: &Path) -> bool {
        self.included().any(|(_, pattern)| pattern.can_match_below(directory))
    }

    /// Absolute paths, such that every match is at or below one of them.
    pub fn list_literal_prefixes(&self) -> impl Iterator<Item = PathBuf> {
        self.included().map(|(_, pattern)| pattern.get_literal_prefix())
    }

    fn included(&self) -> impl Iterator<Item = (usize, &Pattern)> {
        self.patterns.iter().enumerate().filter(|(_, pattern)| !pattern.negated)
    }

    /// Calls `visit`, from several threads, for each match of each pattern. Each symlink that
    /// decides what matches, broken or not, is an extra entry with its own metadata.
    pub fn visit_with_symlinks(&self, visit: &(dyn Fn(&WalkEntry) + Sync)) -> io::Result<()> {
        for (index, pattern) in self.included() {
            let exclusions = self.patterns[index..].iter().filter(|p| p.negated).collect();
            walk::Walk::new(pattern, exclusions, visit).run(&self.base)?;
        }
        Ok(())
    }

    /// Every match once, ordered by name, each with its `detail`.
    pub fn find<T: Send>(
        &self,
        detail: impl Fn(&WalkEntry) -> T + Sync,
    ) -> io::Result<Vec<Match<T>>> {
        let (sender, found) = mpsc::channel();
        self.visit_with_symlinks(&|entry| {
            if !entry.metadata.is_symlink() {
                let detail = detail(entry);
                let _ = sender.send(Match { path: entry.path(), name: entry.name(), detail });
            }
        })?;
        let mut found: Vec<_> = found.try_iter().collect();
        found.sort_unstable_by(|a, b| a.name.cmp(&b.name).then_with(|| a.path.cmp(&b.path)));
        found.dedup_by(|a, b| a.name == b.name && a.path == b.path);
        Ok(found)
    }
}

/// The way from one absolute, clean path to another.
pub fn relative(from: &Path, to: &Path) -> PathBuf {
    // As components, `c:` and `C:` are the same drive.
    let common = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    from.iter().skip(common).map(|_| "..".as_ref()).chain(to.iter().skip(common)).collect()
}
