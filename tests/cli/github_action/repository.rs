//! Commit statuses and the pull-request comment.

use serde_json::{Value, json};

use super::backend::{Backend, Fault};
use super::{COMMIT, SUITE, Step};
use crate::fake_server::Reply;
use crate::harness::Project;

fn with_statuses<'a>(project: &'a Project, backend: &Backend) -> Step<'a> {
    Step::new(project, backend)
        .envs("INPUT_STATUSES=true; INPUT_UPLOAD-RUN=false; INPUT_ANNOTATIONS=false")
}

/// `context=state`, sorted.
fn posted(backend: &Backend) -> Vec<String> {
    let statuses = std::mem::take(&mut backend.state().statuses);
    let line = |(_, body): &(String, Value)| {
        format!("{}={}", body["context"].as_str().unwrap(), body["state"].as_str().unwrap())
    };
    let mut lines: Vec<_> = statuses.iter().map(line).collect();
    lines.sort();
    lines
}

/// Thirty tests, of which the last fails.
fn thirty() -> Project {
    let numbers: Vec<_> = (1..=30).collect();
    Project::new(&format!(
        "test: {{ name: t, matrix: {{ n: {numbers:?} }}, command: 'test ${{{{ matrix.n }}}} != 30' }}"
    ))
}

#[test]
fn each_leaf_gets_a_status_on_the_commit_that_people_see() {
    let (project, backend) = (Project::new(SUITE), Backend::start());
    let step =
        with_statuses(project.write("red", ""), &backend).input("variants", "os=mac, node=22");
    step.pull_request().exits(1);
    let (commit, body) = backend
        .state()
        .statuses
        .iter()
        .find(|(_, body)| body["state"] == "failure")
        .unwrap()
        .clone();
    assert_eq!(commit, "feedface");
    assert_eq!(body["target_url"], "https://github.localhost/acme/shop/actions/runs/42");
    assert!(body["description"].as_str().unwrap().starts_with("failed in "));
    let expected = [("a", "success"), ("b", "failure"), ("c", "success")];
    assert_eq!(
        posted(&backend),
        expected.map(|(name, state)| format!("Testfile: all/{name} (os=mac, node=22)={state}"))
    );

    with_statuses(&project, &backend).envs("INPUT_STATUS-PREFIX=; INPUT_FILTER=all/a").exits(0);
    assert_eq!(backend.state().statuses[0].0, COMMIT);
    assert_eq!(posted(&backend), ["all/a=success"]);
}

#[test]
fn a_later_shard_does_not_replace_the_failure_of_a_prerequisite() {
    let backend = Backend::start();
    let project = Project::new(
        "test: {name: all, sequence: [{name: build, command: 'test -e ok'}, \
         {name: t, parallel: [{name: a, command: 'true'}, {name: b, command: 'true'}]}]}",
    );
    with_statuses(&project, &backend).envs("INPUT_SHARD=1/2; INPUT_STATUS-PREFIX=").exits(1);
    project.write("ok", "");
    with_statuses(&project, &backend).envs("INPUT_SHARD=2/2; INPUT_STATUS-PREFIX=").exits(0);

    let expected = [
        "all/build (shard=1/2)=failure",
        "all/build (shard=2/2)=success",
        "all/t/a=error",
        "all/t/b=success",
    ];
    assert_eq!(posted(&backend), expected);
}

#[test]
fn a_pass_never_takes_the_context_of_a_failure() {
    let long = "x".repeat(300);
    let project = Project::new(&format!(
        "test: {{ name: all, parallel: [{{ name: {long}1, command: 'true' }}, {{ name: {long}2, command: 'false' }}, \
         {{ name: Unit, command: 'true' }}, {{ name: unit, command: 'false' }}] }}"
    ));
    let backend = Backend::start();
    with_statuses(&project, &backend).exits(1);
    let cut = format!("Testfile: all/{}…=failure", &long[..240]);
    assert_eq!(posted(&backend), ["Testfile: all/unit=failure", &cut]);
}

#[test]
fn a_test_that_a_failure_kept_from_running_is_no_success() {
    let project = Project::new(
        "test: { name: all, sequence: [{ name: build, command: 'false' }, { name: e2e, command: 'true' }] }",
    );
    let backend = Backend::start();
    with_statuses(&project, &backend).exits(1);
    assert_eq!(posted(&backend), ["Testfile: all/build=failure", "Testfile: all/e2e=error"]);
}

