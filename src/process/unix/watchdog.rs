//! Cleans up after a runner that was killed.
//!
//! The guardian is a second copy of this program. The runner tells it each process
//! group through a pipe; if the pipe closes, the runner is gone and the groups are killed.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::rc::Rc;
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::{Pid, getsid};

use super::{Daemons, describe, table};

/// In every process's environment. It finds those that left their group, as under
/// `timeout`, and one that was spawned in the instant before the runner was killed.
pub const MARK: &str = "TESTFILE_RUNNER";

/// On a busy machine, some process ends during every sweep.
pub const MAX_SWEEPS: usize = 50;
const READ_INTERVAL: Duration = Duration::from_millis(5);
/// Starts a line that tells the guardian the tag of a service.
const TAG_PREFIX: &str = "tag ";
/// Tags start at a random value in this range, so that those of concurrent runs differ.
const FIRST_TAG_RANGE: std::ops::Range<u64> = 1 << 60..1 << 62;

pub struct Watchdog {
    process: Child,
    pipe: Rc<ChildStdin>,
    mark: String,
    first_tag: u64,
    /// The owner of each spawned process, indexed by its tag minus `first_tag`.
    owners: RefCell<Vec<String>>,
}

/// Keeps a group on the guardian's list.
pub struct Watch {
    pipe: Rc<ChildStdin>,
    group: Pid,
}

impl Watchdog {
    pub fn start(arguments: &[OsString]) -> io::Result<Self> {
        let mark = format!("{}-{:08x}", std::process::id(), fastrand::u32(..));
        let mut process = Command::new(table::own_program()?)
            .arg0("testfile")
            .args(arguments)
            .env_clear()
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let pipe = Rc::new(process.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?);
        tell(&pipe, format!("{mark}\n"));
        let first_tag = fastrand::u64(FIRST_TAG_RANGE);
        Ok(Self { process, pipe, mark, first_tag, owners: RefCell::default() })
    }

    pub fn mark(&self) -> &str {
        &self.mark
    }

    pub fn watch(&self, group: Pid) -> Watch {
        tell(&self.pipe, format!("+{group}\n"));
        Watch { pipe: self.pipe.clone(), group }
    }

    pub fn allocate_tag(&self, owner: &str) -> u64 {
        let mut owners = self.owners.borrow_mut();
        owners.push(owner.to_owned());
        self.first_tag + owners.len() as u64 - 1
    }

    /// If the runner is killed, the guardian kills every process with `tag`.
    pub fn watch_tag(&self, tag: u64) {
        tell(&self.pipe, format!("{TAG_PREFIX}{tag}\n"));
    }

    /// Kills the run's processes in this session and returns their descriptions. Those in other
    /// sessions keep running; `on_daemon` gets the owner and description of each.
    pub fn kill_strays(&self, mut on_daemon: impl FnMut(&str, String)) -> Vec<String> {
        let owners = self.owners.borrow();
        let find_owner = |pid| {
            let index = table::read_tag(pid)?.checked_sub(self.first_tag)?;
            owners.get(usize::try_from(index).ok()?)
        };
        kill_marked(&self.mark, |pid| {
            if let Some(owner) = find_owner(pid)
                && let Some(description) = describe(pid)
            {
                on_daemon(owner, description);
            }
        })
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        tell(&self.pipe, format!("-{}\n", self.group));
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // After a panic it still has its work to do.
        if !std::thread::panicking() {
            let _ = self.process.kill();
            let _ = self.process.wait();
        }
    }
}

/// A guardian that was itself killed does not stop the run.
fn tell(mut pipe: &ChildStdin, line: String) {
    let _ = pipe.write_all(line.as_bytes());
}

/// Lets lines gather: being woken twice for every short test would take time from the tests.
struct ThrottledReader(io::Stdin);

impl Read for ThrottledReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        std::thread::sleep(READ_INTERVAL);
        self.0.read(buffer)
    }
}

/// The guardian's side: returns once the runner is gone and its processes are killed.
pub fn guard() {
    let mut lines = BufReader::new(ThrottledReader(io::stdin())).lines().map_while(Result::ok);
    let Some(mark) = lines.next() else { return };
    let (mut groups, mut tags) = (HashSet::new(), Vec::new());
    for line in lines {
        tags.extend(line.strip_prefix(TAG_PREFIX).and_then(|tag| tag.parse::<u64>().ok()));
        let Ok(change) = line.parse::<i32>() else { continue };
        if change > 1 {
            groups.insert(change)
        } else {
            groups.remove(&-change)
        };
    }
    for group in groups {
        let _ = killpg(Pid::from_raw(group), Signal::SIGKILL);
    }
    tags.into_iter().for_each(|tag| Daemons::new(tag, None).kill());
    kill_marked(&mark, |_| {});
}

fn kill_marked(mark: &str, mut on_other_session: impl FnMut(Pid)) -> Vec<String> {
    let entry = format!("{MARK}={mark}");
    let session = getsid(None);
    let mut seen = HashSet::new();
    let mut killed = Vec::new();
    for _ in 0..MAX_SWEEPS {
        // One that is ours, or that ended before it could be read, may have forked since the listing.
        let mut may_have_forked = false;
        for pid in table::all().into_iter().filter(|&pid| seen.insert(pid)) {
            if getsid(Some(pid)).is_ok_and(|other| Ok(other) != session) {
                on_other_session(pid);
                continue;
            }
            let is_ours = table::has_variable(pid, &entry);
            let description = describe(pid);
            may_have_forked |= is_ours || description.is_none();
            if is_ours {
                killed.extend(description);
                let _ = kill(pid, Signal::SIGKILL);
            }
        }
        if !may_have_forked {
            break;
        }
    }
    killed
}
