//! The format's public conformance cases and samples, and runs of the TypeScript runner.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::{Project, contract_data, copy_directory, read_yaml};

fn entries(directory: &str) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(contract_data().join(directory))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!paths.is_empty(), "{directory} is empty");
    paths.sort();
    paths
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Runs one conformance case and its reruns, with `env` on top of its own.
pub fn check_case(case: &Path, env: &[(String, String)]) {
    let first = read_yaml(&case.join("expected.yaml"));
    let project = Project::copy_of(case);
    for expected in [&first].into_iter().chain(list(&first["reruns"])) {
        if let Some(before) = expected["before"].as_str() {
            project.sh(before);
        }
        let arguments: Vec<_> =
            first["args"].as_str().unwrap_or_default().split_whitespace().collect();
        let mut call =
            project.start(&arguments).args(&["--reporter", "json", "--output", "report.json"]);
        for (name, value) in first["env"].as_object().into_iter().flatten() {
            call = call.env(name, value.as_str().unwrap());
        }
        env.iter()
            .fold(call, |call, (name, value)| call.env(name, value))
            .exits(expected["exitCode"].as_i64().unwrap() as i32);

        let run = project.last_run();
        let case = case.display();
        assert_eq!(
            serde_json::from_str::<Value>(&project.read("report.json")).unwrap(),
            run.record,
            "{case}"
        );
        assert_eq!(run.record["status"], expected["status"], "{case}");
        assert_eq!(run.record["variants"], expected["variants"], "{case}");
        for wanted in list(&expected["tests"]) {
            let test = run.test(wanted["path"].as_str().unwrap());
            for (key, value) in wanted.as_object().unwrap() {
                let found = match key.as_str() {
                    "artifacts" => list(&test[key]).len().into(),
                    "cached" => (test[key] == true).into(),
                    _ => test[key].clone(),
                };
                assert_eq!(&found, value, "{case}: {key} of {test}");
            }
        }
        for absent in list(&expected["absentTests"]) {
            assert!(!run.paths().contains(&absent.as_str().unwrap()), "{case}: {absent}");
        }
    }
}

#[test]
#[ignore = "needs the public test data"]
fn conformance_cases_without_an_engine_pass() {
    for case in entries("conformance") {
        if read_yaml(&case.join("expected.yaml"))["requires"].is_null() {
            check_case(&case, &[]);
        }
    }
}

#[test]
#[ignore = "needs the public test data"]
fn invalid_samples_are_refused_at_a_line() {
    for sample in entries("examples/invalid") {
        let project = Project::empty();
        project.write("Testfile", fs::read(&sample).unwrap());
        project
            .start(&[])
            .failure()
            .says("--> Testfile:")
            .never_says("matches nothing")
            .never_says("cannot read");
        assert!(!project.has(".testfile"), "{}", sample.display());
    }
}

#[test]
#[ignore = "needs the public test data"]
fn valid_samples_are_accepted() {
    for sample in entries("examples/valid") {
        let project = Project::empty();
        project.write("Testfile", fs::read(&sample).unwrap());
        // The samples name these without bringing them.
        for file in ["packages/api/Testfile", "app/Testfile"] {
            project.write_testfile(file, "test: {command: true}");
        }
        project.testfile(&["validate"]).success();
    }
}

#[test]
#[ignore = "needs the public test data"]
fn recorded_runs_load_with_nothing_lost() {
    let project = Project::empty();
    copy_directory(&contract_data().join("recorded/runs"), &project.path(".testfile/runs"));
    for sample in entries("examples/runs/valid") {
        let id = read_yaml(&sample)["id"].as_str().unwrap().to_owned();
        project.write(&format!(".testfile/runs/{id}/run.yaml"), fs::read(sample).unwrap());
    }

    let listed = project.testfile(&["runs", "--json"]).success().json();

    assert_eq!(list(&listed["runs"]).len(), project.run_ids().len());
    for record in list(&listed["runs"]) {
        assert_eq!(record, &project.run(record["id"].as_str().unwrap()).record);
    }
}

#[test]
#[ignore = "needs the public test data"]
fn json_output_equals_that_of_the_typescript_runner() {
    let recorded = contract_data().join("recorded");
    let project = Project::copy_of(&recorded.join("project"));
    let commands: [(&str, &[&str]); 4] = [
        ("inspect", &["inspect"]),
        ("inspect-filtered", &["inspect", "-t", "oven", "-m", "loaf:rye"]),
        ("tags", &["tags"]),
        ("validate", &["validate"]),
    ];
    for (name, arguments) in commands {
        let mut expected = read_yaml(&recorded.join(format!("json/{name}.json")));
        if let Some(path) = expected.get_mut("path") {
            *path = project.path("Testfile").to_str().into();
        }
        assert_eq!(
            project.testfile(arguments).args(&["--json"]).success().json(),
            expected,
            "{name}"
        );
    }

    project.start(&[]).success();
    let (ours, theirs) =
        (project.last_run(), read_yaml(&recorded.join("runs/20270104-175424-0001/run.yaml")));
    assert_eq!(ours.record["suite"], theirs["suite"]);
    let outcomes = |tests: &[Value]| {
        tests
            .iter()
            .map(|test| (test["path"].clone(), test["status"].clone(), test["log"].is_null()))
            .collect::<Vec<_>>()
    };
    assert_eq!(outcomes(ours.tests()), outcomes(list(&theirs["tests"])));
}
