//! A file that takes the place of another only once it is whole.

use std::fs::File;
use std::io;
use std::path::Path;

use tempfile::{Builder, NamedTempFile};

pub enum AtomicFile {
    /// In no folder's listing, so even a killed process leaves nothing behind.
    #[cfg(target_os = "linux")]
    Unnamed(File),
    Named(NamedTempFile),
}

impl AtomicFile {
    pub fn beside(path: &Path) -> io::Result<Self> {
        let directory = directory_of(path);
        // Not every file system has such files, and without /proc they could never get a name.
        #[cfg(target_os = "linux")]
        if let Ok(file) = linux::unnamed_in(directory) {
            return Ok(Self::Unnamed(file));
        }
        Builder::new().make_in(directory, |path| File::create_new(path)).map(Self::Named)
    }

    pub fn file(&self) -> &File {
        match self {
            #[cfg(target_os = "linux")]
            Self::Unnamed(file) => file,
            Self::Named(file) => file.as_file(),
        }
    }

    pub fn replace(self, path: &Path) -> io::Result<()> {
        let draft = match self {
            // A link cannot replace a file.
            #[cfg(target_os = "linux")]
            Self::Unnamed(file) => Builder::new()
                .make_in(directory_of(path), |name| linux::link(&file, name))?
                .into_temp_path(),
            Self::Named(file) => file.into_temp_path(),
        };
        Ok(draft.persist(path)?)
    }
}

pub fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|directory| !directory.is_empty()).unwrap_or(Path::new("."))
}

#[cfg(target_os = "linux")]
mod linux {
    use std::fs::{self, File};
    use std::io;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::OpenOptionsExt;
    use std::path::{Path, PathBuf};

    use nix::fcntl::{AT_FDCWD, AtFlags};

    pub fn unnamed_in(directory: &Path) -> io::Result<File> {
        let file = File::options().write(true).custom_flags(libc::O_TMPFILE).open(directory)?;
        fs::metadata(address(&file)).map(|_| file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        let flags = AtFlags::AT_SYMLINK_FOLLOW;
        Ok(nix::unistd::linkat(AT_FDCWD, &address(file), AT_FDCWD, name, flags)?)
    }

    fn address(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}
