//! The baseline of a run, and how each change is classified.

use serde_json::{Value, json};

use super::{answer, column, record};
use crate::harness::Project;
use crate::merge::{leg, merge};

fn compare_with_baseline(project: &Project) -> Value {
    answer(project, "explain")["previous"].take()
}

fn create_sequence() -> Project {
    Project::new(
        "
        test:
          name: all
          sequence:
            - {name: lint, command: test ! -e lint-fails}
            - {name: unit, command: test ! -e unit-fails, if: '${{ env.SKIP }} != 1'}
        env: {SKIP: '0'}
        ",
    )
}

#[test]
fn a_failed_test_that_is_blocked_disabled_or_unselected_is_not_run() {
    let cases: [(&[&str], bool); 3] =
        [(&[], true), (&["-c", "env.SKIP=1"], false), (&["-n", "lint"], false)];
    for (arguments, lint_fails) in cases {
        let project = create_sequence();
        project.write("unit-fails", "").start(&[]).failure();
        if lint_fails {
            project.write("lint-fails", "");
        }
        project.start(arguments).exits(lint_fails.into());

        let previous = compare_with_baseline(&project);

        assert_eq!(previous["fixed"], json!([]), "{arguments:?}");
        assert!(previous.get("removed").is_none(), "{arguments:?}");
        let explained = project.testfile(&["explain"]).success();
        explained.says("- Not run: `all/unit`\n").never_says("Fixed");
    }
}

#[test]
fn an_unselected_test_is_neither_removed_nor_added() {
    let project = create_sequence();
    let (full, filtered) = (leg(&project, &[], 0), leg(&project, &["-n", "lint"], 0));

    let shown = project.testfile(&["diff", &full, &filtered]).success();

    shown.says("not run (1)\n  all/unit: not selected\n").never_says("removed");
    assert_eq!(answer(&project, &format!("diff {filtered} {full}"))["added"], json!([]));
}

#[test]
fn a_passed_test_that_is_skipped_is_newly_skipped() {
    let project = create_sequence();
    project.start(&[]).success();
    project.start(&["-c", "env.SKIP=1"]).success();

    assert_eq!(compare_with_baseline(&project)["newlySkipped"], json!(["all/unit"]));
}

#[test]
fn the_cases_of_an_empty_or_missing_report_are_removed_unless_the_test_crashed() {
    let report = "<testsuite><testcase name='a'/><testcase name='b'/></testsuite>";
    let cases = [
        ("echo '<testsuite/>' > $TESTFILE_JUNIT", 1, "a b"),
        ("true", 0, "a b"),
        ("exit 1", 1, ""),
    ];
    for (script, exit_code, expected) in cases {
        let project = Project::new("test: {name: unit, command: sh script}");
        project.write("report", report).write("script", "cp report $TESTFILE_JUNIT");
        project.start(&[]).success();
        project.write("script", script).start(&[]).exits(exit_code);

        let removed = &compare_with_baseline(&project)["cases"]["removed"];

        let names = if removed.is_null() { String::new() } else { column(removed, "case") };
        assert_eq!(names, expected, "{script}");
    }
}

#[test]
fn fail_fast_gives_one_new_failure() {
    let project = Project::new(
        "
        test:
          name: all
          parallel:
            - {name: a, command: test ! -e broken}
            - {name: b, command: test ! -e broken || sleep 60}
        ",
    );
    project.start(&[]).success();
    project.write("broken", "").start(&["--fail-fast"]).failure();

    let previous = compare_with_baseline(&project);

    assert_eq!(previous["newlyFailed"], json!(["all", "all/a"]));
    assert_eq!(previous["notRun"], json!(["all/b"]));
}

