//! Follows the state of our container in a pod, whatever else was injected beside it.

use std::cell::RefCell;
use std::pin::pin;

use futures_util::StreamExt;
use kube::api::{ListParams, WatchEvent, WatchParams};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use super::api::KubeApiError;
use super::binary::{IMAGE_VARIABLE, INSTALLER};
use super::{OUTPUT_DRAIN_TIMEOUT, PodHandle, RETRY_DELAY, RETRYABLE_ERROR_TIMEOUT};
use crate::process::Exit;

/// What registries say of an image that they will never hand out.
#[rustfmt::skip]
const FINAL_PULL_ERRORS: [&str; 8] = [
    "not found", "notfound", "manifest unknown", "denied", "unauthorized", "403 forbidden", "does not exist",
    "no match for platform",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Waiting(String),
    /// The kubelet tries again, and may succeed.
    RetryableError(String),
    /// The namespace forbids root, and the image names no other user by number.
    NeedsUser(String),
    Running {
        ip: Option<String>,
    },
    Ended(Exit),
    /// It cannot run, and another pod like it could not either.
    FatalError(String),
    /// It is gone, or cannot be followed.
    Lost(String),
}

impl State {
    pub fn of(pod: &Value, container: &str) -> Self {
        let status = &pod["status"];
        let entries = |key: &str| status[key].as_array().into_iter().flatten();
        let ours = entries("containerStatuses").find(|entry| entry["name"] == container);
        let state = ours.map_or(&Value::Null, |entry| &entry["state"]);
        // Those that merely wait for their turn have nothing to tell.
        let stuck = entries("initContainerStatuses").find(|entry| {
            entry["state"]["waiting"]["reason"].as_str().is_some_and(|why| why != "PodInitializing")
        });
        if !pod["metadata"]["deletionTimestamp"].is_null() {
            Self::deleted()
        } else if status["phase"] == "Failed" && status["reason"].is_string() {
            Self::Lost(reason(status))
        } else if let Some(code) = state["terminated"]["exitCode"].as_i64() {
            match state["terminated"]["reason"].as_str() {
                Some("Completed" | "Error") | None => Self::Ended(Exit::Code(code as i32)),
                _ => Self::Ended(Exit::Abnormal(reason(&state["terminated"]))),
            }
        } else if status["phase"] == "Failed" {
            let failed = entries("initContainerStatuses").find_map(|entry| {
                let end = &entry["state"]["terminated"];
                let code = end["exitCode"].as_i64().filter(|&code| code != 0)?;
                let name = entry["name"].as_str()?;
                Some(format!(
                    "its init container {name} ended with exit code {code}: {}",
                    reason(end)
                ))
            });
            Self::Lost(
                failed.unwrap_or_else(|| "its pod failed before the container ran".to_owned()),
            )
        } else if state["running"].is_object() {
            Self::Running { ip: status["podIP"].as_str().map(str::to_owned) }
        } else if let Some(stuck) = stuck {
            let remedy = match stuck["name"].as_str().unwrap_or_default() {
                INSTALLER => {
                    format!("set {IMAGE_VARIABLE} to a copy of it that the nodes can pull")
                }
                name => format!("check the image of the init container {name}"),
            };
            Self::waiting(&stuck["state"]["waiting"], &remedy)
        } else if state["waiting"].is_object() {
            Self::waiting(&state["waiting"], "check the image's name")
        } else {
            let unmet = entries("conditions").find(|condition| condition["status"] == "False");
            Self::Waiting(unmet.map_or_else(|| "Pending".to_owned(), reason))
        }
    }

    fn waiting(waiting: &Value, remedy: &str) -> Self {
        let said = reason(waiting);
        let says = |text: &&str| said.to_lowercase().contains(text);
        match waiting["reason"].as_str().unwrap_or_default() {
            "InvalidImageName" => Self::FatalError(said),
            "ErrImageNeverPull" => {
                Self::FatalError(format!("{said}; load it onto the nodes, or change `pull`"))
            }
            "ErrImagePull" | "ImagePullBackOff" => {
                let advice = format!(
                    "{said}; {remedy}, and give a private one `imagePullSecrets` through TESTFILE_POD_PATCH"
                );
                let is_final = FINAL_PULL_ERRORS.iter().any(says);
                if is_final { Self::FatalError(advice) } else { Self::RetryableError(advice) }
            }
            "CreateContainerConfigError" if says(&"runasnonroot") => Self::NeedsUser(said),
            "CreateContainerConfigError" | "CreateContainerError" => Self::RetryableError(said),
            "ContainerCreating" | "PodInitializing" => {
                Self::Waiting(format!("{said}, which includes pulling the image"))
            }
            _ => Self::Waiting(said),
        }
    }

    pub fn deleted() -> Self {
        Self::Lost("its pod was deleted".to_owned())
    }

    pub fn is_over(&self) -> bool {
        matches!(self, Self::Ended(_) | Self::FatalError(_) | Self::Lost(_))
    }
}

fn reason(of: &Value) -> String {
    let parts = ["reason", "message"].into_iter().filter_map(|key| of[key].as_str());
    parts.collect::<Vec<_>>().join(": ")
}

