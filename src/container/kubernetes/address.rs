//! How the pods of a run find each other by name, and nobody else's.
//!
//! Each pod gets its neighbours' addresses as `hostAliases`. One that runs already is named
//! by its own address; for one that does not, a Service with a unique name is created.

use std::cell::RefCell;
use std::rc::Rc;

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::api::{Namespace, Resource};
use super::manifest::{ADDRESS_LABEL, inner_ports};
use super::pod_creation::create;
use super::{identity, named};
use crate::container::resource_tracker::Entry;
use crate::container::{Containers, Mapping, ServiceSpec, names};

/// Dropping it removes the Service.
pub struct Address {
    /// Unique among all runs.
    pub(super) name: String,
    pub(super) dns_name: String,
    ports: Vec<Mapping>,
    context: Option<String>,
    namespace: Option<String>,
    pub(super) pod_ip: RefCell<Option<String>>,
    service: OnceCell<(String, Entry)>,
}

impl Address {
    pub(in crate::container) fn new(name: String, spec: &ServiceSpec) -> Rc<Self> {
        Rc::new(Self {
            name,
            dns_name: names::dns_name(&spec.name),
            ports: spec.published(),
            context: spec.context.clone(),
            namespace: spec.namespace.clone(),
            pod_ip: RefCell::default(),
            service: OnceCell::new(),
        })
    }

    pub(super) async fn namespace(&self, run: &Containers) -> Result<Namespace, String> {
        let cluster = run.engines.clusters.connect(self.context.as_deref()).await?;
        cluster.namespace(self.namespace.as_deref())
    }

    pub(super) fn identity(&self, run: &Containers, namespace: &Namespace) -> Value {
        let mut identity = identity(&run.ledger, namespace, names::SERVICE, &self.dns_name);
        identity["metadata"]["labels"][ADDRESS_LABEL] = self.name.clone().into();
        identity
    }

    /// The `hostAliases` of the pod at this address. Of two namesakes, the nearer counts.
    pub(super) async fn aliases(
        &self,
        run: &Containers,
        neighbours: Vec<Rc<Self>>,
    ) -> Result<Vec<Value>, String> {
        let context = self.namespace(run).await?.place.context;
        let (mut taken, mut aliases) = (vec![self.dns_name.clone()], Vec::new());
        for other in neighbours {
            if other.ports.is_empty() || taken.contains(&other.dns_name) {
                continue;
            }
            // If it has no namespace, that is for its own start to report.
            if let Ok(namespace) = other.namespace(run).await
                && namespace.place.context == context
            {
                let ip = other.ip(run, &namespace).await?;
                aliases.push(json!({"ip": ip, "hostnames": [other.dns_name]}));
                taken.push(other.dns_name.clone());
            }
        }
        Ok(aliases)
    }

    async fn ip(&self, run: &Containers, namespace: &Namespace) -> Result<String, String> {
        // A Service would lead to it only once every node has heard that it is ready.
        if let Some(ip) = self.pod_ip.borrow().clone() {
            return Ok(ip);
        }
        let reserve = async || {
            let mut service = named(&self.identity(run, namespace), Resource::Service, &self.name);
            let port = |port| json!({"name": format!("tcp-{port}"), "port": port});
            service["spec"] = json!({
                "selector": {ADDRESS_LABEL: self.name},
                "ports": inner_ports(&self.ports).into_iter().map(port).collect::<Vec<_>>(),
                "publishNotReadyAddresses": true,
            });
            let state = RefCell::default();
            let (created, entry) =
                create(&run.ledger, namespace, Resource::Service, &service, &state)
                    .await
                    .map_err(|refusal| refusal.into_advice())?;
            let ip = created["spec"]["clusterIP"].as_str().ok_or("a Service got no address")?;
            Ok::<_, String>((ip.to_owned(), entry))
        };
        Ok(self.service.get_or_try_init(reserve).await?.0.clone())
    }
}
