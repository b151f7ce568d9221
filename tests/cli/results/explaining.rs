//! `diff`, `explain` and `repro`.

use serde_json::json;

use super::{answer, column, record, reporting, run_with_cases};
use crate::harness::Project;
use crate::merge::{leg, merge};

#[test]
fn a_diff_sorts_every_path_into_one_list() {
    let project = Project::empty();
    let took = |ms: u32| json!({"status": "passed", "durationMs": ms});
    let older = json!({"breaks": "passed", "mends": "failed", "stays": "failed", "goes": "passed",
        "slower": took(500), "barely": took(1000), "tiny": took(1)});
    let newer = json!({"breaks": "failed", "mends": "passed", "stays": "failed", "comes": "failed",
        "slower": took(601), "barely": took(1200), "tiny": took(101)});
    record(&project, 1, older, json!({}));
    record(&project, 2, newer, json!({}));

    assert_eq!(
        answer(&project, "diff r01 r02"),
        json!({"base": "r01", "compare": "r02", "newlyFailed": ["all/breaks"],
            "fixed": ["all/mends"], "stillFailing": ["all", "all/stays"], "added": ["all/comes"],
            "removed": ["all/goes"], "durations": [{"path": "all/slower", "fromMs": 500, "toMs": 601}]})
    );
    let shown = project.testfile(&["diff", "r01", "r02"]).success();
    shown.says("still failing (1)\n  all/stays: failed\n").says("all/slower: 500ms → 601ms");
    project.testfile(&["diff", "r01", "r0"]).failure().says("fits 2 runs");
}

#[test]
fn a_diff_tells_of_cases_that_fail_vanish_or_are_skipped() {
    let project = reporting();
    let older = run_with_cases(&project, "breaks mends! hides goes same!");
    let newer = run_with_cases(&project, "breaks! mends hides? same! born! fine");

    let cases = &answer(&project, &format!("diff {older} {newer}"))["cases"];

    let lists = ["newlyFailed", "fixed", "newlySkipped", "removed"];
    assert_eq!(
        lists.map(|list| column(&cases[list], "case")),
        ["breaks born", "mends", "hides", "goes"]
    );
    project.testfile(&["diff", &older, &newer]).success().says("removed cases (1)\n  unit › goes");
    project.testfile(&["explain"]).success().says("- Newly skipped cases: `unit › hides`");
}

#[test]
fn the_cases_of_other_shards_are_not_removed() {
    let project = Project::new(
        r#"
        test:
          name: unit
          split: '*.xml'
          command: mkdir -p "$TESTFILE_JUNIT"; cp ${{ split.files }} "$TESTFILE_JUNIT"
        "#,
    );
    for name in ["a", "b"] {
        let report = format!("<testsuite><testcase name='{name}'/></testsuite>");
        project.write(&format!("{name}.xml"), report);
    }
    let (whole, half) = (leg(&project, &[], 0), leg(&project, &["--shard", "1/2"], 0));
    let removed_in = |run: &str| answer(&project, &format!("diff {whole} {run}"))["cases"].take();

    assert_eq!(removed_in(&half), json!(null));
    std::fs::remove_file(project.path("b.xml")).unwrap();
    assert_eq!(column(&removed_in(&leg(&project, &[], 0))["removed"], "case"), "b");
}

#[test]
fn causes_come_before_what_they_cancelled_and_limits_may_be_zero() {
    let project = Project::empty();
    let failed = json!({"status": "failed", "error": "exit code 3", "log": "log"});
    record(&project, 1, json!({"c": "passed"}), json!({}));
    record(&project, 2, json!({"a": "aborted", "b": "aborted", "c": failed}), json!({}));
    project.write(".testfile/runs/r02/log", "one\n\x1b[31mtwo\x1b[0m\nthree\n");

    let explained = answer(&project, "explain --log-lines 2");

    assert_eq!(column(&explained["failures"], "path"), "all/c all/a all/b all");
    assert_eq!(explained["failures"][0]["logTail"], "two\nthree");
    assert_eq!(explained["previous"]["newlyFailed"], json!(["all", "all/c"]));
    let short = answer(&project, "explain --max-failures 1 --log-lines 0");
    assert!(short["omittedFailures"] == 3 && short["failures"][0].get("logTail").is_none());
    assert_eq!(answer(&project, "explain --max-failures 0")["failures"], json!([]));
    assert!(answer(&project, "explain r01").get("previous").is_none());
    let endless = answer(&project, &format!("explain --log-lines {}", usize::MAX));
    assert_eq!(endless["failures"][0]["logTail"], "one\ntwo\nthree");
}

