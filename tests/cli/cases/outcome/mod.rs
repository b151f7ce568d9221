//! The outcome of a test, from its exit status and its JUnit report.

mod conditions;
mod dialects;
mod groups;
mod splits;
mod warnings;

use serde_json::{Value, json};

use crate::cases::{cases_of, counts};
use crate::harness::Project;

const COPY_REPORT: &str = r#"cp report "$TESTFILE_JUNIT""#;
const PASSED: &str = "<testsuite><testcase name='a'/></testsuite>";
const FAILED: &str =
    "<testsuite><testcase name='a'/><testcase name='b'><failure/></testcase></testsuite>";
const SKIPPED: &str = "<testsuite>
    <testcase name='a'><skipped message='DATABASE_HOST is not set'/></testcase>
    <testcase name='b'><skipped message='DATABASE_HOST is not set'/></testcase>
    <testcase name='c'><skipped message='slow'/></testcase></testsuite>";
const EMPTY: &str = "<testsuites><!-- tests 0 --></testsuites>";

/// A leaf `unit` that copies `report` to `TESTFILE_JUNIT`; `keys` replace its own.
fn create_project(report: &str, keys: Value) -> Project {
    let mut test = json!({"name": "unit", "command": COPY_REPORT});
    test.as_object_mut().unwrap().extend(keys.as_object().unwrap().clone());
    let project = Project::new(&format!("test: {test}"));
    project.write("report", report);
    project
}

#[test]
fn a_failed_case_fails_a_command_that_hides_its_exit_status_and_is_not_cached() {
    for command in
        [format!("({COPY_REPORT}; exit 1) | tee log"), format!("{COPY_REPORT}; false\necho done")]
    {
        let keys = json!({"command": command, "inputs": ["report"], "allowEmpty": true});
        let project = create_project(FAILED, keys);
        for _ in 0..2 {
            project.start(&[]).failure().says("cases: 1 passed, 1 failed");
        }
        let run = project.last_run();
        assert_eq!(run.error("unit"), "exit code 0, but the JUnit report has 1 failed case");
        assert_eq!(run.test("unit").get("cached"), None);
    }
}

#[test]
fn a_failed_exit_status_is_not_overruled_by_the_report() {
    for report in [PASSED, SKIPPED, EMPTY] {
        let keys = json!({"command": format!("{COPY_REPORT}; exit 3"), "allowEmpty": true});
        let project = create_project(report, keys);
        project.start(&[]).failure();
        assert_eq!(project.last_run().error("unit"), "exit code 3");
    }
}

