//! The few calls that we make of a cluster, all inside one namespace.

use std::collections::HashMap;
use std::error::Error;
use std::rc::Rc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use futures_util::{AsyncBufRead, Stream, StreamExt};
use kube::api::{AttachParams, DeleteParams, GetParams, ListParams, LogParams, PostParams};
use kube::api::{WatchEvent, WatchParams};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::core::Request;
use kube::{Api, Client, Config};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::{sleep, timeout};

use crate::env::Env;
use crate::text;

const CALL_TIMEOUT: Duration = Duration::from_secs(30);
/// A watch that a gateway has dropped in silence looks like one with no news.
const WATCH_TIMEOUT: Duration = Duration::from_secs(30);

/// A namespace, named so that another process finds the same one.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Place {
    /// None for the cluster that we run in.
    pub context: Option<String>,
    pub namespace: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Resource {
    Pod,
    Service,
    Secret,
    Job,
}

#[derive(Default)]
pub struct Clusters(Mutex<HashMap<Option<String>, Rc<Cluster>>>);

pub struct Cluster {
    client: Client,
    context: Option<String>,
    /// The claims of our token about the pod that we run in.
    own_pod: Value,
}

#[derive(Clone)]
pub struct Namespace {
    client: Client,
    pub place: Place,
    /// The reference to our own pod, if that is in this namespace.
    pub owner: Option<Value>,
}

/// A call that failed.
#[derive(Clone, Debug)]
pub struct KubeApiError {
    /// None if no answer came.
    pub code: Option<u16>,
    pub message: String,
    /// The cluster has certainly not heard of it.
    pub is_unsent: bool,
}

impl Resource {
    pub fn kind(self) -> &'static str {
        match self {
            Self::Pod => "Pod",
            Self::Service => "Service",
            Self::Secret => "Secret",
            Self::Job => "Job",
        }
    }

    pub fn api_version(self) -> &'static str {
        if self == Self::Job { "batch/v1" } else { "v1" }
    }
}

pub fn is_configured(host: &Env) -> bool {
    has_kubeconfig(host) || is_in_pod(host)
}

pub fn is_in_pod(host: &Env) -> bool {
    host.non_empty("KUBERNETES_SERVICE_HOST").is_some()
}

fn has_kubeconfig(host: &Env) -> bool {
    host.non_empty("KUBECONFIG").is_some()
        || std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists())
}

impl Clusters {
    /// Reads the settings; no call is made yet.
    pub async fn connect(&self, context: Option<&str>) -> Result<Rc<Cluster>, String> {
        let (mut known, key) = (self.0.lock().await, context.map(str::to_owned));
        if let Some(cluster) = known.get(&key) {
            return Ok(cluster.clone());
        }
        let cluster = Rc::new(Cluster::new(key.clone()).await?);
        known.extend([key, cluster.context.clone()].map(|key| (key, cluster.clone())));
        Ok(cluster)
    }
}

impl Cluster {
    async fn new(context: Option<String>) -> Result<Self, String> {
        let host = Env::of_host();
        if !is_configured(&host) {
            return Err("there is no kubeconfig, and this is not a pod; set KUBECONFIG".to_owned());
        }
        // A broken kubeconfig is an error, never a reason to try another cluster.
        let (config, context, own_pod) = if has_kubeconfig(&host) || context.is_some() {
            let unusable = |error| format!("cannot use the kubeconfig: {}", causes(&error));
            let file = Kubeconfig::read().map_err(unusable)?;
            let context = context.or_else(|| file.current_context.clone());
            let options = KubeConfigOptions { context: context.clone(), ..Default::default() };
            let config = Config::from_custom_kubeconfig(file, &options).await.map_err(unusable)?;
            (config, context, None)
        } else {
            let config = Config::incluster().map_err(|error| {
                format!("cannot use this pod's service account: {}", causes(&error))
            })?;
            let own_pod = config.auth_info.token_file.as_deref().and_then(own_claims);
            (config, None, own_pod)
        };
        let client = Client::try_from(config)
            .map_err(|error| format!("cannot use the cluster's settings: {}", causes(&error)))?;
        Ok(Self { client, context, own_pod: own_pod.unwrap_or_default() })
    }

