//! Process groups and signals on Linux and macOS; the twin of `windows/`.

mod daemons;
#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(not(target_os = "macos"), path = "linux.rs")]
mod table;
mod terminal;
mod watchdog;

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};

pub use daemons::Daemons;
use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, getpgid, getsid};
use rlimit::Resource;
pub use table::own_program;
pub use terminal::{InteractiveProcess, Terminal};
use tokio::process::{Child, ChildStderr, ChildStdout, Command};
use tokio::signal::unix::{self as signals, SignalKind};
use watchdog::Watch;
pub use watchdog::{Watchdog, guard};

use super::{Exit, Interrupt};

/// A process and everything in its process group.
pub struct Tree {
    leader: Child,
    group: Pid,
    tag: u64,
    _watch: Watch,
}

impl Tree {
    pub fn spawn(mut command: Command, guardian: &Watchdog, owner: &str) -> io::Result<Self> {
        let tag = guardian.allocate_tag(owner);
        command.process_group(0).env(watchdog::MARK, guardian.mark());
        let leader = table::spawn_with_tag(&mut command, tag)?;
        let id = leader.id().ok_or_else(|| io::Error::other("the process has no id"))?;
        let group = Pid::from_raw(id.cast_signed());
        Ok(Self { leader, group, tag, _watch: guardian.watch(group) })
    }

    pub fn track_daemons(&self, guardian: &Watchdog) -> Daemons {
        guardian.watch_tag(self.tag);
        Daemons::new(self.tag, Some(self.group))
    }

    pub fn take_pipes(&mut self) -> (Option<ChildStdout>, Option<ChildStderr>) {
        (self.leader.stdout.take(), self.leader.stderr.take())
    }

    pub async fn wait(&mut self) -> io::Result<Exit> {
        let status = self.leader.wait().await?;
        Ok(match (status.code(), status.signal().map(Signal::try_from)) {
            (Some(code), _) => Exit::Code(code),
            (_, Some(Ok(signal))) => Exit::Abnormal(format!("killed by {signal}")),
            _ => Exit::Abnormal(status.to_string()),
        })
    }

    pub fn signal(&mut self, name: &str) -> bool {
        let Ok(signal) = name.parse::<Signal>() else { return false };
        let _ = killpg(self.group, signal);
        // A stopped process, such as one that tried to read the terminal, would not see it.
        let _ = killpg(self.group, Signal::SIGCONT);
        true
    }

    pub fn kill(&mut self) {
        let _ = killpg(self.group, Signal::SIGKILL);
        let _ = self.leader.start_kill();
    }

    pub fn members(&mut self) -> Vec<String> {
        members_of(self.group)
    }
}

/// The living processes of a group, by name.
fn members_of(group: Pid) -> Vec<String> {
    if killpg(group, None) == Err(nix::Error::ESRCH) {
        return Vec::new();
    }
    // The group also counts zombies, which a container's first process may never reap.
    own_session().filter(|&pid| getpgid(Some(pid)) == Ok(group)).filter_map(describe).collect()
}

/// A process group never spans sessions.
fn own_session() -> impl Iterator<Item = Pid> {
    let session = getsid(None);
    table::all().into_iter().filter(move |&pid| getsid(Some(pid)) == session)
}

fn describe(pid: Pid) -> Option<String> {
    table::name_if_alive(pid).map(|name| format!("{name} (pid {pid})"))
}

/// A command for cleaning up: neither Ctrl+C nor the end of a run around this one hits it.
pub fn aside(program: impl AsRef<OsStr>) -> std::process::Command {
    let mut command = std::process::Command::new(program);
    command.process_group(0).env_remove(watchdog::MARK);
    shield(&mut command);
    command
}

/// A child starts in our group, where a signal would kill it before it has left. With a hook it
/// is forked, which takes longer, and has our handlers until it is out.
pub fn shield(command: &mut std::process::Command) {
    // SAFETY: the hook does nothing.
    unsafe { command.pre_exec(|| Ok(())) };
}

pub fn add_arguments(command: &mut Command, name: &str, arguments: &[String]) -> io::Result<()> {
    command.arg0(name).args(arguments);
    Ok(())
}

pub fn find_program(name: &str, path: &str, directory: &Path) -> Option<PathBuf> {
    which::which_in(name, Some(path), directory).ok()
}

pub fn is_exhaustion(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::EAGAIN))
}

/// Raises the limit on open files as far as it goes, and says how many a run may use.
pub fn descriptor_budget() -> usize {
    // Some programs close every possible descriptor at start, so not to the billions.
    let files = rlimit::increase_nofile_limit(1 << 16).unwrap_or(256).min(1 << 16);
    // Few enough tests, too, that each can still start processes of its own.
    let processes = Resource::NPROC.get_soft().unwrap_or(u64::MAX);
    files.min(processes) as usize
}

/// The signals that interrupt a run.
pub struct Interrupts {
    requests: [signals::Signal; 3],
    hangup: Option<signals::Signal>,
}

impl Interrupts {
    pub fn listen() -> io::Result<Self> {
        let [interrupt, terminate, quit] =
            [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::quit()]
                .map(signals::signal);
        let hangup =
            (!ignores_hangup()).then(|| signals::signal(SignalKind::hangup())).transpose()?;
        Ok(Self { requests: [interrupt?, terminate?, quit?], hangup })
    }

    pub async fn next(&mut self) -> Interrupt {
        let [interrupt, terminate, quit] = &mut self.requests;
        tokio::select! {
            _ = interrupt.recv() => Interrupt::Key,
            _ = terminate.recv() => Interrupt::Request,
            _ = quit.recv() => Interrupt::Key,
            // A closing terminal hangs up several times, which is still one request.
            Some(()) = async { self.hangup.as_mut()?.recv().await } => {
                self.hangup = None;
                Interrupt::Request
            }
        }
    }
}

/// As under `nohup`.
fn ignores_hangup() -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with a null new action the call only reads.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
