//! A tree in the pod, and what the command then did to it.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{Context, Digest, SHA256};

use super::{Kind, Name, Reader, Stamp, Writer, create_file, failure, path_of, system, walk};

pub struct Unpacked {
    root: PathBuf,
    /// With the hash of each file: the stamp alone would take a `touch` for a change.
    entries: BTreeMap<Name, (Stamp, Option<[u8; 32]>)>,
}

impl Unpacked {
    /// Only a tree that `is_watched` can tell its changes later.
    pub fn from(source: &mut dyn Read, root: &Path, is_watched: bool) -> io::Result<Self> {
        fs::create_dir_all(root).map_err(failure("write", root))?;
        let (mut reader, mut entries) = (Reader::new(source), BTreeMap::new());
        while let Some((name, kind)) = reader.entry()? {
            let (path, mut hasher) = (root.join(path_of(&name)), None);
            let mut write = || match &kind {
                Kind::File { mode, modified } => {
                    let mut file = create_file(&path, *mode)?;
                    hasher = is_watched.then(|| Context::new(&SHA256));
                    reader.content(|block| {
                        hasher.iter_mut().for_each(|hasher| hasher.update(block));
                        file.write_all(block)
                    })?;
                    file.set_modified(*modified)
                }
                Kind::Link(target) => system::create_link(target, &path),
                _ => fs::create_dir_all(&path),
            };
            let written = match write() {
                // Git lists no folders.
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    fs::create_dir_all(path.parent().unwrap_or(root)).and_then(|()| write())
                }
                written => written,
            };
            written.map_err(failure("write", &path))?;
            if is_watched {
                let hash = hasher.and_then(|hasher| bytes_of(hasher.finish()));
                entries.insert(name, (Stamp::of(&path.symlink_metadata()?), hash));
            }
        }
        Ok(Self { root: root.to_owned(), entries })
    }

    pub fn write_changes(mut self, out: &mut dyn Write) -> io::Result<()> {
        let (mut writer, mut changed) = (Writer::new(out), Vec::new());
        walk(&self.root, vec![Name::new()], |name, path, found| {
            let now = Stamp::of(found);
            // What became a folder, or is none any more, stays behind as gone.
            let kept =
                self.entries.get(name).filter(|(old, _)| old.is_directory == now.is_directory);
            let Some((old, hash)) = kept.cloned() else {
                changed.push(name.clone());
                return Ok(());
            };
            if old != now && !now.is_directory {
                let may_be_same = found.is_file() && (old.bytes, old.mode) == (now.bytes, now.mode);
                if !may_be_same || hash != hash_of(path)? {
                    changed.push(name.clone());
                } else if old.modified != now.modified {
                    writer.entry(name, &Kind::Touched)?;
                }
            }
            self.entries.remove(name);
            Ok(())
        })?;
        // Backwards, so that a folder is empty when its turn comes.
        self.entries.keys().rev().try_for_each(|name| writer.entry(name, &Kind::Gone))?;
        for name in changed {
            let path = self.root.join(path_of(&name));
            let sent = path.symlink_metadata().and_then(|found| writer.add(&name, &path, &found));
            sent.map_err(failure("send", &path))?;
        }
        writer.finish()
    }
}

fn hash_of(path: &Path) -> io::Result<Option<[u8; 32]>> {
    let (mut file, mut hasher) = (File::open(path)?, Context::new(&SHA256));
    let mut buffer = [0; 32 << 10];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(bytes_of(hasher.finish())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

fn bytes_of(digest: Digest) -> Option<[u8; 32]> {
    digest.as_ref().try_into().ok()
}
