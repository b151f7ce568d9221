//! `--shard`, `--timings` and `testfile timings`.

use serde_json::{Value, json};

use crate::harness::Project;

pub const BUILD_THEN_TEST: &str = "
    test:
      name: all
      sequence:
        - { name: install, command: touch installed }
        - { name: build, command: test -f installed && touch built }
        - name: tests
          parallel:
            - { name: a, command: test -f built && echo a }
            - { name: b, command: test -f built && echo b }
            - { name: c, command: test -f built && echo c }
            - { name: d, command: test -f built && echo d }
    ";

/// A parallel group `all` of passing tests.
pub fn flat(names: &[&str]) -> Project {
    let tests: Vec<_> = names.iter().map(|name| json!({"name": name, "command": "true"})).collect();
    Project::new(&format!("test: {}", json!({"name": "all", "parallel": tests})))
}

/// The names of each shard's leaves, as `a b | c`.
fn plan(project: &Project, total: usize, flags: &[&str]) -> String {
    let shard = |index| {
        let call = project.testfile(&["inspect", "--shard", &format!("{index}/{total}")]);
        let listing = call.args(flags).args(&["--json"]).success().json();
        let tests = listing["tests"].as_array().unwrap().iter();
        let leaves = tests.filter(|test| test["kind"] == "command");
        leaves.map(|test| test["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    };
    (1..=total).map(shard).collect::<Vec<_>>().join(" | ")
}

#[test]
fn without_timings_tests_are_dealt_in_turn() {
    assert_eq!(plan(&flat(&["a", "b", "c", "d", "e"]), 3, &[]), "a d | b e | c");
}

#[test]
fn the_longest_goes_to_the_lightest_shard_and_an_unknown_test_weighs_the_median() {
    let project = flat(&["a", "b", "c", "new", "d"]);
    let timings =
        json!({"tests": {"all/a": 10, "all/b": 100, "all/c": 40, "all/d": 30, "gone": 9}});
    project.write("t.json", timings.to_string());

    assert_eq!(plan(&project, 2, &["--timings", "t.json"]), "a b | c new d");
}

#[test]
fn a_test_weighs_the_prerequisites_that_only_it_needs() {
    let project = Project::new(
        "
        test:
          name: all
          parallel:
            - { name: image, command: 'true' }
            - { name: e2e, command: 'true', needs: [image] }
            - { name: a, command: 'true' }
            - { name: b, command: 'true' }
            - { name: c, command: 'true' }
        ",
    );
    let timings = json!({"all/image": 60, "all/e2e": 1, "all/a": 20, "all/b": 20, "all/c": 20});
    project.write("t.json", json!({ "tests": timings }).to_string());

    assert_eq!(plan(&project, 2, &["--timings", "t.json"]), "image e2e | a b c");
}

#[test]
fn install_and_build_run_on_each_shard_in_clean_directories() {
    for (shard, own) in [("1/3", "all/tests/a"), ("2 / 3", "all/tests/b"), ("3/3", "all/tests/c")] {
        let project = Project::new(BUILD_THEN_TEST);

        project.start(&["--shard", shard]).success();

        assert_eq!(
            project.last_run().paths()[1..5],
            ["all/install", "all/build", "all/tests", own]
        );
    }
}

#[test]
fn shards_run_one_after_another_in_one_directory_cover_the_suite_exactly() {
    let project = Project::new(
        "
        test:
          name: t
          matrix: { n: [1, 2, 3, 4, 5, 6, 7] }
          command: echo ${{ matrix.n }} >> ran
        ",
    );
    let mut plans = Vec::new();

    for index in 1..=3 {
        project.start(&["--shard", &format!("{index}/3")]).success();
        let shard = project.last_run().record["shard"].clone();
        assert_eq!((&shard["index"], &shard["total"]), (&json!(index), &json!(3)));
        plans.push(shard["plan"].clone());
    }

    assert_eq!(project.sh("sort ran | tr -d '\\n'"), "1234567");
    // Written out, so that a platform that planned differently would be noticed.
    assert_eq!(plans, ["c82ce286fcf1b730"; 3]);
}

#[test]
fn needs_follow_a_test_and_its_ancestors_transitively() {
    let project = Project::new(
        "
        test:
          parallel:
            - { name: fetch, command: 'true' }
            - name: build
              needs: [fetch]
              parallel: [{ name: lib, command: 'true' }, { name: app, command: 'true' }]
            - name: tests
              needs: [build]
              parallel: [{ name: a, command: 'true' }, { name: b, command: 'true' }]
            - { name: lint, command: 'true' }
        ",
    );

    assert_eq!(plan(&project, 3, &[]), "fetch lib app a | fetch lib app b | lint");
}

#[test]
fn a_filter_decides_before_the_shards_do() {
    let project = Project::new(BUILD_THEN_TEST);

    assert_eq!(plan(&project, 2, &["-n", "tests/"]), "install build a c | install build b d");
    assert_eq!(plan(&project, 2, &["-n", "install", "-n", "build"]), "install build | ");
}

#[test]
fn each_and_together_override_the_dealing() {
    let project = Project::new(
        "
        test:
          sequence:
            - { name: lint, command: 'true', shard: together }
            - name: flow
              shard: together
              sequence: [{ name: create, command: 'true' }, { name: delete, command: 'true' }]
            - { name: other, command: 'true' }
            - { name: report, command: 'true', shard: each }
        ",
    );

    assert_eq!(
        plan(&project, 4, &[]),
        "lint report | create delete report | other report | report"
    );
}

#[test]
fn a_failure_behind_a_step_of_another_shard_says_how_to_keep_them_together() {
    let project = Project::new(
        "
        test:
          name: all
          sequence:
            - { name: build, command: touch built }
            - { name: check, command: test -f built }
        ",
    );

    project
        .start(&["--shard", "2/2"])
        .failure()
        .says("all/build comes earlier")
        .says("shard: each");

    assert!(project.last_run().error("all/check").starts_with("exit code 1 (all/build"));
    let failing = ["--shard", "1/2", "-c", "test.sequence.0.command=exit 1"];
    project.start(&failing).failure().never_says("another shard");
}

#[test]
fn an_empty_shard_passes_and_is_recorded() {
    let project = flat(&["a"]);

    project.start(&["--shard", "2/2"]).success().says("no test is left for shard 2/2");

    let record = project.last_run().record;
    assert_eq!((&record["status"], &record["tests"]), (&json!("passed"), &json!([])));
    assert_eq!(record["shard"]["index"], 2);
}

#[test]
fn a_bad_shard_or_timings_file_is_refused_before_anything_runs() {
    let project = flat(&["a"]);
    for shard in ["0/2", "3/2", "1", "a/b", "1/0", "1/2/3", "1/4000000000"] {
        project.start(&["--shard", shard]).failure().says("expected I/N");
    }
    let with = |file| project.start(&["--shard", "1/2", "--timings", file]).failure();

    with("absent.json").says("absent.json: there is no such file");
    project.write("other.json", r#"{"name": "app"}"#).write("cut.json", r#"{"tests": {"#);
    with("other.json").says("other.json: unknown field `name`");
    with("cut.json").says("cut.json: EOF");
    assert!(project.run_ids().is_empty());
}

fn record(project: &Project, id: &str, second: u32, tests: Value) {
    let started = format!("2027-01-01T00:00:{second:02}.000Z");
    let record = json!({"id": id, "startedAt": started, "status": "passed", "tests": tests});
    project.write(&format!(".testfile/runs/{id}/run.yaml"), record.to_string());
}

#[test]
fn timings_are_medians_of_recent_real_durations() {
    let project = Project::empty();
    for (second, ms) in [(1, 9000), (2, 9000), (3, 9000), (4, 10), (5, 30), (6, 20)] {
        let tests = json!([
            {"path": "all", "status": "passed", "durationMs": 1},
            {"path": "all/usual", "status": "passed", "durationMs": ms},
            {"path": "all/cached", "status": "passed", "durationMs": ms, "cached": second > 1},
            {"path": "all/broke", "status": if second > 1 { "failed" } else { "passed" }, "durationMs": ms},
            {"path": "all/broken", "status": "failed", "durationMs": 7},
            {"path": "all/skipped", "status": "skipped", "durationMs": 0},
        ]);
        record(&project, &format!("run{second}"), second, tests);
    }

    project.testfile(&["timings", "-o", "ci/t.json"]).success().says("4 tests");

    let expected =
        r#"{"tests":{"all/broke":9000,"all/broken":7,"all/cached":9000,"all/usual":30}}"#;
    assert_eq!(project.read("ci/t.json").replace(char::is_whitespace, ""), expected);
    assert_eq!(project.testfile(&["timings"]).success().stdout, project.read("ci/t.json"));
}

#[test]
fn timings_need_a_history() {
    Project::empty().testfile(&["timings"]).failure().says("no runs are recorded");
}

#[test]
fn timings_can_come_from_a_run_or_a_file_with_a_byte_order_mark() {
    let project = flat(&["a", "b", "c"]);
    let timed = |name: &str, ms: u32| json!({"path": name, "status": "passed", "durationMs": ms});
    record(&project, "old", 1, json!([timed("all/a", 1), timed("all/b", 1), timed("all/c", 50)]));
    let json = project.testfile(&["timings"]).success().stdout;
    project.write("t.json", format!("\u{feff}{}", json.replace('\n', "\r\n")));

    for source in ["old", ".testfile/runs/old", ".testfile/runs/old/run.yaml", "t.json"] {
        assert_eq!(plan(&project, 2, &["--timings", source]), "c | a b");
    }
    assert_eq!(plan(&project, 2, &[]), "a c | b");
}
