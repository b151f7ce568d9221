//! Everything that a run has created on an engine, written down before it exists.
//!
//! With the first entry a guard starts: a second copy of this program, which is told each
//! entry through a pipe. If the pipe closes, the runner is gone and the guard removes them.

use std::cell::{Cell, LazyCell, OnceCell, RefCell};
use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufRead, Write};
use std::path::PathBuf;
use std::process::{Child, Stdio};
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::kubernetes::{Place, Resource};
use super::{Engines, Kind, names};
use crate::env::Env;
use crate::process;

pub const GUARD_COMMAND: &str = "__guard-containers";

/// How long an engine may go on creating something after its client is gone.
const SETTLE_TIME: Duration = Duration::from_millis(700);
/// How long a creation that nobody wants any more may take to get its answer.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);
const REMOVE_TIMEOUT: Duration = Duration::from_secs(60);
/// After a second interrupt; the guard finishes what is left then.
const FORCED_TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Object {
    pub site: ResourceLocation,
    pub name: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ResourceLocation {
    Local(Kind),
    Cluster(Place, Resource),
}

#[derive(Serialize, Deserialize)]
enum Change {
    Added(Object),
    Removed(Object),
}

pub struct ResourceTracker {
    engines: Rc<Engines>,
    token: LazyCell<String>,
    count: Cell<u32>,
    guard: OnceCell<Result<RefCell<Guard>, String>>,
    /// Pods that were given time to end.
    ending: RefCell<Vec<Object>>,
    removals: TaskTracker,
    troubles: RefCell<Vec<String>>,
}

struct Guard {
    process: Child,
    _pulse: Option<File>,
}

/// Dropping it removes the object.
pub struct Entry {
    ledger: Rc<ResourceTracker>,
    pub object: Object,
    /// Until the engine has answered, the object may yet appear.
    is_settled: Cell<bool>,
    is_gone: Cell<bool>,
}

impl Object {
    /// One that is not there counts as removed.
    pub async fn remove(&self, engines: &Engines, grace_seconds: u32) -> Result<(), String> {
        let remove = async {
            match &self.site {
                ResourceLocation::Local(kind) => engines.program(*kind)?.remove(&self.name).await,
                ResourceLocation::Cluster(place, resource) => {
                    let cluster = engines.clusters.connect(place.context.as_deref()).await?;
                    let namespace = cluster.namespace(Some(&place.namespace))?;
                    namespace.delete(*resource, &self.name, grace_seconds).await
                }
            }
        };
        timeout(REMOVE_TIMEOUT, remove).await.unwrap_or_else(|_| Err("no answer".to_owned()))
    }
}

impl std::fmt::Display for Object {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.site {
            ResourceLocation::Local(kind) => write!(formatter, "{kind} container {}", self.name),
            ResourceLocation::Cluster(place, resource) => {
                write!(formatter, "{} {}/{}", resource.kind(), place.namespace, self.name)
            }
        }
    }
}

impl ResourceTracker {
    pub fn new(engines: Rc<Engines>) -> Rc<Self> {
        Rc::new(Self {
            engines,
            token: LazyCell::new(names::new_token),
            count: Cell::new(0),
            guard: OnceCell::new(),
            ending: RefCell::default(),
            removals: TaskTracker::new(),
            troubles: RefCell::default(),
        })
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    pub fn next_name(&self, name: &str) -> String {
        self.count.update(|count| count + 1);
        names::object_name(name, &self.token, self.count.get())
    }

    pub fn enter(self: &Rc<Self>, site: ResourceLocation, name: &str) -> Result<Entry, String> {
        let start = || {
            Guard::start(&self.token).map(RefCell::new).map_err(|error| {
                format!("cannot start the process that guards containers: {error}")
            })
        };
        self.guard.get_or_init(start).as_ref()?;
        let object = Object { site, name: name.to_owned() };
        self.tell(&Change::Added(object.clone()));
        Ok(Entry { ledger: self.clone(), object, is_settled: false.into(), is_gone: false.into() })
    }

    /// Goes on with `creation`, which owns its entry, even if the caller is dropped: a removal
    /// could otherwise overtake it. Then `is_pointless` is polled, and may end it early.
    pub async fn run_detached<T: 'static>(
        &self,
        creation: impl Future<Output = T> + 'static,
        is_pointless: impl Future<Output = ()> + 'static,
    ) -> T {
        let (mut done, outcome) = oneshot::channel();
        self.removals.spawn_local(async move {
            let give_up = async {
                done.closed().await;
                timeout(RESPONSE_TIMEOUT, is_pointless).await
            };
            let created = tokio::select! {
                created = creation => created,
                _ = give_up => return,
            };
            drop(done.send(created));
        });
        outcome.await.expect("it is given up only when nobody waits for it")
    }

