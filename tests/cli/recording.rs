//! The run folder and the history.

use serde_json::json;

use crate::harness::Project;
use crate::running::run;

#[test]
fn the_record_has_its_keys_in_order() {
    let project = Project::new("test: {name: t, command: exit 3}");
    let flags = ["--variant", " os = a ", "--variant", "os=no", "-l", "pr=7", "-l", "empty="];
    project.start(&flags).env("GITLAB_USER_LOGIN", "ada").failure();

    let run = project.last_run();
    let keys: Vec<_> = run.record.as_object().unwrap().keys().map(String::as_str).collect();
    assert_eq!(
        keys.join(" "),
        "id startedAt durationMs status exitCode cancelled machine variants labels tested env ports selected suite tests junit"
    );
    assert_eq!(
        [&run.record["machine"], &run.record["variants"], &run.record["labels"]],
        [&json!("ada"), &json!({"os": "no"}), &json!({"pr": "7", "empty": ""})]
    );
    assert_eq!((run.error("t"), run.log("t").as_str()), ("exit code 3", "# exit code 3\n"));
    assert_eq!(run.record["startedAt"].as_str().unwrap().len(), "2027-03-09T08:15:02.040Z".len());
    assert!(run.file(&json!("run.yaml")).starts_with("# yaml-language-server: $schema="));
    assert_eq!(
        project.sh(&format!("ls .testfile/runs/{}", run.id())),
        "junit.xml\nrun.yaml\ntests\n"
    );
    assert_eq!(project.read(".testfile/.gitignore"), "*\n");
}

#[test]
fn a_log_is_whole_and_valid_utf8() {
    let (_project, run) = run(
        r#"test: {name: t, command: 'printf "a\r\nb\rc\033[31m\377\n"; seq 200000 | tr -d "\n"; printf é'}"#,
        0,
    );
    let digits: String = (1..=200_000).map(|n| n.to_string()).collect();
    assert!(run.log("t") == format!("a\nb\rc\x1b[31m\u{fffd}\n{digits}é\n"));
}

#[cfg(target_os = "linux")]
#[test]
fn stored_names_are_valid_everywhere_and_distinct() {
    let long = "x".repeat(250);
    let (_project, run) = run(
        &format!(
            "test: {{name: 'CON: ../é', artifacts: ['o/**'], command: 'mkdir o; cd o; mkdir D d; touch 12:30.log 12_30.log CON.txt A a D/f d/f end. {long}.log'}}"
        ),
        0,
    );
    let names = [
        "12_30.log",
        "12_30-2.log",
        "A",
        "_CON.txt",
        "D/f",
        "a-2",
        "d-2/f",
        "end_",
        &format!("{}.log", &long[..120]),
    ];
    let mut expected = names.map(|name| format!("artifacts/con-0/o/{name}")).to_vec();
    let mut stored: Vec<String> =
        serde_json::from_value(run.test("CON: ../é")["artifacts"].clone()).unwrap();
    expected.sort();
    stored.sort();
    assert_eq!(stored, expected);
}

#[test]
fn junit_is_strict_xml_whatever_tests_print() {
    let (_project, run) = run(
        r#"
        name: "a <&> \"b\""
        test:
          name: all
          parallel:
            - {name: "odd\x01<", command: 'printf "\033[31mred\033[0m \001\357\277\277]]>"; false'}
            - {name: long, command: seq 100000; false, continueOnError: true}
            - {name: g, sequence: [{name: off, if: 'no', command: true}, {name: ok, command: true}]}
        "#,
        1,
    );
    let text = run.file(&run.record["junit"]);
    let xml = roxmltree::Document::parse(&text).unwrap();
    let attributes = |node: roxmltree::Node, names: &[&str]| {
        names.iter().map(|name| node.attribute(*name).unwrap()).collect::<Vec<_>>().join("|")
    };
    assert_eq!(
        attributes(xml.root_element(), &["name", "tests", "failures", "skipped"]),
        "a <&> \"b\"|4|2|1"
    );
    let cases: Vec<_> = xml.descendants().filter(|node| node.has_tag_name("testcase")).collect();
    assert_eq!(
        cases.iter().map(|case| attributes(*case, &["classname", "name"])).collect::<Vec<_>>(),
        ["all|odd<", "all|long", "all/g|off", "all/g|ok"]
    );
    let failure = |index: usize| cases[index].first_element_child().unwrap().text().unwrap();
    assert_eq!(failure(0), "red ]]>\n# exit code 1\n");
    assert!(
        failure(1).starts_with("1\n2\n")
            && failure(1).contains("bytes are left out")
            && failure(1).contains("\n100000\n")
            && failure(1).len() < 100_000
    );
}