#[test]
fn an_empty_or_missing_report_fails_unless_allow_empty_is_set() {
    for (command, cause) in
        [(COPY_REPORT, "has no case"), (r#"mkdir "$TESTFILE_JUNIT""#, "report is missing")]
    {
        let project = create_project(EMPTY, json!({"command": command}));
        project.start(&[]).failure().says(cause).says("`allowEmpty: true`");
        project.start(&["-c", "test.allowEmpty=true"]).success().says("1 passed");
    }
    create_project("<testsuite>", json!({"allowEmpty": true})).start(&[]).failure();
    Project::new("test: {allowEmpty: true, sequence: [{command: 'true'}]}")
        .start(&[])
        .failure()
        .says("works only beside `command` or `script`");
}

#[test]
fn a_report_is_expected_only_from_a_leaf_that_names_the_variable() {
    let leaves = [
        (json!({"command": ": ${TESTFILE_JUNIT}"}), "failed"),
        (json!({"command": ": ${{ env.TESTFILE_JUNIT }}"}), "failed"),
        (json!({"command": ": %testfile_junit%"}), "failed"),
        (json!({"command": ": '$Env:Testfile_JUnit'"}), "failed"),
        (json!({"script": "true\n: $TESTFILE_JUNIT"}), "failed"),
        (json!({"command": "true", "env": {"OUTPUT": "${{ env.TESTFILE_JUNIT }}"}}), "failed"),
        (json!({"script": "true\n  # later: $TESTFILE_JUNIT"}), "passed"),
        (json!({"command": ": $MY_TESTFILE_JUNIT $TESTFILE_JUNIT_2 testfile_junit.xml"}), "passed"),
    ];
    let tests: Vec<_> = leaves.iter().map(|(leaf, _)| leaf).collect();
    let root = json!({"env": {"OPTIONS": "--junitxml=$TESTFILE_JUNIT"}, "parallel": tests});
    let project = Project::new(&format!("test: {root}"));
    project.start(&[]).failure();

    for ((leaf, expected), entry) in leaves.iter().zip(&project.last_run().tests()[1..]) {
        assert_eq!(entry["status"], *expected, "{leaf}");
    }
}

#[test]
fn an_attempt_that_its_report_fails_is_retried() {
    let command = format!("{COPY_REPORT}; cp next report");
    let project = create_project(FAILED, json!({"command": command, "retry": 2}));
    project.write("next", FAILED.replace("<failure/>", ""));
    project.start(&[]).success();

    let run = project.last_run();
    assert_eq!(run.test("unit")["attempts"], 2);
    assert!(run.log("unit").contains("has 1 failed case; attempt 2 of 3 follows"));
    assert_eq!(cases_of(&run, "unit")[0], json!({"name": "b", "status": "passed", "flaky": true}));
}

#[test]
fn a_retry_that_writes_no_report_does_not_clear_a_failed_case() {
    let command = "test -e out.xml || cp report out.xml";
    let keys = json!({"command": command, "artifacts": ["*.xml"], "retry": 1});
    create_project(FAILED, keys).start(&[]).failure().says("report is missing");
}

#[test]
fn a_report_among_the_artifacts_counts() {
    let keys = json!({"command": "cp report out.xml", "artifacts": ["*.xml"]});
    for (report, cause) in [
        (FAILED, "1 failed case"),
        (EMPTY, "has no case"),
        (&FAILED[..31], "out.xml is unreadable"),
    ] {
        create_project(report, keys.clone()).start(&[]).failure().says(cause);
    }
}

#[test]
fn beside_the_own_report_an_artifact_adds_only_other_failed_cases() {
    let keys =
        json!({"command": format!("{COPY_REPORT}; cp other out.xml"), "artifacts": ["*.xml"]});
    for (own, other, exit_code, expected) in [
        (PASSED, PASSED, 0, [1, 0, 0]),
        (FAILED, FAILED, 1, [1, 1, 0]),
        (PASSED, FAILED, 1, [1, 1, 0]),
        (EMPTY, PASSED, 1, [1, 0, 0]),
    ] {
        let project = create_project(own, keys.clone());
        project.write("other", other).start(&[]).exits(exit_code);
        assert_eq!(counts(&project.last_run(), "unit"), expected);
    }
}

#[test]
fn teardown_may_write_read_or_delete_the_report() {
    let writes = json!({"command": "true", "teardown": {"command": COPY_REPORT}});
    create_project(FAILED, writes).start(&[]).failure().says("1 failed case");

    let moves = json!({"teardown": {"command": r#"mv "$TESTFILE_JUNIT" moved"#}});
    let project = create_project(PASSED, moves);
    project.start(&[]).success().says("cases: 1 passed");
    assert_eq!(project.read("moved"), PASSED);
}

#[test]
fn a_leaf_whose_cases_are_all_skipped_is_skipped_with_their_reasons_and_is_not_cached() {
    let project = create_project(SKIPPED, json!({"inputs": ["report"], "artifacts": ["report"]}));
    let reason = "no case ran (3 skipped): DATABASE_HOST is not set, slow";
    project.start(&[]).success().says(reason).says("PASSED  1 skipped").never_says("forwardEnv");
    let output = project.start(&[]).env("DATABASE_HOST", "db.example").success();
    output.says("not forwarded: DATABASE_HOST").never_says("db.example");

    let run = project.last_run();
    let entry = run.test("unit");
    assert_eq!(run.statuses(), "unit=skipped");
    assert!(entry["reason"].as_str().unwrap().contains(reason));
    assert_eq!((entry.get("cached"), entry.get("blocked")), (None, None));
    assert_eq!(run.file(&entry["artifacts"][0]), SKIPPED);

    project.start(&["-c", "test.teardown={command: 'false'}"]).failure().says("teardown failed");
}

#[test]
fn the_dependents_of_a_leaf_whose_cases_are_all_skipped_run() {
    let skipped = json!({"name": "s", "command": COPY_REPORT});
    let root = json!({"name": "t", "parallel": [
        skipped,
        {"name": "group", "sequence": [skipped, {"name": "off", "if": "no", "command": "false"}]},
        {"name": "dependent", "needs": ["s", "group"], "command": "true"},
        {"name": "steps", "sequence": [skipped, {"name": "next", "command": "true"}]},
    ]});
    let project = Project::new(&format!("test: {root}"));
    project.write("report", SKIPPED).start(&[]).success().says("PASSED  2 passed, 4 skipped");
    assert_eq!(
        project.last_run().statuses(),
        "t=passed t/s=skipped t/group=skipped t/group/s=skipped t/group/off=skipped \
         t/dependent=passed t/steps=passed t/steps/s=skipped t/steps/next=passed"
    );
}

#[test]
fn fail_fast_fires_below_a_root_with_continue_on_error() {
    let project = Project::new(
        "test: {name: t, continueOnError: true, maxParallel: 1, parallel: [
            {name: a, command: 'false'}, {name: b, command: 'true'}]}",
    );
    project.start(&["--fail-fast"]).failure();
    assert_eq!(project.last_run().statuses(), "t=failed t/a=failed t/b=skipped");
}
