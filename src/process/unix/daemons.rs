//! Finds the descendants of a process that left its process group, as with `setsid`.
//!
//! Every spawned process gets a numeric tag, which its descendants inherit.

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, getpgid, getpgrp};

use super::watchdog::MAX_SWEEPS;
use super::{describe, table};

/// The processes that have `tag`, except those in the process group of the spawned process.
pub struct Daemons {
    tag: u64,
    group: Option<Pid>,
}

impl Daemons {
    pub(super) fn new(tag: u64, group: Option<Pid>) -> Self {
        Self { tag, group }
    }

    fn list_pids(&self) -> impl Iterator<Item = Pid> {
        // A child that another thread of the runner spawns at the same time can inherit the tag.
        let excluded_groups = [self.group, Some(getpgrp())];
        table::all().into_iter().filter(move |&pid| {
            table::read_tag(pid) == Some(self.tag)
                && !excluded_groups.contains(&getpgid(Some(pid)).ok())
                && describe(pid).is_some()
        })
    }

    pub fn is_empty(&self) -> bool {
        self.list_pids().next().is_none()
    }

    /// False if the system has no signal `name`.
    pub fn signal(&self, name: &str) -> bool {
        let Ok(signal) = name.parse::<Signal>() else { return false };
        for pid in self.list_pids() {
            let _ = kill(pid, signal);
            let _ = kill(pid, Signal::SIGCONT);
        }
        true
    }

    /// Repeats while it finds new processes, because one may fork between the listing and the signal.
    pub fn kill(&self) {
        let mut killed = std::collections::HashSet::new();
        for _ in 0..MAX_SWEEPS {
            let previous_count = killed.len();
            for pid in self.list_pids().filter(|&pid| killed.insert(pid)) {
                let _ = kill(pid, Signal::SIGKILL);
            }
            if killed.len() == previous_count {
                break;
            }
        }
    }
}
