//! Reads what the binary of commit 5e70ce0 wrote. `generate.sh` in the fixture directory made the files.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::harness::{Call, Project, copy_directory};
use crate::results::{answer, column};
use crate::web::Server;

const PASSED: &str = "20270108-143123-8254";
const FAILED: &str = "20270108-143124-701f";
const SHARDS: [&str; 2] = ["20270108-143125-9598", "20270108-143127-c9bb"];
const MERGED: &str = "20270108-143125-merged";
const SUBJECT: &str =
    "shop@sha256:0000000000000000000000000000000000000000000000000000000000000001";
const CONFIG: &str = "5b606a55659ad629cadc3ef5feee6923c3b56422bd89d9b89d6fd1d79a729ec0";

pub fn get_fixture_path(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/release-5e70ce0").join(name)
}

fn create_project_with_runs(ids: &[&str]) -> Project {
    let project = Project::copy_of(&get_fixture_path("project"));
    for id in ids {
        copy_directory(
            &get_fixture_path("runs").join(id),
            &project.path(".testfile/runs").join(id),
        );
    }
    project
}

pub fn create_project_with_history() -> Project {
    create_project_with_runs(&[PASSED, FAILED, SHARDS[0], SHARDS[1], MERGED])
}

/// Asserts that `actual` has every key and value of `expected`, at any depth.
#[track_caller]
fn assert_superset(actual: &Value, expected: &Value, pointer: &str) {
    match expected {
        Value::Object(fields) => {
            for (key, value) in fields {
                assert_superset(&actual[key], value, &format!("{pointer}/{key}"));
            }
        }
        Value::Array(items) => {
            assert_eq!(actual.as_array().map(Vec::len), Some(items.len()), "{pointer}");
            for (index, item) in items.iter().enumerate() {
                assert_superset(&actual[index], item, &format!("{pointer}/{index}"));
            }
        }
        _ => assert_eq!(actual, expected, "{pointer}"),
    }
}

#[test]
fn every_run_is_listed_and_opens_with_all_its_keys() {
    let project = create_project_with_history();
    let listing = project.testfile(&["runs"]).success().never_says("warning");

    for id in project.run_ids() {
        assert!(listing.stdout.contains(&id), "{}", listing.stdout);
        let record = answer(&project, &format!("inspect run {id}"));
        assert_superset(&record, &project.run(&id).record, &id);
    }
    assert_eq!(column(&answer(&project, "runs --filter-status failed")["runs"], "id"), FAILED);
    assert_eq!(answer(&project, "runs --flaky")["flaky"], json!([]));
    project.testfile(&["inspect", "run", MERGED]).success().says("shard=2/2").says("audit");
    (project.testfile(&["inspect", "run", MERGED, "--log", "all/unit"]))
        .success()
        .says("checked specs/cart.txt\nchecked specs/tax.txt\n");
    (project.testfile(&["prune", "--label", "kind=failed", "--dry-run"]))
        .success()
        .says(FAILED)
        .never_says(PASSED);
}

#[test]
fn a_failed_run_is_explained_compared_and_reproduced() {
    let project = create_project_with_history();

    let failure = answer(&project, &format!("explain {FAILED}"))["failures"][0].take();
    let case = json!({"name": "rounds the tax", "message": "expected 19, got 20"});
    assert_superset(&failure, &json!({"path": "all/unit", "cases": [case]}), "explain");
    assert!(failure["logTail"].as_str().unwrap().contains("checked specs/tax.txt"));

    let diff = answer(&project, &format!("diff {PASSED} {FAILED}"));
    assert_eq!(column(&diff["cases"]["newlyFailed"], "path"), "all/unit all/specs");
    assert_eq!(diff["stillFailing"], json!(["all/audit"]));

    let repro = answer(&project, &format!("repro {FAILED} all/unit"));
    assert_eq!(repro["artifacts"], json!(["artifacts/all-unit-2/coverage.txt"]));
    let command = repro["command"].as_str().unwrap();
    assert!(command.contains("--only all/unit") && command.contains("env.BROKEN=specs/tax.txt"));
}

#[test]
fn failed_selects_the_tests_and_files_that_failed() {
    let project = create_project_with_runs(&[PASSED, FAILED]);

    let tests = answer(&project, "inspect --failed")["tests"].take();

    let find_test = |path| tests.as_array().unwrap().iter().find(|test| test["path"] == path);
    assert_eq!(find_test("all/specs").unwrap()["files"], json!(["specs/tax.txt"]));
    assert!(find_test("all/unit").is_some() && find_test("all/lint").is_none(), "{tests}");
}