    pub async fn answers(&self) -> Result<(), String> {
        call(self.client.apiserver_version()).await.map(drop).map_err(KubeApiError::into_advice)
    }

    pub fn namespace(&self, name: Option<&str>) -> Result<Namespace, String> {
        let name = name.unwrap_or(self.client.default_namespace().trim());
        // It becomes part of every URL.
        if crate::container::names::dns_name(name) != name {
            return Err(format!("`{name}` is not the name of a namespace"));
        }
        let pod = &self.own_pod["pod"];
        // The cluster would delete at once whatever names an owner in another namespace.
        let owner = (self.own_pod["namespace"] == name && pod["uid"].is_string()).then(
            || json!({"apiVersion": "v1", "kind": "Pod", "name": pod["name"], "uid": pod["uid"]}),
        );
        let place = Place { context: self.context.clone(), namespace: name.to_owned() };
        Ok(Namespace { client: self.client.clone(), place, owner })
    }
}

/// A pod's token names that pod, so finding our own takes no rights and no settings.
fn own_claims(token_file: &str) -> Option<Value> {
    let token = std::fs::read_to_string(token_file).ok()?;
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?.get("kubernetes.io").cloned()
}

impl Namespace {
    fn request(&self, resource: Resource) -> Request {
        let plural = resource.kind().to_lowercase() + "s";
        let root = if resource == Resource::Job { "apis" } else { "api" };
        let (version, namespace) = (resource.api_version(), &self.place.namespace);
        Request::new(format!("/{root}/{version}/namespaces/{namespace}/{plural}"))
    }

    /// For exec and port-forward.
    pub fn pods(&self) -> Api<k8s_openapi::api::core::v1::Pod> {
        Api::namespaced(self.client.clone(), &self.place.namespace)
    }

    pub async fn create(&self, resource: Resource, object: &Value) -> Result<Value, KubeApiError> {
        self.post(resource, object, "").await
    }

    /// Whether the cluster would create it.
    pub async fn create_dry_run(
        &self,
        resource: Resource,
        object: &Value,
    ) -> Result<Value, KubeApiError> {
        self.post(resource, object, "&dryRun=All").await
    }

    async fn post(
        &self,
        resource: Resource,
        object: &Value,
        query: &str,
    ) -> Result<Value, KubeApiError> {
        let request = self.request(resource);
        let mut post = request.create(&PostParams::default(), object.to_string().into_bytes())?;
        // A misspelt key of the pod patch would otherwise be dropped in silence.
        if let Ok(strict) = format!("{}?fieldValidation=Strict{query}", request.url_path).parse() {
            *post.uri_mut() = strict;
        }
        call(self.client.request(post)).await
    }

    pub async fn pod(&self, name: &str) -> Result<Value, KubeApiError> {
        call(self.client.request(self.request(Resource::Pod).get(name, &GetParams::default())?))
            .await
    }

    pub async fn list(&self, resource: Resource, labels: &str) -> Result<Vec<Value>, KubeApiError> {
        let filter = ListParams::default().labels(labels);
        if resource == Resource::Pod {
            return Ok(self.list_pods(&filter).await?.0);
        }
        let get = self.request(resource).list_metadata(&filter)?;
        Ok(items(call(self.client.request(get)).await?))
    }

    /// Also gives the version from which to watch.
    pub async fn list_pods(
        &self,
        filter: &ListParams,
    ) -> Result<(Vec<Value>, String), KubeApiError> {
        let get = self.request(Resource::Pod).list(filter)?;
        let list: Value = call(self.client.request(get)).await?;
        let version = list["metadata"]["resourceVersion"].as_str().unwrap_or("0").to_owned();
        Ok((items(list), version))
    }

    /// The bare websocket. The library's own `exec` cuts stdin into 4 KiB messages, and reads
    /// nothing while it waits to write.
    pub async fn exec(
        &self,
        pod: &str,
        container: &str,
        command: impl IntoIterator<Item = String>,
    ) -> Result<kube::client::Connection, KubeApiError> {
        let options = AttachParams::default().container(container).stdin(true);
        call(self.client.connect(self.request(Resource::Pod).exec(pod, command, &options)?)).await
    }

