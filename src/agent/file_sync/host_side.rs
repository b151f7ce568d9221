//! A tree on the runner's side: what it was when it left, and the changes applied to it.
//!
//! Nothing that a pod says is trusted: no name leads out of the root or through a link, and
//! nothing is replaced that somebody else has changed meanwhile.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use super::{
    Kind, Name, Reader, Stamp, Stamps, Writer, create_file, failure, path_of, system, walk,
};
use crate::text;

/// These take no changes from a pod.
const PROTECTED: [&str; 2] = [".git", ".testfile"];

pub struct UploadSnapshot {
    root: PathBuf,
    stamps: Stamps,
}

/// What the pods of a run have written. One may replace another's file, as in a shared folder.
#[derive(Clone, Default)]
pub struct SyncedFiles(Arc<Mutex<HashMap<PathBuf, Stamp>>>);

impl SyncedFiles {
    fn lock(&self) -> MutexGuard<'_, HashMap<PathBuf, Stamp>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl UploadSnapshot {
    pub fn to(out: &mut dyn Write, root: &Path) -> io::Result<Self> {
        let (mut writer, mut stamps) = (Writer::new(out), Stamps::new());
        walk(root, vec![Name::new()], |name, path, found| {
            writer.add(name, path, found)?;
            stamps.insert(name.clone(), Stamp::of(found));
            Ok(())
        })?;
        writer.finish().map(|()| Self { root: root.to_owned(), stamps })
    }

    /// Gives a line for each change that was left out.
    pub fn apply(&self, changes: &mut dyn Read, returned: &SyncedFiles) -> io::Result<Vec<String>> {
        let (mut reader, mut left_out) = (Reader::new(changes), Vec::new());
        while let Some((name, kind)) = reader.entry()? {
            let shown = path_of(&name);
            let mut is_unread = matches!(kind, Kind::File { .. });
            let content = |file: &mut File| {
                is_unread = false;
                reader.content(|block| file.write_all(block))
            };
            match self.change(&name, &kind, returned, content) {
                Err(error) if error.kind() == ErrorKind::Unsupported => left_out.push(format!(
                    "{} is not brought back: {error}",
                    text::one_line(&shown.to_string_lossy())
                )),
                changed => changed.map_err(failure("bring back", &shown))?,
            }
            if is_unread {
                reader.content(|_| Ok(()))?;
            }
        }
        Ok(left_out)
    }

    fn change(
        &self,
        name: &Name,
        kind: &Kind,
        returned: &SyncedFiles,
        content: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<()> {
        let is_new = !matches!(kind, Kind::Gone | Kind::Touched);
        let Some(path) = self.place(name, is_new)? else { return Ok(()) };
        let sent = self.stamps.get(name);
        let directory = path.parent().unwrap_or(&self.root);
        let mut beside = tempfile::Builder::new();
        beside.prefix(".testfile-");
        // Whole or not at all, and a rename follows no link.
        let replacement = match kind {
            Kind::File { mode, modified } => {
                let mut file = beside.make_in(directory, |path| create_file(path, *mode))?;
                content(file.as_file_mut())?;
                file.as_file().set_modified(*modified)?;
                Some(file.into_temp_path())
            }
            Kind::Link(target) => Some(
                beside
                    .make_in(directory, |path| system::create_link(target, path))?
                    .into_temp_path(),
            ),
            _ => None,
        };
        let mut returned = returned.lock();
        let now = Stamp::at(&path);
        let is_directory = now.as_ref().is_some_and(|now| now.is_directory);
        let is_as_sent = now.is_some() && now.as_ref() == sent;
        let is_free = now.is_none() || is_as_sent || now.as_ref() == returned.get(&path);
        match (kind, replacement) {
            (_, Some(new)) if is_free && !is_directory => new.persist(&path)?,
            (Kind::Directory, _) if is_directory || now.is_none() => {
                return fs::create_dir_all(&path);
            }
            // One that has gained other files stays.
            (Kind::Gone, _) if is_directory && sent.is_some() => drop(fs::remove_dir(&path)),
            (Kind::Gone, _) if is_as_sent => fs::remove_file(&path)?,
            (Kind::Touched, _) if is_as_sent && path.symlink_metadata()?.is_file() => {
                // A file that we may not write to merely keeps its time.
                let file = File::options().append(true).open(&path);
                let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
            }
            (Kind::Gone | Kind::Touched, _) => return Ok(()),
            _ => return Err(refusal("it has changed here meanwhile")),
        }
        returned.extend(Stamp::at(&path).map(|stamp| (path, stamp)));
        Ok(())
    }

    /// None for what is passed over in silence. Makes the folders above what `is_new`.
    fn place(&self, name: &Name, is_new: bool) -> io::Result<Option<PathBuf>> {
        let mut path = self.root.clone();
        for (depth, part) in name.split(|&byte| byte == b'/').map(path_of).enumerate() {
            let is_plain = part.components().eq([Component::Normal(part.as_os_str())]);
            if !is_plain {
                return Err(refusal("it is no name inside the project"));
            }
            if depth == 0 && PROTECTED.iter().any(|own| part.as_os_str().eq_ignore_ascii_case(own))
            {
                return Ok(None);
            }
            let parent = if depth == 0 { path.metadata() } else { path.symlink_metadata() };
            match parent {
                Ok(found) if found.is_dir() => {}
                _ if !is_new => return Ok(None),
                Ok(_) => return Err(refusal("a link or a file is in its way")),
                Err(_) => fs::create_dir_all(&path)?,
            }
            path.push(part);
        }
        Ok(Some(path))
    }
}

fn refusal(why: &str) -> io::Error {
    io::Error::new(ErrorKind::Unsupported, why)
}

#[cfg(all(test, unix))]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::agent::file_sync::{Unpacked, write_block};

