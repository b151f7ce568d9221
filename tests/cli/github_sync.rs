//! `github sync` and `list`, against a fake of the API and of the storage that it redirects to.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::fake_server::{FakeServer, Reply, Request};
use crate::harness::{Call, Project, wait_until};
use crate::packed::{Files, run_files, zip};

/// As on GitHub Enterprise Server, the API lies below a path.
const REPOSITORY: &str = "/api/v3/repos/acme/shop";
const OWN: u64 = 7;

struct Artifact {
    listed: Value,
    zip: Vec<u8>,
}

fn artifact(workflow_run: u64, id: u64, name: &str, zip: Vec<u8>) -> Artifact {
    let url = format!("http://127.0.0.1:1{REPOSITORY}/actions/artifacts/{id}");
    let listed = json!({
        "id": id, "node_id": "MDg6", "name": name, "size_in_bytes": zip.len(), "url": url,
        "archive_download_url": format!("{url}/zip"), "expired": false,
        "created_at": "2020-01-02T03:04:05Z", "expires_at": null, "updated_at": null,
        "digest": format!("sha256:{}", hex::encode(Sha256::digest(&zip))),
        "workflow_run": {
            "id": workflow_run, "repository_id": OWN, "head_repository_id": OWN,
            "head_branch": "main", "head_sha": "009b8a3a9ccbb128af87f9b1c0f4c62e8a304f6d",
        },
    });
    Artifact { listed, zip }
}

/// Artifact `number` of workflow run `number`, holding the run `run-<number>`.
fn plain(number: u64) -> Artifact {
    artifact(number, number, "testfile-run", zip(&run_files(&format!("run-{number}"))))
}

impl Artifact {
    fn with(mut self, pointer: &str, value: Value) -> Self {
        *self.listed.pointer_mut(pointer).unwrap() = value;
        self
    }
}

struct GitHub {
    api: FakeServer,
    storage: FakeServer,
}

impl GitHub {
    fn new(artifacts: Vec<Artifact>) -> Self {
        Self::troubled(artifacts, |_| None)
    }

    /// `trouble` may answer in place of either server.
    fn troubled(
        artifacts: Vec<Artifact>,
        trouble: impl Fn(&Request) -> Option<Reply> + Send + Sync + 'static,
    ) -> Self {
        let zips: HashMap<_, _> = artifacts
            .iter()
            .map(|one| (format!("/blobs/{}", one.listed["id"]), one.zip.clone()))
            .collect();
        let trouble = Arc::new(trouble);
        let storage_trouble = trouble.clone();
        let storage = FakeServer::start(move |request| {
            assert_eq!(request.header("authorization"), None);
            assert_eq!(request.query["sig"], "signature+/=");
            storage_trouble(request).unwrap_or_else(|| Reply::new(200, zips[&request.path].clone()))
        });
        let listed: Vec<_> = artifacts.into_iter().map(|one| one.listed).collect();
        let storage_url = storage.url.clone();
        let api = FakeServer::start(move |request| {
            trouble(request).unwrap_or_else(|| answer(request, &listed, &storage_url))
        });
        Self { api, storage }
    }

    fn call(&self, project: &Project, command: &str) -> Call {
        let call = project.testfile(&["github", command, "acme/shop"]);
        call.env("GITHUB_API_URL", format!("{}/api/v3/", self.api.url)).env("GITHUB_TOKEN", "t0ken")
    }
}

fn answer(request: &Request, artifacts: &[Value], storage: &str) -> Reply {
    assert!(request.method == "GET" && request.body.is_empty());
    assert!(request.header("user-agent").is_some());
    if request.header("authorization") != Some("Bearer t0ken") {
        return Reply::json(401, &json!({"message": "Bad credentials"}));
    }
    let list = |key: &str, items: &[Value]| {
        Reply::page(request, items, |page| json!({"total_count": items.len(), key: page}))
    };
    let route = request.path.strip_prefix(REPOSITORY).unwrap_or_default();
    match route.split('/').collect::<Vec<_>>()[..] {
        ["", "actions", "runs"] => {
            let mut runs: Vec<_> = artifacts.iter().rev().map(workflow_run).collect();
            runs.dedup();
            if let Some(status) = request.query.get("status") {
                runs.retain(|run| run["status"] == **status);
                runs.truncate(1000);
            }
            list("workflow_runs", &runs)
        }
        ["", "actions", "artifacts"] => list("artifacts", artifacts),
        ["", "actions", "runs", id, "artifacts"] => {
            let is_own = |one: &&Value| workflow_run(one)["id"] == id.parse::<u64>().unwrap();
            list("artifacts", &artifacts.iter().filter(is_own).cloned().collect::<Vec<_>>())
        }
        ["", "actions", "artifacts", id, "zip"] => Reply::new(302, "")
            .header("location", format!("{storage}/blobs/{id}?sig=signature%2B%2F%3D")),
        _ => Reply::json(404, &json!({"message": "Not Found"})),
    }
}

