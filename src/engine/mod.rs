//! Runs a selection of tests and emits events. It knows nothing of displays or CI.
//!
//! Everything here runs on one thread, as tasks of a `LocalSet`; only reading and
//! copying files moves to others.

mod attempt_outcome;
mod caching;
mod cancellation;
mod cases;
mod command;
mod condition_hint;
mod group;
mod junit_reference;
mod outcome;
mod output;
mod ports;
mod scheduler;
mod service;
mod shell_session;
mod skip_reason;
mod split;
mod test;

use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::HashSet;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use caching::CacheClient;
use cancellation::{CancelReason, CancelScope};
use outcome::{Failure, Outcome};
use output::Output;
use ports::{Allocator, Lease};
use scheduler::Scheduler;
use service::{Registry, Services};
pub use shell_session::ShellSession;

use crate::container::{Containers, Kind};
use crate::model::event::Event;
use crate::plan::preview::Level;
use crate::plan::scope::{Host, Scope};
use crate::plan::selection::Selection;
use crate::plan::suite::{ROOT, Suite, TestId};
use crate::process::{self, Supervisor};
use crate::secrets::registry::SecretRegistry;

#[derive(Default)]
pub struct Settings {
    pub host: Host,
    /// Without one, it is detected when the first container is needed.
    pub engine: Option<Kind>,
    pub fail_fast: bool,
    pub max_parallel: Option<usize>,
    /// Entries are written either way.
    pub ignore_cache: bool,
    pub cache_directory: PathBuf,
    /// Where artifacts go.
    pub run_directory: PathBuf,
    pub visit: Option<Rc<ShellSession>>,
}

pub struct Engine {
    suite: Arc<Suite>,
    selection: Selection,
    settings: Settings,
    supervisor: Rc<Supervisor>,
    containers: Containers,
    output: Rc<Output>,
    ports: Allocator,
    slots: Scheduler,
    services: Registry,
    cache: Option<CacheClient>,
    /// The tests whose `split` was compared with the files on disk, and the result.
    checked_splits: RefCell<HashMap<TestId, Result<(), String>>>,
    /// Ends the tests; teardowns still run and services stop properly.
    stop: Rc<CancelScope>,
    /// Ends the cleaning up too.
    force: Rc<CancelScope>,
    interrupts: std::cell::Cell<u32>,
    has_ended: RefCell<Vec<bool>>,
    /// Includes tolerated leaves, and those that passed on a retry.
    leaves_with_failed_attempt: RefCell<HashSet<TestId>>,
}

/// A test that is running, or the document above the root.
struct Frame {
    parent: Option<Rc<Frame>>,
    level: Level,
    lease: Lease,
    stop: Rc<CancelScope>,
}

impl Engine {
    pub fn new(
        suite: Arc<Suite>,
        selection: Selection,
        settings: Settings,
        secrets: SecretRegistry,
        supervisor: Rc<Supervisor>,
        listener: Rc<dyn Fn(Event)>,
    ) -> Rc<Self> {
        Rc::new(Self {
            output: Output::new(listener, secrets),
            containers: Containers::new(
                settings.engine,
                settings.host.env.clone(),
                suite.project_directory().to_owned(),
                supervisor.clone(),
            ),
            ports: Allocator::new(&suite),
            slots: Scheduler::new(
                suite.clone(),
                settings.max_parallel,
                process::descriptor_budget(),
            ),
            services: Registry::default(),
            cache: CacheClient::open(&suite, &settings),
            checked_splits: RefCell::default(),
            stop: Rc::default(),
            force: Rc::default(),
            interrupts: 0.into(),
            leaves_with_failed_attempt: RefCell::default(),
            has_ended: RefCell::new(vec![false; suite.nodes().len()]),
            suite,
            selection,
            settings,
            supervisor,
        })
    }

    /// The first call stops the run in order; the second kills everything at once.
    pub fn interrupt(&self) {
        self.stop.cancel(CancelReason::Interrupted);
        self.settings.visit.iter().for_each(|visit| visit.end());
        match self.interrupts.replace(self.interrupts.get() + 1) {
            0 => self.output.notice("stopping; interrupt again to kill everything at once"),
            _ => self.force.cancel(CancelReason::Interrupted),
        }
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupts.get() > 0
    }

    /// The names that were given a secret value, sorted.
    pub fn secret_names(&self) -> Vec<String> {
        self.output.with_secrets(|secrets| secrets.list_received_names())
    }

    /// When this returns, every selected test has ended and nothing of the run is left running.
    pub async fn run(self: &Rc<Self>) {
        let _ = std::fs::create_dir_all(&self.settings.host.junit_directory);
        if !self.selection.is_empty() {
            let services =
                Services::new(self, None, &self.suite.document.context.services, &self.stop);
            if let Err(failure) = self.run_root(&services).await {
                self.settle(ROOT, &Outcome::Bad(failure));
            }
            services.release().await;
        }
        self.remove_leaking_entries();
        let unremoved = self.containers.close(self.force.token()).await;
        for note in unremoved.into_iter().chain(self.supervisor.close().await) {
            self.output.notice(&note);
        }
        let _ = std::fs::remove_dir_all(&self.settings.host.junit_directory);
    }

    /// An error is one from before the root started.
    async fn run_root(self: &Rc<Self>, services: &Services<'_>) -> Result<(), Failure> {
        let (context, host) = (&self.suite.document.context, &self.settings.host);
        let lease = self.ports.allocate(&context.ports)?;
        let (scope, env) = self.output.with_secrets(|secrets| {
            let mut scope = Scope::outermost(&self.suite, host, lease.as_text(), secrets);
            scope.apply_document(context, host, secrets).map(|env| (scope, env))
        })?;
        let env = env.into_iter().map(|(name, value)| (name, self.output.mask(&value))).collect();
        self.output.emit(Event::Prepared { env, ports: lease.numbers.clone() });
        let frame = Rc::new(Frame {
            parent: None,
            level: Level { test: None, scope },
            lease,
            stop: self.stop.clone(),
        });
        services.start(&frame.level.scope).await?;
        self.stop.check()?;
        self.clone().run_test(ROOT, frame).await;
        Ok(())
    }

    /// What hit this test itself. Top-level services count as the root's.
    fn own_cause<'a>(&'a self, id: TestId, stop: &'a CancelScope) -> Option<&'a CancelReason> {
        stop.own_cause().or_else(|| {
            self.stop
                .own_cause()
                .filter(|cause| id == ROOT && matches!(cause, CancelReason::ServiceDied { .. }))
        })
    }
}