    /// A guard that was itself killed does not stop the run.
    fn tell(&self, change: &Change) {
        if let (Some(Ok(guard)), Ok(line)) = (self.guard.get(), serde_json::to_string(change))
            && let Some(pipe) = &mut guard.borrow_mut().process.stdin
        {
            let _ = pipe.write_all((line + "\n").as_bytes());
        }
    }

    async fn remove(&self, object: &Object, grace_seconds: u32) {
        match object.remove(&self.engines, grace_seconds).await {
            Ok(()) if grace_seconds > 0 => self.ending.borrow_mut().push(object.clone()),
            Ok(()) => self.tell(&Change::Removed(object.clone())),
            Err(cause) => self
                .troubles
                .borrow_mut()
                .push(format!("cannot remove {object}: {cause}; `testfile clean` tries again")),
        }
    }

    pub async fn close(&self, force: &CancellationToken) -> Vec<String> {
        let Some(Ok(guard)) = self.guard.get() else { return Vec::new() };
        self.removals.close();
        if force.run_until_cancelled(self.removals.wait()).await.is_none() {
            let ending = self.ending.take();
            let cut_short = join_all(ending.iter().map(|object| self.remove(object, 0)));
            let all = async { tokio::join!(cut_short, self.removals.wait()) };
            if timeout(FORCED_TIMEOUT, all).await.is_err() {
                return self.troubles.take();
            }
        }
        let troubles = self.troubles.take();
        if troubles.is_empty() {
            let process = &mut guard.borrow_mut().process;
            let _ = process.kill().and_then(|()| process.wait());
            let _ = fs::remove_file(lock_file_path(&self.token));
        }
        troubles
    }
}

impl Entry {
    /// The engine has created it, or refused to.
    pub fn settle(&self, exists: bool) {
        self.is_settled.set(true);
        if !exists {
            self.is_gone.set(true);
            self.ledger.tell(&Change::Removed(self.object.clone()));
        }
    }

    /// Only a pod makes use of the grace period, and is not waited for.
    pub async fn remove(&self, grace_seconds: u32) {
        if !self.is_gone.get() {
            self.ledger.remove(&self.object, grace_seconds).await;
            self.is_gone.set(true);
        }
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if self.is_gone.get() || std::thread::panicking() {
            return;
        }
        let (ledger, object) = (self.ledger.clone(), self.object.clone());
        let is_settled = self.is_settled.get();
        self.ledger.removals.spawn_local(async move {
            if !is_settled {
                sleep(SETTLE_TIME).await;
            }
            ledger.remove(&object, 0).await;
        });
    }
}

impl Guard {
    fn start(token: &str) -> io::Result<Self> {
        // Without it the run merely cannot be proven dead later.
        let pulse = File::create_new(lock_file_path(token)).ok().filter(|file| {
            file.lock().inspect_err(|_| drop(fs::remove_file(lock_file_path(token)))).is_ok()
        });
        let process = process::aside(process::own_program()?)
            .args([GUARD_COMMAND, token])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        Ok(Self { process, _pulse: pulse })
    }
}

/// Locked while the run lives, and left behind if it dies with things to remove.
fn lock_file_path(token: &str) -> PathBuf {
    std::env::temp_dir().join(format!("testfile-{token}.lock"))
}

/// Whether the run with this token lives; none if it was not started from here.
pub fn is_run_alive(token: &str) -> Option<bool> {
    match File::open(lock_file_path(token)).ok()?.try_lock_shared() {
        Ok(()) => Some(false),
        Err(fs::TryLockError::WouldBlock) => Some(true),
        Err(fs::TryLockError::Error(_)) => None,
    }
}

/// The guard's side: returns once the runner is gone and its containers are removed.
pub fn guard(token: &str) {
    let mut objects = HashSet::new();
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            Ok(Change::Added(object)) => objects.insert(object),
            Ok(Change::Removed(object)) => objects.remove(&object),
            Err(_) => false,
        };
    }
    let engines = Engines::new(Env::of_host());
    let remove = async |object: &Object| {
        let _ = object.remove(&engines, 0).await;
        // It may have been on its way when the runner died.
        sleep(SETTLE_TIME).await;
        object.remove(&engines, 0).await.is_ok()
    };
    if crate::net::block_on_infallible(join_all(objects.iter().map(remove)))
        .is_ok_and(|done| !done.contains(&false))
    {
        let _ = fs::remove_file(lock_file_path(token));
    }
}
