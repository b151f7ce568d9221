//! The one supervisor: every body, hook, service and probe is spawned, captured,
//! cancelled and reaped here. It knows nothing of tests.

mod backpressure;
pub mod capture;
mod interactive;
mod pump;
#[cfg_attr(unix, path = "unix/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

pub use backpressure::Backpressure;
use pump::Pump;
pub use pump::{Sink, Stream};
pub use system::{
    Daemons, Interrupts, Terminal, aside, descriptor_budget, find_program, guard, own_program,
};
use system::{Tree, Watchdog};
use tokio::process::Command;
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::env::Env;

/// How long a killed process may take to go; one stuck in the kernel is not awaited further.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);
/// How long a spawn waits for the system to have room while none of our processes ends.
const EXHAUSTION_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Launch<'a> {
    /// The program, then its arguments.
    pub words: Vec<String>,
    pub directory: &'a Path,
    pub env: &'a Env,
    /// Whom to name if it leaves something running.
    pub owner: &'a str,
    /// It may start amid interrupts, and must not die of one.
    pub is_cleanup: bool,
}

impl Launch<'_> {
    fn failure(&self, name: &str, error: &io::Error) -> String {
        if self.directory.is_dir() {
            format!("cannot start `{name}`: {error}")
        } else {
            format!("the working directory {} does not exist", self.directory.display())
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Interrupt {
    /// Such as Ctrl+C, which every program on the terminal gets.
    Key,
    Request,
}

#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Exit {
    Code(i32),
    Abnormal(String),
}

impl Exit {
    pub fn is_success(&self) -> bool {
        *self == Self::Code(0)
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Code(code) => write!(formatter, "exit code {code}"),
            Self::Abnormal(how) => formatter.write_str(how),
        }
    }
}

pub struct Supervisor {
    guardian: Watchdog,
    backlog: Arc<Backpressure>,
    /// Process groups that outlived their shell, with their owners.
    leftovers: RefCell<Vec<(String, Tree)>>,
    /// Set by `close`: by owner, the processes that keep running in other sessions.
    daemons: RefCell<BTreeMap<String, Vec<String>>>,
    pumps: TaskTracker,
    closing: CancellationToken,
    running: Cell<usize>,
    one_ended: Notify,
    read_buffer: RefCell<Vec<u8>>,
    programs: RefCell<HashMap<(String, String), PathBuf>>,
}

impl Supervisor {
    /// `guard_arguments` make this program call [`guard`], which cleans up if the runner is killed.
    pub fn new(guard_arguments: &[OsString], backlog: Arc<Backpressure>) -> io::Result<Rc<Self>> {
        Ok(Rc::new(Self {
            guardian: Watchdog::start(guard_arguments)?,
            backlog,
            leftovers: RefCell::default(),
            daemons: RefCell::default(),
            pumps: TaskTracker::new(),
            closing: CancellationToken::new(),
            running: Cell::new(0),
            one_ended: Notify::new(),
            read_buffer: RefCell::new(vec![0; pump::READ_SIZE]),
            programs: RefCell::default(),
        }))
    }

    /// Starts a process in a group of its own; without a sink its output is discarded.
    /// While the system is out of descriptors or processes, this waits its turn.
    pub async fn spawn(
        self: &Rc<Self>,
        launch: &Launch<'_>,
        sink: Option<Rc<dyn Sink>>,
    ) -> Result<Process, String> {
        let name = launch.words.first().ok_or("the shell is empty")?;
        let mut tree = loop {
            match self
                .command(name, launch, sink.is_some())
                .and_then(|command| Tree::spawn(command, &self.guardian, launch.owner))
            {
                Ok(tree) => break tree,
                Err(error) if system::is_exhaustion(&error) && self.await_room().await => {}
                Err(error) => return Err(launch.failure(name, &error)),
            }
        };
        self.running.set(self.running.get() + 1);
        let (exited, on_exit) = oneshot::channel();
        let (on_drained, drained) = oneshot::channel();
        if let Some(sink) = sink {
            let (stdout, stderr) = tree.take_pipes();
            self.pumps.spawn_local(
                Pump::new(self.clone(), sink, stdout, stderr).run(on_exit, on_drained),
            );
        }
        let owner = launch.owner.to_owned();
        Ok(Process {
            supervisor: self.clone(),
            owner,
            tree: Some(tree),
            exit: None,
            exited: Some(exited),
            drained: Some(drained),
        })
    }

    /// For output that comes from elsewhere than a process: waits while the display is behind.
    pub async fn room(&self) {
        self.backlog.room().await;
    }

    async fn await_room(&self) -> bool {
        self.running.get() > 0
            && timeout(EXHAUSTION_TIMEOUT, self.one_ended.notified()).await.is_ok()
    }

    fn command(&self, name: &str, launch: &Launch, capture: bool) -> io::Result<Command> {
        let output = || if capture { Stdio::piped() } else { Stdio::null() };
        let mut command = Command::new(self.find(name, launch)?);
        command.current_dir(launch.directory).env_clear().envs(launch.env.iter());
        command.stdin(Stdio::null()).stdout(output()).stderr(output());
        system::add_arguments(&mut command, name, &launch.words[1..])?;
        if launch.is_cleanup {
            system::shield(command.as_std_mut());
        }
        Ok(command)
    }

