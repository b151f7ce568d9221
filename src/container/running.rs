//! A container that was started, on whichever engine.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use futures_util::future::join_all;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Mapping, kubernetes, local, procfs};
use crate::process::Exit;

/// Time enough for a proxy to drop a connection on a quiet machine.
const QUICK_PROBE_TIMEOUT: Duration = Duration::from_millis(20);
/// Time enough on any. Only for images without `cat`, whose sockets cannot be read.
const PATIENCE: Duration = Duration::from_millis(1500);

/// Dropping it kills and removes it.
pub struct Container {
    on: On,
    has_looked: Cell<bool>,
    /// The ports last seen listening, and whether on loopback only.
    listeners: RefCell<Vec<(u16, bool)>>,
}

enum On {
    Local(Box<local::Container>),
    Cluster(Box<kubernetes::Pod>),
}

/// A test's body. Dropping it kills and removes it.
pub enum Body {
    Local(Box<Container>),
    Pod(Box<kubernetes::Body>),
}

impl Body {
    /// Waits for its end, its output and its files. Safe to cancel and repeat.
    pub async fn wait(&self) -> Exit {
        match self {
            Self::Local(container) => container.wait().await,
            Self::Pod(pod) => pod.wait().await,
        }
    }

    /// Gives it `grace` to end, or until `force`.
    pub async fn stop(&self, grace: Duration, force: &CancellationToken) {
        match self {
            Self::Local(container) => drop(container.stop(grace, force).await),
            Self::Pod(pod) => drop(force.run_until_cancelled(pod.stop(grace)).await),
        }
    }
}

impl From<local::Container> for Container {
    fn from(container: local::Container) -> Self {
        Self::new(On::Local(Box::new(container)))
    }
}

impl From<kubernetes::Pod> for Container {
    fn from(pod: kubernetes::Pod) -> Self {
        Self::new(On::Cluster(Box::new(pod)))
    }
}

impl Container {
    fn new(on: On) -> Self {
        Self { on, has_looked: false.into(), listeners: RefCell::default() }
    }

    /// Waits for its end and for its output. Safe to cancel and repeat.
    pub async fn wait(&self) -> Exit {
        match &self.on {
            On::Local(container) => container.wait().await,
            On::Cluster(pod) => pod.wait().await,
        }
    }

    /// Runs a command inside, and discards its output.
    pub async fn exec(&self, words: Vec<String>) -> Result<Exit, String> {
        match &self.on {
            On::Local(container) => container.exec(words).await,
            On::Cluster(pod) => pod.exec(words).await,
        }
    }

    /// Gives it `grace` to end, or until `force`. False if it had to be killed after that.
    pub async fn stop(&self, grace: Duration, force: &CancellationToken) -> bool {
        let stop = async {
            match &self.on {
                On::Local(container) => container.stop(grace).await,
                On::Cluster(pod) => {
                    pod.stop(grace).await;
                    true
                }
            }
        };
        force.run_until_cancelled(stop).await.unwrap_or(false)
    }

    /// Whether one of these ports is open to the outside, as that of a temporary server is not.
    pub async fn serves_any(&self, ports: &[Mapping]) -> bool {
        self.listens(ports, false).await
    }

    /// Whether a connection to this port gets further than the engine's proxy or our forward.
    pub async fn accepts(&self, port: Mapping) -> bool {
        // A forward ends inside the pod, and so reaches its loopback too.
        self.listens(&[port], matches!(self.on, On::Cluster(_))).await
    }

    /// Whether its ports are published on this other machine.
    pub fn is_behind(&self, host: &str) -> bool {
        matches!(&self.on, On::Local(container) if container.remote_host.as_deref() == Some(host))
    }

    async fn listens(&self, ports: &[Mapping], counts_loopback: bool) -> bool {
        let is_seen = || {
            self.listeners.borrow().iter().any(|&(port, is_loopback)| {
                (counts_loopback || !is_loopback) && ports.iter().any(|known| known.inner == port)
            })
        };
        if is_seen() {
            return true;
        }
        // Running `cat` inside again and again would slow the very start that is awaited.
        let is_costly = !matches!(&self.on, On::Local(container) if container.is_on_this_kernel());
        if is_costly
            && self.has_looked.replace(true)
            && !self.any_stays_open(ports, QUICK_PROBE_TIMEOUT).await
        {
            return false;
        }
        let table = match &self.on {
            On::Local(container) => container.read(&procfs::SOCKETS).await,
            On::Cluster(pod) => pod.read(&procfs::SOCKETS).await,
        };
        match procfs::listeners(&table) {
            Some(listeners) => {
                self.listeners.replace(listeners);
                is_seen()
            }
            None => self.any_stays_open(ports, PATIENCE).await,
        }
    }

    async fn any_stays_open(&self, ports: &[Mapping], limit: Duration) -> bool {
        let attempt = async |port: &Mapping| match &self.on {
            On::Local(container) => stays_open(container.connect(port.outer).await, limit).await,
            On::Cluster(pod) => {
                let mut tunnel = pod.connect(port.inner).await;
                stays_open(tunnel.as_mut().map(|tunnel| &mut tunnel.stream), limit).await
            }
        };
        join_all(ports.iter().map(attempt)).await.contains(&true)
    }
}

async fn stays_open(stream: Option<impl AsyncRead + Unpin>, limit: Duration) -> bool {
    let Some(mut stream) = stream else { return false };
    !matches!(timeout(limit, stream.read_u8()).await, Ok(Err(_)))
}