/// An artifact that names no workflow run belongs to the one of its own number.
fn workflow_run(artifact: &Value) -> Value {
    let origin = &artifact["workflow_run"];
    let status = if artifact["name"] == "testfile-run-early" { "in_progress" } else { "completed" };
    json!({
        "id": origin.get("id").unwrap_or(&artifact["id"]), "name": "CI", "status": status,
        "repository": {"id": OWN},
        "head_repository": {"id": origin["head_repository_id"].as_u64().unwrap_or(OWN)},
    })
}

fn listed_ids(call: Call) -> Vec<u64> {
    let listing = call.args(&["--json"]).success().json();
    listing["artifacts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| one["artifactId"].as_u64().unwrap())
        .collect()
}

#[test]
fn two_hundred_runs_arrive_byte_for_byte_and_outlast_the_next_local_run() {
    let github = GitHub::new((1..=205).map(plain).collect());
    let project = Project::new("test: {name: unit, command: exit 0}");
    let sync = || github.call(&project, "sync").args(&["--latest", "200"]).success();

    sync().says("imported run-6\n").says("200 runs imported, 0 skipped");
    let requests = github.api.take_requests();
    project.start(&[]).success();

    assert_eq!(requests.iter().filter(|request| !request.path.ends_with("/zip")).count(), 6);
    assert_eq!(project.run_ids().len(), 201);
    for id in (6..=205).map(|number| format!("run-{number}")) {
        assert_eq!(project.files_of_run(&id), run_files(&id));
    }
    assert_eq!(github.storage.take_requests().len(), 200);
    sync().says("0 runs imported, 200 skipped");
    assert_eq!(github.storage.take_requests().len(), 0);
}

#[test]
fn completed_runs_are_listed_past_the_thousand_that_a_search_gives() {
    let name = |number| if number == 1010 { "testfile-run-early" } else { "testfile-run" };
    let github = GitHub::new((1..=1010).map(|n| artifact(n, n, name(n), Vec::new())).collect());
    let project = Project::empty();
    let list = |latest| listed_ids(github.call(&project, "list").args(&["--latest", latest]));

    assert_eq!(list("2"), [1009, 1008]);
    assert_eq!(list("1005"), Vec::from_iter((5..=1009).rev()));
}

#[test]
fn a_deleted_run_is_fetched_again_and_a_lost_ledger_loses_nothing() {
    let (github, project) = (GitHub::new(vec![plain(1), plain(2)]), Project::empty());
    github.call(&project, "sync").success();
    github.storage.take_requests();

    std::fs::remove_dir_all(project.path(".testfile/runs/run-1")).unwrap();
    github.call(&project, "sync").success().says("imported run-1").says("skipped run-2");
    assert_eq!(github.storage.take_requests().len(), 1);

    project.write(".testfile/synced.jsonl", "[\"torn");
    github.call(&project, "sync").success().says("0 runs imported, 2 skipped");
}

#[test]
fn list_chooses_by_name_leaves_out_forks_and_expired_ones_and_downloads_nothing() {
    let github = GitHub::new(vec![
        plain(1),
        artifact(2, 20, "testfile-run-linux", Vec::new()),
        artifact(2, 21, "coverage", Vec::new()),
        artifact(2, 22, "testfile-run-macos", Vec::new()).with("/created_at", Value::Null),
        plain(3).with("/expired", json!(true)),
        plain(4).with("/workflow_run/head_repository_id", json!(99)),
    ]);
    let project = Project::empty();
    let list = |flags: &[&str]| github.call(&project, "list").args(flags);

    assert_eq!(listed_ids(list(&[])), [22, 20, 1]);
    assert_eq!(listed_ids(list(&["--forks"])), [4, 22, 20, 1]);
    assert_eq!(listed_ids(list(&["--forks", "--latest", "2"])), [4]);
    assert_eq!(listed_ids(list(&["--artifact", "cov"])), [21]);
    let download = format!("{}{REPOSITORY}/actions/artifacts/1/zip", github.api.url);
    assert_eq!(
        list(&["--exact", "--json"]).success().json(),
        json!({"repo": "acme/shop", "artifacts": [{
            "workflowRun": 1, "workflowName": "CI", "artifactId": 1, "name": "testfile-run",
            "downloadUrl": download, "createdAt": "2020-01-02T03:04:05Z", "sizeBytes": plain(1).zip.len(),
        }]})
    );
    list(&[]).success().says("2             CI        testfile-run-linux  2020-01-02T03:04:05Z");
    list(&["--artifact", "none"]).success().says("no artifacts found");
    assert!(github.storage.take_requests().is_empty() && !project.has(".testfile"));
}

#[test]
fn artifacts_are_found_run_by_run_where_the_whole_listing_is_long_or_does_not_tell() {
    let project = Project::empty();
    let many = (100..450).map(|id| artifact(3, id, "testfile-run", Vec::new()));
    let long = GitHub::new([plain(1), plain(2)].into_iter().chain(many).collect());
    let silent = GitHub::new(vec![plain(1), plain(2).with("/workflow_run", Value::Null), plain(3)]);

    assert_eq!(listed_ids(long.call(&project, "list")).len(), 352);
    assert_eq!(listed_ids(silent.call(&project, "list")), [3, 2, 1]);
}

#[test]
fn bad_artifacts_are_named_and_the_others_still_arrive() {
    let github = GitHub::troubled(
        vec![
            plain(1),
            plain(2).with("/digest", json!(format!("sha256:{}", "0".repeat(64)))),
            artifact(3, 3, "testfile-run-cut", plain(3).zip[..300].to_vec()),
            plain(4).with("/size_in_bytes", json!(11u64 << 30)),
            plain(5),
            plain(6).with("/digest", Value::Null),
        ],
        |request| (request.path == "/blobs/5").then(|| Reply::new(403, "<Error/>")),
    );
    let project = Project::empty();

    (github.call(&project, "sync").failure())
        .says("artifact testfile-run of workflow run 2: its SHA-256 is not the listed one")
        .says("artifact testfile-run-cut of workflow run 3: it is damaged or cut short")
        .says("workflow run 4: it holds more than the limit of 10240 MiB")
        .says("workflow run 5: the server answered 403")
        .says("4 of 6 archives could not be imported")
        .never_says("signature");

    assert_eq!(project.run_ids(), ["run-1", "run-6"]);
    assert_eq!(project.staged(), 0);
}

#[test]
fn an_artifact_that_just_expired_or_holds_no_run_is_no_failure() {
    let no_run = zip(&Files::from([("notes.txt".to_owned(), Vec::new())]));
    let github =
        GitHub::troubled(vec![plain(1), artifact(2, 2, "testfile-run-notes", no_run)], |request| {
            let gone = Reply::json(410, &json!({"message": "Artifact has expired"}));
            request.path.ends_with("/1/zip").then_some(gone)
        });
    let project = Project::empty();

    for _ in 0..2 {
        github
            .call(&project, "sync")
            .success()
            .says("run 1 has expired")
            .says("run 2 holds no run");
    }

    assert_eq!(github.storage.take_requests().len(), 1);
}

#[test]
fn passing_trouble_is_waited_out() {
    let (listings, downloads) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let github = GitHub::troubled(vec![plain(1)], move |request| {
        let counter = if request.path.starts_with("/blobs") { &downloads } else { &listings };
        let limited = Reply::json(403, &json!({"message": "API rate limit exceeded"}));
        match (&request.path[..2], counter.fetch_add(1, Ordering::SeqCst)) {
            ("/a", 0) => Some(Reply::new(502, "<html>")),
            ("/a", 2) => Some(limited.header("retry-after", 1)),
            ("/a", 4) => {
                Some(limited.header("x-ratelimit-remaining", 0).header("x-ratelimit-reset", 1))
            }
            ("/b", 0) => Some(Reply::new(200, "PK").header("content-length", 500)),
            _ => None,
        }
    });
    let project = Project::empty();

    github.call(&project, "sync").success().says("waiting 1.0s for a rate limit");

    assert_eq!(project.files_of_run("run-1"), run_files("run-1"));
}

#[test]
fn a_long_rate_limit_stops_the_sync_and_the_next_one_goes_on_from_there() {
    let allowed = Arc::new(AtomicUsize::new(5));
    let left = allowed.clone();
    let github = GitHub::troubled((1..=30).map(plain).collect(), move |request| {
        let spend =
            || left.try_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1));
        (request.path.ends_with("/zip") && spend().is_err()).then(|| {
            Reply::json(403, &json!({"message": "API rate limit exceeded"}))
                .header("x-ratelimit-remaining", 0)
                .header("x-ratelimit-reset", jiff::Timestamp::now().as_second() + 3000)
        })
    });
    let project = Project::empty();

    github.call(&project, "sync").failure().says("the sync stopped").says("its rate limit ends in");
    let kept = project.run_ids().len();
    assert!(kept >= 2 && github.api.take_requests().len() < 15);
    assert_eq!(project.staged(), 0);

    allowed.store(100, Ordering::SeqCst);
    github.call(&project, "sync").success().says(&format!("imported, {kept} skipped"));
    assert_eq!(project.run_ids().len(), 30);
}

