//! Job objects and console events on Windows; the twin of `unix/`.

mod command_line;

pub use std::env::current_exe as own_program;
use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};

pub use command_line::add_arguments;
use process_wrap::tokio::{ChildWrapper, CommandWrap, CreationFlags, JobObject, KillOnDrop};
use tokio::process::{ChildStderr, ChildStdout, Command};
use tokio::signal::windows::{self as signals, CtrlBreak, CtrlC, CtrlClose};

use super::{Exit, Interrupt};

const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;

/// A process and everything in its job.
pub struct Tree {
    job: Box<dyn ChildWrapper>,
}

impl Tree {
    pub fn spawn(command: Command, _guardian: &Watchdog, _owner: &str) -> io::Result<Self> {
        // In a group of its own, Ctrl+C reaches only the runner, which stops things in order.
        let job = CommandWrap::from(command)
            .wrap(CreationFlags(CREATE_NEW_PROCESS_GROUP))
            .wrap(KillOnDrop)
            .wrap(JobObject)
            .spawn()?;
        Ok(Self { job })
    }

    pub fn track_daemons(&self, _guardian: &Watchdog) -> Daemons {
        Daemons
    }

    pub fn take_pipes(&mut self) -> (Option<ChildStdout>, Option<ChildStderr>) {
        (self.job.stdout().take(), self.job.stderr().take())
    }

    pub async fn wait(&mut self) -> io::Result<Exit> {
        let status = self.job.inner_mut().wait().await?;
        Ok(status.code().map_or_else(|| Exit::Abnormal(status.to_string()), Exit::Code))
    }

    /// Windows has no signals: any of them ends the job.
    pub fn signal(&mut self, _name: &str) -> bool {
        self.kill();
        true
    }

    pub fn kill(&mut self) {
        let _ = self.job.start_kill();
    }

    pub fn members(&mut self) -> Vec<String> {
        match self.job.try_wait() {
            Ok(None) => vec!["background processes".to_owned()],
            _ => Vec::new(),
        }
    }
}

/// Always empty: a process cannot leave its job.
pub struct Daemons;

impl Daemons {
    pub fn is_empty(&self) -> bool {
        true
    }

    pub fn signal(&self, _name: &str) -> bool {
        true
    }

    pub fn kill(&self) {}
}

/// A job that shares our console, and so gets its Ctrl+C.
pub struct InteractiveProcess(Tree);

impl InteractiveProcess {
    pub fn spawn(command: Command, _guardian: &Watchdog) -> io::Result<Self> {
        let job = CommandWrap::from(command).wrap(KillOnDrop).wrap(JobObject).spawn()?;
        Ok(Self(Tree { job }))
    }

    pub async fn wait(&mut self) -> io::Result<i32> {
        Ok(self.0.job.inner_mut().wait().await?.code().unwrap_or(1))
    }

    pub fn ask_to_end(&mut self, _is_shell: bool) {
        self.0.kill();
    }

    pub async fn kill(&mut self) {
        self.0.kill();
    }
}

/// The console that is our input. It has no foreground to take back.
pub struct Terminal;

impl Terminal {
    pub fn ours() -> Option<Self> {
        io::stdin().is_terminal().then_some(Self)
    }

    pub fn take_back(&self) {}
}

/// Nothing to do here: the system ends a job when its last handle closes.
pub struct Watchdog;

impl Watchdog {
    pub fn start(_arguments: &[OsString]) -> io::Result<Self> {
        Ok(Self)
    }

    pub fn kill_strays(&self, _on_daemon: impl FnMut(&str, String)) -> Vec<String> {
        Vec::new()
    }
}

pub fn guard() {}

/// A command for cleaning up, which Ctrl+C does not hit.
pub fn aside(program: impl AsRef<OsStr>) -> std::process::Command {
    let mut command = std::process::Command::new(program);
    command.creation_flags(CREATE_NEW_PROCESS_GROUP);
    command
}

/// A child is in its own group from the start.
pub fn shield(_command: &mut std::process::Command) {}

/// Never the WSL launcher, which would run the test on another system; else Git's own shells.
pub fn find_program(name: &str, path: &str, directory: &Path) -> Option<PathBuf> {
    let is_shell = matches!(name.to_lowercase().trim_end_matches(".exe"), "sh" | "bash");
    let is_wsl = |program: &PathBuf| {
        let home = program.parent().and_then(Path::file_name).unwrap_or_default();
        is_shell
            && ["System32", "Sysnative", "WindowsApps"]
                .iter()
                .any(|known| home.eq_ignore_ascii_case(known))
    };
    let on_path =
        which::which_in_all(name, Some(path), directory).ok()?.find(|program| !is_wsl(program));
    on_path.or_else(|| {
        let git = which::which_in("git", Some(path), directory).ok().filter(|_| is_shell)?;
        // `git.exe` is in `cmd`, `bin` or `mingw64\bin`; the `bin\sh.exe` wrapper also sets up PATH.
        let homes = git.ancestors().skip(2).take(2);
        homes
            .flat_map(|home| {
                ["bin", "usr/bin"].map(|bin| home.join(bin).join(name).with_extension("exe"))
            })
            .find(|shell| shell.is_file())
    })
}

pub fn is_exhaustion(error: &io::Error) -> bool {
    const TOO_MANY_OPEN_FILES: i32 = 4;
    const NO_SYSTEM_RESOURCES: i32 = 1450;
    matches!(error.raw_os_error(), Some(TOO_MANY_OPEN_FILES | NO_SYSTEM_RESOURCES))
}

/// Handles are plenty, but each pipe is read by a thread.
pub fn descriptor_budget() -> usize {
    4096
}

/// The console events that interrupt a run.
pub struct Interrupts(CtrlC, CtrlBreak, CtrlClose);

impl Interrupts {
    pub fn listen() -> io::Result<Self> {
        Ok(Self(signals::ctrl_c()?, signals::ctrl_break()?, signals::ctrl_close()?))
    }

    pub async fn next(&mut self) -> Interrupt {
        tokio::select! {
            _ = self.0.recv() => Interrupt::Key,
            _ = self.1.recv() => Interrupt::Key,
            _ = self.2.recv() => Interrupt::Request,
        }
    }
}
