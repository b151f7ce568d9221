//! Services, test bodies and workers as pods, through the cluster's API alone.

mod address;
mod api;
mod binary;
mod body;
mod forward;
pub mod job;
mod logs;
mod manifest;
mod pod_creation;
mod pod_watcher;
mod session;
mod status;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

pub use address::Address;
pub use api::{Clusters, Namespace, Place, Resource, is_configured, is_in_pod};
use api::{KubeApiError, call};
pub use binary::{IMAGE_VARIABLE, OWN_DIRECTORY, Source};
pub use body::Body;
use forward::Tunnel;
use futures_util::future::join_all;
use kube::api::AttachParams;
use logs::Logs;
use manifest::PodTemplate;
pub use manifest::{PATCH_VARIABLE, SECRET_LABEL, read_patch};
use pod_creation::{CreatedPod, Request, create};
use serde_json::{Map, Value, json};
pub use session::AgentOutput;
use status::State;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::resource_tracker::{Entry, ResourceTracker};
use super::{
    ContainerOutput, Containers, Mapping, ServiceContext, ServiceSpec, names, procfs, whole_seconds,
};
use crate::process::Exit;
use crate::text;

const START_TIMEOUT: Duration = Duration::from_mins(5);
const RETRYABLE_ERROR_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_DELAY: Duration = Duration::from_millis(500);
/// For output that was written but has not reached us yet.
const OUTPUT_DRAIN_TIMEOUT: Duration = Duration::from_secs(2);
const EXEC_OUTPUT_BYTES: u64 = 4 << 20;

pub struct Pod {
    link: Rc<PodHandle>,
    address: Rc<Address>,
    logs: Rc<Logs>,
    logs_are_read: CancellationToken,
    /// Status, logs and forwards.
    tasks: RefCell<JoinSet<()>>,
    /// Its first process was seen to have a handler for SIGTERM.
    heeds_stop: Cell<bool>,
    entry: Entry,
    _secret: Option<Entry>,
}

/// What the tasks around one pod share.
pub struct PodHandle {
    namespace: Namespace,
    name: String,
    container: String,
    state: watch::Sender<State>,
}

impl PodHandle {
    fn update(&self, next: State) {
        if !self.state.borrow().is_over() {
            self.state.send_replace(next);
        }
    }

    /// Without the right to follow it, a service is of no use, and waiting would hide why.
    fn fail_if_denied(&self, refusal: KubeApiError) {
        if refusal.is_denial() {
            self.update(State::Lost(refusal.into_advice()));
        }
    }
}

impl Pod {
    pub async fn start(
        run: &Containers,
        spec: &ServiceSpec,
        surroundings: ServiceContext,
        outlet: ContainerOutput,
    ) -> Result<Self, String> {
        refuse_what_pods_lack(spec)?;
        let forwarded = if spec.once { Vec::new() } else { spec.published() };
        let mut listeners = Vec::new();
        for mapping in &forwarded {
            let bound = crate::net::listen_on_loopback(mapping.outer).await?;
            listeners.extend(bound.into_iter().map(|listener| (listener, mapping.inner)));
        }
        let state = RefCell::new("creating its pod".to_owned());
        let launch = timeout(START_TIMEOUT, Self::launch(run, spec, surroundings, &outlet, &state));
        let pod = outlet.while_waiting(&state, launch).await.map_err(|_| {
            format!("no pod ran within {}: {}", text::duration(START_TIMEOUT), state.borrow())
        })??;
        for (listener, port) in listeners {
            pod.tasks.borrow_mut().spawn_local(forward::serve(pod.link.clone(), listener, port));
        }
        Ok(pod)
    }

