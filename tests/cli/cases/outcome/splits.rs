//! Emptiness is judged over all files of a `split`.

use serde_json::{Value, json};

use super::{EMPTY, FAILED, PASSED, SKIPPED};
use crate::harness::{Project, Run};
use crate::merge::{leg, merge};

/// `t/unit` splits files that are their own reports; `keys` replace its own. `t/next` follows it.
fn create_split_project(reports: &[&str], keys: Value) -> Project {
    let command = r#"mkdir "$TESTFILE_JUNIT"; cp ${{ split.files }} "$TESTFILE_JUNIT""#;
    let mut test = json!({"name": "unit", "split": "in/*.xml", "command": command});
    test.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    let root = json!({"name": "t", "sequence": [test, {"name": "next", "command": "true"}]});
    let project = Project::new(&format!("test: {root}"));
    for (index, report) in reports.iter().enumerate() {
        project.write(&format!("in/{index}.xml"), report);
    }
    project
}

fn split_in_parts() -> Value {
    json!({"split": {"files": "in/*.xml", "parts": 2}})
}

/// Runs two shards, which pass, and merges them.
fn merge_two_shards(project: &Project, exit_code: i32) -> Run {
    let ids = ["1/2", "2/2"].map(|shard| leg(project, &["--shard", shard], 0));
    merge(project, &ids, exit_code).1
}

fn list_statuses<'a>(run: &'a Run, path: &str) -> Vec<&'a str> {
    let entries = run.tests().iter().filter(|entry| entry["path"] == path);
    entries.map(|entry| entry["status"].as_str().unwrap()).collect()
}

#[test]
fn parts_are_judged_together() {
    for (reports, exit_code, expected) in [
        ([EMPTY, PASSED], 0, ["passed", "passed"]),
        ([SKIPPED, PASSED], 0, ["passed", "passed"]),
        ([EMPTY, SKIPPED], 0, ["skipped", "passed"]),
        ([EMPTY, EMPTY], 1, ["failed", "skipped"]),
    ] {
        let project = create_split_project(&reports, split_in_parts());
        project.start(&[]).exits(exit_code);
        let run = project.last_run();
        assert_eq!(["t/unit", "t/next"].map(|path| list_statuses(&run, path)[0]), expected);
        assert_eq!(run.error("t/unit").contains("has no case"), exit_code == 1);
    }
}

#[test]
fn a_process_with_all_files_is_judged_at_once() {
    let project = create_split_project(&[EMPTY, EMPTY], json!({}));
    project.start(&[]).failure().says("has no case");
    project.start(&["--shard", "1/1"]).failure().says("has no case");
}

#[test]
fn a_part_without_its_report_fails() {
    let mut keys = split_in_parts();
    keys["command"] =
        json!(r#"test ${{ split.files }} = in/0.xml || cp in/1.xml "$TESTFILE_JUNIT""#);
    create_split_project(&[PASSED, PASSED], keys).start(&[]).failure().says("report is missing");
}

#[test]
fn a_failed_case_among_the_artifacts_of_parts_fails_their_group() {
    let mut keys = split_in_parts();
    keys["command"] = json!("cp ${{ split.files }} .");
    keys["artifacts"] = json!(["*.xml"]);
    create_split_project(&[PASSED, EMPTY], keys.clone()).start(&[]).success();
    create_split_project(&[PASSED, FAILED], keys).start(&[]).failure().says("1 failed case");
}

#[test]
fn a_merge_fails_if_no_shard_has_a_case() {
    for keys in [json!({}), split_in_parts()] {
        let run = merge_two_shards(&create_split_project(&[EMPTY; 4], keys), 1);
        assert_eq!(run.record["status"], "failed");
        assert_eq!(list_statuses(&run, "t"), ["failed"]);
        assert!(list_statuses(&run, "t/unit").iter().all(|status| *status == "failed"));
        assert_eq!(list_statuses(&run, "t/next"), ["passed"]);
        let mut shares = run.tests().iter().filter(|entry| entry.get("split").is_some());
        assert!(shares.all(|entry| entry["error"].as_str().unwrap().contains("no shard's JUnit")));
    }
}

#[test]
fn a_merge_passes_if_a_shard_has_a_case_or_emptiness_is_allowed_or_tolerated() {
    for (reports, keys, expected) in [
        ([EMPTY, PASSED], json!({}), ["skipped", "passed"]),
        ([EMPTY, SKIPPED], json!({}), ["skipped", "skipped"]),
        ([EMPTY, EMPTY], json!({"allowEmpty": true}), ["passed", "passed"]),
        ([EMPTY, EMPTY], json!({"continueOnError": true}), ["failed", "failed"]),
    ] {
        let run = merge_two_shards(&create_split_project(&reports, keys), 0);
        assert_eq!(list_statuses(&run, "t/unit"), expected);
        assert_eq!(list_statuses(&run, "t"), ["passed"]);
        assert_eq!(run.test("t/unit")["tolerated"] == true, expected[0] == "failed");
    }
}

#[test]
fn a_merge_judges_each_variant_separately() {
    let project = create_split_project(&[EMPTY, EMPTY], json!({}));
    let run_shards = |variant| {
        ["1/2", "2/2"].map(|shard| leg(&project, &["--shard", shard, "--variant", variant], 0))
    };
    let empty = run_shards("os=a");
    project.write("in/1.xml", PASSED);
    let (_, run) = merge(&project, &[empty, run_shards("os=b")].concat(), 1);

    for entry in run.tests().iter().filter(|entry| entry["path"] != "t/next") {
        assert_eq!(entry["status"] == "failed", entry["variants"]["os"] == "a", "{entry}");
    }
}

#[test]
fn a_run_that_failed_narrows_to_files_without_a_case_does_not_fail() {
    for keys in [json!({}), split_in_parts()] {
        let report = |index: usize, child: &str| {
            format!(
                "<testsuite><testcase name='a' file='in/{index}.xml'>{child}</testcase></testsuite>"
            )
        };
        let project = create_split_project(&[&report(0, ""), &report(1, "<failure/>")], keys);
        project.start(&[]).failure();
        // `t/next` would bring the whole split, as its prerequisite.
        project.write("in/1.xml", EMPTY).start(&["--failed", "-n", "unit"]).success();
        assert_eq!(list_statuses(&project.last_run(), "t/unit"), ["skipped"]);
    }
}
