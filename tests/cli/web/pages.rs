use serde_json::{Map, Value, json};

use super::Server;
use crate::harness::{Project, wait_until};
use crate::merge::{leg, merge};
use crate::results::{answer, column, record, reporting, run_with_cases};

#[test]
fn a_run_opens_on_its_failed_cases_and_is_compared_down_to_them() {
    let project = reporting();
    run_with_cases(&project, "adds rounds gone");
    let id = run_with_cases(&project, "adds rounds!");
    let server = Server::of(&project);

    server
        .page(&format!("/runs/{id}"))
        .says("unit new")
        .says("rounds 1 is not 2")
        .never_says("adds");
    server.page(&format!("/runs/{id}/tests/unit")).says("adds").says("start --only unit");
    let changes = server.page(&format!("/runs/{id}/compare"));
    changes.says("Newly failed cases unit rounds").says("Removed cases unit gone");
}

#[test]
fn a_dead_service_is_shown_with_its_log() {
    let project = Project::new(
        "
        services:
          db: {command: echo disk is full; exit 4, ready: {log: never}}
        test: {name: unit, command: 'true'}
        ",
    );
    project.start(&[]).failure();
    let (server, run) = (Server::of(&project), format!("/runs/{}", project.last_run().id()));

    server.page(&run).says("service db").says("disk is full");
    server.page(&format!("{run}/services/0")).says("disk is full");
}

#[test]
fn a_missing_leg_has_a_column_and_its_tests_are_marked() {
    let project = Project::new(
        "test: {name: all, parallel: [{name: a, command: 'true'}, {name: b, command: 'true'}]}",
    );
    project.start(&["--shard", "1/2"]).success();
    let leg = project.last_run();
    project.testfile(&["merge", leg.id()]).failure();
    let merged = project.run_ids().into_iter().find(|id| id.ends_with("merged")).unwrap();
    let server = Server::of(&project);

    server.page("/").says("incomplete merge of 1");
    server.page(&format!("/runs/{merged}")).says("It lacks shard 2/2. Nobody ran 1 test.");
    server
        .page(&format!("/runs/{merged}/legs"))
        .says("shard 2/2missing")
        .says("all/b nobody ran it");
    server.page(&format!("/runs/{}", leg.id())).says("leaves out 1 test");
    server.page(&format!("/runs/{}?status=absent", leg.id())).says("b not selected");
}

#[test]
fn an_unreadable_run_is_named_and_an_unknown_run_or_test_is_not_found() {
    let project = Project::empty();
    record(&project, 1, json!({"a": "passed"}), json!({}));
    project.write(".testfile/runs/torn/run.yaml", "tests: [");
    let server = Server::of(&project);

    server.page("/?age=all").says("1 run could not be read").says("torn").says("r01");
    assert_eq!(server.json("/api/runs")["runs"].as_array().unwrap().len(), 1);
    assert_eq!(server.get("/runs/torn").status, 404);
    for path in ["/runs/r99", "/runs/r99/compare", "/runs/r01/tests/all/z", "/results/all/z"] {
        let answer = server.get(path);
        assert!(answer.status == 404 && !answer.body.contains("Passed"), "{path}");
    }
    record(&project, 2, json!({"a": "passed"}), json!({}));
    server.page("/runs/r01").says("Passed");
    project.testfile(&["prune", "--keep", "1"]).success();
    assert_eq!(server.get("/runs/r01").status, 404);
}

#[test]
fn the_run_list_names_the_failure_that_is_not_tolerated() {
    let project = Project::new(
        "
        test:
          name: all
          sequence:
            - {name: optional, command: 'false', continueOnError: true}
            - {name: required, command: test -e ok}
        ",
    );
    project.start(&[]).failure();
    project.write("ok", "").start(&[]).success();
    let server = Server::of(&project);

    server.page("/runs?status=failed").says("all/required").never_says("all/optional");
    server.page("/runs?status=passed").says("1 tolerated").never_says("1 failed");
    project.testfile(&["runs", "--filter-status", "passed"]).success().says("(1 tolerated)");
}

#[test]
fn the_rerun_command_of_a_page_has_the_settings_of_the_run() {
    let project = Project::new("test: {name: unit, command: 'false'}");
    let start = project.start(&["--forward-env", "APP_*"]);
    start.env("TESTFILE_CONFIG_env__MODE", "fast").failure();
    let (server, id) = (Server::of(&project), &project.run_ids()[0]);

    for path in [format!("/runs/{id}"), format!("/runs/{id}/tests/unit")] {
        let page = server.page(&path);
        page.says("TESTFILE_CONFIG_env__MODE=fast testfile start --only unit --forward-env");
    }
}

