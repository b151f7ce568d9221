use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use super::Server;
use crate::harness::{Project, contract_data, copy_directory};
use crate::results::{answer, record};

#[test]
fn routes_give_records_totals_and_logs() {
    let project = Project::new(
        "
        services:
          oven: {command: echo hot; sleep 60, ready: {log: hot}}
        test:
          name: day
          parallel: [{name: a b, command: echo one}, {name: quiet, command: 'false'}]
        ",
    );
    project.start(&[]).failure();
    let (server, run) = (Server::of(&project), project.last_run());
    let route = format!("/api/runs/{}", &run.id()[..12]);

    let summary = json!({"name": "bakery", "baseDir": project.root, "runs": 1});
    assert_eq!(server.json("/api/summary"), summary);
    assert_eq!(server.json("/api/runs"), answer(&project, "runs"));
    assert_eq!(server.json(&route), run.record);
    assert_eq!(server.json("/api/results")["tests"][2]["fails"], 1);
    assert_eq!(server.body(&format!("{route}/log?test=day%2Fa+b")), "one\n");
    assert!(server.body(&format!("{route}/log?service=oven")).contains("hot\n"));
    let whole = project.testfile(&["inspect", "run", run.id(), "--log"]).success().stdout;
    assert_eq!(server.body(&format!("{route}/log")), whole);
    for rest in ["/log?test=nobody", "/log?service=nobody", "/artifacts/nothing", "x", "/other"] {
        let answer = server.get(&format!("{route}{rest}"));
        assert_eq!(answer.status, 404, "{rest}");
        assert!(serde_json::from_str::<Value>(&answer.body).unwrap()["error"].is_string());
    }
}

#[test]
#[ignore = "needs the public test data"]
fn totals_are_those_of_the_typescript_runner_with_each_leg_counted_once() {
    let (project, recorded) = (Project::empty(), contract_data().join("recorded"));
    for id in ["20270104-175424-0001", "20270104-175427-80b6", "20270104-175424-merged"] {
        copy_directory(&recorded.join("runs").join(id), &project.path(".testfile/runs").join(id));
    }
    let sample = |name: &str| -> Value {
        serde_json::from_slice(&std::fs::read(recorded.join("json").join(name)).unwrap()).unwrap()
    };
    let (server, mut summary) = (Server::of(&project), sample("api-summary.json"));
    summary["baseDir"] = json!(project.root);

    assert_eq!(server.json("/api/summary"), summary);
    let mut expected = sample("api-results.json");
    for test in expected["tests"].as_array_mut().unwrap() {
        for key in ["occurrences", "passes", "fails"] {
            test[key] = json!(test[key].as_u64().unwrap() / 2);
        }
    }
    assert_eq!(server.json("/api/results"), expected);
    server.page("/runs/20270104-175424-merged/legs").says("platform=macos").says("day/scales");
    server.page("/runs/20270104-175427-80b6/timeline").says("day/bake/bake (loaf=rye)");
}

#[test]
fn only_loopback_names_are_answered_and_nothing_is_written() {
    let project = Project::empty();
    let server = Server::of(&project);
    for path in ["/", "/api/events", "/assets/page.js"] {
        for host in ["shop.example", "localhost.shop.example", "127.0.0.1.example:7357", ""] {
            assert_eq!(server.ask("GET", path, host).status, 403, "{host}");
        }
    }
    for host in ["LocalHost:9", "[::1]:7357", "127.0.0.1"] {
        assert!(server.ask("GET", "/", host).head.contains("policy: default-src 'none'"));
        assert_eq!(server.ask("GET", "/", host).status, 200);
    }
    assert_eq!(server.ask("DELETE", "/api/runs/r01", "localhost").status, 405);
}

#[test]
fn no_path_leaves_the_run_and_no_file_is_active() {
    let project = Project::empty();
    let leaves = json!({"up": {"status": "failed", "log": "../../../secret.txt"},
        "link": {"status": "failed", "log": "out/secret.txt", "artifacts": ["link.png"]}});
    record(&project, 1, leaves, json!({}));
    project.write("secret.txt", "hunter2");
    #[cfg(unix)]
    project.sh("cd .testfile/runs/r01; ln -s ../../.. out; ln -s ../../../secret.txt link.png");
    let server = Server::of(&project);

    for file in
        ["../../../secret.txt", "%2e%2e/r01/run.yaml", "./run.yaml", "a//b", "a%2Fb", "a%5Cb", ""]
    {
        assert_eq!(server.get(&format!("/api/runs/r01/artifacts/{file}")).status, 400, "{file}");
    }
    for id in ["..", "..%2F..", "%00"] {
        assert_eq!(server.get(&format!("/api/runs/{id}/artifacts/secret.txt")).status, 400, "{id}");
    }
    for path in [
        "/api/runs/r01/artifacts/out/secret.txt",
        "/api/runs/r01/artifacts/link.png",
        "/api/runs/r01/log?test=all/up",
        "/api/runs/r01/log?test=all/link",
        "/runs/r01/piece?file=../../../secret.txt",
        "/runs/r01/find?file=out/secret.txt&find=hunter",
    ] {
        assert_eq!(server.get(path).status, 404, "{path}");
    }
    server.page("/runs/r01").never_says("hunter2");
    let report = project.testfile(&["report", "-o", "-"]).success();
    report.never_says("hunter2").never_says("data:image/png");

    let binary = "application/octet-stream";
    for (name, kind) in
        [("a.html", binary), ("a.svg", binary), ("a.js", binary), ("a.PNG", "image/png")]
    {
        project.write(&format!(".testfile/runs/r01/{name}"), "<script>");
        let head = server.get(&format!("/api/runs/r01/artifacts/{name}")).head;
        assert!(
            head.contains(kind) && head.contains("nosniff") && head.contains("sandbox"),
            "{head}"
        );
    }
}

#[test]
fn a_new_or_edited_run_is_announced() {
    let project = Project::empty();
    let server = Server::of(&project);
    let lines = BufReader::new(server.send("GET", "/api/events", "localhost")).lines();
    let mut events = lines.map(Result::unwrap).filter(|line| line.starts_with("data:"));
    assert_eq!(events.next().unwrap(), "data: connected");

    for status in ["passed", "skipped"] {
        record(&project, 1, json!({"a": status}), json!({}));
        assert_eq!(events.next().unwrap(), "data: runs-changed");
        assert_eq!(server.json("/api/runs/r01")["tests"][1]["status"], status);
    }
}

#[test]
fn a_taken_port_is_named() {
    let project = Project::empty();
    let server = Server::of(&project);
    let port = server.address.split_once(':').unwrap().1;
    project.testfile(&["serve", "--port", port]).failure().says(port).says("--port 0");
}

#[cfg(unix)]
#[test]
fn a_signal_ends_the_server_while_a_page_listens() {
    let project = Project::empty();
    let mut server = Server::of(&project);
    let mut listener = BufReader::new(server.send("GET", "/api/events", "localhost"));
    listener.read_line(&mut String::new()).unwrap();
    server.process.signal("SIGTERM");
    server.process.exits(0);
}
