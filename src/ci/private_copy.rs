//! A copy of the checkout for one of several legs that share a volume.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

/// Deleted when dropped.
pub struct PrivateCopy {
    _directory: TempDir,
    /// Where the Testfile is in the copy.
    pub testfile: PathBuf,
}

impl PrivateCopy {
    /// Copies the current folder, since tests may reach above their Testfile. `testfile` is absolute.
    pub fn around(testfile: &Path) -> Result<Self> {
        let checkout = std::env::current_dir()?;
        let inside = testfile.strip_prefix(&checkout).with_context(|| {
            format!("{} is outside the checkout {}", testfile.display(), checkout.display())
        })?;
        let directory = tempfile::Builder::new().prefix("testfile-").tempdir()?;
        // Some tools take a project's name from its folder.
        let root = directory.path().join(checkout.file_name().unwrap_or("source".as_ref()));
        copy_directory(&checkout, &root, directory.path())
            .with_context(|| format!("cannot copy the checkout to {}", root.display()))?;
        Ok(Self { testfile: root.join(inside), _directory: directory })
    }
}

/// `own` is left out, for a temporary folder inside the checkout.
fn copy_directory(from: &Path, to: &Path, own: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (name, source) = (entry.file_name(), entry.path());
        // A volume's `lost+found` belongs to root.
        if name == ".testfile" || name == "lost+found" || source == own {
            continue;
        }
        let target = to.join(name);
        let copied = entry.file_type().and_then(|kind| match kind {
            _ if kind.is_dir() => copy_directory(&source, &target, own),
            _ if kind.is_file() => copy_file(&source, &target),
            #[cfg(unix)]
            _ if kind.is_symlink() => std::os::unix::fs::symlink(fs::read_link(&source)?, &target),
            _ => Ok(()),
        });
        match copied {
            // Another task on the volume has just deleted it.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            copied => copied?,
        }
    }
    Ok(())
}

/// With its time, so that what an earlier task has built is still up to date.
fn copy_file(source: &Path, target: &Path) -> io::Result<()> {
    let (mut source, mut target) = (fs::File::open(source)?, fs::File::create_new(target)?);
    io::copy(&mut source, &mut target)?;
    let original = source.metadata()?;
    target.set_modified(original.modified()?)?;
    target.set_permissions(original.permissions())
}
