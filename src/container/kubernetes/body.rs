//! A test's body as a pod, made to look like a container with the project mounted.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::sync::watch;
use tokio::time::timeout;

use super::binary::Source;
use super::manifest::{self, PodTemplate};
use super::pod_creation::{CreatedPod, Request};
use super::session::{AgentOutput, Session, connect_loopback};
use super::status::{self, State};
use super::{START_TIMEOUT, identity};
use crate::agent::file_sync::{SyncedFiles, UploadSnapshot};
use crate::agent::protocol::{FrameSender, Message, RunRequest};
use crate::container::{BodySpec, ContainerOutput, Containers, names};
use crate::process::capture::Capture;
use crate::process::{Exit, Stream, Supervisor};
use crate::text;

/// For the files of a stopped body to come back.
const RETURN_TIMEOUT: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const MAX_NOTES: usize = 10;

/// Dropping it removes the pod.
pub struct Body {
    outbox: FrameSender,
    exit: watch::Receiver<Option<Exit>>,
    _pod: CreatedPod,
}

impl Body {
    pub async fn start(
        run: &Containers,
        spec: &BodySpec,
        outlet: ContainerOutput,
    ) -> Result<Self, String> {
        refuse_what_pods_lack(spec)?;
        if !spec.options.is_empty() {
            note(
                &outlet,
                "a pod takes no `options`; TESTFILE_POD_PATCH sets its user and resources",
            );
        }
        let state = RefCell::new("creating its pod".to_owned());
        let launch = async {
            let (pod, mut session) = connect(run, spec, &state).await?;
            state.replace("sending the project to its pod".to_owned());
            let ports = answering(&spec.ports).await;
            let order = RunRequest {
                words: spec.common.entrypoint.clone(),
                directory: spec.workdir.clone(),
                env: spec.common.env.clone(),
                ports: ports.clone(),
                trees: spec.mounts.iter().map(|mount| mount.inner.clone()).collect(),
                ..RunRequest::default()
            };
            let roots: Vec<_> = spec.mounts.iter().map(|mount| mount.outer.clone()).collect();
            let pack = move |out: &mut dyn Write| {
                roots.iter().map(|root| UploadSnapshot::to(out, root)).collect()
            };
            let sent =
                status::run_until_pod_lost(&pod.link.state, session.deliver(order, pack)).await?;
            Ok::<_, String>((pod, session, ports, sent))
        };
        let (mut pod, mut session, ports, sent) = outlet.while_waiting(&state, launch).await?;
        let (outbox, (ended, exit)) = (session.outbox.clone(), watch::channel(None));
        let (supervisor, returned) = (run.supervisor.clone(), run.returned.clone());
        let link = pod.link.clone();
        pod.tasks.spawn_local(async move {
            let work = async {
                let exit = show(&mut session, ports.into(), &outlet, &supervisor).await?;
                download_changes(&mut session, sent, returned, &outlet).await.map(|()| exit)
            };
            let exit = status::run_until_pod_lost(&link.state, work).await;
            ended.send_replace(Some(exit.unwrap_or_else(Exit::Abnormal)));
        });
        Ok(Self { outbox, exit, _pod: pod })
    }

    /// Waits for its end, its output and its files. Safe to cancel and repeat.
    pub async fn wait(&self) -> Exit {
        let exit = self.exit.clone().wait_for(Option::is_some).await.map(|exit| exit.clone());
        exit.ok().flatten().unwrap_or_else(|| Exit::Abnormal("lost track of it".to_owned()))
    }

    /// What it wrote until then still comes back: a test that hangs has the most to tell.
    pub async fn stop(&self, grace: Duration) {
        self.outbox.post(&Message::Stop(Some(grace)), &[]);
        let _ = timeout(grace + RETURN_TIMEOUT, self.wait()).await;
    }
}

