//! Removes what dead runs left behind.
//!
//! A run counts as dead only on evidence: its lock on this machine is free, the pod that ran
//! it has ended, or nothing of it runs and it began long ago.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::join_all;
use serde_json::Value;

use super::kubernetes::{Namespace, Resource, SECRET_LABEL};
use super::local::is_gone;
use super::resource_tracker::{Object, ResourceLocation, is_run_alive};
use super::{Engines, Kind, Unavailable, detect, names};
use crate::env::Env;

/// A live run removes an ended container at once, and waits minutes at most for a new one.
const ABANDONED_AFTER: Duration = Duration::from_hours(24);

pub struct Request<'a> {
    /// Without one, every detectable engine that answers.
    pub engine: Option<Kind>,
    pub context: Option<&'a str>,
    pub namespace: Option<&'a str>,
    /// Runs that the user knows to be dead.
    pub runs: &'a [String],
    pub is_dry_run: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Live,
    Dead,
    /// It was started elsewhere.
    Unknown,
}

pub struct Finding {
    pub run: String,
    pub verdict: Verdict,
    /// Each object, and why it could not be removed.
    pub objects: Vec<(String, Option<String>)>,
}

#[derive(Default)]
pub struct Report {
    pub findings: Vec<Finding>,
    pub searched: Vec<String>,
    /// The engines that are there but could not be searched.
    pub troubles: Vec<String>,
}

struct Found {
    object: Object,
    run: String,
    is_running: bool,
    /// Whether the pod that created it still runs, if a pod did.
    owner_lives: Option<bool>,
}

pub fn clean(request: &Request, host: &Env) -> Result<Report, String> {
    crate::net::block_on_infallible(sweep(request, &Engines::new(host.clone())))
}

async fn sweep(request: &Request<'_>, engines: &Engines) -> Report {
    let (mut report, mut runs) = (Report::default(), BTreeMap::<_, Vec<Found>>::new());
    let detectable = Kind::list_detectable(&engines.host);
    for &kind in request.engine.as_ref().map_or(detectable, std::slice::from_ref) {
        let search = async {
            if request.engine.is_none() {
                detect::answers(kind, engines).await?;
            }
            match kind {
                Kind::Kubernetes => in_namespace(request, engines).await,
                _ => on_engine(kind, engines).await.map(|found| (kind.to_string(), found)),
            }
            .map_err(Unavailable::Down)
        };
        match search.await {
            Ok((place, found)) => {
                report.searched.push(place);
                found
                    .into_iter()
                    .for_each(|one| runs.entry(one.run.clone()).or_default().push(one));
            }
            Err(Unavailable::NotInstalled) => {}
            Err(cause) => report.troubles.push(format!("{kind}: {cause}")),
        }
    }
    for (run, found) in runs {
        let verdict = judge(&run, &found, request);
        let remove = async |Found { object, .. }: &Found| {
            let is_due = verdict == Verdict::Dead && !request.is_dry_run;
            (object.to_string(), if is_due { object.remove(engines, 0).await.err() } else { None })
        };
        let objects = join_all(found.iter().map(remove)).await;
        report.findings.push(Finding { run, verdict, objects });
    }
    report
}

fn judge(run: &str, found: &[Found], request: &Request) -> Verdict {
    let Some(began) = names::token_time(run) else { return Verdict::Unknown };
    let is_abandoned = || {
        began.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)
            && !found.iter().any(|found| found.is_running)
    };
    match is_run_alive(run).or_else(|| found.iter().find_map(|found| found.owner_lives)) {
        Some(true) => Verdict::Live,
        Some(false) => Verdict::Dead,
        None if request.runs.iter().any(|named| named == run) || is_abandoned() => Verdict::Dead,
        None => Verdict::Unknown,
    }
}

async fn on_engine(kind: Kind, engines: &Engines) -> Result<Vec<Found>, String> {
    let program = engines.program(kind)?;
    let filter = format!("--filter=label={}", names::OURS);
    let listed = program.ask(&["ps", "--all", "--format={{.Names}}", &filter]).await?;
    let mut found = Vec::new();
    for name in listed.lines() {
        let container = match program.inspect(name).await {
            Err(cause) if is_gone(&cause) => continue,
            inspected => inspected?,
        };
        found.extend(container["Config"]["Labels"][names::RUN].as_str().map(|run| Found {
            object: Object { site: ResourceLocation::Local(kind), name: name.to_owned() },
            run: run.to_owned(),
            is_running: container["State"]["Running"] == true,
            owner_lives: None,
        }));
    }
    Ok(found)
}

async fn in_namespace(
    request: &Request<'_>,
    engines: &Engines,
) -> Result<(String, Vec<Found>), String> {
    let namespace =
        engines.clusters.connect(request.context).await?.namespace(request.namespace)?;
    let (mut found, mut secrets_of_pods) = (Vec::new(), Vec::new());
    for resource in [Resource::Job, Resource::Pod, Resource::Service, Resource::Secret] {
        let items = match namespace.list(resource, names::OURS).await {
            // Listing Secrets means reading them all, a right that nobody needs to grant us.
            Err(refusal) if resource == Resource::Secret && refusal.is_denial() => {
                found.append(&mut secrets_of_pods);
                break;
            }
            // Whoever may not list Jobs has started no workers.
            Err(refusal) if resource == Resource::Job && refusal.is_denial() => continue,
            listed => listed.map_err(|refusal| refusal.into_advice())?,
        };
        for item in items {
            let metadata = &item["metadata"];
            if let (Some(name), Some(run)) =
                (metadata["name"].as_str(), metadata["labels"][names::RUN].as_str())
            {
                let owner_lives = owner_lives(&namespace, &metadata["ownerReferences"][0]).await;
                let describe = |resource, name: &str| Found {
                    object: Object {
                        site: ResourceLocation::Cluster(namespace.place.clone(), resource),
                        name: name.to_owned(),
                    },
                    run: run.to_owned(),
                    is_running: resource == Resource::Pod && !has_ended(&item),
                    owner_lives,
                };
                found.push(describe(resource, name));
                let secret = metadata["labels"][SECRET_LABEL].as_str();
                secrets_of_pods.extend(secret.map(|name| describe(Resource::Secret, name)));
            }
        }
    }
    Ok((format!("namespace {}", namespace.place.namespace), found))
}

fn has_ended(pod: &Value) -> bool {
    matches!(pod["status"]["phase"].as_str(), Some("Succeeded" | "Failed"))
}

async fn owner_lives(namespace: &Namespace, owner: &Value) -> Option<bool> {
    match namespace.pod(owner["name"].as_str().filter(|_| owner["kind"] == "Pod")?).await {
        Ok(pod) => Some(pod["metadata"]["uid"] == owner["uid"] && !has_ended(&pod)),
        Err(refusal) => (refusal.code == Some(404)).then_some(false),
    }
}
