//! The process table on Linux; the twin of `macos.rs`.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use nix::unistd::Pid;
use rlimit::Resource;
use tokio::process::{Child, Command};

/// Positions in `/proc/PID/stat`, counted from the field after the name.
const THREADS: usize = 17;
const CODE_START: usize = 23;
const ENV_START: usize = 47;
const EXEC_WAIT_MS: usize = 500;

/// The standard library looks this function up weakly, and a static link would drop it.
/// Without it every spawn is a `fork`, whose cost grows with the suite.
#[cfg(target_env = "gnu")]
#[used]
static KEEP_POSIX_SPAWN_CHDIR: unsafe extern "C" fn(
    *mut libc::posix_spawn_file_actions_t,
    *const libc::c_char,
) -> libc::c_int = libc::posix_spawn_file_actions_addchdir_np;

pub fn all() -> Vec<Pid> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .map(Pid::from_raw)
        .collect()
}

/// The name, and the fields that follow it, of a process that is no zombie.
fn status(pid: Pid) -> Option<(String, Vec<String>)> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(") ")?;
    let fields: Vec<_> = rest.split(' ').map(str::to_owned).collect();
    // A process whose first thread has ended looks like a zombie while its others run.
    let has_threads = !matches!(fields.get(THREADS)?.as_str(), "0" | "1");
    (has_threads || !rest.starts_with(['Z', 'X'])).then(|| (name.to_owned(), fields))
}

pub fn name_if_alive(pid: Pid) -> Option<String> {
    status(pid).map(|(name, _)| name)
}

pub fn has_variable(pid: Pid, entry: &str) -> bool {
    // Tells an `exec`, under way or just done, from an environment that really is empty.
    let is_in_exec = |(_, fields): (String, Vec<String>)| {
        fields.get(CODE_START).is_some_and(|start| start == "0")
            || fields.get(ENV_START) != fields.get(ENV_START + 1)
    };
    for _ in 0..EXEC_WAIT_MS {
        let Ok((all, is_whole)) = environment(pid) else { break };
        if all.split(|&byte| byte == 0).any(|one| one == entry.as_bytes()) {
            return true;
        }
        if is_whole || !status(pid).is_some_and(is_in_exec) {
            break;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    false
}

/// Stores `tag` in the child's soft RLIMIT_LOCKS, which Linux has not enforced since 2.4.25. Unlike
/// a variable, it survives `env -i` and servers that overwrite their environment with a process
/// title, and one system call reads it. Under a lower hard limit, the child has no tag.
pub fn spawn_with_tag(command: &mut Command, tag: u64) -> io::Result<Child> {
    // The child inherits the limit from this process: a `pre_exec` hook would force a `fork`.
    let previous = Resource::LOCKS.get().ok();
    let previous = previous.filter(|&(_, hard)| Resource::LOCKS.set(tag, hard).is_ok());
    let child = command.spawn();
    if let Some((soft, hard)) = previous {
        let _ = Resource::LOCKS.set(soft, hard);
    }
    child
}

pub fn read_tag(pid: Pid) -> Option<u64> {
    let (mut soft, mut hard) = (0, 0);
    match rlimit::prlimit(pid.as_raw(), Resource::LOCKS, None, Some((&mut soft, &mut hard))) {
        Ok(()) => Some(soft),
        // Root in a container lacks CAP_SYS_RESOURCE, but can signal a daemon that changed its user.
        // SAFETY: `geteuid` has no preconditions.
        Err(_) if unsafe { libc::geteuid() } == 0 => {
            let limits = fs::read_to_string(format!("/proc/{pid}/limits")).ok()?;
            limits.split_once("Max file locks")?.1.split_whitespace().next()?.parse().ok()
        }
        Err(_) => None,
    }
}

/// An `exec` ends the file wherever the reading is, so it is whole only if its start still reads.
fn environment(pid: Pid) -> io::Result<(Vec<u8>, bool)> {
    let (mut file, mut all) = (File::open(format!("/proc/{pid}/environ"))?, Vec::new());
    file.read_to_end(&mut all)?;
    let is_whole = !all.is_empty() && file.read_at(&mut [0], 0)? == 1;
    Ok((all, is_whole))
}

/// The link works even after a test has rebuilt the file; a bare root has no `/proc`.
pub fn own_program() -> io::Result<PathBuf> {
    let link = PathBuf::from("/proc/self/exe");
    if link.exists() {
        Ok(link)
    } else {
        which::which(std::env::args_os().next().unwrap_or_default()).map_err(io::Error::other)
    }
}