#[test]
fn a_junit_failure_without_a_log_gives_its_cause() {
    let project = Project::new("envFile: gone.env\ntest: {name: t, command: true}");
    assert!(
        project
            .start(&["--reporter", "junit"])
            .failure()
            .stdout
            .contains("<failure message=\"failed\">cannot read the env file")
    );
}

#[test]
fn only_our_own_plain_old_runs_are_deleted() {
    let project = Project::new(
        "test: {name: t, command: 'echo hi; touch up$HOLD; while test -e \"hold$HOLD\"; do sleep 0.01; done'}",
    );
    let start = |flags: &[&str]| project.start(flags).env("TESTFILE_KEEP_RUNS", "2");
    let record = |flags: &[&str]| {
        start(flags).args(&["--reporter", "json"]).success().json()["id"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    project.write("hold1", "");
    let going = start(&[]).env("TESTFILE_ENV_HOLD", "1").spawn();
    project.wait_for("up1");
    let mut kept = project.run_ids();
    let annotated = record(&[]);
    project.sh(&format!("cd .testfile/runs; cp -R {annotated} 20200101-000000-copy; echo 'analysis: {{text: mine}}' >> {annotated}/run.yaml"));
    kept.extend([annotated, "20200101-000000-copy".to_owned(), record(&["--variant", "os=a"])]);
    for _ in 0..3 {
        record(&[]);
    }
    kept.extend([record(&[]), record(&[])]);

    kept.sort();
    assert_eq!(project.run_ids(), kept);
    assert_eq!(project.sh("ls .testfile/trash"), "");
    project.sh("rm hold1");
    going.exits(0);
    start(&[]).env("TESTFILE_KEEP_RUNS", "few").failure().says("TESTFILE_KEEP_RUNS");
}

#[test]
fn what_a_short_run_leaves_of_a_large_one_goes_with_the_next_runs() {
    let project = Project::new(&format!(
        "test: {{name: t, matrix: {{n: {:?}}}, command: echo hi}}",
        (0..40).collect::<Vec<_>>()
    ));
    project.start(&[]).success();
    for _ in 0..8 {
        project.start(&["-m", "n:1"]).env("TESTFILE_KEEP_RUNS", "1").success();
        assert_eq!(project.run_ids().len(), 1);
    }
    assert_eq!(project.sh("ls .testfile/trash"), "");
}

#[test]
fn unreadable_runs_are_named_and_passed_over() {
    let project = Project::new("test: {name: t, command: true}");
    project.testfile(&["runs"]).failure().says("no runs are recorded");
    project.start(&[]).success();
    project
        .write(".testfile/runs/broken/run.yaml", "startedAt: 2999-01-01T00:00:00.000Z\ntests: [");
    project.write(".testfile/runs/unfinished/tests/a.log", "");
    project.write(
        ".testfile/runs/no-id/run.yaml",
        "startedAt: 2020-01-01T00:00:00.000Z\nstatus: passed\ntests: []\nfuture: {a: 1}",
    );

    let listed = project.testfile(&["runs", "--json"]).success().says("broken").json();

    assert_eq!(listed["runs"].as_array().unwrap().len(), 2);
    assert_eq!(
        (&listed["runs"][1]["id"], &listed["runs"][1]["future"]),
        (&json!("no-id"), &json!({"a": 1}))
    );
    project.start(&["--failed"]).success().says("none of these tests is failing");
}