#[test]
fn mistakes_are_told_apart_and_not_retried() {
    let forbidden = json!({"message": "Resource not accessible by integration"});
    let github = GitHub::troubled(vec![], move |request| {
        let reply = Reply::json(403, &forbidden).header("x-ratelimit-remaining", 4999);
        request.path.contains("/private/").then_some(reply)
    });
    let project = Project::empty();
    let sync = || github.call(&project, "sync");
    let list = |repository| {
        let call = project.testfile(&["github", "list", repository]).env("GH_TOKEN", "t0ken\r\n");
        call.env("GITHUB_API_URL", format!("{}/api/v3", github.api.url)).env("GITHUB_TOKEN", "")
    };

    sync().env("GITHUB_TOKEN", "").failure().says("set GITHUB_TOKEN or GH_TOKEN");
    sync()
        .env("GITHUB_TOKEN", "hush\nhush")
        .failure()
        .says("control characters")
        .never_says("hush");
    sync().env("GITHUB_API_URL", "127.0.0.1").failure().says("bad GITHUB_API_URL");
    sync().args(&["--latest", "0"]).failure().says("--latest");
    list("acme/shop/../other").failure().says("write it as OWNER/REPO");
    assert!(github.api.take_requests().is_empty());

    sync().env("GITHUB_TOKEN", "stale").failure().says("401 Unauthorized: Bad credentials");
    list("acme/private").failure().says("not accessible by integration");
    list("acme/other").failure().says("workflow runs of acme/other: the server answered 404");
    assert_eq!(github.api.take_requests().len(), 3);
    list("acme/shop").success();
    sync().success().says("0 runs imported");
}