/// The first state that is not worth waiting out.
pub async fn until_decided(
    state: &watch::Sender<State>,
    pod: &str,
    progress: &RefCell<String>,
) -> State {
    let (mut states, mut patience) = (state.subscribe(), None);
    loop {
        let state = states.borrow_and_update().clone();
        let (State::Waiting(why) | State::RetryableError(why)) = &state else { return state };
        progress.replace(format!("waiting for pod {pod}: {why}"));
        if let State::RetryableError(_) = state {
            let deadline = *patience.get_or_insert(Instant::now() + RETRYABLE_ERROR_TIMEOUT);
            if timeout_at(deadline, states.changed()).await.is_err() {
                return state;
            }
        } else {
            let _ = states.changed().await;
        }
    }
}

/// Does `work` in a pod. If that fails because the pod is lost, the cluster has the better reason.
pub async fn run_until_pod_lost<T>(
    state: &watch::Sender<State>,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    let mut states = state.subscribe();
    let mut loss = pin!(async {
        let is_loss =
            |state: &State| state.is_over() && !matches!(state, State::Ended(Exit::Code(_)));
        match states.wait_for(is_loss).await.as_deref() {
            Ok(State::Lost(why) | State::Ended(Exit::Abnormal(why))) => why.clone(),
            _ => "lost track of its pod".to_owned(),
        }
    });
    tokio::select! {
        biased;
        done = work => match done {
            Err(cause) => Err(timeout(OUTPUT_DRAIN_TIMEOUT, loss).await.unwrap_or(cause)),
            done => done,
        },
        why = &mut loss => Err(why),
    }
}

/// For a pod that was only to wait for its agent.
pub fn ended_early(exit: &Exit) -> String {
    format!("its pod ended at once: {exit}; the image needs `sh` and the basic shell tools")
}

/// Keeps the link's state up to date, from the pod as it was created until it is over.
pub async fn follow(link: &PodHandle, created: Value) {
    let name = format!("metadata.name={}", link.name);
    let version = created["metadata"]["resourceVersion"].as_str().unwrap_or("0").to_owned();
    let mut known = Ok((vec![created], version));
    loop {
        let watched = async {
            let (pods, version) = known?;
            let state = pods.first().map(|pod| State::of(pod, &link.container));
            link.update(state.unwrap_or_else(State::deleted));
            watch(link, WatchParams::default().fields(&name), &version).await
        };
        if let Err(refusal) = watched.await {
            link.fail_if_denied(refusal);
        }
        if link.state.borrow().is_over() {
            return;
        }
        sleep(RETRY_DELAY).await;
        // A list tells of a deletion in between. And its version is the cluster's, whereas that of
        // a pod that has not changed for minutes is too old to watch from.
        known = link.namespace.list_pods(&ListParams::default().fields(&name)).await;
    }
}

async fn watch(link: &PodHandle, filter: WatchParams, version: &str) -> Result<(), KubeApiError> {
    let mut events = pin!(link.namespace.watch_pods(filter, version).await?);
    while !link.state.borrow().is_over() {
        link.update(match events.next().await {
            Some(Ok(WatchEvent::Added(pod) | WatchEvent::Modified(pod))) => {
                State::of(&pod, &link.container)
            }
            Some(Ok(WatchEvent::Deleted(_))) => State::deleted(),
            _ => break,
        });
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn state(ours: Value) -> State {
        let sidecar = json!({"name": "mesh", "state": {"terminated": {"exitCode": 1}}});
        let statuses = [sidecar, json!({"name": "db", "state": ours})];
        State::of(&json!({"status": {"containerStatuses": statuses}}), "db")
    }

    #[test]
    fn only_a_pull_that_may_yet_succeed_is_waited_for() {
        let pull =
            |message| state(json!({"waiting": {"reason": "ErrImagePull", "message": message}}));
        for hopeless in
            ["docker.io/library/x:1: not found", "pull access denied", "401 Unauthorized"]
        {
            assert!(matches!(pull(hopeless), State::FatalError(why) if why.contains(hopeless)));
        }
        for passing in ["429 Too Many Requests", "dial tcp: i/o timeout"] {
            assert!(matches!(pull(passing), State::RetryableError(why) if why.contains(passing)));
        }
    }

    #[test]
    fn a_container_that_the_runtime_failed_to_create_gets_another_try() {
        let waiting =
            json!({"reason": "CreateContainerError", "message": "context deadline exceeded"});
        assert!(matches!(state(json!({"waiting": waiting})), State::RetryableError(_)));
    }

    #[test]
    fn an_ending_is_that_of_our_container_and_keeps_its_reason() {
        assert_eq!(state(json!({"running": {}})), State::Running { ip: None });
        let ended = |reason| state(json!({"terminated": {"exitCode": 0, "reason": reason}}));
        assert_eq!(ended("Completed"), State::Ended(Exit::Code(0)));
        assert_eq!(ended("OOMKilled"), State::Ended(Exit::Abnormal("OOMKilled".to_owned())));
    }
}
