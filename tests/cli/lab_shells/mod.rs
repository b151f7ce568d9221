//! Real shells in a real terminal: completion, `testfile shell` and `--watch`, driven by tmux.

mod completing;
mod working;

use std::path::Path;

use crate::harness::{BINARY, Project};
use crate::tmux::Tmux;

struct Terminal(Tmux);

impl Terminal {
    fn open(project: &Project, shell: &str) -> Self {
        let tmux = Tmux::new();
        let directory = Path::new(BINARY).parent().unwrap().display();
        let path = format!("{directory}:{}", std::env::var("PATH").unwrap());
        tmux.home.write(".bashrc", "PS1=\"[${TESTFILE_SHELL:-outer}] \"");
        tmux.call(&["new-session", "-d", "-x", "200", "-y", "200", "-c"])
            .args(&[&project.root])
            .args(&[format!("exec {shell}")])
            .env("PATH", path)
            .env("HOME", &tmux.home.root)
            .envs("SHELL=/bin/bash; POWERSHELL_TELEMETRY_OPTOUT=1; POWERSHELL_UPDATECHECK=Off")
            .success();
        Self(tmux)
    }

    /// Control characters are keys: `\t`, `\r`, and `\x03` for Ctrl+C.
    fn press(&self, keys: &str) -> &Self {
        self.0.call(&["send-keys", "-l", "--", keys]).success();
        self
    }

    #[track_caller]
    fn until(&self, what: &str, holds: impl Fn(&str) -> bool) -> &Self {
        self.0.await_screen("-pJ", what, holds);
        self
    }

    #[track_caller]
    fn shows(&self, text: &str) -> &Self {
        self.until(text, |screen| screen.contains(text))
    }

    #[track_caller]
    fn ends_with(&self, text: &str) -> &Self {
        self.until(text, |screen| screen.trim_end().ends_with(text))
    }
}
