//! `.testfile/`: the runs of one project.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use rayon::prelude::*;

use super::archive::move_directory;
use super::index::Index;
use super::journal::{self, JOURNAL_FILE};
use super::run::{RECORD_FILE, Run, decode_own_json, readers};
use super::run_lock::RunLock;
use crate::fs::file_stat::{self, FileStat};
use crate::model::record::Time;

pub(super) const TRASH_DIRECTORY: &str = "trash";
/// From this size on, the index keeps a record as JSON, which is read several times faster.
const LARGE_RECORD_BYTES: u64 = 1 << 20;
/// How many records, and how many bytes of them, are read ahead for each thread.
const READ_AHEAD: (usize, u64) = (32, 1 << 20);

#[derive(Clone, Debug)]
pub struct History {
    /// The `.testfile` folder, which need not exist.
    pub directory: PathBuf,
}

impl History {
    /// The history in the folder `path`, or beside that file.
    pub fn at(path: &Path) -> Result<Self> {
        let found =
            fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
        let path = path_clean::clean(std::path::absolute(path)?);
        let project = if found.is_dir() { &path } else { path.parent().unwrap_or(&path) };
        Ok(Self { directory: project.join(".testfile") })
    }

    pub fn project_directory(&self) -> &Path {
        self.directory.parent().unwrap_or(&self.directory)
    }

    pub fn runs_directory(&self) -> PathBuf {
        self.directory.join("runs")
    }

    pub fn run_directory(&self, id: &str) -> PathBuf {
        self.runs_directory().join(id)
    }

    pub fn cache_directory(&self) -> PathBuf {
        self.directory.join("results")
    }

    pub fn index(&self) -> Index {
        Index { directory: self.directory.join("index") }
    }

    /// Where tests write their JUnit reports. These are not masked, so they stay out of the run.
    pub fn junit_directory(&self, id: &str) -> PathBuf {
        self.directory.join("junit").join(id)
    }

    pub(super) fn claims_directory(&self) -> PathBuf {
        self.directory.join("claims")
    }

    /// Holds the files of runs that have left the history, until they are deleted.
    pub fn get_trash_directory(&self) -> PathBuf {
        self.directory.join(TRASH_DIRECTORY)
    }

    /// Makes the folders, and keeps them out of git.
    pub fn prepare(&self) -> io::Result<()> {
        fs::create_dir_all(self.runs_directory())?;
        let ignore = self.directory.join(".gitignore");
        if fs::read(&ignore).is_ok_and(|content| content == b"*\n") {
            Ok(())
        } else {
            fs::write(ignore, "*\n")
        }
    }

