//! Cases from the JUnit reports that tests write.

mod outcome;

use serde_json::{Value, json};

use crate::harness::{Project, Run};

const REPORT: &str = r#"<?xml version="1.0"?>
<testsuites tests="99"><testsuite><testsuite>
  <testcase classname="till" name="adds" time="0.25"><system-out>noise</system-out></testcase>
  <testcase classname="till" name="rounds"><failure message="1 &lt; 2&#10;more">#x1B[31mdef rounds():#x1B[0m
/usr/lib/site-packages/a.py:7: in call
tests/till.py:12: AssertionError</failure><system-out>noise</system-out></testcase>
  <testcase classname="till" name="later"><skipped message="not today"/></testcase>
  <testcase classname="till" name="wobbles"><flakyFailure><stackTrace>once</stackTrace></flakyFailure></testcase>
</testsuite></testsuite></testsuites>"#;

pub fn cases_of(run: &Run, path: &str) -> Vec<Value> {
    let lines = run.file(&run.test(path)["cases"]["file"]);
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn counts(run: &Run, path: &str) -> [u64; 3] {
    ["passed", "failed", "skipped"].map(|key| run.test(path)["cases"][key].as_u64().unwrap_or(0))
}

fn reporting(report: impl AsRef<[u8]>, rest: &str) -> Project {
    let project = Project::new(&format!(
        "test:\n  name: unit\n  command: cp report \"$TESTFILE_JUNIT\"{rest}"
    ));
    project.write("report", report).write("tests/till.py", "");
    project
}

#[test]
fn a_report_becomes_cases_in_the_record_the_console_and_our_junit() {
    let project = reporting(REPORT, "; exit 1");

    project.start(&[]).failure().says("✗ till::rounds  tests/till.py:12\n      1 < 2\n");

    let run = project.last_run();
    assert_eq!(counts(&run, "unit"), [2, 1, 1]);
    assert_eq!(
        json!(cases_of(&run, "unit")),
        json!([
            {"name": "rounds", "class": "till", "status": "failed", "message": "1 < 2",
             "details": "def rounds():\n/usr/lib/site-packages/a.py:7: in call\ntests/till.py:12: AssertionError",
             "file": "tests/till.py", "line": 12},
            {"name": "wobbles", "class": "till", "status": "passed", "flaky": true},
            {"name": "adds", "class": "till", "status": "passed", "durationMs": 250},
            {"name": "later", "class": "till", "status": "skipped", "message": "not today"},
        ])
    );
    let junit = run.file(&run.record["junit"]);
    let xml = roxmltree::Document::parse(&junit).unwrap();
    let cases = xml.descendants().filter(|node| node.has_tag_name("testcase"));
    let names: Vec<_> = cases.map(|case| case.attribute("name").unwrap()).collect();
    assert_eq!(names, ["unit", "till::rounds", "till::wobbles", "till::adds", "till::later"]);
    let totals = ["tests", "failures", "skipped"].map(|key| xml.root_element().attribute(key));
    assert_eq!(totals, [Some("5"), Some("2"), Some("1")]);
    assert_eq!(project.sh("ls .testfile/junit"), "");
}

#[test]
fn a_merge_keeps_the_cases_of_each_leg() {
    let project = reporting(REPORT, "");
    project.start(&["--variant", "os=a"]).failure();
    project.start(&["--variant", "os=b"]).failure();
    project.testfile(&["merge"]).args(&project.run_ids()).failure();

    let merged = project.run(project.run_ids().iter().find(|id| id.ends_with("merged")).unwrap());
    assert_eq!(cases_of(&merged, "unit").len(), 4);
    assert!(
        merged
            .file(&merged.record["junit"])
            .contains(r#"name="till::adds" classname="unit (os=b)""#)
    );
}

#[test]
fn a_report_is_read_however_it_is_saved() {
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let marked = format!("\u{feff}{}", REPORT.replace('\n', "\r\n"));
    let read = |report: Vec<u8>| {
        let project = reporting(report, "");
        project.start(&[]).failure();
        cases_of(&project.last_run(), "unit")
    };
    let expected = read(REPORT.into());
    assert_eq!(read(utf16(&marked)), expected);
    assert_eq!(read(marked.into()), expected);
    assert_eq!(read(REPORT.replace('\n', "\r").into()), expected);
}

#[test]
fn an_unreadable_report_fails_the_test_and_is_named() {
    let cut = &REPORT[..REPORT.find("<testcase classname=\"till\" name=\"later").unwrap()];
    for (report, cause) in
        [(cut, "it is cut off"), ("", "it holds no XML"), ("<html/>", "its root is neither")]
    {
        let project = reporting(report, "");
        project.start(&[]).failure().says(&format!("$TESTFILE_JUNIT is unreadable: {cause}"));
        assert_eq!(project.last_run().test("unit").get("cases"), None);
    }
}

#[test]
fn a_directory_of_reports_is_read_through_a_variable_of_the_tool() {
    let project = Project::new(
        r#"
        test:
          name: unit
          env: { OUT: "${{ env.TESTFILE_JUNIT }}" }
          script: |
            mkdir -p "$OUT/deep"
            echo '<testsuite><testcase name="a"/></testsuite>' > "$OUT/TEST-a.xml"
            echo '<testsuite><testcase name="b"/></testsuite>' > "$OUT/deep/TEST-b.XML"
            echo '<testsuite><testcase name="c"/>' > "$OUT/TEST-c.xml"
            echo words > "$OUT/a.txt"
        "#,
    );
    project.start(&[]).failure().says("TEST-c.xml is unreadable");
    assert_eq!(counts(&project.last_run(), "unit"), [2, 0, 0]);
    assert_eq!(project.last_run().test("unit")["cases"]["incomplete"], true);
}

#[test]
fn only_artifacts_that_this_attempt_wrote_count() {
    let project = Project::new(
        r#"
        test:
          name: unit
          artifacts: [out/*]
          script: |
            echo '<testsuite><testcase name="fresh"/></testsuite>' > out/new.xml
            echo '<coverage/>' > out/coverage.xml
            echo '<feed><truncated' > out/feed.xml
            echo '</not xml>' > out/text.xml
            : > out/empty.xml
        "#,
    );
    project.write("out/stale.xml", REPORT);
    project.start(&[]).success().never_says("unreadable");
    assert_eq!(
        cases_of(&project.last_run(), "unit"),
        [json!({"name": "fresh", "status": "passed"})]
    );
}

#[test]
fn a_retry_starts_without_the_earlier_report_and_marks_what_it_mended() {
    let project = Project::new(
        r#"
        test:
          name: unit
          retry: 1
          script: |
            test ! -e "$TESTFILE_JUNIT"
            if mkdir tried; then cause='<failure/>'; fi
            echo "<testsuite><testcase name='a'>$cause</testcase><testcase name='b'/></testsuite>" > "$TESTFILE_JUNIT"
            test -z "$cause"
        "#,
    );
    project.start(&[]).success();
    assert_eq!(
        cases_of(&project.last_run(), "unit"),
        [
            json!({"name": "a", "status": "passed", "flaky": true}),
            json!({"name": "b", "status": "passed"})
        ]
    );
}

#[test]
fn a_cache_hit_has_the_cases_of_its_pass() {
    let report = REPORT.replace("failure", "skipped");
    let project =
        reporting(report, "\n  inputs: [report]\n  env: { OUT: '${{ env.TESTFILE_JUNIT }}' }");
    project.start(&[]).success();
    let first = cases_of(&project.last_run(), "unit");

    project.start(&["--dry-run"]).success().says("cache");
    project.start(&[]).success();

    assert_eq!(project.last_run().test("unit")["cached"], true);
    assert_eq!(cases_of(&project.last_run(), "unit"), first);
}

#[test]
fn secrets_in_a_report_are_masked_even_where_it_is_cut() {
    let padding = "x".repeat(495);
    let report = format!(
        "<testsuite><testcase name='p&amp;ssw0rd'><failure message='{padding}p&amp;ssw0rd'/></testcase></testsuite>"
    );
    let project = reporting(report, "; exit 1");
    project.start(&[]).env("TESTFILE_SECRET_KEY", "p&ssw0rd").failure().never_says("p&s");
    assert_eq!(project.sh("grep -rlE 'p&(amp;)?s' .testfile || true"), "");
    assert_eq!(cases_of(&project.last_run(), "unit")[0]["name"], "***");
}

#[test]
fn a_report_of_50_megabytes_leaves_a_small_record() {
    let case =
        format!("<testcase name='n'><system-out>{}</system-out></testcase>", "x".repeat(5000));
    let report = format!(
        "<testsuite>{}<testcase name='big'><failure>{}</failure></testcase></testsuite>",
        case.repeat(10_000),
        "line\n".repeat(200_000)
    );
    let project = reporting(report, "");
    project.start(&[]).failure();
    let run = project.last_run();
    assert_eq!(counts(&run, "unit"), [10_000, 1, 0]);
    assert!(cases_of(&run, "unit")[0]["details"].as_str().unwrap().len() < 10_000);
}
