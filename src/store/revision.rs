//! Determines a run's `GitRevision` without delaying its tests.
//!
//! `HEAD` is read from the git directory, which needs no process. `git status` runs beside the
//! tests, so a path that it lists counts only if its last change precedes the run.

use std::fs;
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::fs::file_stat::FileStat;
use crate::model::record::GitRevision;

/// With an index of up to this size (about 600 files), `git status` takes a few milliseconds.
const SMALL_INDEX_BYTES: u64 = 64 << 10;
const SMALL_INDEX_TIMEOUT: Duration = Duration::from_secs(2);
const REQUIRED_STATUS_TIMEOUT: Duration = Duration::from_secs(10);
/// `HEAD` names this branch if the references are stored in a reftable.
const REFTABLE_PLACEHOLDER: &str = ".invalid";

pub struct WorkTree {
    root: PathBuf,
    git_directory: PathBuf,
    /// Without `modified`.
    pub head: GitRevision,
}

impl WorkTree {
    /// The work tree that contains `directory`, if there is one.
    pub fn discover(directory: &Path) -> Option<Self> {
        dunce::canonicalize(directory).ok()?.ancestors().find_map(|root| {
            let git_directory = find_git_directory(root)?;
            let head = read_head(&git_directory)?;
            Some(Self { root: root.to_owned(), git_directory, head })
        })
    }

    /// Starts `git status`; `StatusQuery::mark_run_start` must follow. `report_file` is no
    /// modification.
    pub fn start_status(self, report_file: Option<&Path>) -> StatusQuery {
        let (sender, receiver) = mpsc::channel();
        let (run_start_sender, run_start_receiver) = mpsc::channel();
        let index_bytes = self.git_directory.join("index").metadata().map_or(0, |file| file.len());
        let query = StatusQuery {
            head: self.head.clone(),
            has_small_index: index_bytes <= SMALL_INDEX_BYTES,
            started_at: Instant::now(),
            process: Arc::default(),
            run_start_sender,
            receiver,
        };
        let process = query.process.clone();
        let report_file = report_file.map(Path::to_owned);
        // If the thread cannot start, `sender` is dropped and `modified` stays unknown.
        let _ = std::thread::Builder::new().spawn(move || {
            let status = self.run_status(&process)?;
            let run_start = run_start_receiver.recv().ok()?;
            let report_file = report_file.and_then(|file| dunce::canonicalize(file).ok());
            sender.send(self.parse_status(&status, run_start, report_file.as_deref())).ok()
        });
        query
    }

    fn run_status(&self, process: &Mutex<Option<Child>>) -> Option<String> {
        let mut command = Command::new("git");
        command
            .args(["--no-optional-locks", "-C"])
            .arg(&self.root)
            .args(["status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind"])
            .args(["--no-renames", "--untracked-files=normal", "--ignore-submodules=none"])
            // A git hook sets these, relative to its own working directory.
            .env_remove("GIT_DIR")
            .env_remove("GIT_WORK_TREE")
            .env_remove("GIT_INDEX_FILE")
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut stdout = process.lock().ok()?.insert(command.spawn().ok()?).stdout.take()?;
        let mut status = Vec::new();
        let read_result = stdout.read_to_end(&mut status);
        let mut child = process.lock().ok()?.take()?;
        let is_complete = child.wait().ok()?.success() && read_result.is_ok();
        is_complete.then(|| String::from_utf8_lossy_owned(status))
    }

    fn parse_status(
        &self,
        status: &str,
        run_start: Option<Duration>,
        report_file: Option<&Path>,
    ) -> GitRevision {
        let lines = || status.split_terminator('\0');
        let get_header = |name: &str| lines().find_map(|line| line.strip_prefix(name));
        let commit = get_header("# branch.oid ").and_then(parse_object_id);
        let mut revision = self.head.clone();
        if revision == GitRevision::default() {
            let branch = get_header("# branch.head ").filter(|name| *name != "(detached)");
            revision.branch = branch.map(str::to_owned);
        }
        revision.commit = revision.commit.or(commit.clone());
        // A test has moved `HEAD`, so the status describes another commit.
        if revision.commit != commit {
            return revision;
        }
        let is_output = |path: &Path| {
            let relative_path = path.strip_prefix(&self.root).unwrap_or(path);
            Some(path) == report_file
                || relative_path
                    .components()
                    .any(|name| name == Component::Normal(".testfile".as_ref()))
        };
        let precedes_run = |path: &Path| {
            // A deletion changes the nearest directory that still exists.
            let change_time = path.ancestors().find_map(get_change_time);
            change_time.zip(run_start).is_some_and(|(change_time, start)| change_time < start)
        };
        revision.modified = Some(false);
        for entry in lines().filter_map(StatusEntry::parse) {
            let path = self.root.join(entry.path);
            if is_output(&path) {
                continue;
            }
            let is_modified = match entry.kind {
                EntryKind::Staged => true,
                EntryKind::File => precedes_run(&path),
                EntryKind::UntrackedDirectory => {
                    let files = list_unignored_files(&path).filter(|file| !is_output(file));
                    let mut files = files.peekable();
                    if files.peek().is_none() {
                        continue;
                    }
                    files.any(|file| precedes_run(&file))
                }
                // Git does not name the changed file, so every file must precede the run.
                EntryKind::Submodule => {
                    precedes_run(&path)
                        && list_unignored_files(&path).all(|file| precedes_run(&file))
                }
            };
            // Otherwise a test may have made the change, or overwritten an earlier one.
            revision.modified = is_modified.then_some(true);
            if is_modified {
                break;
            }
        }
        revision
    }
}

