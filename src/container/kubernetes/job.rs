//! One command on each pod of an Indexed Job. Kubernetes places and replaces the pods; we hand
//! each its errand when it runs.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::try_join_all;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::api::{KubeApiError, Namespace, Resource};
use super::binary::Source;
use super::manifest::{self, PodSecurityLevel, PodTemplate};
use super::pod_creation::{QUOTA_DELAY, create};
use super::pod_watcher::JobPodWatcher;
use super::session::{AgentOutput, Session};
use super::status::{self, State};
use super::{PodHandle, START_TIMEOUT, identity, named};
use crate::agent::protocol::{Message, RunRequest};
use crate::container::resource_tracker::ResourceTracker;
use crate::container::{Engines, names};
use crate::env::Env;
use crate::process::{self, Exit};
use crate::text;

pub const PROJECT_DIRECTORY: &str = "/workspace";
const CONTAINER: &str = "worker";
const JOB_LABEL: &str = "testfile/job";
/// The one of tekton/testfile-rbac.yaml.
const ACCOUNT: &str = "testfile";
const ATTEMPTS: usize = 2;
/// Each transfer holds a few MiB, and more of them would share the same line.
const MAX_CONCURRENT_TRANSFERS: usize = 8;
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A Job whose runner was lost with its machine goes this long after its end.
const KEPT_SECONDS: u32 = 600;

pub struct WorkerPoolConfig<'a> {
    pub size: u32,
    pub image: &'a str,
    /// Its pods create pods of their own.
    pub needs_rights: bool,
    /// Asks the commands to end, and starts no more.
    pub stop: &'a CancellationToken,
    pub force: &'a CancellationToken,
}

/// What the pods are to do. Indices count from 0.
pub trait WorkerTask {
    fn order(&self, index: u32) -> RunRequest;
    /// The gzipped tree that every pod gets, once it is complete.
    fn project(&self) -> impl Future<Output = Result<PathBuf, String>>;
    /// Where the order's `result` goes.
    fn result_file(&self, index: u32) -> PathBuf;
    fn tell(&self, index: u32, news: WorkerEvent) -> impl Future<Output = ()>;
}

pub enum WorkerEvent {
    Waiting(String),
    Started {
        pod: String,
    },
    AgentOutput(AgentOutput),
    /// Another attempt follows.
    Lost(String),
    /// The command's exit code, or why there is none.
    Over(Result<i32, String>),
}

/// What makes us start over with another Job.
enum JobRestartReason {
    Binary,
    User,
}

enum AttemptError {
    Lost(String),
    Final(String),
    JobRestartReason(JobRestartReason),
}

struct Job<'a, E> {
    crew: &'a WorkerPoolConfig<'a>,
    errand: &'a E,
    namespace: &'a Namespace,
    source: &'a Source,
    confinement: PodSecurityLevel,
    labels: String,
    /// A pod like those of the Job, for asking the cluster what it has against them.
    sample: Value,
    roster: JobPodWatcher,
    transfers: Semaphore,
    /// When a pod was last at work: until then, others may just be waiting for its room.
    busy: Cell<(u32, Instant)>,
    /// Why the Job lacks pods, if the cluster tells.
    obstacle: RefCell<Option<String>>,
    unborn: Cell<u32>,
}

/// Returns when every index is over and all is removed, with what could not be.
pub async fn run(
    host: &Env,
    crew: &WorkerPoolConfig<'_>,
    errand: &impl WorkerTask,
) -> (Result<(), String>, Vec<String>) {
    // Each pod takes a connection, and macOS allows a process 256 at first.
    process::descriptor_budget();
    let engines = Engines::new(host.clone());
    let ledger = ResourceTracker::new(engines.clone());
    let work = async {
        let namespace = engines.clusters.connect(None).await?.namespace(None)?;
        let (mut source, mut confinement) =
            (Source::preferred(host), PodSecurityLevel::ImageDefault);
        source.prepare();
        loop {
            let mut part = source.pod_part(PROJECT_DIRECTORY);
            if crew.needs_rights {
                part["spec"]["serviceAccountName"] = ACCOUNT.into();
                part["spec"]["automountServiceAccountToken"] = true.into();
            }
            let patch = manifest::read_patch(host)?;
            let blueprint = PodTemplate::for_agent(CONTAINER, crew.image, None, &part, patch);
            let name = ledger.next_name("workers");
            let mut own = identity(&ledger, &namespace, names::TEST, CONTAINER);
            own["metadata"]["labels"][JOB_LABEL] = name.clone().into();
            let sample = loop {
                let sample = blueprint.pod(&named(&own, Resource::Pod, &name), confinement);
                // A Job would be accepted, and its pods then refused out of our sight.
                match namespace.create_dry_run(Resource::Pod, &sample).await {
                    Err(refusal) if confinement.tighten_for(&refusal) => {}
                    Err(refusal) if !refusal.is_lack_of_room() => return Err(refusal.into_advice()),
                    _ => break sample,
                }
            };
            let object = manifest(named(&own, Resource::Job, &name), &sample, crew.size);
            let job = Job {
                crew,
                errand,
                namespace: &namespace,
                source: &source,
                confinement,
                labels: format!("{JOB_LABEL}={name}"),
                sample,
                roster: JobPodWatcher::new(namespace.clone(), CONTAINER, crew.size),
                transfers: Semaphore::new(MAX_CONCURRENT_TRANSFERS),
                busy: Cell::new((0, Instant::now())),
                obstacle: RefCell::default(),
                unborn: Cell::new(0),
            };
            match job.run(&ledger, &object).await? {
                Ok(()) => return Ok(()),
                Err(JobRestartReason::Binary) => source = Source::release(),
                Err(JobRestartReason::User) => confinement = PodSecurityLevel::RestrictedWithUser,
            }
        }
    };
    let done = crew.force.run_until_cancelled(work).await.unwrap_or(Ok(()));
    (done, ledger.close(crew.force).await)
}