    fn find(&self, name: &str, launch: &Launch) -> io::Result<PathBuf> {
        let key = (name.to_owned(), launch.env.get("PATH").unwrap_or_default().to_owned());
        if let Some(known) = self.programs.borrow().get(&key) {
            return Ok(known.clone());
        }
        let found = system::find_program(name, &key.1, launch.directory)
            .ok_or_else(|| io::Error::other("it is not on the test's PATH"))?;
        // An earlier test may install any other shell, so only this one is remembered.
        if name == "sh" {
            self.programs.borrow_mut().insert(key, found.clone());
        }
        Ok(found)
    }

    /// Kills what is still running, and says what that was.
    pub async fn close(&self) -> Vec<String> {
        let mut notes = Vec::new();
        for (owner, mut tree) in self.leftovers.take() {
            let members = tree.members();
            if !members.is_empty() {
                notes.push(format!("killed what {owner} left running: {}", members.join(", ")));
                tree.kill();
                let _ = timeout(KILL_TIMEOUT, poll_until(|| tree.members().is_empty())).await;
            }
        }
        let strays = self.guardian.kill_strays(|owner, description| {
            self.daemons.borrow_mut().entry(owner.to_owned()).or_default().push(description);
        });
        if !strays.is_empty() {
            notes.push(format!("killed what was left running: {}", strays.join(", ")));
        }
        self.closing.cancel();
        self.pumps.close();
        self.pumps.wait().await;
        notes
    }

    /// After [`Self::close`], one line for each owner whose daemons are still running.
    pub fn describe_daemons(&self) -> Vec<String> {
        let daemons = self.daemons.borrow();
        daemons
            .iter()
            .map(|(owner, names)| format!("{owner} started {}", names.join(", ")))
            .collect()
    }
}

/// A process and its group. Dropped before its exit, it is killed.
pub struct Process {
    supervisor: Rc<Supervisor>,
    owner: String,
    /// Taken only on drop.
    tree: Option<Tree>,
    exit: Option<Exit>,
    exited: Option<oneshot::Sender<()>>,
    drained: Option<oneshot::Receiver<()>>,
}

impl Process {
    fn tree(&mut self) -> &mut Tree {
        self.tree.as_mut().expect("the tree is there until the drop")
    }

    /// Its descendants outside its process group, which the caller must stop.
    pub fn track_daemons(&mut self) -> Daemons {
        let supervisor = self.supervisor.clone();
        self.tree().track_daemons(&supervisor.guardian)
    }

    /// Waits for the process itself and for the output that it wrote. Safe to cancel and repeat.
    pub async fn wait(&mut self) -> Exit {
        let exit = self.wait_for_leader().await;
        self.drain().await;
        exit
    }

    async fn wait_for_leader(&mut self) -> Exit {
        let exit = match self.exit.clone() {
            Some(exit) => exit,
            None => self
                .tree()
                .wait()
                .await
                .unwrap_or_else(|error| Exit::Abnormal(format!("lost track of it: {error}"))),
        };
        self.exit.insert(exit).clone()
    }

    async fn drain(&mut self) {
        self.exited = None;
        if let Some(drained) = &mut self.drained {
            let _ = drained.await;
            self.drained = None;
        }
    }

    /// Asks the whole group to end. False if the system has no such signal.
    pub fn signal(&mut self, name: &str) -> bool {
        self.tree().signal(name)
    }

    /// Gives the whole group `grace` to end, or until `force`, then kills it. True if it ended by itself.
    pub async fn end_within(&mut self, grace: Duration, force: &CancellationToken) -> bool {
        let ended = force
            .run_until_cancelled(timeout(grace, self.until_gone()))
            .await
            .is_some_and(|in_time| in_time.is_ok());
        // Also when it looks empty: without a process table, it always does.
        self.tree().kill();
        if !ended {
            let _ = timeout(KILL_TIMEOUT, self.until_gone()).await;
        }
        self.drain().await;
        ended
    }

    async fn until_gone(&mut self) {
        self.wait_for_leader().await;
        poll_until(|| self.tree().members().is_empty()).await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let supervisor = &self.supervisor;
        let Some(mut tree) = self.tree.take() else { return };
        if self.exit.is_none() {
            tree.kill();
        } else if !tree.members().is_empty() {
            supervisor.leftovers.borrow_mut().push((std::mem::take(&mut self.owner), tree));
        }
        supervisor.running.set(supervisor.running.get() - 1);
        supervisor.one_ended.notify_waiters();
    }
}

impl Daemons {
    /// Waits up to `grace`, or until `force`, then kills them. True if they exited by themselves.
    pub async fn end_within(&self, grace: Duration, force: &CancellationToken) -> bool {
        let wait_for_exit = |limit| timeout(limit, poll_until(|| self.is_empty()));
        let has_exited =
            matches!(force.run_until_cancelled(wait_for_exit(grace)).await, Some(Ok(())));
        if !has_exited {
            self.kill();
            let _ = wait_for_exit(KILL_TIMEOUT).await;
        }
        has_exited
    }
}

/// Polls with exponential backoff, because no system reports the exit of processes that are not children.
async fn poll_until(mut is_done: impl FnMut() -> bool) {
    let mut pause = Duration::from_millis(1);
    while !is_done() {
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(50));
    }
}