#[test]
fn each_shard_of_a_split_has_a_context_of_its_own() {
    let project =
        Project::new("test: { name: unit, split: '*.x', command: 'test -s ${{ split.files }}' }");
    project.write("a.x", "").write("b.x", "sound");
    let backend = Backend::start();
    with_statuses(&project, &backend).input("shard", "1/2").exits(1);
    with_statuses(&project, &backend).input("shard", "2/2").exits(0);
    assert_eq!(
        posted(&backend),
        ["Testfile: unit (shard=1/2)=failure", "Testfile: unit (shard=2/2)=success"]
    );
}

#[test]
fn a_rate_limit_is_waited_out_unless_it_is_long() {
    let (project, backend) = (thirty(), Backend::start());
    let limit = |status, seconds: u32| {
        Reply::json(status, &json!({"message": "secondary rate limit"}))
            .header("retry-after", seconds)
    };
    backend.refuse("/statuses/", limit(403, 1));
    backend.refuse("/statuses/", limit(429, 0));
    assert!(with_statuses(&project, &backend).exits(1).commands.is_empty());
    assert_eq!(posted(&backend).len(), 30);

    (0..30).for_each(|_| backend.refuse("/statuses/", limit(403, 3000)));
    with_statuses(&project, &backend).exits(1).only("warning", "rate limit ends in 50m0s");
}

#[test]
fn a_missing_permission_abandons_the_rest_and_failures_go_first() {
    let (project, backend) = (thirty(), Backend::start());
    (0..30).for_each(|_| backend.refuse("/statuses/", Reply::new(403, "")));
    with_statuses(&project, &backend).exits(1).only("warning", "`statuses: write`");
    let requests = backend.server.take_requests();
    assert!(requests.len() <= 8, "{}", requests.len());
    assert!(requests.iter().any(|request| String::from_utf8_lossy(&request.body).contains("n=30")));

    let green = with_statuses(&project, &backend).envs("INPUT_TOKEN=; INPUT_FILTER=n:1");
    green.exits(0).only("warning", "`token` is empty");
}

#[test]
fn one_comment_is_kept_up_to_date_and_holds_no_log() {
    let (project, backend) = (Project::new(SUITE), Backend::start());
    let step = || Step::new(&project, &backend).envs("INPUT_COMMENT=true; INPUT_UPLOAD-RUN=false");
    step().exits(0);
    assert!(backend.server.take_requests().is_empty(), "a push has no pull request");

    backend.state().comments = (0..120).map(|id| json!({"id": id, "body": "looks good"})).collect();
    project.write("red", "");
    step().pull_request().exits(1);
    let body = || backend.state().comments[120]["body"].as_str().unwrap().to_owned();
    assert!(
        body().contains("`all/b`")
            && body().contains("/actions/runs/42")
            && !body().contains("oops")
    );
    let quote = format!("> {}", body());
    backend.state().comments[3]["body"] = quote.into();
    step().pull_request().job("test", 2).input("filter", "all/a").exits(0);
    assert!(body().contains("Testfile: passed") && backend.state().comments.len() == 121);

    step().pull_request().env("GITHUB_WORKFLOW", "Nightly").exits(1);
    assert_eq!(backend.state().comments.len(), 122);
    backend.refuse("PATCH", Reply::new(403, ""));
    step()
        .pull_request()
        .input("filter", "all/a")
        .exits(0)
        .only("warning", "`pull-requests: write`");
}

#[test]
fn a_comment_is_posted_once_whether_the_request_or_its_reply_is_lost() {
    for is_late in [false, true] {
        let (project, backend) = (Project::new(SUITE), Backend::start());
        backend.state().faults.push(Fault { at: "POST", reply: Reply::new(502, ""), is_late });
        let step = Step::new(&project, &backend).envs("INPUT_COMMENT=true; INPUT_UPLOAD-RUN=false");
        assert!(step.pull_request().exits(0).commands.is_empty());
        assert!(backend.state().faults.is_empty());
        assert_eq!(backend.state().comments.len(), 1);
    }
}