#[test]
fn the_viewer_the_report_and_mcp_show_cases_logs_and_artifacts() {
    let project = create_project_with_history();
    let server = Server::of(&project);

    server.page("/").says("failed");
    server.page(&format!("/runs/{FAILED}")).says("rounds the tax").says("expected 19, got 20");
    server.page(&format!("/runs/{MERGED}/legs")).says("1/2").says("2/2");
    let artifact = format!("/api/runs/{PASSED}/artifacts/artifacts/all-unit-2/coverage.txt");
    assert_eq!(server.body(&artifact), "lines: 87%\n");
    project.testfile(&["report", FAILED, "-o", "-"]).success().says("expected 19, got 20");

    let client = json!({"protocolVersion": "2025-06-18", "capabilities": {},
        "clientInfo": {"name": "test", "version": "1"}});
    let tool = json!({"name": "get_test_log", "arguments": {"run": PASSED, "test": "all/audit"}});
    let requests = [
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": client}),
        json!({"jsonrpc": "2.0", "method": "notifications/initialized"}),
        json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": tool}),
    ];
    project.write("requests", requests.map(|request| format!("{request}\n")).concat());
    assert!(project.sh(r#""$TESTFILE" mcp < requests"#).contains("one advisory"));
}

#[test]
fn shards_merge_as_they_did_and_a_missing_one_is_named() {
    let project = create_project_with_runs(&SHARDS);

    project.testfile(&["merge"]).args(&SHARDS).success();

    let id = project.run_ids().into_iter().find(|id| !SHARDS.contains(&id.as_str())).unwrap();
    let (actual, expected) = (project.run(&id), create_project_with_runs(&[MERGED]));
    assert_eq!(actual.statuses(), expected.run(MERGED).statuses());
    assert_eq!(actual.file(&actual.test("all/unit")["artifacts"][0]), "lines: 87%\n");
    project.testfile(&["merge", SHARDS[0]]).failure().says("shard 2/2").says("specs/search.txt");
}

#[test]
fn archives_import_byte_for_byte_and_runs_pack_again() {
    for (archive, id) in [("archives/failed.zip", FAILED), ("archives/merged.tgz", MERGED)] {
        let (first, second) = (Project::empty(), Project::empty());

        first
            .testfile(&["archive", "import"])
            .args(&[get_fixture_path(archive)])
            .success()
            .says(id);
        first.testfile(&["archive", "pack", "-o"]).args(&[second.path("run.tgz")]).success();
        second.testfile(&["archive", "import", "run.tgz"]).success();

        let (run, expected_directory) = (second.run(id), get_fixture_path("runs").join(id));
        let unit = run.test("all/unit");
        let references = [&unit["log"], &unit["cases"]["file"], &unit["artifacts"][0]];
        for file in references.into_iter().chain(&[json!("run.yaml"), json!("junit.xml")]) {
            let expected = fs::read_to_string(expected_directory.join(file.as_str().unwrap()));
            assert_eq!(run.file(file), expected.unwrap(), "{file}");
        }
    }
}

#[test]
fn timings_are_computed_from_runs_and_read_from_files() {
    let project = create_project_with_history();
    let file = get_fixture_path("outputs/timings.json");
    let mut timings: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    assert_superset(&project.testfile(&["timings"]).success().json(), &timings, "timings");
    let list_first_shard = |timings_file: &Path| {
        let call = project.testfile(&["inspect", "--json", "--shard", "1/6", "--timings"]);
        column(&call.args(&[timings_file]).success().json()["tests"], "path")
    };

    // The longest test goes to the first shard.
    assert_eq!(list_first_shard(&file), "all all/unit");
    assert_eq!(list_first_shard(&get_fixture_path("runs").join(MERGED)), "all all/unit");
    timings["tests"]["all/audit"] = json!(9000);
    project.write("edited.json", timings.to_string());
    assert_eq!(list_first_shard(&project.path("edited.json")), "all all/audit");
}

fn verify_bundle(project: &Project, name: &str) -> Call {
    let [bundle, key] = [&format!("bundles/{name}.json"), "bundles/key.pub"].map(get_fixture_path);
    project.testfile(&["verify", "--subject", SUBJECT, "--key"]).args(&[key, bundle])
}

#[test]
fn bundles_are_judged_by_their_content() {
    let project = create_project_with_runs(&[]);
    project.testfile(&["validate", "--digest"]).success().says(CONFIG);
    let verify = |name| {
        verify_bundle(&project, name).args(&["--config", CONFIG, "--allow-unrecorded-subject"])
    };

    (verify("whole").success().says(PASSED))
        .says("WARNED, 3 tests passed\nskipped: all/nightly\ntolerated: all/audit\n");
    verify("merged").success().says(MERGED);
    verify("cached").failure().says("cached: `all/lint`");
    verify("filtered").failure().says("filtered out: `all/unit`, `all/specs`");
    verify("merged").args(&["--require", "all/specs"]).success().says(MERGED);
    verify("failed").failure().says("the run's status is failed");
    verify("shard").failure().says("only shard 1/2");
    verify("overridden").failure().says("than --config pins");
    verify("cached").args(&["--require", "all/lint"]).failure().says("it was cached");
    verify("filtered").args(&["--require", "all/unit"]).failure().says("it was filtered out");
}

#[test]
fn a_bundle_that_lacks_data_is_refused_with_the_remedy() {
    let project = Project::empty();

    // The three predicates have the same keys, so none proves more than another.
    for name in ["whole", "overridden", "unrecorded-subject"] {
        (verify_bundle(&project, name).failure())
            .says("does not state whether the run had overrides (attest the run again, or pin")
            .says("does not state whether the run recorded its subject");
        (verify_bundle(&project, name).args(&["--require", "all/unit"]).failure())
            .says("--allow-unrecorded-subject")
            .never_says("overrides");
    }
}

#[test]
fn a_run_is_attested_with_the_same_result() {
    let project = create_project_with_history();

    project.testfile(&["attest", PASSED, "-o", "predicate.json"]).success().says("as WARNED");

    let expected = fs::read(get_fixture_path("outputs/predicate.json")).unwrap();
    let actual = serde_json::from_str(&project.read("predicate.json")).unwrap();
    assert_superset(&actual, &serde_json::from_slice(&expected).unwrap(), "predicate");
    assert_superset(&actual["testfile"], &json!({"subjectRecorded": true, "overrides": []}), "");
}
