//! GitHub's side of a workflow run: the artifact service, its blobs, and some of the REST API.
//! Unlike act, it refuses what GitHub and Azure refuse.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::fake_server::{FakeServer, Reply, Request};

pub const REST_TOKEN: &str = "ghs_rest-token";
pub const SIGNATURE: &str = "si%2Bgned%3D";
const SERVICE: &str = "/twirp/github.actions.results.api.v1.ArtifactService/";

#[derive(Default)]
pub struct Artifact {
    pub name: String,
    /// The job's backend id, which starts with its attempt and a dash.
    pub job: String,
    pub zip: Vec<u8>,
    pub expiry: Option<String>,
    /// Set once it is finalized.
    pub digest: Option<String>,
    pub is_deleted: bool,
    blocks: HashMap<String, Vec<u8>>,
}

/// Answers in place of the next request whose method, path or `comp` contains `at`.
pub struct Fault {
    pub at: &'static str,
    pub reply: Reply,
    /// The request takes effect even so, as when only the reply is lost.
    pub is_late: bool,
}

#[derive(Default)]
pub struct State {
    /// An artifact's id is its position plus 1.
    pub artifacts: Vec<Artifact>,
    /// The commit and the request's body.
    pub statuses: Vec<(String, Value)>,
    pub comments: Vec<Value>,
    pub faults: Vec<Fault>,
}

pub struct Backend {
    pub server: FakeServer,
    state: Arc<Mutex<State>>,
}

impl Backend {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        Self {
            server: FakeServer::start(move |request| shared.lock().unwrap().answer(request)),
            state,
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn refuse(&self, at: &'static str, reply: Reply) {
        self.state().faults.push(Fault { at, reply, is_late: false });
    }

    pub fn names(&self) -> Vec<String> {
        self.state().listed().map(|(_, artifact)| artifact.name.clone()).collect()
    }

    /// The newest of that name.
    #[track_caller]
    pub fn zip(&self, name: &str) -> Vec<u8> {
        let state = self.state();
        let found = state.listed().filter(|(_, artifact)| artifact.name == name).last();
        found.unwrap_or_else(|| panic!("no artifact {name}")).1.zip.clone()
    }

