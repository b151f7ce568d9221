//! One running service, driven by a task of its own because several owners may share it.

use std::cell::{OnceCell, RefCell};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::ready::WatchedLog;
use super::resolved::{ResolvedService, Runs};
use super::running::Running;
use crate::container::{Container, ServiceContext};
use crate::engine::Engine;
use crate::engine::cancellation::{CancelReason, CancelScope};
use crate::engine::command::{CANCEL_GRACE, sh};
use crate::model::event::{ServiceRef, ServiceState, Source};
use crate::process::{Daemons, Launch, Process, Sink};
use crate::text;

pub struct Instance {
    engine: Rc<Engine>,
    service: Arc<ServiceRef>,
    pub resolved: ResolvedService,
    container: OnceCell<Weak<Container>>,
    /// Set once it runs as a process.
    daemons: OnceCell<Daemons>,
    owners: RefCell<Vec<Rc<CancelScope>>>,
    failure: OnceCell<String>,
    /// It is ready, or never will be.
    start_is_decided: CancellationToken,
    is_unowned: CancellationToken,
    has_ended: CancellationToken,
}

impl Instance {
    pub fn launch(
        engine: &Rc<Engine>,
        service: Arc<ServiceRef>,
        resolved: ResolvedService,
    ) -> Rc<Self> {
        let instance = Rc::new(Self {
            engine: engine.clone(),
            service,
            resolved,
            container: OnceCell::new(),
            daemons: OnceCell::new(),
            owners: RefCell::default(),
            failure: OnceCell::new(),
            start_is_decided: CancellationToken::new(),
            is_unowned: CancellationToken::new(),
            has_ended: CancellationToken::new(),
        });
        engine.services.instances.borrow_mut().push(instance.clone());
        tokio::task::spawn_local(instance.clone().drive());
        instance
    }

    pub fn has_owners(&self) -> bool {
        !self.is_unowned.is_cancelled()
    }

    pub fn add_owner(&self, owner: &Rc<CancelScope>) {
        self.owners.borrow_mut().push(owner.clone());
    }

    /// The last owner waits for it to stop.
    pub async fn remove_owner(&self, owner: &Rc<CancelScope>) {
        self.owners.borrow_mut().retain(|known| !Rc::ptr_eq(known, owner));
        if self.owners.borrow().is_empty() {
            self.is_unowned.cancel();
            self.ended().await;
        }
    }

