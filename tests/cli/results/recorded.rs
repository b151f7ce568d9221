//! Our answers about runs of the TypeScript runner, against that runner's own.

use serde_json::{Value, json};

use super::{answer, record};
use crate::harness::{Project, contract_data, copy_directory};

const PASSED: &str = "20270104-175424-0001";
const FAILED: &str = "20270104-175427-80b6";
const MERGED: &str = "20270104-175424-merged";

pub fn with_runs(ids: &[&str]) -> Project {
    let project = Project::empty();
    for id in ids {
        let from = contract_data().join("recorded/runs").join(id);
        copy_directory(&from, &project.path(".testfile/runs").join(id));
    }
    project
}

pub fn legs_and_merge() -> Project {
    with_runs(&[PASSED, FAILED, MERGED])
}

fn sample(name: &str) -> Value {
    let file = contract_data().join(format!("recorded/json/{name}.json"));
    serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap()
}

#[test]
#[ignore = "needs the public test data"]
fn records_and_diffs_are_the_same() {
    let project = legs_and_merge();
    assert_eq!(answer(&project, "runs --filter-status passed"), sample("runs"));
    assert_eq!(answer(&project, &format!("inspect run {FAILED}")), sample("start-reporter"));
    assert_eq!(answer(&project, &format!("diff {PASSED} {FAILED}")), sample("diff"));
}

#[test]
#[ignore = "needs the public test data"]
fn explain_differs_only_in_what_counts_as_evidence() {
    let mut expected = sample("explain");
    // The earlier result is of another platform, and a group has no sample.
    expected.as_object_mut().unwrap().shift_remove("previous");
    expected["failures"][0]["recentResults"] = json!(1);
    expected["failures"][1].as_object_mut().unwrap().retain(|key, _| !key.starts_with("recent"));

    let mut explanation = answer(&with_runs(&[PASSED, FAILED]), "explain");
    for failure in explanation["failures"].as_array_mut().unwrap() {
        failure.as_object_mut().unwrap().shift_remove("command").unwrap();
    }

    assert_eq!(explanation, expected);
}

#[test]
#[ignore = "needs the public test data"]
fn repro_differs_only_in_selecting_exactly_and_requiring_its_variables() {
    let (project, mut expected) = (legs_and_merge(), sample("repro"));
    let command = expected["command"].as_str().unwrap().replace(" -n ", " --only ");
    let variables = ["PAUSE", "SCALES"]
        .map(|name| format!(r#"TESTFILE_ENV_{name}="${{TESTFILE_ENV_{name}?}}""#));
    expected["command"] = format!("{} {command}", variables.join(" ")).into();

    assert_eq!(answer(&project, &format!("repro {FAILED} day/scales")), expected);
    let baked = project.testfile(&["repro", MERGED, "day/bake/bake (loaf=rye)", "--json"]);
    let log = format!("services/{PASSED}/oven-343cd0.log");
    assert_eq!(
        baked.success().json()["services"],
        json!([{"name": "oven", "status": "stopped", "log": log}])
    );
}

#[test]
#[ignore = "needs the public test data"]
fn the_flaky_list_differs_only_in_leaving_groups_out() {
    let project = Project::empty();
    for minute in 0..10 {
        let status = if minute % 3 == 1 { "failed" } else { "passed" };
        record(&project, minute, json!({"scales": status}), json!({}));
    }
    let mut expected = sample("runs-flaky");
    expected["flaky"].as_array_mut().unwrap().remove(0);
    expected["flaky"][0]["path"] = json!("all/scales");

    assert_eq!(answer(&project, "runs --flaky"), expected);
}