#[test]
fn the_baseline_has_the_same_variants_and_shard_and_the_same_or_the_base_branch() {
    let project = Project::empty();
    let runs = [
        (json!({"git": {"branch": "main"}}), None),
        (json!({"git": {"branch": "other"}}), Some("r01")),
        (json!({"labels": {"branch": "main"}, "variants": {"os": "mac"}}), None),
        (json!({"labels": {"branch": "main"}, "variants": {"shard": "1/2"}}), None),
        (json!({"labels": {"branch": "main"}, "variants": {"shard": "2/2"}}), None),
        (json!({"labels": {"branch": "main"}, "variants": {"shard": "1/2"}}), Some("r04")),
        (json!({"labels": {"branch": "fix", "base": "other"}}), Some("r02")),
        (json!({"git": {"branch": "main"}, "tests": []}), Some("r01")),
        (json!({"git": {"branch": "main"}}), Some("r01")),
        (json!({"git": {"branch": "fix"}}), Some("r07")),
    ];
    for (minute, (keys, expected)) in (1..).zip(runs) {
        record(&project, minute, json!({"a": "passed"}), keys);

        assert_eq!(compare_with_baseline(&project)["id"].as_str(), expected, "run {minute}");
    }
}

#[test]
fn a_merged_run_is_compared_with_the_previous_merge_leg_by_leg() {
    let project = Project::new("test: {name: unit, command: test ! -e $OS-fails}");
    let run_build = |linux_exit_code| {
        let legs = [("linux", linux_exit_code), ("windows", 1)].map(|(os, exit_code)| {
            let (variant, setting) = (format!("os={os}"), format!("env.OS={os}"));
            leg(&project, &["--variant", &variant, "-c", &setting], exit_code)
        });
        merge(&project, &legs, 1).1.id().to_owned()
    };
    project.write("windows-fails", "");
    let older = run_build(0);
    project.write("linux-fails", "");
    let newer = run_build(1);

    let explained = project.testfile(&["explain", &newer]).success();

    (explained.says(&format!("## Since run `{older}`")))
        .says("- Newly failed: `unit (os=linux)`\n- Still failing: `unit (os=windows)`\n");
}

#[test]
fn a_split_test_is_fixed_only_if_its_failed_files_ran() {
    let project = Project::new(
        "test: {name: unit, split: '*.txt', command: '! grep -q bad ${{ split.files }}'}",
    );
    project.write("a.txt", "good").write("b.txt", "bad");
    let (failed, other_shard) = (leg(&project, &[], 1), leg(&project, &["--shard", "1/2"], 0));
    project.write("b.txt", "good");
    let repaired = leg(&project, &[], 0);

    assert_eq!(
        answer(&project, &format!("diff {failed} {other_shard}"))["notRun"],
        json!(["unit"])
    );
    assert_eq!(answer(&project, &format!("diff {failed} {repaired}"))["fixed"], json!(["unit"]));
}

#[test]
fn a_failure_is_new_only_if_its_newest_earlier_result_is_no_failure() {
    for (has_passed_since, expected) in [(false, "stillFailing"), (true, "newlyFailed")] {
        let project = create_sequence();
        project.write("unit-fails", "").start(&[]).failure();
        if has_passed_since {
            project.sh("rm unit-fails; $TESTFILE start; touch unit-fails");
        }
        let (partial, full) = (leg(&project, &["--only", "all/lint"], 0), leg(&project, &[], 1));

        for diff in
            [compare_with_baseline(&project), answer(&project, &format!("diff {partial} {full}"))]
        {
            assert_eq!(diff[expected], json!(["all", "all/unit"]), "{diff}");
        }
    }
}

#[test]
fn a_failed_file_is_still_failing_in_another_part_and_after_a_pass_of_other_files() {
    let project = Project::new(
        "test: {name: unit, split: {files: ['*.txt'], parts: 2}, command: '! grep -q bad ${{ split.files }}'}",
    );
    project.write("b.txt", "bad").write("c.txt", "good").start(&[]).failure();
    project.write("a.txt", "good");
    for _ in 0..2 {
        project.start(&[]).failure();

        let explained = project.testfile(&["explain"]).success().says("- Still failing: `unit`\n");
        explained.says("as in its previous result").never_says("Newly").never_says("Not run");
        project.start(&["--file", "c.txt"]).success();
    }
}