    pub async fn delete(&self, resource: Resource, name: &str, grace: u32) -> Result<(), String> {
        let delete = async {
            let options = DeleteParams::background().grace_period(grace);
            call(self.client.request_text(self.request(resource).delete(name, &options)?)).await
        };
        match delete.await {
            Err(refusal) if refusal.code != Some(404) => Err(refusal.into_advice()),
            _ => Ok(()),
        }
    }

    /// It ends after a while; the caller then lists afresh.
    pub async fn watch_pods(
        &self,
        filter: WatchParams,
        version: &str,
    ) -> Result<impl Stream<Item = kube::Result<WatchEvent<Value>>> + use<>, KubeApiError> {
        let get = self.request(Resource::Pod).watch(&filter.disable_bookmarks(), version)?;
        Ok(call(self.client.request_events(get)).await?.take_until(sleep(WATCH_TIMEOUT)))
    }

    pub async fn logs(
        &self,
        pod: &str,
        options: &LogParams,
    ) -> Result<impl AsyncBufRead + use<>, KubeApiError> {
        call(self.client.request_stream(self.request(Resource::Pod).logs(pod, options)?)).await
    }
}

fn items(mut list: Value) -> Vec<Value> {
    list["items"].as_array_mut().map_or_default(std::mem::take)
}

pub async fn call<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, KubeApiError> {
    match timeout(CALL_TIMEOUT, request).await {
        Ok(Ok(answer)) => Ok(answer),
        Ok(Err(kube::Error::Api(status))) => {
            Err(KubeApiError { code: Some(status.code), message: status.message, is_unsent: false })
        }
        Ok(Err(error)) => {
            let message = format!("cannot reach the cluster: {}", causes(&error));
            let is_unsent = matches!(error, kube::Error::Auth(_)) || message.contains("(Connect)");
            Err(KubeApiError { is_unsent, ..KubeApiError::unanswered(message) })
        }
        Err(_) => Err(KubeApiError::unanswered(format!(
            "the cluster gave no answer in {}",
            text::duration(CALL_TIMEOUT)
        ))),
    }
}

impl From<kube::core::request::Error> for KubeApiError {
    fn from(error: kube::core::request::Error) -> Self {
        Self::unsent(causes(&error))
    }
}

impl KubeApiError {
    pub fn unsent(message: String) -> Self {
        Self { code: None, message, is_unsent: true }
    }

    pub fn unanswered(message: String) -> Self {
        Self { code: None, message, is_unsent: false }
    }

    /// Asking again will not help.
    pub fn is_denial(&self) -> bool {
        self.code == Some(403)
    }

    /// Asking again later may help.
    pub fn is_lack_of_room(&self) -> bool {
        // The last two are a new namespace that the cluster has not finished setting up.
        let passing = [
            "exceeded quota",
            "on resourcequotas",
            "status unknown for quota",
            "serviceaccount \"default\" not found",
        ];
        passing.iter().any(|text| self.message.contains(text))
    }

    /// The cluster's own reason, and what to do about it.
    pub fn into_advice(self) -> String {
        let says = |text| self.message.contains(text);
        let remedy = match self.code {
            Some(401) => "log in to the cluster again",
            Some(404) if says("namespaces") => {
                "create the namespace, or name another in the container's `namespace`"
            }
            Some(403) if says(" cannot ") => {
                "bind the Role of tekton/testfile-rbac.yaml to this account, in this namespace"
            }
            Some(403) if says("error looking up service account") => {
                "apply tekton/testfile-rbac.yaml, or name an account in the file that TESTFILE_POD_PATCH names"
            }
            Some(403) if says("failed quota") || says("violates PodSecurity") => {
                "give the pod what it lacks in the file that TESTFILE_POD_PATCH names"
            }
            Some(400) if says("strict decoding") => {
                "correct the file that TESTFILE_POD_PATCH names"
            }
            _ => return self.message,
        };
        format!("{}; {remedy}", self.message)
    }
}

/// An error and what lies below it, each said once.
fn causes(error: &dyn Error) -> String {
    let below = std::iter::successors(error.source(), |&error| error.source());
    below.map(ToString::to_string).fold(error.to_string(), |said, cause| {
        if said.contains(&cause) { said } else { format!("{said}: {cause}") }
    })
}
