//! The reports of the real pytest, jest and nextest, which are on the `PATH`.

use super::{answer, column};
use crate::cases::{cases_of, counts};
use crate::harness::{Project, unindent};

/// Runs `command`, which leaves `report.xml`, and gives `case@file:line` for each failed case.
fn failures(project: &Project, command: &str, expected: [u64; 3]) -> String {
    let test =
        serde_json::json!({"name": "unit", "command": command, "artifacts": ["**/report.xml"]});
    project
        .write_testfile("Testfile", &format!("forwardEnv: [CARGO_HOME, RUSTUP_*]\ntest: {test}"));
    let kept = std::env::vars().filter(|(name, _)| {
        ["HOME", "CARGO_HOME"].contains(&name.as_str()) || name.starts_with("RUSTUP_")
    });
    kept.fold(project.start(&[]), |call, (name, value)| call.env(&name, value)).failure();
    let run = project.last_run();
    assert_eq!(counts(&run, "unit"), expected, "{}", run.log("unit"));
    assert_eq!(cases_of(&run, "unit").len() as u64, expected.iter().sum::<u64>());
    let cases = &answer(project, "explain")["failures"][0]["cases"];
    let failures = ["name", "file", "line"].map(|key| column(cases, key)).join("; ");

    // The same report, truncated, fails the test.
    let report = run.file(&run.test("unit")["artifacts"][0]);
    project.write("cut", &report.as_bytes()[..report.len() * 2 / 3]);
    project.write_testfile("Testfile", "test: {name: unit, command: cp cut \"$TESTFILE_JUNIT\"}");
    project.start(&[]).failure().says("is unreadable");
    failures
}

#[test]
#[ignore = "needs pytest"]
fn pytest() {
    let project = Project::empty();
    let source = "
        import pytest
        @pytest.fixture
        def broken(): raise OSError('no disk')
        @pytest.mark.parametrize('n', [1, 2, '<&>'])
        def test_even(n): assert n != 1
        def test_fixture(broken): pass
        @pytest.mark.skip
        def test_skipped(): pass
        @pytest.mark.xfail
        def test_known(): assert False
        class TestGroup:
            def test_inner(self): print('\\x1b[31m\\x00')
        ";
    project.write("tests/test_till.py", unindent(source));

    assert_eq!(
        failures(&project, "pytest --junitxml report.xml", [3, 2, 2]),
        "test_even[1] test_fixture; tests/test_till.py tests/test_till.py; 5 3"
    );
}

#[test]
#[ignore = "needs jest"]
fn jest() {
    let project = Project::empty();
    let source = "
        describe('till', () => {
          test.each([1, 2, 3])('adds %i', (n) => {
            expect(n).not.toBe(2);
          });
          test.skip('later', () => {});
        });
        ";
    project.write("src/till.test.js", unindent(source)).write("package.json", "{}");
    project.write("src/other.test.js", "test('alone', () => {});");
    let reporter = std::env::var("TESTFILE_LAB_JEST_JUNIT").expect("TESTFILE_LAB_JEST_JUNIT");
    let command = format!("JEST_JUNIT_OUTPUT_FILE=report.xml jest -i --reporters={reporter}");

    assert_eq!(failures(&project, &command, [3, 1, 1]), "till adds 2; src/till.test.js; 3");
}

#[test]
#[ignore = "needs nextest"]
fn nextest() {
    let project = Project::empty();
    let source = r#"
        #[test] fn adds() {}
        #[test] fn rounds() { assert_eq!(1, 2) }
        #[test] fn wobbles() { assert!(std::fs::create_dir("once").is_err()) }
        #[test] #[ignore] fn later() {}
        "#;
    project.write("src/lib.rs", unindent(source));
    project.write("Cargo.toml", "[package]\nname = 'till'\nedition = '2024'\n");
    let settings = "[profile.default]\nretries = 1\nfail-fast = false\njunit.path = 'report.xml'\n";
    project.write(".config/nextest.toml", settings);

    assert_eq!(
        failures(&project, "cargo nextest run --offline", [2, 1, 0]),
        "rounds; src/lib.rs; 2"
    );
    let retried = |id: &String| project.run(id).test("unit")["cases"]["flaky"] == 1;
    assert!(project.run_ids().iter().any(retried));
}