#[test]
fn downloads_run_four_at_a_time_and_a_killed_sync_is_cleaned_up_by_the_next() {
    let (waiting, may_answer) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
    let (counter, gate) = (waiting.clone(), may_answer.clone());
    let github = GitHub::troubled((1..=9).map(plain).collect(), move |request| {
        if request.path.starts_with("/blobs") {
            counter.fetch_add(1, Ordering::SeqCst);
            wait_until("the gate", || gate.load(Ordering::SeqCst));
        }
        None
    });
    let project = Project::empty();

    let sync = github.call(&project, "sync").spawn();
    wait_until("four downloads", || waiting.load(Ordering::SeqCst) == 4);
    drop(sync);
    assert_eq!((project.staged(), project.run_ids().len()), (4, 0));

    may_answer.store(true, Ordering::SeqCst);
    github.call(&project, "sync").success();
    assert_eq!((project.staged(), project.run_ids().len()), (0, 9));
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_shows_the_progress() {
    use std::io::Read;

    let (github, project) = (GitHub::new(vec![plain(1), plain(2)]), Project::empty());
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut call = github.call(&project, "sync").env("TERM", "xterm");
    call.0.stderr(terminal.slave);

    call.success().says("2 runs imported");

    let mut seen = Vec::new();
    // A terminal that everyone has closed ends with an error.
    let _ = std::fs::File::from(terminal.master).read_to_end(&mut seen);
    let seen = String::from_utf8_lossy(&seen);
    assert!(seen.contains("0/2 archives, ") && seen.contains("B/s"), "{seen:?}");
}
