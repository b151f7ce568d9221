//! The services of one owner: started in order of their needs, and stopped in reverse.

mod addresses;
mod instance;
mod log_probe;
mod probe;
mod ready;
mod resolved;
mod running;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use addresses::Addresses;
use futures_util::future::join_all;
use futures_util::stream::{FuturesUnordered, TryStreamExt};
use instance::Instance;
use resolved::ResolvedService;
use tokio_util::sync::CancellationToken;

use super::Engine;
use super::cancellation::CancelScope;
use super::outcome::Failure;
use crate::document::model::{self, Service};
use crate::model::event::{ServiceRef, ServiceState};
use crate::plan::scope::Scope;
use crate::plan::suite::TestId;

/// The instances of the whole run that still have an owner or are stopping.
#[derive(Default)]
pub struct Registry {
    instances: RefCell<Vec<Rc<Instance>>>,
    addresses: Addresses,
    next_id: Cell<usize>,
}

impl Registry {
    /// Every number that may be the port of a service that is up.
    pub fn named_ports(&self) -> Vec<u16> {
        let instances = self.instances.borrow();
        instances.iter().flat_map(|instance| &instance.resolved.named_ports).copied().collect()
    }

    fn find(&self, fits: impl Fn(&Instance) -> bool) -> Option<Rc<Instance>> {
        self.instances.borrow().iter().find(|instance| fits(instance)).cloned()
    }
}

pub struct Services<'a> {
    engine: &'a Rc<Engine>,
    owner: Option<TestId>,
    /// Cancelled if one of them dies.
    stop: &'a Rc<CancelScope>,
    members: Vec<Member<'a>>,
}

struct Member<'a> {
    name: &'a str,
    service: &'a Service,
    instance: RefCell<Option<Rc<Instance>>>,
    is_ready: CancellationToken,
    is_released: CancellationToken,
}

impl<'a> Services<'a> {
    pub fn new(
        engine: &'a Rc<Engine>,
        owner: Option<TestId>,
        services: &'a model::Services,
        stop: &'a Rc<CancelScope>,
    ) -> Self {
        let member = |(name, service): (&'a String, &'a Service)| Member {
            name,
            service,
            instance: RefCell::default(),
            is_ready: CancellationToken::new(),
            is_released: CancellationToken::new(),
        };
        Self { engine, owner, stop, members: services.iter().map(member).collect() }
    }

    /// Ends at the first failure. However it ends, [`Self::release`] must follow.
    pub async fn start(&self, scope: &Scope) -> Result<(), Failure> {
        let starts: FuturesUnordered<_> =
            self.members.iter().map(|member| self.start_one(member, scope)).collect();
        self.stop.guard(starts.try_collect()).await?
    }

    async fn start_one(&self, member: &Member<'_>, scope: &Scope) -> Result<(), Failure> {
        let registry = &self.engine.services;
        let failed =
            |cause| Failure::Error(format!("service {} did not start: {cause}", member.name));
        let mut resolved =
            ResolvedService::new(self.engine, self.owner, member.name, member.service, scope)
                .map_err(failed)?;
        let id = registry.next_id.replace(registry.next_id.get() + 1);
        let service = Arc::new(ServiceRef { id, name: member.name.to_owned(), owner: self.owner });
        let announce = || self.engine.output.service(&service, ServiceState::Pending, None);
        if !member.service.shared {
            announce();
        }
        if !member.service.needs.is_empty() {
            // Whatever answers later was then started by those that it needs.
            resolved.ports_were_free = resolved.answering_ports().await.is_empty();
            for &need in &member.service.needs {
                self.members[need].is_ready.cancelled().await;
            }
        }
        let instance = loop {
            match registry.find(|other| {
                resolved.sharing_key.is_some() && other.resolved.sharing_key == resolved.sharing_key
            }) {
                Some(running) if running.has_owners() => break running,
                // It may hold a port that its successor wants.
                Some(stopping) => stopping.ended().await,
                None => {
                    if member.service.shared {
                        announce();
                    }
                    break Instance::launch(self.engine, service, resolved);
                }
            }
        };
        instance.add_owner(self.stop);
        member.instance.replace(Some(instance.clone()));
        instance.ready().await.map_err(failed)?;
        member.is_ready.cancel();
        Ok(())
    }

    pub async fn release(&self) {
        let release = async |(position, member): (usize, &Member<'_>)| {
            for dependent in
                self.members.iter().filter(|other| other.service.needs.contains(&position))
            {
                dependent.is_released.cancelled().await;
            }
            if let Some(instance) = member.instance.take() {
                instance.remove_owner(self.stop).await;
            }
            member.is_released.cancel();
        };
        join_all(self.members.iter().enumerate().map(release)).await;
    }
}
