//! Which engine serves a run.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::{Engines, kubernetes};
use crate::env::Env;
use crate::text;

const RESPONSE_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    Podman,
    Docker,
    Kubernetes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unavailable {
    /// There is no such program; for Kubernetes, no kubeconfig and no pod around us.
    NotInstalled,
    Down(String),
}

impl text::Choice for Kind {
    const ALL: &'static [Self] = &[Self::Podman, Self::Docker, Self::Kubernetes];

    fn name(self) -> &'static str {
        Self::name(self)
    }
}

impl Kind {
    pub const LOCAL: &[Self] = &[Self::Podman, Self::Docker];

    /// The engines to try, in order, if none is pinned. Outside a pod this omits Kubernetes: the
    /// current context of a kubeconfig may be any cluster, and a test body uploads the project.
    pub fn list_detectable(host: &Env) -> &'static [Self] {
        if kubernetes::is_in_pod(host) {
            &[Self::Podman, Self::Docker, Self::Kubernetes]
        } else {
            Self::LOCAL
        }
    }

    /// The end of an error message after no detectable engine answered. Empty in a pod.
    pub fn format_opt_in_hint(host: &Env) -> &'static str {
        if kubernetes::is_in_pod(host) {
            ""
        } else {
            "; to use a cluster, pass --engine kubernetes or set TESTFILE_ENGINE=kubernetes"
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Podman => "podman",
            Self::Docker => "docker",
            Self::Kubernetes => "kubernetes",
        }
    }

    /// The engine that `--engine` names, or else `TESTFILE_ENGINE`.
    pub fn pinned(flag: Option<Self>, host: &Env) -> Result<Option<Self>, String> {
        match host.get("TESTFILE_ENGINE").unwrap_or_default().trim() {
            name if name.is_empty() || flag.is_some() => Ok(flag),
            name => <Self as text::Choice>::parse(name).map(Some).map_err(|_| {
                format!("TESTFILE_ENGINE is `{name}`; expected podman, docker or kubernetes")
            }),
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl fmt::Display for Unavailable {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::NotInstalled => "not found",
            Self::Down(cause) => cause,
        })
    }
}

/// Whether the engine answers. Blocks for at most 15 seconds; not for use inside a runtime.
pub fn probe(kind: Kind, host: &Env) -> Result<(), Unavailable> {
    crate::net::block_on_infallible(answers(kind, &Engines::new(host.clone())))
        .map_err(Unavailable::Down)?
}

pub(super) async fn answers(kind: Kind, engines: &Engines) -> Result<(), Unavailable> {
    let ask = async {
        match kind {
            Kind::Kubernetes if !kubernetes::is_configured(&engines.host) => {
                Err(Unavailable::NotInstalled)
            }
            Kind::Kubernetes => async { engines.clusters.connect(None).await?.answers().await }
                .await
                .map_err(Unavailable::Down),
            _ => {
                let program = engines.program(kind).map_err(|_| Unavailable::NotInstalled)?;
                // Unlike `info` it is quick, and unlike `version` it needs podman's storage.
                let listed = program.ask(&["ps", "--quiet", "--last", "1"]).await;
                listed.map(drop).map_err(Unavailable::Down)
            }
        }
    };
    timeout(RESPONSE_TIMEOUT, ask).await.unwrap_or_else(|_| {
        Err(Unavailable::Down(format!("no answer within {}", text::duration(RESPONSE_TIMEOUT))))
    })
}

pub(super) async fn detect_engine(engines: &Engines) -> Result<Kind, String> {
    let detected = first_of(Kind::list_detectable(&engines.host), engines).await;
    detected.map_err(|error| error + Kind::format_opt_in_hint(&engines.host))
}

pub(super) async fn first_of(kinds: &[Kind], engines: &Engines) -> Result<Kind, String> {
    let mut tried = Vec::new();
    for &kind in kinds {
        match answers(kind, engines).await {
            Ok(()) => return Ok(kind),
            Err(cause) => tried.push(format!("{kind}: {cause}")),
        }
    }
    Err(format!("no container engine answers ({})", tried.join("; ")))
}