#[test]
fn a_dead_service_is_explained_with_its_log() {
    let project = Project::new(
        "
        test:
          name: query
          services:
            db:
              script: echo up; until [ -e go ]; do sleep 0.02; done; echo out of memory; exit 9
              ready: {log: up}
          command: touch go; sleep 60
        ",
    );
    project.start(&[]).failure();

    let service = &answer(&project, "explain")["failedServices"][0];

    assert_eq!([&service["name"], &service["owner"]], ["db", "query"]);
    assert!(service["logTail"].as_str().unwrap().contains("out of memory"));
    project.testfile(&["explain"]).success().says("## Service `db` failed").says("out of memory");
}

#[test]
fn an_incomplete_merge_names_what_is_missing_in_every_view() {
    let project = Project::new(
        "test: {name: all, parallel: [{name: a, command: 'true'}, {name: b, command: 'true'}]}",
    );
    let (_, run) = merge(&project, &[leg(&project, &["--shard", "1/2"], 0)], 1);

    assert_eq!(
        answer(&project, &format!("explain {}", run.id()))["missing"]["tests"],
        json!(["all/b"])
    );
    project.testfile(&["explain", run.id()]).success().says("- Legs: `shard 2/2");
    project.testfile(&["inspect", "run", run.id()]).success().says("MISSING    shard 2/2");
    project.testfile(&["runs"]).success().says("incomplete merge of 1");
}

#[test]
fn the_command_of_a_repro_runs_just_that_test_as_on_its_leg() {
    let project = Project::new(
        r#"
        env: {MODE: slow}
        services:
          db: {script: 'echo up; exec sleep 60', ready: {log: up}}
        test:
          name: it's
          tags: [all]
          matrix: {size: [s, xl]}
          services:
            cache: {script: 'echo up; exec sleep 60', ready: {log: up}}
          command: echo "$MODE"; [ "$MODE ${{ matrix.size }}" != "a b xl" ]
        "#,
    );
    let legs = [
        leg(&project, &["--variant", "os=linux"], 0),
        leg(&project, &["--variant", "os=mac", "-c", "env.MODE=a b"], 1),
    ];
    let (_, merged) = merge(&project, &legs, 1);
    let path = "it's/it's (size=xl)";
    let repro = |run: &str, more: &[&str]| project.testfile(&["repro", run, path]).args(more);

    let of_merge = repro(merged.id(), &["--json"]).success().json();

    assert_eq!(of_merge["run"]["origin"], legs[1]);
    assert_eq!(column(&of_merge["services"], "name"), "db cache");
    assert_eq!(column(&of_merge["services"], "log").matches(&legs[1]).count(), 2);
    assert_eq!(of_merge["test"]["tags"], json!(["all"]));
    assert!(of_merge["command"].as_str().unwrap().ends_with("--variant os=mac"));
    repro(merged.id(), &["--variant", "os=linux"]).success().says("✓").says("testfile shell");
    repro(merged.id(), &["--variant", "os=bsd"]).failure().says("no result of");
    project.testfile(&["inspect", "run", merged.id(), "--log", path]).success().says("a b\n");

    let of_leg = repro(&legs[1], &["--json"]).success().json();
    let (_, remerged) = merge(&project, &[merged.id().to_owned()], 1);
    for merged in [of_merge, repro(remerged.id(), &["--json"]).success().json()] {
        for part in ["/command", "/env", "/run/fromEnvironment", "/run/machine"] {
            assert_eq!(merged.pointer(part), of_leg.pointer(part), "{part}");
        }
    }
    let command = of_leg["command"].as_str().unwrap().replacen("testfile", "\"$TESTFILE\"", 1);
    project.sh(&format!("! {command}"));
    assert_eq!(project.last_run().statuses(), format!("it's=failed {path}=failed"));
}

#[test]
fn a_merge_names_and_explains_the_cases_of_its_legs() {
    let project = reporting();
    let legs = [run_with_cases(&project, "adds rounds! carries!")];

    project.testfile(&["merge", &legs[0]]).failure().says("(rounds and 1 more case)");

    let (_, run) = merge(&project, &legs, 1);
    let explained = answer(&project, &format!("explain {} --max-failures 1", run.id()));
    assert_eq!(column(&explained["failures"][0]["cases"], "name"), "rounds");
    assert_eq!(explained["failures"][0]["omittedCases"], 1);
}
