//! The pods of an Indexed Job, by index, through one watch however many there are.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::rc::Rc;

use futures_util::StreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::sleep;

use super::api::{KubeApiError, Namespace};
use super::status::State;
use super::{PodHandle, RETRY_DELAY};

const INDEX_ANNOTATION: &str = "batch.kubernetes.io/job-completion-index";

pub struct JobPodWatcher {
    namespace: Namespace,
    container: &'static str,
    /// For each index, the pods that it has had, oldest first.
    by_index: Vec<watch::Sender<Vec<Rc<PodHandle>>>>,
    by_name: RefCell<HashMap<String, Rc<PodHandle>>>,
}

impl JobPodWatcher {
    pub fn new(namespace: Namespace, container: &'static str, size: u32) -> Self {
        let by_index = (0..size).map(|_| watch::Sender::default()).collect();
        Self { namespace, container, by_index, by_name: RefCell::default() }
    }

    /// Waits for the pod of this attempt, counted from 0, to be created.
    pub async fn pod(&self, index: u32, attempt: usize) -> Rc<PodHandle> {
        let pods = &self.by_index[index as usize];
        let _ = pods.subscribe().wait_for(|pods| pods.len() > attempt).await;
        pods.borrow()[attempt].clone()
    }

    pub fn names(&self) -> Vec<String> {
        self.by_name.borrow().keys().cloned().collect()
    }

    /// Returns only if we may not look.
    pub async fn follow(&self, labels: &str) -> String {
        loop {
            match self.watch(labels).await {
                Err(refusal) if refusal.is_denial() => return refusal.into_advice(),
                _ => sleep(RETRY_DELAY).await,
            }
        }
    }

    async fn watch(&self, labels: &str) -> Result<(), KubeApiError> {
        let (mut pods, version) =
            self.namespace.list_pods(&ListParams::default().labels(labels)).await?;
        pods.sort_by_cached_key(|pod| pod["metadata"]["creationTimestamp"].to_string());
        pods.iter().for_each(|pod| self.note(pod, State::of(pod, self.container)));
        let listed: HashSet<_> =
            pods.iter().flat_map(|pod| pod["metadata"]["name"].as_str()).collect();
        for link in self.by_name.borrow().values().filter(|link| !listed.contains(&*link.name)) {
            link.update(State::deleted());
        }
        drop(pods);
        let filter = WatchParams::default().labels(labels);
        let mut events = pin!(self.namespace.watch_pods(filter, &version).await?);
        loop {
            match events.next().await {
                Some(Ok(WatchEvent::Added(pod) | WatchEvent::Modified(pod))) => {
                    self.note(&pod, State::of(&pod, self.container));
                }
                Some(Ok(WatchEvent::Deleted(pod))) => self.note(&pod, State::deleted()),
                _ => return Ok(()),
            }
        }
    }

    fn note(&self, pod: &Value, state: State) {
        let metadata = &pod["metadata"];
        let index = metadata["annotations"][INDEX_ANNOTATION].as_str();
        let pods = index.and_then(|index| self.by_index.get(index.parse::<usize>().ok()?));
        let Some((pods, name)) = pods.zip(metadata["name"].as_str()) else { return };
        let mut by_name = self.by_name.borrow_mut();
        let link = by_name.entry(name.to_owned()).or_insert_with(|| {
            let link = Rc::new(PodHandle {
                namespace: self.namespace.clone(),
                name: name.to_owned(),
                container: self.container.to_owned(),
                state: watch::Sender::new(state.clone()),
            });
            pods.send_modify(|pods| pods.push(link.clone()));
            link
        });
        link.update(state);
    }
}