    /// As another action would upload it.
    pub fn add(&self, name: &str, zip: Vec<u8>) {
        let (name, job, digest) = (name.to_owned(), "1-other".to_owned(), Some(digest(&zip)));
        self.state().artifacts.push(Artifact { name, job, digest, zip, ..Artifact::default() });
    }
}

pub fn runtime_token(job: &str) -> String {
    let claims = json!({"scp": format!("Actions.ExampleScope Actions.Results:the-run:{job}")});
    let part = |value: Value| URL_SAFE_NO_PAD.encode(value.to_string());
    format!("{}.{}.signature", part(json!({"alg": "none"})), part(claims))
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

fn error(status: u16, message: &str) -> Reply {
    Reply::json(status, &json!({"msg": message, "message": message}))
}

impl State {
    fn listed(&self) -> impl Iterator<Item = (usize, &Artifact)> {
        (1..)
            .zip(&self.artifacts)
            .filter(|(_, artifact)| artifact.digest.is_some() && !artifact.is_deleted)
    }

    fn answer(&mut self, request: &Request) -> Reply {
        let comp = request.query.get("comp").map_or("", String::as_str);
        let summary = format!("{} {} comp={comp};", request.method, request.path);
        let fault = self.faults.iter().position(|fault| summary.contains(fault.at));
        let fault = match fault.map(|position| self.faults.remove(position)) {
            Some(Fault { reply, is_late: false, .. }) => return reply,
            late => late,
        };
        let reply = if let Some(method) = request.path.strip_prefix(SERVICE) {
            self.call(method, request)
        } else if let Some(id) = request.path.strip_prefix("/blob/") {
            self.blob(id.parse().unwrap(), comp, request)
        } else {
            self.rest(request.path.strip_prefix("/repos/acme/shop").unwrap(), request)
        };
        fault.map_or(reply, |fault| fault.reply)
    }

    fn call(&mut self, method: &str, request: &Request) -> Reply {
        assert_eq!(
            (&*request.method, request.header("content-type")),
            ("POST", Some("application/json"))
        );
        let body: Value = serde_json::from_slice(&request.body).unwrap();
        let text =
            |key: &str| body[key].as_str().unwrap_or_else(|| panic!("no string {key} in {body}"));
        assert_eq!(text("workflow_run_backend_id"), "the-run");
        let job = text("workflow_job_run_backend_id");
        let token = request.header("authorization").unwrap().strip_prefix("Bearer ").unwrap();
        // Only these two name another job: the one that uploaded.
        assert!(
            matches!(method, "GetSignedArtifactURL" | "DeleteArtifact")
                || token == runtime_token(job)
        );
        let url = |id| format!("http://{}/blob/{id}?sig={SIGNATURE}", request.headers["host"]);
        let position = self.artifacts.iter().position(|artifact| {
            artifact.name == body["name"] && artifact.job == job && !artifact.is_deleted
        });
        let reply = match (method, position) {
            ("ListArtifacts", _) => {
                let entry = |(id, artifact): (usize, &Artifact)| {
                    json!({"workflow_run_backend_id": "the-run", "workflow_job_run_backend_id": artifact.job,
                           "database_id": id.to_string(), "name": artifact.name,
                           "size": artifact.zip.len().to_string(), "digest": artifact.digest})
                };
                let is_wanted = |entry: &Value| {
                    [("name_filter", "name"), ("id_filter", "database_id")].iter().all(
                        |(filter, key)| body.get(filter).is_none_or(|wanted| *wanted == entry[key]),
                    )
                };
                json!({"artifacts": self.listed().map(entry).filter(is_wanted).collect::<Vec<_>>()})
            }
            ("CreateArtifact", _) => {
                let name = text("name").to_owned();
                assert!(body["version"] == 4 && !name.contains(|c| "\":<>|*?\\/\r\n".contains(c)));
                // A name is taken only within one attempt.
                let attempt = |job: &str| job.split('-').next().map(str::to_owned);
                let is_rival = |other: &Artifact| {
                    other.name == name && !other.is_deleted && attempt(&other.job) == attempt(job)
                };
                if self.artifacts.iter().any(is_rival) {
                    return error(
                        409,
                        "an artifact with this name already exists on the workflow run",
                    );
                }
                let expiry = body["expires_at"].as_str().map(str::to_owned);
                self.artifacts.push(Artifact {
                    name,
                    job: job.to_owned(),
                    expiry,
                    ..Artifact::default()
                });
                json!({"ok": true, "signed_upload_url": url(self.artifacts.len())})
            }
            (_, None) => return error(404, "artifact not found"),
            ("FinalizeArtifact", Some(position)) => {
                let artifact = &mut self.artifacts[position];
                assert_eq!(text("size"), artifact.zip.len().to_string());
                assert_eq!(text("hash"), artifact.digest.insert(digest(&artifact.zip)));
                json!({"ok": true, "artifact_id": (position + 1).to_string()})
            }
            ("GetSignedArtifactURL", Some(position)) => json!({"signed_url": url(position + 1)}),
            ("DeleteArtifact", Some(position)) => {
                self.artifacts[position].is_deleted = true;
                json!({"ok": true, "artifact_id": (position + 1).to_string()})
            }
            _ => panic!("no method {method}"),
        };
        Reply::json(200, &reply)
    }

    fn blob(&mut self, id: usize, comp: &str, request: &Request) -> Reply {
        assert_eq!((&*request.query["sig"], request.header("authorization")), ("si+gned=", None));
        let artifact = &mut self.artifacts[id - 1];
        if request.method == "GET" {
            return Reply::new(200, artifact.zip.clone()).header("content-type", "application/zip");
        }
        assert!(request.method == "PUT" && request.header("x-ms-version").is_some());
        assert!(request.header("content-length").is_some() && request.body.len() <= 8 << 20);
        if comp == "block" {
            let id = request.query["blockid"].clone();
            assert!(STANDARD.decode(&id).unwrap().len() <= 64);
            assert!(artifact.blocks.keys().all(|other| other.len() == id.len()));
            artifact.blocks.insert(id, request.body.clone());
        } else {
            assert_eq!(comp, "blocklist");
            let list = roxmltree::Document::parse(str::from_utf8(&request.body).unwrap()).unwrap();
            let ids = list.descendants().filter(|node| node.has_tag_name("Latest"));
            artifact.zip = ids.flat_map(|id| artifact.blocks[id.text().unwrap()].clone()).collect();
        }
        Reply::new(201, "")
    }

    fn rest(&mut self, route: &str, request: &Request) -> Reply {
        assert_eq!(request.header("authorization"), Some(&*format!("Bearer {REST_TOKEN}")));
        assert!(request.header("user-agent").is_some());
        let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let fits = |key: &str, limit| body[key].as_str().unwrap().chars().count() <= limit;
        let segments: Vec<_> = route.split('/').skip(1).collect();
        match (&*request.method, &segments[..]) {
            ("POST", ["statuses", commit]) => {
                assert!(fits("context", 255) && fits("description", 140));
                self.statuses.push(((*commit).to_owned(), body));
            }
            ("GET", ["issues", "7", "comments"]) => {
                return Reply::page(request, &self.comments, |page| page);
            }
            ("POST", ["issues", "7", "comments"]) => {
                assert!(fits("body", 65_536));
                self.comments.push(json!({"id": self.comments.len(), "body": body["body"]}));
            }
            ("PATCH", ["issues", "comments", id]) => {
                assert!(fits("body", 65_536));
                self.comments[id.parse::<usize>().unwrap()]["body"] = body["body"].clone();
            }
            _ => panic!("no route {} {route}", request.method),
        }
        Reply::json(201, &json!({}))
    }
}