    /// The names of the run folders, finished or not, in no order.
    pub fn ids(&self) -> Result<Vec<String>> {
        let entries = match fs::read_dir(self.runs_directory()) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries
                .with_context(|| format!("cannot read {}", self.runs_directory().display()))?,
        };
        Ok(entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect())
    }

    /// A finished run, or that of a killed runner; nothing for one that is going or gone.
    pub fn open(&self, id: &str) -> Result<Option<Run>> {
        let directory = self.run_directory(id);
        let is_finished = || directory.join(RECORD_FILE).exists();
        if !is_finished() {
            return Ok(self.recover(id, false));
        }
        match self.open_finished(id) {
            Err(_) if !is_finished() => Ok(None),
            run => run.map(Some),
        }
    }

    fn open_finished(&self, id: &str) -> Result<Run> {
        let directory = self.run_directory(id);
        let Some(stamp) = self.stamp(id).filter(|stamp| stamp.size >= LARGE_RECORD_BYTES) else {
            return Run::open(&directory);
        };
        let index = self.index();
        if let Some(record) = index.json(id, stamp).and_then(|json| decode_own_json(&json)) {
            return Ok(Run { directory, record });
        }
        let run = Run::open(&directory)?;
        index.store_json(id, Some(stamp), &run.record)?;
        Ok(run)
    }

    /// The record as indented JSON, which the index then keeps whatever its size.
    pub fn json(&self, id: &str) -> Option<String> {
        let (index, stamp) = (self.index(), self.stamp(id));
        let kept = stamp.and_then(|stamp| index.json(id, stamp));
        kept.or_else(|| {
            index.store_json(id, stamp, &Run::open(&self.run_directory(id)).ok()?.record).ok()
        })
    }

    /// Of a record, unless it is too fresh for a later change to show.
    pub fn stamp(&self, id: &str) -> Option<FileStat> {
        let now = file_stat::now();
        let record = fs::metadata(self.run_directory(id).join(RECORD_FILE)).ok()?;
        Some(FileStat::of(&record)).filter(|stamp| stamp.seems_settled(now))
    }

    /// Records what a killed runner left as an aborted run. With `wait`, waits for the runner to go.
    pub fn recover(&self, id: &str, wait: bool) -> Option<Run> {
        let directory = self.run_directory(id);
        let claim = RunLock::take_over(self, id, wait);
        // Without any claim, this is a copy of an unfinished run, such as a cancelled job's artifact.
        if claim.is_none() && self.claims_directory().join(id).exists() {
            return None;
        }
        let _ = fs::remove_dir_all(self.junit_directory(id));
        if directory.join(RECORD_FILE).exists() {
            let _ = fs::remove_file(directory.join(JOURNAL_FILE));
            return Run::open(&directory).ok();
        }
        let run = journal::recover(&directory).ok()?;
        if let Some(mut claim) = claim {
            claim.describe(&run);
        }
        Some(run)
    }

    /// Reads on every core and answers in order, holding only a few records at a time.
    pub fn read_each<T: Send>(
        &self,
        mut ids: &[&str],
        read: impl Fn(&str) -> T + Sync,
    ) -> Result<impl Iterator<Item = T>> {
        let pool = readers(ids.len())?;
        let threads = pool.current_num_threads();
        let next_batch = move || {
            let mut bytes = 0;
            let fits = |id: &&&str| {
                let record = fs::metadata(self.run_directory(id).join(RECORD_FILE));
                bytes += record.map_or(0, |record| record.len());
                bytes <= READ_AHEAD.1 * threads as u64
            };
            let length = ids.iter().take(READ_AHEAD.0 * threads).take_while(fits).count();
            let batch = ids.split_off(..length.max(threads).min(ids.len()))?;
            let read_all = || batch.par_iter().map(|id| read(id)).collect::<Vec<_>>();
            (!batch.is_empty()).then(|| pool.install(read_all))
        };
        Ok(std::iter::from_fn(next_batch).flatten())
    }

    /// The readable run that started or was merged last, found without reading the others whole.
    pub fn latest(&self) -> Result<Run> {
        self.open_newest_first()?.next().ok_or_else(|| self.empty_error())
    }

    /// The readable runs, each read only when the iterator reaches it.
    pub fn open_newest_first(&self) -> Result<impl Iterator<Item = Run>> {
        let start = |id: &String| {
            peek_time(&self.run_directory(id)).or_else(|| {
                let record = self.open(id).ok()??.record;
                Some(record.merged_at.unwrap_or(record.started_at))
            })
        };
        let mut dated: Vec<_> =
            self.ids()?.into_iter().filter_map(|id| Some((start(&id)?, id))).collect();
        dated.sort();
        Ok(dated.into_iter().rev().filter_map(|(_, id)| self.open(&id).ok()?))
    }

    /// The run with this id or unambiguous prefix; without one, the latest.
    pub fn find(&self, name: Option<&str>) -> Result<Run> {
        let Some(name) = name else { return self.latest() };
        // An unset variable in a script, which must not come to mean some other run.
        if name.is_empty() {
            bail!("the run's id is empty");
        }
        let mut ids = self.ids()?;
        if ids.is_empty() {
            return Err(self.empty_error());
        }
        let is_exact = ids.iter().any(|id| id == name);
        ids.retain(|id| if is_exact { id == name } else { id.starts_with(name) });
        ids.sort();
        match ids.as_slice() {
            [] => bail!(
                "no run in {} has an id that starts with `{name}`",
                self.runs_directory().display()
            ),
            [id] => self.open(id)?.with_context(|| format!("the run {id} is not finished")),
            several => bail!(
                "`{name}` fits {} runs, such as {} and {}",
                several.len(),
                several[0],
                several[1]
            ),
        }
    }

    pub fn empty_error(&self) -> anyhow::Error {
        anyhow::anyhow!("no runs are recorded in {}", self.directory.display())
    }

    /// Removes the run from the history by one rename, so that a kill leaves it whole or gone.
    /// Returns the new path of its files. Of a run that was linked in, only the link moves.
    pub fn move_to_trash(&self, id: &str) -> io::Result<PathBuf> {
        let (source, trash) = (self.run_directory(id), self.get_trash_directory());
        let target = trash.join(format!("{:016x}", fastrand::u64(..)));
        fs::create_dir_all(trash)?;
        ignore_not_found(move_directory(&source, &target).or_else(|error| {
            // `runs` is a mount point or a link, or an overlay file system holds it in a lower layer.
            if error.kind() != ErrorKind::CrossesDevices {
                return Err(error);
            }
            if !source.is_symlink() {
                ignore_not_found(fs::remove_file(source.join(RECORD_FILE)))?;
            }
            fs::remove_dir_all(&source)
        }))?;
        self.index().evict_json(id);
        ignore_not_found(fs::remove_file(self.claims_directory().join(id)))?;
        Ok(target)
    }

    pub fn delete(&self, id: &str) -> io::Result<()> {
        ignore_not_found(fs::remove_dir_all(self.move_to_trash(id)?))
    }
}

fn ignore_not_found(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// `mergedAt`, or else `startedAt`, from the first bytes of the record.
fn peek_time(directory: &Path) -> Option<Time> {
    let head = BufReader::new(File::open(directory.join(RECORD_FILE)).ok()?.take(512));
    let parse_time = |line: String| {
        let value = ["startedAt:", "mergedAt:"].iter().find_map(|key| line.strip_prefix(key))?;
        value.trim().trim_matches(['"', '\'']).parse().ok().map(Time)
    };
    head.lines().map_while(Result::ok).filter_map(parse_time).max()
}