fn manifest(mut job: Value, pod: &Value, size: u32) -> Value {
    let metadata = &pod["metadata"];
    job["spec"] = json!({
        "completionMode": "Indexed",
        "completions": size,
        "parallelism": size,
        "backoffLimitPerIndex": ATTEMPTS - 1,
        "ttlSecondsAfterFinished": KEPT_SECONDS,
        "template": {
            "metadata": {"labels": metadata["labels"], "annotations": metadata["annotations"]},
            "spec": pod["spec"],
        },
    });
    job
}

impl<E: WorkerTask> Job<'_, E> {
    async fn run(
        &self,
        ledger: &Rc<ResourceTracker>,
        object: &Value,
    ) -> Result<Result<(), JobRestartReason>, String> {
        let progress = RefCell::default();
        let created = timeout(
            START_TIMEOUT,
            create(ledger, self.namespace, Resource::Job, object, &progress),
        );
        let Some(created) = self.crew.stop.run_until_cancelled(created).await else {
            return Ok(Ok(()));
        };
        let (_, entry) =
            created.map_err(|_| progress.take())?.map_err(KubeApiError::into_advice)?;
        let done = tokio::select! {
            done = try_join_all((0..self.crew.size).map(|index| self.attend(index))) => Ok(done.map(drop)),
            denial = self.roster.follow(&self.labels) => Err(denial),
            cause = self.look_for_obstacles() => Err(cause),
        };
        entry.remove(0).await;
        // The cluster would do this too, but only after we have gone.
        let remove =
            async |name: String| drop(self.namespace.delete(Resource::Pod, &name, 0).await);
        let removals = futures_util::stream::iter(self.roster.names());
        removals.for_each_concurrent(4 * MAX_CONCURRENT_TRANSFERS, remove).await;
        done
    }

    /// Returns if somebody has deleted the Job.
    async fn look_for_obstacles(&self) -> String {
        loop {
            sleep(2 * QUOTA_DELAY).await;
            if self.unborn.get() > 0 {
                let refusal =
                    self.namespace.create_dry_run(Resource::Pod, &self.sample).await.err();
                self.obstacle.replace(refusal.map(KubeApiError::into_advice));
                let jobs = self.namespace.list(Resource::Job, &self.labels).await;
                if jobs.is_ok_and(|jobs| jobs.is_empty()) {
                    return "the workers' Job was deleted".to_owned();
                }
            }
        }
    }

    async fn attend(&self, index: u32) -> Result<(), JobRestartReason> {
        let mut attempt = 0;
        let outcome = loop {
            match self.attempt(index, attempt).await {
                Ok(code) => break Ok(code),
                Err(AttemptError::JobRestartReason(misfit)) => return Err(misfit),
                Err(AttemptError::Lost(why))
                    if attempt + 1 < ATTEMPTS && !self.crew.stop.is_cancelled() =>
                {
                    self.errand.tell(index, WorkerEvent::Lost(why)).await;
                }
                Err(AttemptError::Lost(why) | AttemptError::Final(why)) => break Err(why),
            }
            attempt += 1;
        };
        self.errand.tell(index, WorkerEvent::Over(outcome)).await;
        Ok(())
    }

    async fn attempt(&self, index: u32, attempt: usize) -> Result<i32, AttemptError> {
        let interrupted = || AttemptError::Final("it was interrupted before it began".to_owned());
        let pod = self.crew.stop.run_until_cancelled(self.until_running(index, attempt)).await;
        let pod = pod.ok_or_else(interrupted)??;
        self.busy.update(|(pods, since)| (pods + 1, since));
        let work = async {
            let begin = async {
                let mut begin = pin!(self.begin(index, &pod));
                loop {
                    self.errand
                        .tell(index, WorkerEvent::Waiting("sending the project".to_owned()))
                        .await;
                    if let Ok(begun) = timeout(POLL_INTERVAL, &mut begin).await {
                        return begun;
                    }
                }
            };
            let begun = self.crew.stop.run_until_cancelled(begin).await;
            match begun.transpose()? {
                None => Ok(Err(interrupted())),
                Some(Err(setback)) => Ok(Err(setback)),
                Some(Ok(session)) => self.finish(index, session).await.map(Ok),
            }
        };
        let done = status::run_until_pod_lost(&pod.state, work).await;
        self.busy.update(|(pods, _)| (pods - 1, Instant::now()));
        match done {
            Ok(Ok((code, session))) => {
                session.dismiss().await;
                Ok(code)
            }
            Ok(Err(setback)) => Err(setback),
            Err(why) => {
                // It may still run where we cannot reach it, and the Job would then not replace it.
                let _ = self.namespace.delete(Resource::Pod, &pod.name, 1).await;
                Err(AttemptError::Lost(why))
            }
        }
    }

    async fn until_running(
        &self,
        index: u32,
        attempt: usize,
    ) -> Result<Rc<PodHandle>, AttemptError> {
        let (progress, since) = (RefCell::new(String::new()), Instant::now());
        let mut decided = pin!(async {
            self.unborn.update(|count| count + 1);
            let pod = self.roster.pod(index, attempt).await;
            self.unborn.update(|count| count - 1);
            (status::until_decided(&pod.state, &pod.name, &progress).await, pod)
        });
        let (state, pod) = loop {
            if let Ok(decided) = timeout(POLL_INTERVAL, &mut decided).await {
                break decided;
            }
            let why = match (progress.borrow().as_str(), &*self.obstacle.borrow()) {
                ("", Some(obstacle)) => format!("waiting for a pod: {obstacle}"),
                ("", None) => "waiting for the Job to create a pod".to_owned(),
                (why, _) => why.to_owned(),
            };
            let (busy_pods, last_busy) = self.busy.get();
            if busy_pods == 0 && since.max(last_busy).elapsed() > START_TIMEOUT {
                let limit = text::duration(START_TIMEOUT);
                return Err(AttemptError::Final(format!("no pod ran within {limit}: {why}")));
            }
            self.errand.tell(index, WorkerEvent::Waiting(why)).await;
        };
        Err(match state {
            State::Running { .. } => return Ok(pod),
            State::NeedsUser(_) if self.confinement != PodSecurityLevel::RestrictedWithUser => {
                AttemptError::JobRestartReason(JobRestartReason::User)
            }
            State::Lost(why) => AttemptError::Lost(why),
            State::Ended(exit) => AttemptError::Final(status::ended_early(&exit)),
            State::Waiting(why)
            | State::RetryableError(why)
            | State::NeedsUser(why)
            | State::FatalError(why) => AttemptError::Final(why),
        })
    }

    async fn begin(
        &self,
        index: u32,
        pod: &PodHandle,
    ) -> Result<Result<Session, AttemptError>, String> {
        let project = match self.errand.project().await {
            Ok(project) => project,
            Err(cause) => return Ok(Err(AttemptError::Final(cause))),
        };
        let _turn = self.transfers.acquire().await;
        let opened = Session::open(pod, self.source).await?;
        let Some(mut session) = opened else {
            return Ok(Err(AttemptError::JobRestartReason(JobRestartReason::Binary)));
        };
        let send = move |out: &mut dyn Write| io::copy(&mut File::open(project)?, out);
        session.deliver(self.errand.order(index), send).await?;
        self.errand.tell(index, WorkerEvent::Started { pod: pod.name.clone() }).await;
        Ok(Ok(session))
    }

    async fn finish(&self, index: u32, mut session: Session) -> Result<(i32, Session), String> {
        let outbox = session.outbox.clone();
        let pass_on_stop = async {
            self.crew.stop.cancelled().await;
            outbox.post(&Message::Stop(None), &[]);
            std::future::pending().await
        };
        let hear = async |heard| self.errand.tell(index, WorkerEvent::AgentOutput(heard)).await;
        let code = match tokio::select! {
            exit = session.follow(Rc::new([]), hear) => exit?,
            never = pass_on_stop => never,
        } {
            Exit::Code(code) => code,
            Exit::Abnormal(how) => return Err(how),
        };
        let file = self.errand.result_file(index);
        let store = move |result: &mut dyn Read| io::copy(result, &mut File::create(file)?);
        session.collect(store).await?;
        Ok((code, session))
    }
}