    async fn launch(
        run: &Containers,
        spec: &ServiceSpec,
        ServiceContext { address, neighbours, secrets }: ServiceContext,
        outlet: &ContainerOutput,
        state: &RefCell<String>,
    ) -> Result<Self, String> {
        let patch = manifest::read_patch(&run.engines.host)?;
        let namespace = address.namespace(run).await?;
        let aliases = address.aliases(run, neighbours).await?;
        let name = run.ledger.next_name(&spec.name);
        let blueprint = PodTemplate::new(spec, &name, &secrets, patch);
        let mut identity = address.identity(run, &namespace);
        let mut secret = None;
        if !blueprint.secret.is_empty() {
            let mut object = named(&identity, Resource::Secret, &name);
            object["data"] = blueprint.secret.clone().into();
            object["immutable"] = true.into();
            let created = create(&run.ledger, &namespace, Resource::Secret, &object, state).await;
            secret = Some(created.map_err(KubeApiError::into_advice)?.1);
        }
        identity["spec"] = json!({"hostAliases": aliases});
        let request = Request {
            namespace: &namespace,
            container: &address.dns_name,
            blueprint: &blueprint,
            identity: &identity,
        };
        let CreatedPod { link, entry, tasks } = request.place(&run.ledger, name, state).await?;
        let pod = Self {
            link,
            address: address.clone(),
            logs: Rc::new(Logs::new(outlet.log.clone(), run.supervisor.clone())),
            logs_are_read: CancellationToken::new(),
            tasks: RefCell::new(tasks),
            heeds_stop: false.into(),
            entry,
            _secret: secret,
        };
        pod.follow_logs();
        let state = pod.link.state.borrow().clone();
        match state {
            State::Running { ip } => drop(address.pod_ip.replace(ip)),
            _ if spec.once => {}
            _ => return Err(format!("it ended at once: {}", pod.wait().await)),
        }
        Ok(pod)
    }

    fn follow_logs(&self) {
        let (link, logs) = (self.link.clone(), self.logs.clone());
        let is_read = self.logs_are_read.clone().drop_guard();
        self.tasks.borrow_mut().spawn_local(async move {
            let _is_read = is_read;
            logs.follow(&link).await;
            logs.finish();
        });
    }

    pub async fn wait(&self) -> Exit {
        let mut states = self.link.state.subscribe();
        let exit = match states.wait_for(State::is_over).await.as_deref() {
            Ok(State::Ended(exit)) => exit.clone(),
            Ok(State::Lost(why) | State::FatalError(why)) => Exit::Abnormal(why.clone()),
            _ => Exit::Abnormal("lost track of it".to_owned()),
        };
        let limit = if matches!(exit, Exit::Code(_)) {
            RETRYABLE_ERROR_TIMEOUT
        } else {
            OUTPUT_DRAIN_TIMEOUT
        };
        let _ = timeout(limit, self.logs_are_read.cancelled()).await;
        exit
    }

    /// The words go through a shell's stdin: they may hold a secret, and a cluster logs arguments.
    pub async fn exec(&self, words: Vec<String>) -> Result<Exit, String> {
        let line = shlex::try_join(words.iter().map(String::as_str));
        let script = format!("exec {} </dev/null\n", line.map_err(|error| error.to_string())?);
        Ok(self.run(vec!["sh".to_owned()], &script).await?.0)
    }