    pub async fn ready(&self) -> Result<(), String> {
        self.start_is_decided.cancelled().await;
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    pub async fn ended(&self) {
        self.has_ended.cancelled().await;
    }

    async fn drive(self: Rc<Self>) {
        let _ended = self.has_ended.clone().drop_guard();
        self.announce(ServiceState::Starting);
        let watched = Rc::new(WatchedLog::new(
            self.engine.output.log(self.source()),
            self.resolved.readiness.as_ref(),
        ));
        let spawned = async {
            self.refuse_stale_server().await?;
            self.start(watched.clone()).await
        };
        let state = match self.is_unowned.run_until_cancelled(spawned).await {
            Some(Ok(mut process)) if self.resolved.once => self.run_once(&mut process).await,
            Some(Ok(mut process)) => self.serve(&mut process, &watched).await,
            Some(Err(cause)) => self.fail(cause),
            None => ServiceState::Stopped,
        };
        self.announce(state);
        self.start_is_decided.cancel();
        self.is_unowned.cancelled().await;
        if self.resolved.once {
            self.stop(None).await;
        }
        self.engine.services.instances.borrow_mut().retain(|known| !Rc::ptr_eq(known, &self));
    }

    async fn start(&self, log: Rc<dyn Sink>) -> Result<Running, String> {
        let (spec, address) = match &self.resolved.runs {
            Runs::Process(words) => {
                let mut process = self.spawn(words.clone(), Some(log), false).await?;
                let _ = self.daemons.set(process.track_daemons());
                return Ok(Running::Process(Box::new(process)));
            }
            Runs::Container(spec, address) => (spec, address.clone()),
        };
        let Engine { services, suite, output, containers, .. } = &*self.engine;
        let surroundings = ServiceContext {
            address,
            neighbours: services.addresses.nearest_first(suite, self.service.owner),
            secrets: output.with_secrets(|secrets| secrets.list_values()),
        };
        let outlet = output.outlet(log, format!("service {}", self.service.name));
        // Boxed, so that services without a container do not carry its size.
        let container =
            Rc::new(Box::pin(containers.start_service(spec, surroundings, outlet)).await?);
        let _ = self.container.set(Rc::downgrade(&container));
        Ok(Running::Container(container))
    }

    /// While it runs as one.
    pub(super) fn container(&self) -> Option<Rc<Container>> {
        self.container.get()?.upgrade()
    }

    /// False if a container of the run publishes this port and does not listen yet:
    /// the engine's proxy would accept a connection all the same.
    pub(super) async fn is_really_open(&self, port: u16) -> bool {
        let behind = |instance: &Self| {
            let mapping =
                instance.resolved.published()?.into_iter().find(|known| known.outer == port);
            instance.container().zip(mapping)
        };
        let publisher = self.engine.services.find(|other| behind(other).is_some());
        match publisher.as_deref().and_then(behind) {
            Some((container, mapping)) => Box::pin(container.accepts(mapping)).await,
            None => true,
        }
    }

    /// Otherwise the tests would pass against a server that is not this one.
    async fn refuse_stale_server(&self) -> Result<(), String> {
        if self.resolved.ports_were_free {
            return Ok(());
        }
        for port in self.resolved.answering_ports().await {
            let accounts_for_it = |other: &Self| {
                let is_up = other.start_is_decided.is_cancelled() && other.failure.get().is_none();
                other.resolved.named_ports.contains(&port)
                    && (is_up
                        || other.service.id < self.service.id
                            && other.service.owner != self.service.owner)
            };
            if self.engine.services.find(accounts_for_it).is_none() {
                return Err(format!(
                    "port {port} is already in use; stop what listens there, or use a `random` port"
                ));
            }
        }
        Ok(())
    }

    pub(super) async fn spawn(
        &self,
        words: Vec<String>,
        sink: Option<Rc<dyn Sink>>,
        is_cleanup: bool,
    ) -> Result<Process, String> {
        let (scope, owner) = (&self.resolved.scope, &format!("service {}", self.service.name));
        let launch =
            Launch { words, directory: &scope.workdir, env: &scope.env, owner, is_cleanup };
        self.engine.supervisor.spawn(&launch, sink).await
    }

    async fn run_once(&self, process: &mut Running) -> ServiceState {
        let limit = self.resolved.timeout.unwrap_or(Duration::MAX);
        match self.is_unowned.run_until_cancelled(timeout(limit, process.wait())).await {
            Some(Ok(exit)) if exit.is_success() => ServiceState::Done,
            Some(Ok(exit)) => self.fail(exit.to_string()),
            Some(Err(_)) => {
                process.end_within(Duration::ZERO, self.engine.force.token()).await;
                self.fail(format!("timed out after {}", text::duration(limit)))
            }
            None => {
                process.signal("SIGTERM");
                process.end_within(CANCEL_GRACE, self.engine.force.token()).await;
                ServiceState::Stopped
            }
        }
    }

    async fn serve(&self, process: &mut Running, watched: &WatchedLog) -> ServiceState {
        let life = async {
            if let Some(readiness) = &self.resolved.readiness {
                tokio::select! {
                    biased;
                    exit = process.wait() => return self.fail(format!("it ended before it was ready: {exit}")),
                    probed = readiness.wait(self, watched) => if let Err(cause) = probed {
                        return self.fail(cause);
                    },
                }
            }
            self.announce(ServiceState::Ready);
            self.start_is_decided.cancel();
            let how = process.wait().await.to_string();
            for owner in self.owners.borrow().iter() {
                owner.cancel(CancelReason::ServiceDied {
                    name: self.service.name.clone(),
                    how: how.clone(),
                });
            }
            self.fail(format!("it died: {how}"))
        };
        let state =
            self.is_unowned.run_until_cancelled(life).await.unwrap_or(ServiceState::Stopped);
        // Even one that failed may have left things running, and it stops after those that need it.
        self.is_unowned.cancelled().await;
        if state == ServiceState::Stopped {
            self.announce(ServiceState::Stopping);
        }
        self.stop(Some(process)).await;
        state
    }

    /// Stops `process` and the service's daemons. A `once` service has only the latter.
    async fn stop(&self, mut process: Option<&mut Running>) {
        let ResolvedService { stop_command, stop_signal, stop_timeout, .. } = &self.resolved;
        let force = self.engine.force.token();
        let daemons = self.daemons.get();
        let mut send_signal = |name: &str| {
            process.as_mut().is_none_or(|process| process.signal(name))
                && daemons.is_none_or(|daemons| daemons.signal(name))
        };
        let is_asked = match stop_command {
            Some(command) => {
                force.run_until_cancelled(self.run_stop_command(command)).await.unwrap_or(true)
            }
            None if send_signal(stop_signal) => true,
            None => {
                self.note(&format!("this system has no {stop_signal}; sending SIGTERM"));
                false
            }
        };
        if !is_asked {
            send_signal("SIGTERM");
        }
        let (started_at, mut has_exited) = (Instant::now(), true);
        if let Some(process) = process {
            has_exited &= process.end_within(*stop_timeout, force).await;
        }
        if let Some(daemons) = daemons {
            let remaining = stop_timeout.saturating_sub(started_at.elapsed());
            has_exited &= daemons.end_within(remaining, force).await;
        }
        if !has_exited && !force.is_cancelled() {
            let limit = text::duration(*stop_timeout);
            self.warn(&format!("did not stop within {limit} and was killed"));
        }
    }

    /// Whether the command could be started.
    async fn run_stop_command(&self, command: &str) -> bool {
        let log = Rc::new(self.engine.output.log(self.source()));
        let mut stopper = match self.spawn(sh(command.to_owned(), false), Some(log), true).await {
            Ok(stopper) => stopper,
            Err(cause) => {
                self.note(&format!("the stop command failed: {cause}"));
                return false;
            }
        };
        match timeout(self.resolved.stop_timeout, stopper.wait()).await {
            Ok(exit) if exit.is_success() => {}
            Ok(exit) => self.note(&format!("the stop command failed: {exit}")),
            Err(_) => self.note("the stop command timed out"),
        }
        true
    }

    fn fail(&self, cause: String) -> ServiceState {
        self.note(&cause);
        let _ = self.failure.set(cause);
        self.start_is_decided.cancel();
        ServiceState::Failed
    }

    fn announce(&self, state: ServiceState) {
        self.engine.output.service(&self.service, state, self.failure.get().map(String::as_str));
    }

    /// `what` goes on from the service's name.
    pub(super) fn warn(&self, what: &str) {
        let note = format!("service {} {what}", self.service.name);
        self.note(&note);
        self.engine.output.notice(&note);
    }

    fn note(&self, text: &str) {
        self.engine.output.note(&self.source(), text);
    }

    fn source(&self) -> Source {
        Source::Service(self.service.clone())
    }
}
