//! Sharing our terminal with a process that the user works with.

use std::io;
use std::os::unix::process::ExitStatusExt;

use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::termios::{SetArg, Termios, tcgetattr, tcsetattr};
use nix::unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp};
use tokio::process::{Child, Command};

use super::watchdog::{MARK, Watchdog};

/// It stays in our process group, so that Ctrl+Z and a pager behind a pipe work as with any
/// command. A shell moves out by itself; the guardian knows both by their mark.
pub struct InteractiveProcess(Child);

impl InteractiveProcess {
    pub fn spawn(mut command: Command, guardian: &Watchdog) -> io::Result<Self> {
        command.env(MARK, guardian.mark()).kill_on_drop(true).spawn().map(Self)
    }

    pub async fn wait(&mut self) -> io::Result<i32> {
        let status = self.0.wait().await?;
        Ok(status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default()))
    }

    /// Interactive shells ignore SIGTERM, but pass a hangup on to their jobs and leave.
    pub fn ask_to_end(&mut self, is_shell: bool) {
        let Some(id) = self.0.id() else { return };
        for signal in [if is_shell { Signal::SIGHUP } else { Signal::SIGTERM }, Signal::SIGCONT] {
            let _ = kill(Pid::from_raw(id.cast_signed()), signal);
        }
    }

    pub async fn kill(&mut self) {
        let _ = self.0.kill().await;
    }
}

/// The terminal that is our input, with the modes that it had.
pub struct Terminal(Termios);

impl Terminal {
    /// Nothing in the background, where touching it would stop this process.
    pub fn ours() -> Option<Self> {
        tcgetpgrp(io::stdin()).ok().filter(|&group| group == getpgrp())?;
        tcgetattr(io::stdin()).ok().map(Self)
    }

    /// A shell that was killed leaves it raw, and with a foreground group that is gone.
    pub fn take_back(&self) {
        let is_gone = |group: Pid| group == getpgrp() || super::members_of(group).is_empty();
        // Otherwise this job was sent to the background meanwhile.
        if tcgetpgrp(io::stdin()).is_ok_and(is_gone) {
            let stopping = SigSet::from(Signal::SIGTTOU);
            let _ = stopping.thread_block();
            let _ = tcsetpgrp(io::stdin(), getpgrp());
            let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &self.0);
            let _ = stopping.thread_unblock();
        }
    }
}