/// A `git status` in progress, which is killed when this is dropped.
pub struct StatusQuery {
    /// Without `modified`.
    pub head: GitRevision,
    has_small_index: bool,
    started_at: Instant,
    process: Arc<Mutex<Option<Child>>>,
    run_start_sender: Sender<Option<Duration>>,
    receiver: Receiver<GitRevision>,
}

impl StatusQuery {
    /// `new_directory` was just created for the run. Its time is the run's start by the file
    /// system's clock, which lags the system's.
    pub fn mark_run_start(&self, new_directory: &Path) {
        let _ = self.run_start_sender.send(get_change_time(new_directory));
    }

    /// In a large repository this waits for a tenth of the run's duration, unless `is_required`.
    pub fn finish(self, is_required: bool) -> GitRevision {
        let timeout = if is_required || self.head == GitRevision::default() {
            REQUIRED_STATUS_TIMEOUT
        } else if self.has_small_index {
            SMALL_INDEX_TIMEOUT
        } else {
            self.started_at.elapsed() / 10
        };
        let timeout = timeout.min(REQUIRED_STATUS_TIMEOUT);
        self.receiver.recv_timeout(timeout).unwrap_or_else(|_| self.head.clone())
    }
}

impl Drop for StatusQuery {
    fn drop(&mut self) {
        if let Ok(mut process) = self.process.lock()
            && let Some(child) = process.as_mut()
        {
            let _ = child.kill();
        }
    }
}

/// A line of `git status --porcelain=v2 --no-renames`.
struct StatusEntry<'a> {
    path: &'a str,
    kind: EntryKind,
}

enum EntryKind {
    /// The difference is in the index, which git reads before a test can change it.
    Staged,
    File,
    UntrackedDirectory,
    Submodule,
}

impl<'a> StatusEntry<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (code, rest) = line.split_once(' ')?;
        let get_path = |field_count: usize| rest.splitn(field_count + 1, ' ').nth(field_count);
        let (path, kind) = match (code, rest.as_bytes()) {
            ("?", [.., b'/']) => (rest, EntryKind::UntrackedDirectory),
            ("?", _) => (rest, EntryKind::File),
            ("1", [b'.', _, b' ', b'S', b'.', ..]) => (get_path(7)?, EntryKind::Submodule),
            ("1", [b'.', ..]) => (get_path(7)?, EntryKind::File),
            ("1", _) => (get_path(7)?, EntryKind::Staged),
            ("u", _) => (get_path(9)?, EntryKind::Staged),
            _ => return None,
        };
        Some(Self { path, kind })
    }
}

fn list_unignored_files(directory: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = ignore::WalkBuilder::new(directory).hidden(false).ignore(false).build().flatten();
    let files = entries.filter(|entry| entry.file_type().is_some_and(|kind| !kind.is_dir()));
    files.map(ignore::DirEntry::into_path)
}

fn get_change_time(path: &Path) -> Option<Duration> {
    FileStat::of(&path.symlink_metadata().ok()?).get_change_time()
}

/// In a linked work tree or a submodule, `.git` is a file that names the directory.
fn find_git_directory(root: &Path) -> Option<PathBuf> {
    let path = root.join(".git");
    if path.metadata().ok()?.is_dir() {
        return Some(path);
    }
    Some(root.join(read_trimmed(&path)?.strip_prefix("gitdir: ")?))
}

fn read_head(git_directory: &Path) -> Option<GitRevision> {
    let head = read_trimmed(&git_directory.join("HEAD"))?;
    let Some(reference) = head.strip_prefix("ref: ") else {
        return Some(GitRevision { commit: Some(parse_object_id(&head)?), ..Default::default() });
    };
    let branch = reference.strip_prefix("refs/heads/").filter(|name| *name != REFTABLE_PLACEHOLDER);
    Some(GitRevision {
        commit: resolve_reference(git_directory, reference),
        branch: branch.map(str::to_owned),
        modified: None,
    })
}

fn resolve_reference(git_directory: &Path, reference: &str) -> Option<String> {
    let common_directory =
        git_directory.join(read_trimmed(&git_directory.join("commondir")).unwrap_or_default());
    if let Some(target) = read_trimmed(&common_directory.join(reference)) {
        return parse_object_id(&target);
    }
    let packed = fs::read(common_directory.join("packed-refs")).ok()?;
    let end = memchr::memmem::find(&packed, format!(" {reference}\n").as_bytes())?;
    parse_object_id(str::from_utf8(packed[..end].rsplit(|&byte| byte == b'\n').next()?).ok()?)
}

/// SHA-1 or SHA-256.
fn parse_object_id(text: &str) -> Option<String> {
    let is_valid = matches!(text.len(), 40 | 64) && text.bytes().all(|c| c.is_ascii_hexdigit());
    is_valid.then(|| text.to_owned())
}

fn read_trimmed(path: &Path) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim_end().to_owned())
}
