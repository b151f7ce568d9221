//! `mcp` with the official client, in the script that `TESTFILE_LAB_MCP_CLIENT` names.

use serde_json::{Value, json};

use super::mcp::content;
use super::{answer, column, reporting, run_with_cases};
use crate::harness::BINARY;

#[test]
#[ignore = "needs the npm client"]
fn both_generations_of_the_client_call_every_tool() {
    let project = reporting();
    let ids: Vec<_> =
        (0..10).map(|round| run_with_cases(&project, ["a", "a!"][round % 2])).collect();
    let (first, last) = (&ids[0], &ids[9]);
    let calls = json!([
        {"name": "list_runs", "arguments": {"status": ["failed"], "limit": 1}},
        {"name": "get_run", "arguments": {"run": first}},
        {"name": "explain_run", "arguments": {}},
        {"name": "repro_test", "arguments": {"test": "unit"}},
        {"name": "get_test_log", "arguments": {"test": "unit", "tail": 1}},
        {"name": "diff_runs", "arguments": {"older": first}},
        {"name": "list_tests", "arguments": {"failingOnly": true}},
        {"name": "list_flaky", "arguments": {}},
    ]);
    let script = std::env::var("TESTFILE_LAB_MCP_CLIENT").expect("TESTFILE_LAB_MCP_CLIENT");
    for generation in ["1", "2"] {
        let node = project.program("node").args(&[&script, generation, BINARY, &calls.to_string()]);

        let seen = node.success().json();

        assert_eq!(seen["name"], "testfile");
        assert_eq!(column(&seen["tools"], "name"), column(&calls, "name"));
        let results: Vec<Value> = seen["results"].as_array().unwrap().iter().map(content).collect();
        assert_eq!(
            (&results[0]["matched"], column(&results[0]["runs"], "id")),
            (&json!(5), last.clone())
        );
        assert_eq!(results[1], project.run(first).record);
        assert_eq!(results[2], answer(&project, "explain"));
        assert_eq!(results[3], answer(&project, &format!("repro {last} unit")));
        assert_eq!(results[4]["text"], "# exit code 1");
        assert_eq!([&results[5]["newer"], &results[5]["newlyFailed"][0]], [last, "unit"]);
        assert_eq!(column(&results[6]["tests"], "verdict"), "flaky");
        assert_eq!(results[7], answer(&project, "runs --flaky"));
    }
}