    fn sh(directory: &Path, script: &str) -> String {
        let output =
            Command::new("sh").args(["-ec", script]).current_dir(directory).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    /// Gives the folder at home as `name=content` words, and what was left out.
    fn round_trip(before: &str, in_pod: &str, meanwhile: &str) -> (String, Vec<String>) {
        let [home, pod] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let (mut there, mut back) = (Vec::new(), Vec::new());
        sh(home.path(), before);
        let sent = UploadSnapshot::to(&mut there, home.path()).unwrap();
        let unpacked = Unpacked::from(&mut &there[..], pod.path(), true).unwrap();
        sh(pod.path(), in_pod);
        sh(home.path(), meanwhile);
        unpacked.write_changes(&mut back).unwrap();
        let left_out = sent.apply(&mut &back[..], &SyncedFiles::default()).unwrap();
        let list = "find . -mindepth 1 | LC_ALL=C sort | while read -r f; do
            if [ -L \"$f\" ]; then c=\">$(readlink \"$f\")\"; elif [ -d \"$f\" ]; then c=/
            else c=$(cat \"$f\"); [ ! -x \"$f\" ] || c=$c+x; fi; printf '%s ' \"${f#./}=$c\"; done";
        (sh(home.path(), list).trim_end().to_owned(), left_out)
    }

    #[test]
    fn every_kind_of_change_comes_back() {
        let (home, left_out) = round_trip(
            "mkdir -p gone/deep was-folder .git; for f in same edited mode was-file gone/deep/f \
             was-folder/f .git/HEAD; do echo 1 > $f; done; touch -t 202001010000 edited",
            "echo 2 > edited; touch -t 202001010000 edited; chmod +x mode; rm -r gone was-*; \
             mkdir was-file empty; echo 2 | tee was-folder was-file/f .git/HEAD '$(a b)'; ln -s same link",
            "",
        );

        assert_eq!(
            home,
            "$(a b)=2 .git=/ .git/HEAD=1 edited=2 empty=/ link=>same mode=1+x same=1 \
             was-file=/ was-file/f=2 was-folder=2"
        );
        assert_eq!(left_out, [""; 0]);
    }

    #[test]
    fn what_changed_here_meanwhile_is_kept() {
        let (home, mut left_out) = round_trip(
            "mkdir d; for f in both deleted rewritten untouched d/f; do echo 1 > $f; done",
            "echo pod | tee both new; echo 1 > rewritten; rm -r deleted d",
            "echo here | tee both deleted new rewritten untouched d/g",
        );

        assert_eq!(
            home,
            "both=here d=/ d/g=here deleted=here new=here rewritten=here untouched=here"
        );
        left_out.sort();
        let why = "is not brought back: it has changed here meanwhile";
        assert_eq!(left_out, [format!("both {why}"), format!("new {why}")]);
    }

    #[test]
    fn no_name_leads_outside() {
        let outer = tempfile::tempdir().unwrap();
        sh(outer.path(), "mkdir home; echo 1 > victim; ln -s .. home/up; ln -s ../victim home/to");
        let sent = UploadSnapshot::to(&mut Vec::new(), &outer.path().join("home")).unwrap();
        let absolute = outer.path().join("victim").display().to_string();
        let mut changes = Vec::new();
        let mut writer = Writer::new(&mut changes);
        writer.entry(&"own".into(), &Kind::Link("..".into())).unwrap();
        for name in ["../victim", &absolute, "up/victim", "own/victim", "a/../../victim", "", "to"]
        {
            let file = Kind::File { mode: 0o644, modified: SystemTime::now() };
            writer.entry(&name.into(), &file).unwrap();
            [&b"2"[..], b""].iter().for_each(|block| write_block(writer.out, block).unwrap());
            writer.entry(&name.into(), &Kind::Gone).unwrap();
        }
        writer.finish().unwrap();

        let left_out = sent.apply(&mut &changes[..], &SyncedFiles::default()).unwrap();

        assert_eq!(sh(outer.path(), "ls; cat victim home/to"), "home\nvictim\n1\n2");
        assert!(left_out.len() >= 6, "{left_out:?}");
    }
}
