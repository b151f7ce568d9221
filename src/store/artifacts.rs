//! Copies a test's artifacts into the run, with secrets masked.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::names::StoredNames;
use crate::fs::glob::Match;
use crate::secrets::file::FileMasker;
use crate::secrets::masker::Masker;

/// An archive may decompress to this many bytes plus `MAX_COMPRESSION_RATIO` times its size.
const BASE_DECOMPRESSION_LIMIT: u64 = 256 << 20;
const MAX_COMPRESSION_RATIO: u64 = 100;

#[derive(Default)]
pub struct Stored {
    /// Relative to the run folder.
    pub references: Vec<String>,
    /// What was left out, and why.
    pub notes: Vec<String>,
}

pub fn store(run_directory: &Path, slug: &str, files: &[Match<()>], masker: &Masker) -> Stored {
    let files = files.iter().map(|file| (&*file.name, file.path.clone()));
    store_files(run_directory, slug, files, masker)
}

/// Stores the artifacts of one test again, with `masker` applied to their names and content.
pub(super) fn remask(run_directory: &Path, references: &[String], masker: &Masker) -> Stored {
    let files = references.iter().filter_map(|it| it.strip_prefix("artifacts/")?.split_once('/'));
    let Some((slug, _)) = files.clone().next() else { return Stored::default() };
    let directory = run_directory.join("artifacts").join(slug);
    let stored = tempfile::tempdir_in(run_directory).and_then(|temporary| {
        let originals = temporary.path().join(slug);
        fs::rename(&directory, &originals)?;
        let files = files.map(|(_, name)| (name, originals.join(name)));
        Ok(store_files(run_directory, slug, files, masker))
    });
    stored.unwrap_or_else(|error| {
        let _ = fs::remove_dir_all(&directory);
        let note = format!("the artifacts are left out, since they cannot be masked: {error}");
        Stored { notes: vec![note], ..Stored::default() }
    })
}

/// `files` holds the name and the source path of each artifact.
fn store_files<'a>(
    run_directory: &Path,
    slug: &str,
    files: impl Iterator<Item = (&'a str, PathBuf)>,
    masker: &Masker,
) -> Stored {
    let mut names = StoredNames::default();
    let mut stored = Stored::default();
    for (name, path) in files {
        let reference = format!("artifacts/{slug}/{}", names.assign(&masker.text(name)));
        let target = run_directory.join(&reference);
        match copy(&path, &target, masker) {
            Ok(emptied_members) => {
                stored.references.push(reference);
                stored.notes.extend(emptied_members.iter().map(|member| {
                    format!(
                        "{member} in the artifact {name} is emptied: it is binary and holds a secret"
                    )
                }));
            }
            Err(cause) => stored.notes.push(format!("the artifact {name} is left out: {cause}")),
        }
    }
    stored
}

/// Returns the names of the archive members that were emptied.
fn copy(from: &Path, to: &Path, masker: &Masker) -> io::Result<Vec<String>> {
    let mut source = File::open(from)?;
    // No further, so that a file that is still growing comes to an end.
    let length = source.metadata()?.len();
    let mut source = (&mut source).take(length);
    let directory = to.parent().unwrap_or(to);
    fs::create_dir_all(directory)?;
    let mut target = File::create_new(to)?;
    let limit =
        BASE_DECOMPRESSION_LIMIT.saturating_add(length.saturating_mul(MAX_COMPRESSION_RATIO));
    let copied = match masker.is_empty() {
        true => io::copy(&mut source, &mut target).map(|_| Vec::new()),
        false => FileMasker::new(masker, directory, limit).copy(&mut source, &mut target),
    };
    drop(target);
    copied.inspect_err(|_| drop(fs::remove_file(to)))
}
