//! `mcp`, spoken to line by line.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdout, Stdio};

use serde_json::{Value, json};

use super::recorded::legs_and_merge;
use super::{column, record};
use crate::harness::{Project, Running, contract_data};

struct Session {
    server: Running,
    replies: BufReader<ChildStdout>,
}

impl Session {
    fn open(project: &Project) -> Self {
        let mut call = project.testfile(&["mcp"]);
        call.0.stdin(Stdio::piped());
        let mut server = call.spawn();
        let mut session =
            Self { replies: BufReader::new(server.child().stdout.take().unwrap()), server };
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {},
            "clientInfo": {"name": "test", "version": "1"}});
        let reply = &session.ask("initialize", hello)["result"];
        assert_eq!(
            [&reply["protocolVersion"], &reply["serverInfo"]["name"]],
            ["2025-06-18", "testfile"]
        );
        session.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        session
    }

    fn send(&mut self, message: Value) {
        writeln!(self.server.child().stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn reply(&mut self) -> Value {
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        self.reply()
    }

    fn call(&mut self, tool: &str, arguments: Value) -> Value {
        self.ask("tools/call", json!({"name": tool, "arguments": arguments}))["result"].take()
    }

    #[track_caller]
    fn refuses(&mut self, tool: &str, arguments: Value, cause: &str) {
        let result = self.call(tool, arguments);
        assert!(result["isError"] == true && result.to_string().contains(cause), "{result}");
    }
}

/// The JSON in a result's one text item.
#[track_caller]
pub fn content(result: &Value) -> Value {
    assert!(result["isError"] != true && result["content"][1].is_null(), "{result}");
    serde_json::from_str(result["content"][0]["text"].as_str().unwrap()).unwrap()
}

#[test]
fn each_call_sees_the_current_history() {
    let project = Project::empty();
    let mut session = Session::open(&project);
    assert_eq!(content(&session.call("list_runs", json!({})))["total"], 0);
    session.refuses("explain_run", json!({}), "no runs are recorded");

    record(&project, 1, json!({"a": "failed"}), json!({}));
    record(&project, 2, json!({"a": "passed"}), json!({}));
    project.write(".testfile/runs/torn/run.yaml", "[");

    let listed = content(&session.call("list_runs", json!({"status": "failed"})));
    assert_eq!((column(&listed["runs"], "id"), &listed["total"]), ("r01".into(), &json!(2)));
    assert!(listed["unreadable"][0].as_str().unwrap().contains("torn"));
    let diff = content(&session.call("diff_runs", json!({"older": "r01"})));
    assert_eq!([&diff["older"], &diff["newer"], &diff["fixed"][1]], ["r01", "r02", "all/a"]);
}

#[test]
fn tools_are_read_only_and_mistakes_are_named() {
    let project = Project::empty();
    let mut session = Session::open(&project);
    assert_eq!(session.ask("ping", json!({}))["result"], json!({}));
    let tools = session.ask("tools/list", json!({}))["result"]["tools"].take();
    assert_eq!(tools.as_array().unwrap().len(), 8);
    for hints in tools.as_array().unwrap().iter().map(|tool| &tool["annotations"]) {
        assert!(hints["readOnlyHint"] == true && hints["idempotentHint"] == true);
    }
    assert_eq!(tools[3]["inputSchema"]["required"], json!(["test"]));
    assert_eq!(session.ask("tools/call", json!({"name": "run"}))["error"]["code"], -32602);
    session.refuses("repro_test", json!({}), "missing field `test`");
    session.refuses("list_runs", json!({"status": "green"}), "`green` is not a status");
}

#[test]
fn what_was_asked_before_stdin_closed_is_answered() {
    let project = Project::empty();
    project.testfile(&["mcp"]).success();
    let mut session = Session::open(&project);
    let call = json!({"name": "list_flaky"});
    session.send(json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": call}));

    session.server.child().stdin.take();

    assert_eq!(session.reply()["id"], 7);
    session.server.exits(0);
}

#[test]
fn a_long_log_is_given_by_its_end() {
    let project = Project::empty();
    record(&project, 1, json!({"a": {"status": "failed", "log": "log"}}), json!({}));
    let filler = format!("{}\n", "x".repeat(999)).repeat(3000);
    project.write(".testfile/runs/r01/log", filler + "\x1b[31mthe\x1b[0m\nend\n");
    let mut session = Session::open(&project);

    let log = content(&session.call("get_test_log", json!({"test": "all/a", "tail": 2})));

    assert_eq!((&log["text"], &log["lines"]), (&json!("the\nend"), &json!(3002)));
    session.refuses("get_test_log", json!({"test": "all/a"}), "limit of 2 MiB");
}

#[test]
#[ignore = "needs the public test data"]
fn answers_are_those_of_the_typescript_runner() {
    let recorded = std::fs::read_to_string(contract_data().join("recorded/json/mcp-calls.ndjson"));
    let parse = |line| serde_json::from_str::<Value>(line).unwrap()["result"].take();
    let recorded: Vec<_> = recorded.as_ref().unwrap().lines().map(parse).collect();
    let project = legs_and_merge();
    let mut session = Session::open(&project);

    assert_eq!(content(&session.call("list_runs", json!({"limit": 2}))), content(&recorded[0]));
    let log = session.call("get_test_log", json!({"test": "day/scales", "tail": 2}));
    assert_eq!(content(&log), content(&recorded[1]));
    // Here, each platform has a sample of its own, and a merged leg counts once.
    let mut scales = content(&recorded[2])["tests"][1].take();
    (scales["recentResults"], scales["recentFailures"]) = (json!(1), json!(1));
    scales["variants"] = json!({"platform": "macos"});
    let failing = content(&session.call("list_tests", json!({"failingOnly": true})));
    assert_eq!(failing, json!({"tests": [scales]}));
    assert_eq!(session.call("get_run", json!({"run": "zzz"}))["isError"], recorded[3]["isError"]);
}