async fn connect(
    run: &Containers,
    spec: &BodySpec,
    state: &RefCell<String>,
) -> Result<(CreatedPod, Session), String> {
    let namespace = run.engines.clusters.connect(None).await?.namespace(None)?;
    let container = names::dns_name(&spec.name);
    loop {
        let source = run.binary.borrow().clone();
        source.prepare();
        let patch = manifest::read_patch(&run.engines.host)?;
        let (image, pull) = (&spec.common.image, spec.common.pull);
        let part = source.pod_part(&spec.mounts[0].inner);
        let request = Request {
            namespace: &namespace,
            container: &container,
            blueprint: &PodTemplate::for_agent(&container, image, pull, &part, patch),
            identity: &identity(&run.ledger, &namespace, names::TEST, &container),
        };
        let name = run.ledger.next_name(&container);
        let pod = timeout(START_TIMEOUT, request.place(&run.ledger, name, state)).await.map_err(
            |_| format!("no pod ran within {}: {}", text::duration(START_TIMEOUT), state.borrow()),
        )??;
        if let State::Ended(exit) = &*pod.link.state.borrow() {
            return Err(status::ended_early(exit));
        }
        let open = Session::open(&pod.link, &source);
        match status::run_until_pod_lost(&pod.link.state, open).await? {
            Some(session) => return Ok((pod, session)),
            None => drop(run.binary.replace(Source::release())),
        }
    }
}

/// The others stay free in the pod, for the body itself to listen on.
async fn answering(ports: &BTreeSet<u16>) -> Vec<u16> {
    let answer = async |&port: &u16| {
        timeout(CONNECT_TIMEOUT, connect_loopback(port)).await.ok()?.ok().map(|_| port)
    };
    join_all(ports.iter().map(answer)).await.into_iter().flatten().collect()
}

async fn show(
    session: &mut Session,
    ports: Rc<[u16]>,
    outlet: &ContainerOutput,
    supervisor: &Supervisor,
) -> Result<Exit, String> {
    let mut captures = [Stream::Stdout, Stream::Stderr].map(|stream| (stream, Capture::default()));
    let pass_on = |stream, text: String| {
        if !text.is_empty() {
            outlet.log.text(stream, text);
        }
    };
    let hear = async |heard| match heard {
        AgentOutput::Note(text) => note(outlet, &text),
        AgentOutput::Output(stream, bytes) => {
            let (_, capture) = &mut captures[usize::from(stream == Stream::Stderr)];
            pass_on(stream, capture.feed(&bytes, &outlet.log.masker()));
            supervisor.room().await;
        }
    };
    let exit = session.follow(ports, hear).await;
    for (stream, mut capture) in captures {
        pass_on(stream, capture.finish(&outlet.log.masker()));
    }
    exit
}

async fn download_changes(
    session: &mut Session,
    sent: Vec<UploadSnapshot>,
    returned: SyncedFiles,
    outlet: &ContainerOutput,
) -> Result<(), String> {
    let apply = move |changes: &mut dyn Read| {
        sent.iter().map(|tree| tree.apply(changes, &returned)).collect::<io::Result<Vec<_>>>()
    };
    let state = RefCell::new("bringing back the files that it wrote".to_owned());
    let left_out = outlet.while_waiting(&state, session.collect(apply)).await?.concat();
    left_out.iter().take(MAX_NOTES).for_each(|line| note(outlet, line));
    if left_out.len() > MAX_NOTES {
        note(outlet, &format!("nor are {} more", left_out.len() - MAX_NOTES));
    }
    Ok(())
}

/// For the console and the log.
fn note(outlet: &ContainerOutput, text: &str) {
    (outlet.progress)(text);
    outlet.log.text(Stream::System, format!("# {}\n", outlet.log.masker().text(text)));
}

fn refuse_what_pods_lack(spec: &BodySpec) -> Result<(), String> {
    if !spec.common.volumes.is_empty() {
        Err("a pod cannot mount `volumes` of this machine; use podman or Docker".to_owned())
    } else if spec.common.network.as_deref().is_some_and(|network| network != "host") {
        Err("a pod cannot join a `network`; it reaches the services on localhost".to_owned())
    } else {
        Ok(())
    }
}