#[test]
fn an_aborted_test_is_neither_a_failure_nor_a_fix() {
    let project = Project::empty();
    record(&project, 1, json!({"a": "passed", "b": "passed", "c": "failed"}), json!({}));
    record(&project, 2, json!({"a": "failed", "b": "aborted", "c": "skipped"}), json!({}));
    let server = Server::of(&project);

    assert_eq!(column(&server.json("/api/results")["tests"], "fails"), "2 1 0 1");
    let page = server.page("/runs/r02/compare").says("Not run").says("skipped; failed before");
    page.never_says("Fixed");
}

#[test]
fn a_leg_counts_once_and_a_variant_filter_excludes_the_other_legs() {
    let project =
        Project::new("test: {name: all, parallel: [{name: unit, command: 'test $OS = linux'}]}");
    let mut leg_ids = Vec::new();
    for _ in 0..12 {
        let legs = [("linux", 0), ("windows", 1)].map(|(os, exit_code)| {
            let (variant, setting) = (format!("platform={os}"), format!("env.OS={os}"));
            leg(&project, &["--variant", &variant, "-c", &setting], exit_code)
        });
        merge(&project, &legs, 1);
        leg_ids.extend(legs);
    }
    let server = Server::of(&project);
    let assert_counts = || {
        let tests = &server.json("/api/results")["tests"];
        assert_eq!([column(tests, "passes"), column(tests, "fails")], ["12 12", "12 12"]);
        server.page("/tests?variant=platform%3Dlinux&verdict=healthy&status=passed").says("unit");
        server.page("/flaky?variant=platform%3Dlinux").never_says("unit");
        assert_eq!(
            answer(&project, "runs --flaky --filter-variant platform=linux")["flaky"],
            json!([])
        );
    };

    assert_counts();
    for id in leg_ids {
        std::fs::remove_dir_all(project.path(".testfile/runs").join(id)).unwrap();
    }
    assert_counts();
}

#[test]
fn runs_and_tests_are_filtered_and_sorted_by_the_address() {
    let project = Project::empty();
    for minute in 0..12 {
        let (os, status) = [("mac", "failed"), ("mac", "passed"), ("linux", "passed")][minute % 3];
        let more = json!({"variants": {"os": os}, "durationMs": 100 - minute});
        for minute in [minute, minute + 20] {
            record(&project, minute as u32, json!({"a": status, "b": "passed"}), more.clone());
        }
    }
    let server = Server::of(&project);

    server.page("/").says("Show 24 older runs");
    server.page("/?age=all&variant=os%3Dlinux").says("r02").never_says("r01");
    server.page("/?age=all&status=failed&sort=duration").says("Started failed r29");
    assert_eq!(server.get("/?status=green").status, 400);
    server.page("/tests?verdict=flaky").says("all/a").never_says("all/b");
    server.page("/flaky").says("all/a os=mac").says("8 of 16");
    server.page("/tests/all/a").says("Verdictflaky");
    server.page("/tests/all/a?variant=os%3Dlinux").never_says("flaky");
}

#[test]
fn a_large_run_folds_what_passed_and_pages_the_rest() {
    let mut leaves = Map::new();
    for group in ["calm", "rough"] {
        leaves.insert(group.to_owned(), "passed".into());
        leaves.extend((0..700).map(|at| (format!("{group}/{group}-{at}"), Value::from("passed"))));
    }
    leaves["rough/rough-699"] = "failed".into();
    let project = Project::empty();
    record(&project, 1, leaves.into(), json!({}));
    let server = Server::of(&project);

    let first = server.page("/runs/r01").says("all/rough/rough-699").says("calm 700 tests");
    first.says("1–500 of 701").never_says("calm-0").never_says("rough-600");
    server.page("/runs/r01?page=99").says("rough-600").says("501–701 of 701");
    server.page("/runs/r01?under=all/calm").says("calm-0").says("1–500 of 700");
    server.page("/runs/r01?q=CALM-65").says("calm-655").never_says("calm-0");
}

#[test]
fn a_run_in_progress_is_not_taken_for_an_aborted_one() {
    let project = Project::new(
        "
        test:
          name: all
          parallel:
            - {name: quick, command: 'false'}
            - {name: slow, command: 'until [ -e go ]; do sleep 0.05; done'}
        ",
    );
    let (server, running) = (Server::of(&project), project.start(&["--max-parallel", "2"]).spawn());
    wait_until("one test to fail", || server.page("/").0.contains("1 failed, 1 running"));
    let id = &project.run_ids()[0];

    server.page(&format!("/runs/{id}")).says("Running").says("all/quick").never_says("aborted");
    assert_eq!(server.get(&format!("/api/runs/{id}")).status, 404);
    project.write("go", "");
    running.exits(1);
    server.page(&format!("/runs/{id}")).says("Failed 1 failed, 1 passed");
}
