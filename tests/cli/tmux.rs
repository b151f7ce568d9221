//! A real terminal, for the tests of what people type and see.

use std::time::{Duration, Instant};

use crate::harness::{Call, Project};

const SETTINGS: &str = "set -g set-clipboard on\nset -g status off\nset -s escape-time 0\n";

/// A tmux server, which goes when this is dropped. Its socket is in a folder of its own, since
/// `kill-server` returns before the server has left the socket.
pub struct Tmux {
    pub home: Project,
}

impl Tmux {
    pub fn new() -> Self {
        let home = Project::empty();
        home.write("tmux.conf", SETTINGS);
        Self { home }
    }

    pub fn call(&self, arguments: &[impl AsRef<std::ffi::OsStr>]) -> Call {
        let call = self.home.program("tmux").env("LANG", "C.UTF-8");
        call.args(&["-u", "-f", "tmux.conf", "-S", "socket"]).args(arguments)
    }

    /// `flags` are those of `capture-pane`.
    #[track_caller]
    pub fn await_screen(&self, flags: &str, what: &str, holds: impl Fn(&str) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let screen = self.call(&["capture-pane", flags]).success().stdout;
            if holds(&screen) {
                return;
            }
            assert!(Instant::now() < deadline, "expected {what:?} of\n{}", screen.trim_end());
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        let _ = self.call(&["kill-server"]).0.status();
    }
}
