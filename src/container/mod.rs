//! Containers on podman, Docker and Kubernetes, behind one interface. It knows nothing of the suite.
//!
//! No engine is contacted before the first container is asked for.

pub mod clean;
mod detect;
mod image;
mod kubernetes;
mod local;
mod names;
mod procfs;
mod resource_tracker;
mod running;
mod spec;

use std::cell::RefCell;
use std::path::PathBuf;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

pub use detect::{Kind, Unavailable, probe};
use kubernetes::Clusters;
pub use kubernetes::{
    Address, AgentOutput, IMAGE_VARIABLE, OWN_DIRECTORY, PATCH_VARIABLE, job, read_patch,
};
use local::{Program, Unstarted};
use resource_tracker::ResourceTracker;
pub use resource_tracker::{GUARD_COMMAND, guard};
pub use running::{Body, Container};
pub use spec::{BodySpec, Mapping, ServiceSpec, is_host_only};
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;

use crate::agent;
use crate::env::Env;
use crate::process::{Sink, Supervisor};
use crate::text;

/// The containers of one run.
pub struct Containers {
    pinned: Option<Kind>,
    engines: Rc<Engines>,
    project: PathBuf,
    supervisor: Rc<Supervisor>,
    ledger: Rc<ResourceTracker>,
    for_services: OnceCell<Result<Kind, String>>,
    for_bodies: OnceCell<Result<Kind, String>>,
    local: local::Shared,
    /// Where the pods of bodies get this program from.
    binary: RefCell<kubernetes::Source>,
    returned: agent::file_sync::SyncedFiles,
}

/// The ways to all engines, for a run, its guard and `clean` alike.
struct Engines {
    host: Env,
    clusters: Clusters,
}

/// Where a container's output goes, and news of a start that takes long.
pub struct ContainerOutput {
    pub log: Rc<dyn Sink>,
    pub progress: Box<dyn Fn(&str)>,
}

/// What a service needs to know of the rest of the run.
pub struct ServiceContext {
    pub address: Rc<Address>,
    /// The other services, nearest first.
    pub neighbours: Vec<Rc<Address>>,
    pub secrets: Vec<String>,
}

impl Containers {
    pub fn new(
        pinned: Option<Kind>,
        host: Env,
        project: PathBuf,
        supervisor: Rc<Supervisor>,
    ) -> Self {
        let engines = Engines::new(host);
        Self {
            ledger: ResourceTracker::new(engines.clone()),
            for_services: OnceCell::new(),
            for_bodies: OnceCell::new(),
            local: local::Shared::default(),
            binary: RefCell::new(kubernetes::Source::preferred(&engines.host)),
            returned: agent::file_sync::SyncedFiles::default(),
            pinned,
            engines,
            project,
            supervisor,
        }
    }

    /// Made before the service starts, so that those that start with it can already name it.
    pub fn address(&self, spec: &ServiceSpec) -> Rc<Address> {
        Address::new(self.ledger.next_name(&spec.name), spec)
    }

    /// Returns once it runs, or has run. If this is dropped, what it created is removed.
    pub async fn start_service(
        &self,
        spec: &ServiceSpec,
        surroundings: ServiceContext,
        outlet: ContainerOutput,
    ) -> Result<Container, String> {
        Ok(match self.kind_for_services().await? {
            Kind::Kubernetes => {
                kubernetes::Pod::start(self, spec, surroundings, outlet).await?.into()
            }
            kind => local::Container::service(self, kind, spec, outlet).await?.into(),
        })
    }

    pub async fn start_body(
        &self,
        spec: &BodySpec,
        outlet: ContainerOutput,
    ) -> Result<Body, String> {
        Ok(match self.kind_for_bodies().await? {
            Kind::Kubernetes => {
                Body::Pod(kubernetes::Body::start(self, spec, outlet).await?.into())
            }
            kind => Body::Local(Box::new(
                local::Container::body(self, kind, spec, outlet).await?.into(),
            )),
        })
    }

    /// For the user to start, with their own input and output.
    pub async fn create_body(
        &self,
        spec: &BodySpec,
        outlet: ContainerOutput,
    ) -> Result<Unstarted, String> {
        match self.kind_for_bodies().await? {
            Kind::Kubernetes => {
                Err("a shell in a test's `container` needs podman or Docker".to_owned())
            }
            kind => Unstarted::create(self, kind, spec, &outlet).await,
        }
    }

    async fn kind_for_services(&self) -> Result<Kind, String> {
        let choose = async || match self.pinned {
            Some(kind) => Ok(kind),
            None => detect::detect_engine(&self.engines).await,
        };
        self.for_services.get_or_init(choose).await.clone()
    }

    /// A local engine comes first even beside a cluster, since it needs no copy of the project.
    async fn kind_for_bodies(&self) -> Result<Kind, String> {
        let choose = async || match (self.pinned, self.for_services.get()) {
            (Some(Kind::Kubernetes), _) => {
                let local = detect::first_of(Kind::LOCAL, &self.engines).await;
                Ok(local.unwrap_or(Kind::Kubernetes))
            }
            (Some(kind), _) | (None, Some(&Ok(kind))) => Ok(kind),
            _ => detect::detect_engine(&self.engines).await,
        };
        self.for_bodies.get_or_init(choose).await.clone()
    }

    /// Waits until everything is removed, or briefly after `force`, and says what could not be.
    pub async fn close(&self, force: &CancellationToken) -> Vec<String> {
        self.ledger.close(force).await
    }
}

impl Engines {
    fn new(host: Env) -> Rc<Self> {
        Rc::new(Self { host, clusters: Clusters::default() })
    }

    fn program(&self, kind: Kind) -> Result<Program, String> {
        Program::find(kind, &self.host)
            .ok_or_else(|| format!("{kind} is not installed, or not on the PATH"))
    }
}

impl ContainerOutput {
    /// Runs `work`, and tells now and then what it is waiting for.
    async fn while_waiting<T>(&self, state: &RefCell<String>, work: impl Future<Output = T>) -> T {
        let (mut work, started) = (pin!(work), Instant::now());
        let mut pause = Duration::from_secs(3);
        loop {
            if let Ok(done) = timeout(pause, &mut work).await {
                return done;
            }
            (self.progress)(&format!("{} ({})", state.borrow(), text::duration(started.elapsed())));
            pause = (pause * 2).min(Duration::from_secs(30));
        }
    }
}

/// Engines count a grace period in whole seconds, and take zero to mean "kill".
fn whole_seconds(grace: Duration) -> u32 {
    grace.as_millis().div_ceil(1000).clamp(1, i32::MAX as u128) as u32
}
