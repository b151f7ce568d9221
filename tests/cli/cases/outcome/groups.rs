//! Reports among the artifacts of a group.

use serde_json::{Value, json};

use super::{FAILED, PASSED, create_project};
use crate::harness::Project;

const WRITE_REPORT: &str = "cp report out.xml";

fn create_group(report: &str, leaf: Value) -> Project {
    let project = create_project(report, json!({}));
    let group = json!({"name": "all", "artifacts": ["*.xml"], "sequence": [leaf]});
    project.write_testfile("Testfile", &format!("test: {group}"));
    project
}

#[test]
fn a_failed_case_fails_the_group_and_its_leaves_are_not_cached() {
    let project = create_group(FAILED, json!({"command": WRITE_REPORT, "inputs": ["report"]}));
    for _ in 0..2 {
        project.start(&[]).failure();
        let run = project.last_run();
        assert_eq!(run.error("all"), "exit code 0, but the JUnit report has 1 failed case");
        assert!(run.log("all").contains("failed case: b"));
    }
}

#[test]
fn a_stale_report_and_that_of_a_tolerated_or_retried_leaf_do_not_fail_the_group() {
    let retried = format!("test -e out.xml || {{ {WRITE_REPORT}; exit 1; }}");
    for (report, leaf) in [
        (PASSED, json!({"command": WRITE_REPORT})),
        (FAILED, json!({"command": format!("{WRITE_REPORT}; exit 1"), "continueOnError": true})),
        (FAILED, json!({"command": retried, "retry": 1})),
    ] {
        create_group(report, leaf).write("stale.xml", FAILED).start(&[]).success();
    }
}
