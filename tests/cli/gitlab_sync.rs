//! `gitlab sync` and `list`, against a fake of the API and of the storage that it redirects to.

use serde_json::{Value, json};

use crate::fake_server::{FakeServer, Reply, Request};
use crate::harness::{Call, Project};
use crate::packed::{below, run_files, zip};

const PROJECT: &str = "/gitlab/api/v4/projects/acme%2Fweb%2Fshop";

struct GitLab {
    api: FakeServer,
    storage: FakeServer,
}

fn job(id: u64, name: &str) -> Value {
    json!({
        "id": id, "name": name, "status": "failed", "created_at": "2020-01-02T03:04:05.678Z",
        "artifacts_file": {"filename": "artifacts.zip", "size": 1000},
        "artifacts_expire_at": "2020-01-16T04:04:05.678+01:00",
    })
}

impl GitLab {
    /// A pipeline is its ref and its jobs; the first has the id 1. Job `n` kept the run `run-<n>`.
    fn new(pipelines: Vec<(&'static str, Vec<Value>)>) -> Self {
        let storage = FakeServer::start(|request| {
            assert_eq!(request.header("private-token").or(request.header("job-token")), None);
            let id = format!("run-{}", &request.path[1..]);
            Reply::new(200, zip(&below(&format!(".testfile/runs/{id}"), run_files(&id))))
        });
        let storage_url = storage.url.clone();
        Self {
            api: FakeServer::start(move |request| answer(request, &pipelines, &storage_url)),
            storage,
        }
    }

    fn call(&self, project: &Project, command: &str) -> Call {
        let host = format!("{}/gitlab/", self.api.url);
        project
            .testfile(&["gitlab", command, "acme/web/shop", "--host", &host])
            .env("GITLAB_TOKEN", "personal")
    }
}

fn answer(request: &Request, pipelines: &[(&str, Vec<Value>)], storage: &str) -> Reply {
    let refusal = |status, message| Reply::json(status, &json!({"message": message}));
    match (request.header("private-token"), request.header("job-token")) {
        (Some("personal"), None) | (None, Some("of-job")) => {}
        _ => return refusal(401, "401 Unauthorized"),
    }
    let route = request.path.strip_prefix(PROJECT).unwrap_or_default();
    match route.split('/').collect::<Vec<_>>()[..] {
        ["", "pipelines"] => {
            assert_eq!([&request.query["order_by"], &request.query["sort"]], ["id", "desc"]);
            let all = pipelines.iter().enumerate().rev();
            let wanted = all.filter(|(_, (name, _))| {
                request.query.get("ref").is_none_or(|asked| asked == name)
            });
            let listed: Vec<_> =
                wanted.map(|(at, (name, _))| json!({"id": at + 1, "ref": name})).collect();
            Reply::page(request, &listed, |page| page)
        }
        ["", "pipelines", id, "jobs"] => {
            Reply::page(request, &pipelines[id.parse::<usize>().unwrap() - 1].1, |page| page)
        }
        ["", "merge_requests", "404"] => refusal(404, "404 Not found"),
        ["", "merge_requests", number] => {
            let source = if number == "1" { 7 } else { 8 };
            Reply::json(200, &json!({"source_project_id": source, "target_project_id": 7}))
        }
        ["", "jobs", "404" | "405", "artifacts"] => refusal(404, "404 Not Found"),
        ["", "jobs", "500", "artifacts"] => Reply::new(200, "<html>Sign in</html>"),
        ["", "jobs", "501", "artifacts"] => Reply::new(302, "").header("location", "artifacts"),
        ["", "jobs", id, "artifacts"] => {
            Reply::new(302, "").header("location", format!("{storage}/{id}"))
        }
        _ => refusal(404, "404 Project Not Found"),
    }
}

fn listed_jobs(call: Call) -> Vec<u64> {
    let listing = call.args(&["--json"]).success().json();
    listing["artifacts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|one| one["job"].as_u64().unwrap())
        .collect()
}

#[test]
fn the_job_and_its_parallel_legs_are_synced_once() {
    let mut jobs: Vec<_> = (1000..1150).map(|id| job(id, "build")).collect();
    let names =
        ["testfile", "testfile 2/3", "testfile: [linux, 22]", "testfile-lint", "testfile a/b"];
    jobs.extend((1..).zip(names).map(|(id, name)| job(id, name)));
    jobs.push(json!({"id": 9, "name": "testfile", "artifacts": [], "artifacts_expire_at": null}));
    let (gitlab, project) = (GitLab::new(vec![("main", jobs)]), Project::empty());

    gitlab.call(&project, "sync").success().says("3 runs imported");
    gitlab.call(&project, "sync").success().says("0 runs imported, 3 skipped");

    assert_eq!(project.run_ids(), ["run-1", "run-2", "run-3"]);
    assert_eq!(project.files_of_run("run-2"), run_files("run-2"));
    assert_eq!(gitlab.storage.take_requests().len(), 3);
}

#[test]
fn list_goes_by_count_ref_and_job_and_leaves_out_forks() {
    let mut refs = vec!["main"; 120];
    refs.extend(["a&b #1", "refs/merge-requests/1/head", "refs/merge-requests/2/merge"]);
    let gitlab =
        GitLab::new((1..).zip(refs).map(|(id, name)| (name, vec![job(id, "testfile")])).collect());
    let project = Project::empty();
    let list = |flags: &[&str]| gitlab.call(&project, "list").args(flags);

    assert_eq!(listed_jobs(list(&[])), [122, 121, 120, 119]);
    assert_eq!(listed_jobs(list(&["--forks", "--latest", "2"])), [123, 122]);
    assert_eq!(
        listed_jobs(list(&["--ref", "main", "--latest", "110"])),
        Vec::from_iter((11..=120).rev())
    );
    assert!(listed_jobs(list(&["--job", "test"])).is_empty());
    assert_eq!(
        list(&["--ref", "a&b #1", "--json"]).success().json(),
        json!({"project": "acme/web/shop", "artifacts": [{
            "pipeline": 121, "job": 121, "jobName": "testfile", "createdAt": "2020-01-02T03:04:05.678Z",
            "downloadUrl": format!("{}{PROJECT}/jobs/121/artifacts", gitlab.api.url),
        }]})
    );
    list(&[]).success().says("122       122  testfile  2020-01-02T03:04:05.678Z");
    assert!(gitlab.storage.take_requests().is_empty());
}

#[test]
fn a_bad_artifact_is_named_and_an_expired_one_is_not_bad() {
    let mut jobs = [1, 404, 405, 500, 501].map(|id| job(id, "testfile"));
    jobs[2]["artifacts_expire_at"] = Value::Null;
    let (gitlab, project) = (GitLab::new(vec![("main", jobs.into())]), Project::empty());

    (gitlab.call(&project, "sync").failure())
        .says("job 404 (testfile) of pipeline 1 has expired")
        .says("job 405 (testfile) of pipeline 1: the server answered 404")
        .says("job 500 (testfile) of pipeline 1: it is neither a gzipped tar nor a zip")
        .says("job 501 (testfile) of pipeline 1: the server redirected more than 10 times")
        .says("3 of 5 archives");

    assert_eq!(project.run_ids(), ["run-1"]);
}

#[test]
fn a_job_token_has_its_own_header_and_some_token_is_needed() {
    let (gitlab, project) =
        (GitLab::new(vec![("main", vec![job(1, "testfile")])]), Project::empty());
    let sync = |token| gitlab.call(&project, "sync").env("GITLAB_TOKEN", token);

    sync("").failure().says("set GITLAB_TOKEN");
    sync("personal").args(&["--host", "127.0.0.1"]).failure().says("bad --host");
    sync("stale")
        .env("CI_JOB_TOKEN", "of-job")
        .failure()
        .says("401 Unauthorized")
        .never_says("stale");
    sync("").env("CI_JOB_TOKEN", "of-job").success().says("imported run-1");
}

#[test]
fn a_job_asks_its_own_server_by_default() {
    let gitlab = GitLab::new(vec![("main", vec![job(1, "testfile")])]);
    let project = Project::empty();
    let call = project.testfile(&["gitlab", "list", "acme/web/shop"]).env("CI_JOB_TOKEN", "of-job");
    // Should the default be wrong, the request ends at this fake too.
    let call = call.env("HTTPS_PROXY", &gitlab.api.url);

    assert_eq!(listed_jobs(call.env("CI_SERVER_URL", format!("{}/gitlab", gitlab.api.url))), [1]);
}

#[test]
fn the_pipeline_of_a_deleted_merge_request_counts_as_a_forks() {
    let refs = ["main", "refs/merge-requests/404/head"];
    let gitlab =
        GitLab::new((1..).zip(refs).map(|(id, name)| (name, vec![job(id, "testfile")])).collect());
    let project = Project::empty();

    assert_eq!(listed_jobs(gitlab.call(&project, "list")), [1]);
    assert_eq!(listed_jobs(gitlab.call(&project, "list").args(&["--forks"])), [2, 1]);
}

#[test]
fn a_listing_that_never_ends_or_is_no_json_is_an_error() {
    let api = FakeServer::start(|request| match request.path.contains("/projects/1/") {
        true => Reply::json(200, &json!([{"id": 1}])).header("link", "<more>; rel=\"next\""),
        false => Reply::new(200, "<html>"),
    });
    let project = Project::empty();
    let list = |number| {
        project.testfile(&["gitlab", "list", number, "--host", &api.url]).env("GITLAB_TOKEN", "x")
    };

    list("1").failure().says("the listing never ends");
    list("2").failure().says("not the JSON that was expected");
}
