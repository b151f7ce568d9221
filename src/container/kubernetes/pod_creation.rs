//! Creates a pod, as confined as its namespace demands, and waits until it runs.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::api::{KubeApiError, Namespace, Resource};
use super::manifest::{POD_LABEL, PodSecurityLevel, PodTemplate};
use super::status::{self, State};
use super::{PodHandle, named};
use crate::container::resource_tracker::{Entry, ResourceLocation, ResourceTracker};

pub const QUOTA_DELAY: Duration = Duration::from_secs(1);

pub struct Request<'a> {
    pub namespace: &'a Namespace,
    pub container: &'a str,
    pub blueprint: &'a PodTemplate,
    /// All that no patch may change, but for the name.
    pub identity: &'a Value,
}

/// A pod that runs or has run. Dropping it removes the pod.
pub struct CreatedPod {
    pub link: Rc<PodHandle>,
    pub entry: Entry,
    /// One of them keeps the link's state up to date.
    pub tasks: JoinSet<()>,
}

impl Request<'_> {
    pub async fn place(
        &self,
        ledger: &Rc<ResourceTracker>,
        mut name: String,
        progress: &RefCell<String>,
    ) -> Result<CreatedPod, String> {
        let mut confinement = PodSecurityLevel::ImageDefault;
        loop {
            let mut own = named(self.identity, Resource::Pod, &name);
            own["metadata"]["labels"][POD_LABEL] = name.clone().into();
            let object = self.blueprint.pod(&own, confinement);
            let (created, entry) =
                match create(ledger, self.namespace, Resource::Pod, &object, progress).await {
                    Err(refusal) if confinement.tighten_for(&refusal) => continue,
                    created => created.map_err(KubeApiError::into_advice)?,
                };
            let link = Rc::new(PodHandle {
                namespace: self.namespace.clone(),
                name: name.clone(),
                container: self.container.to_owned(),
                state: watch::Sender::new(State::Waiting("Pending".to_owned())),
            });
            let (mut tasks, followed) = (JoinSet::new(), link.clone());
            tasks.spawn_local(async move { status::follow(&followed, created).await });
            match status::until_decided(&link.state, &name, progress).await {
                State::NeedsUser(_) if confinement != PodSecurityLevel::RestrictedWithUser => {
                    confinement = PodSecurityLevel::RestrictedWithUser;
                    entry.remove(0).await;
                    name = ledger.next_name(self.container);
                }
                State::Running { .. } | State::Ended(_) => {
                    return Ok(CreatedPod { link, entry, tasks });
                }
                State::Waiting(why)
                | State::RetryableError(why)
                | State::NeedsUser(why)
                | State::FatalError(why)
                | State::Lost(why) => return Err(why),
            }
        }
    }
}

/// Waits, for as long as the caller does, while the namespace has no room.
pub async fn create(
    ledger: &Rc<ResourceTracker>,
    namespace: &Namespace,
    resource: Resource,
    object: &Value,
    progress: &RefCell<String>,
) -> Result<(Value, Entry), KubeApiError> {
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    loop {
        let entry =
            ledger.enter(ResourceLocation::Cluster(namespace.place.clone(), resource), name);
        let entry = entry.map_err(KubeApiError::unsent)?;
        let (namespace, object) = (namespace.clone(), object.clone());
        let creation = async move {
            match namespace.create(resource, &object).await {
                Ok(created) => {
                    entry.settle(true);
                    Ok((created, entry))
                }
                Err(refusal) => {
                    // The name is unique, so what exists came from a try whose answer was lost.
                    let is_refused = matches!(refusal.code, Some(400..500))
                        && !refusal.message.contains("already exists");
                    if refusal.is_unsent || is_refused {
                        entry.settle(false);
                    }
                    Err(refusal)
                }
            }
        };
        let refusal = match ledger.run_detached(creation, std::future::pending()).await {
            Ok(created) => return Ok(created),
            Err(refusal) => refusal,
        };
        if !refusal.is_lack_of_room() {
            return Err(refusal);
        }
        progress.replace(format!("waiting for room: {}", refusal.message));
        sleep(QUOTA_DELAY).await;
    }
}
