//! `--cdevents`, with a sink on loopback.

use std::collections::HashSet;
use std::net::TcpListener;

use serde_json::{Value, json};

use crate::fake_server::{FakeServer, Reply};
use crate::harness::{Project, wait_until};

/// It holds each request to the CloudEvents binding.
fn sink() -> FakeServer {
    FakeServer::start(|request| {
        let event: Value = serde_json::from_slice(&request.body).unwrap();
        assert_eq!((&*request.method, request.header("ce-specversion")), ("POST", Some("1.0")));
        assert_eq!(request.header("content-type"), Some("application/json"));
        for (header, key) in
            [("id", "id"), ("source", "source"), ("type", "type"), ("time", "timestamp")]
        {
            assert_eq!(request.header(&format!("ce-{header}")), event["context"][key].as_str());
        }
        let subject = &request.headers["ce-subject"];
        assert!(subject.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'"'));
        let decoded = percent_encoding::percent_decode_str(subject).decode_utf8().unwrap();
        assert_eq!(event["subject"]["id"], *decoded);
        Reply::new(202, "")
    })
}

fn received(sink: &FakeServer) -> Vec<Value> {
    sink.take_requests()
        .iter()
        .map(|request| serde_json::from_slice(&request.body).unwrap())
        .collect()
}

/// Such as `testcaserun.finished all/a success`.
fn gist(event: &Value) -> String {
    let kind: Vec<_> = event["context"]["type"].as_str().unwrap().split('.').collect();
    let content = &event["subject"]["content"];
    let details = [&content["testSuite"]["id"], &content["testCase"]["id"], &content["outcome"]];
    let details: Vec<_> = details.into_iter().filter_map(Value::as_str).collect();
    format!("{}.{} {}", kind[2], kind[3], details.join(" "))
}

pub fn events_of_mixed_run() -> Vec<Value> {
    let (sink, project) = (sink(), Project::empty());
    project.write_testfile(
        "Testfile",
        r#"
        name: Shop
        test:
          name: all
          sequence:
            - {name: 'größe "5%41"', command: exit 0}
            - {name: off, command: exit 0, if: 'false'}
            - {name: bad, command: exit 3}
            - {name: after, command: exit 0}
        "#,
    );
    let call =
        project.start(&["--cdevents", &sink.url, "-l", "environment=staging", "-l", "by=hunter22"]);
    call.env("TESTFILE_SECRET_KEY", "hunter22").failure().never_says("warning");
    received(&sink)
}

#[test]
fn the_suite_frames_its_tests_events_in_the_order_of_the_run() {
    let events = events_of_mixed_run();

    assert_eq!(
        events.iter().map(gist).collect::<Vec<_>>(),
        [
            "testsuiterun.started Shop",
            "testcaserun.started all/größe \"5%41\"",
            "testcaserun.finished all/größe \"5%41\" success",
            "testcaserun.skipped all/off",
            "testcaserun.started all/bad",
            "testcaserun.finished all/bad failure",
            "testcaserun.skipped all/after",
            "testsuiterun.finished Shop failure",
        ]
    );
    let distinct =
        |pointer| events.iter().filter_map(|event| event.pointer(pointer)).collect::<HashSet<_>>();
    assert_eq!(distinct("/context/id").len(), events.len());
    assert_eq!(distinct("/context/chainId").len(), 1);
    assert_eq!(distinct("/subject/content/environment/id"), [&json!("staging")].into());
    assert_eq!(distinct("/subject/content/testSuiteRun/id"), [&events[0]["subject"]["id"]].into());
    assert!(events[5]["subject"]["content"]["reason"].as_str().unwrap().contains('3'));
    assert_eq!(events[0]["customData"]["labels"]["by"], "***");
}

#[test]
fn events_are_sent_as_the_run_goes() {
    let sink = sink();
    let project = Project::new("test: {name: a, command: 'until test -e go; do sleep 0.05; done'}");
    let running = project.start(&[]).env("TESTFILE_CDEVENTS_URL", &sink.url).spawn();
    let mut events = Vec::new();

    wait_until("the test's start", || {
        events.extend(received(&sink));
        events.len() == 2
    });
    project.write("go", "");

    running.exits(0);
    assert_eq!(gist(&events[1]), "testcaserun.started a");
}

#[test]
fn a_ci_job_has_a_setting_for_the_sink() {
    let (sink, project) = (sink(), Project::new("test: {name: a, command: exit 0}"));

    project.testfile(&["ci"]).env("TESTFILE_CDEVENTS", &sink.url).success();

    assert_eq!(gist(received(&sink).last().unwrap()), "testsuiterun.finished a success");
}

#[test]
fn a_dead_hanging_or_refusing_sink_costs_one_warning_and_never_the_verdict() {
    // Nobody accepts, so a connection is made and then hangs.
    let hanging = TcpListener::bind("127.0.0.1:0").unwrap();
    // Bound, so that no other test gets the port, but not listening.
    let dead = tokio::net::TcpSocket::new_v4().unwrap();
    dead.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let refusing = FakeServer::start(|_| Reply::new(302, "").header("location", "/elsewhere"));
    let hosts =
        [hanging.local_addr(), dead.local_addr()].map(|address| address.unwrap().to_string());

    for host in hosts.iter().map(String::as_str).chain(refusing.url.strip_prefix("http://")) {
        for code in [0, 1] {
            let project = Project::new(&format!("test: {{name: a, command: exit {code}}}"));
            let url = format!("http://user:pa55word@{host}/?token=pa55word");
            let finished = project.start(&["--cdevents", &url]).exits(code).never_says("pa55word");
            assert_eq!(finished.stderr.matches("warning").count(), 1);
            finished.says("4 of 4 CDEvents were not delivered");
        }
    }
    assert!(refusing.take_requests().iter().all(|request| request.path == "/"));
}

#[test]
fn an_address_that_is_none_stops_the_run_before_it_begins() {
    let project = Project::new("test: {name: a, command: exit 0}");

    project.start(&["--cdevents", "bus/pa55word"]).failure().says("http://").never_says("pa55word");

    assert!(project.run_ids().is_empty());
    project.start(&[]).env("TESTFILE_CDEVENTS_URL", "").success();
}