    /// Also gives the start of what it printed.
    async fn run(&self, words: Vec<String>, input: &str) -> Result<(Exit, String), String> {
        let link = &self.link;
        let options = AttachParams::default()
            .container(&link.container)
            .stdin(!input.is_empty())
            .stderr(false);
        let mut process = call(link.namespace.pods().exec(&link.name, words, &options))
            .await
            .map_err(|refusal| {
                link.fail_if_denied(refusal.clone());
                refusal.into_advice()
            })?;
        let (status, mut output) = (process.take_status(), Vec::new());
        // Kept until the end: on an older cluster, closing it closes the connection.
        let mut stdin = process.stdin();
        if let Some(stdin) = &mut stdin {
            let _ = stdin.write_all(input.as_bytes()).await;
        }
        if let Some(stdout) = &mut process.stdout() {
            let _ = stdout.take(EXEC_OUTPUT_BYTES).read_to_end(&mut output).await;
            let _ = tokio::io::copy(stdout, &mut tokio::io::sink()).await;
        }
        let status = async { status?.await }.await.ok_or("the connection to the pod broke")?;
        let causes = status.details.iter().flat_map(|details| &details.causes);
        let code = causes.flatten().find_map(|cause| cause.message.as_ref()?.parse().ok());
        let exit = match (status.status.as_deref(), code) {
            (Some("Success"), _) => Exit::Code(0),
            (_, Some(code)) => Exit::Code(code),
            _ => Exit::Abnormal(status.message.unwrap_or_default()),
        };
        Ok((exit, String::from_utf8_lossy_owned(output)))
    }

    /// As much as can be read of these files of its first process.
    pub async fn read(&self, files: &[&str]) -> String {
        // While we are there: this spares most services a look when they stop.
        let cat = self.run(procfs::cat(&[files, &procfs::SIGNALS].concat()), "");
        let Ok(Ok((_, text))) = timeout(RETRYABLE_ERROR_TIMEOUT, cat).await else {
            return String::new();
        };
        self.heeds_stop.set(!procfs::ignores_signal("SIGTERM", &text));
        text
    }

    /// A cluster does not tell an image's stop signal, but a server that has one handles SIGTERM too.
    async fn is_deaf(&self) -> bool {
        !self.heeds_stop.get() && procfs::ignores_signal("SIGTERM", &self.read(&[]).await)
    }

    pub async fn connect(&self, port: u16) -> Option<Tunnel> {
        Tunnel::open(&self.link, port).await
    }

    /// The cluster gives it its time; we do not wait for that.
    pub async fn stop(&self, grace: Duration) {
        let is_read = self.logs_are_read.is_cancelled();
        // Awaited, so that the ports are free for the next service.
        self.tasks.take().shutdown().await;
        let log_tail =
            (!is_read).then(|| timeout(OUTPUT_DRAIN_TIMEOUT, self.logs.read(&self.link, false)));
        let remove = async {
            let is_pointless =
                grace.is_zero() || is_read || timeout(grace, self.is_deaf()).await == Ok(true);
            self.entry.remove(if is_pointless { 0 } else { whole_seconds(grace) }).await;
        };
        tokio::join!(join_all(log_tail), remove);
        self.logs.finish();
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        self.address.pod_ip.take();
    }
}

fn refuse_what_pods_lack(spec: &ServiceSpec) -> Result<(), String> {
    if !spec.common.volumes.is_empty() {
        Err("a pod cannot mount `volumes` of this machine; use podman or Docker".to_owned())
    } else if spec.common.network.is_some() {
        Err("a pod cannot join a `network`; pods reach each other by name without one".to_owned())
    } else if let Some(ports) = spec.ports.iter().find(|ports| Mapping::parse(ports).is_none()) {
        Err(format!("a pod needs its ports as NUMBER:NUMBER, not `{ports}`"))
    } else {
        Ok(())
    }
}

/// The namespace, labels and owner of what belongs to the service or test `name`.
fn identity(
    ledger: &ResourceTracker,
    namespace: &Namespace,
    role: &'static str,
    name: &str,
) -> Value {
    let labels = names::labels(ledger.token(), role, name).into_iter();
    json!({"metadata": {
        "namespace": namespace.place.namespace,
        "labels": labels.map(|(key, value)| (key.to_owned(), value.into())).collect::<Map<_, _>>(),
        "ownerReferences": Vec::from_iter(&namespace.owner),
    }})
}

fn named(identity: &Value, resource: Resource, name: &str) -> Value {
    let mut object = identity.clone();
    object["apiVersion"] = resource.api_version().into();
    object["kind"] = resource.kind().into();
    object["metadata"]["name"] = name.into();
    object
}
