//! Finds the runs below a directory, at any depth. Whatever may be a run is found or reported.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;

use super::staging::STAGING_DIRECTORY;
use super::unpack::{format_entry_name, unpack_legs};
use crate::store::history::TRASH_DIRECTORY;
use crate::store::identity::is_run_id;
use crate::store::journal::JOURNAL_FILE;
use crate::store::run::{MAX_RECORD_MIB, RECORD_FILE, Run, readers};
use crate::text;

const ARCHIVE_SUFFIXES: &[&str] = &[".tgz", ".tar.gz", ".zip"];
const UNSUPPORTED_SUFFIXES: &[&str] =
    &[".tar", ".tar.xz", ".txz", ".tar.bz2", ".tbz2", ".tar.zst", ".tzst", ".7z", ".rar"];
const PARTIAL_DOWNLOAD_SUFFIXES: &[&str] = &[".part", ".partial", ".crdownload", ".download"];
/// The directories of `.testfile` that hold no run, though some have entries with a run's id.
const INTERNAL_DIRECTORIES: &[&str] =
    &[STAGING_DIRECTORY, TRASH_DIRECTORY, "junit", "index", "results"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// A CI artifact may also hold unfinished runs and build outputs.
    Import,
    /// Whatever cannot be opened may be a leg that failed.
    Merge,
}

#[derive(Default)]
pub(super) struct SearchResult {
    pub runs: Vec<PathBuf>,
    pub archives: Vec<PathBuf>,
}

/// The runs in or below `directory`, and then those in the archives there, which are unpacked into
/// `scratch_directory`. A corrupt record or archive is an error, and so is an unfinished run.
pub fn find_runs(directory: &Path, scratch_directory: &Path) -> Result<Vec<Run>> {
    let found = search_directory(directory, Purpose::Merge, Path::new(""))?;
    let mut runs = open_all(&found.runs, Run::open)?;
    let unpack_archive = |archive: &PathBuf| {
        let target = tempfile::tempdir_in(scratch_directory)?.keep();
        unpack_legs(archive, &target).with_context(|| format!("cannot read {}", archive.display()))
    };
    let unpacked: Result<Vec<_>> = readers(found.archives.len())?
        .install(|| found.archives.par_iter().map(unpack_archive).collect());
    runs.extend(unpacked?.into_iter().flatten());
    Ok(runs)
}

pub(super) fn open_all(
    directories: &[PathBuf],
    open: impl Fn(&Path) -> Result<Run> + Sync,
) -> Result<Vec<Run>> {
    readers(directories.len())?.install(|| directories.par_iter().map(|path| open(path)).collect())
}

/// Follows symlinks. Errors name paths relative to `display_root`.
pub(super) fn search_directory(
    root: &Path,
    purpose: Purpose,
    display_root: &Path,
) -> Result<SearchResult> {
    let format_path = |path: &Path| format_entry_name(path, display_root);
    let is_merge = purpose == Purpose::Merge;
    let (mut found, mut pending) = (SearchResult::default(), vec![root.to_owned()]);
    let (mut visited, mut run_like_directories) = (HashSet::new(), Vec::new());
    while let Some(directory) = pending.pop() {
        let context = || format!("cannot read {}", format_path(&directory));
        if !visited.insert(fs::canonicalize(&directory).with_context(context)?) {
            continue;
        }
        let is_run = has_record(&directory);
        if is_run {
            found.runs.push(directory.clone());
        } else if directory.join(JOURNAL_FILE).is_file() {
            ensure!(!is_merge, "the run in {} is not finished", format_path(&directory));
            continue;
        } else if is_merge && resembles_run(&directory) {
            run_like_directories.push(directory.clone());
        }
        let mut subdirectories = Vec::new();
        for path in list_entries(&directory).with_context(context)? {
            let metadata =
                path.metadata().with_context(|| format!("cannot read {}", format_path(&path)))?;
            if metadata.is_dir() {
                subdirectories.push(path);
            } else if has_suffix(&path.to_string_lossy(), ARCHIVE_SUFFIXES) {
                found.archives.push(path);
            } else if is_unsupported_archive(&path) && (is_merge || is_tar_with_record(&path)) {
                bail!(
                    "{} may hold a run, but is not a complete .tgz or .zip; unpack or remove it",
                    format_path(&path)
                );
            }
        }
        if !is_run {
            pending.extend(subdirectories.into_iter().rev().filter(|path| !is_internal(path)));
        } else if let Some(inner) = subdirectories.iter().find(|path| has_record(path)) {
            // Deeper records are artifacts of the run.
            bail!("the run in {} is inside another run; move it out", format_path(inner));
        }
    }
    // A download may wrap a run or its archive in a directory with the run's id.
    for directory in run_like_directories {
        ensure!(
            found.runs.iter().chain(&found.archives).any(|path| path.starts_with(&directory)),
            "the run in {} has no readable {RECORD_FILE}; copy it again, or remove it",
            format_path(&directory)
        );
    }
    Ok(found)
}

fn list_entries(directory: &Path) -> std::io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(directory)?.map(|entry| entry.map(|entry| entry.path()));
    let mut paths = paths.collect::<Result<Vec<_>, _>>()?;
    paths.sort();
    Ok(paths)
}

fn is_internal(directory: &Path) -> bool {
    let is_in_history = directory.parent().is_some_and(|parent| parent.ends_with(".testfile"));
    directory.ends_with(".git")
        || (is_in_history && INTERNAL_DIRECTORIES.iter().any(|name| directory.ends_with(name)))
}

fn has_suffix(name: &str, suffixes: &[&str]) -> bool {
    let name = name.to_lowercase();
    suffixes.iter().any(|suffix| name.ends_with(suffix))
}

fn is_unsupported_archive(file: &Path) -> bool {
    let name = file.to_string_lossy();
    let mut stems = PARTIAL_DOWNLOAD_SUFFIXES.iter().filter_map(|suffix| name.strip_suffix(suffix));
    has_suffix(&name, UNSUPPORTED_SUFFIXES) || stems.any(|stem| has_suffix(stem, ARCHIVE_SUFFIXES))
}

fn is_tar_with_record(file: &Path) -> bool {
    let Ok(mut archive) = File::open(file).map(tar::Archive::new) else { return false };
    let mut entries = archive.entries_with_seek().into_iter().flatten().map_while(Result::ok);
    entries.any(|entry| entry.path().is_ok_and(|path| path.ends_with(RECORD_FILE)))
}

/// True if `directory` is named like a run, or its `tests` holds only logs that are named like ours.
fn resembles_run(directory: &Path) -> bool {
    let is_test_log = |path: &PathBuf| {
        let name = path.to_string_lossy();
        let parts = name.strip_suffix(".log").and_then(|stem| stem.rsplit_once('-'));
        parts.is_some_and(|(_, index)| index.parse::<usize>().is_ok())
    };
    directory.file_name().is_some_and(|name| is_run_id(&name.to_string_lossy()))
        || list_entries(&directory.join("tests"))
            .is_ok_and(|files| !files.is_empty() && files.iter().all(is_test_log))
}

/// Tells a record, even a damaged one, from another tool's `run.yaml`.
fn has_record(directory: &Path) -> bool {
    let path = &directory.join(RECORD_FILE);
    let is_ours = |yaml: String| {
        yaml.trim().is_empty() || yaml.contains("startedAt") || yaml.contains("testrun.schema")
    };
    path.is_file() && text::read_file(path, MAX_RECORD_MIB).map_or(true, is_ours)
}
