//! Records of a runner that was killed, and records that were truncated.

use std::fs;
use std::path::Path;

use testfile::store::run::Run;

use crate::harness::{Project, contract_data, copy_directory};
use crate::merge::{leg, merge};

/// Only the final newline may be lost.
fn assert_every_truncation_is_rejected(directory: &Path) {
    let file = directory.join("run.yaml");
    let complete = fs::read(&file).unwrap();
    for length in 0..complete.len() - 1 {
        fs::write(&file, &complete[..length]).unwrap();
        assert!(Run::open(directory).is_err(), "{length} of {} bytes", complete.len());
    }
    fs::write(&file, complete).unwrap();
    Run::open(directory).unwrap();
}

fn create_project() -> Project {
    Project::new(
        "test: {name: all, parallel: [{name: a, command: echo}, {name: b, command: 'false'}]}",
    )
}

#[test]
fn a_record_that_is_truncated_at_any_byte_is_unreadable() {
    let project = create_project();
    let id = leg(&project, &[], 1);
    let (_, merged) = merge(&project, std::slice::from_ref(&id), 1);

    assert_every_truncation_is_rejected(&project.run(&id).directory);
    assert_every_truncation_is_rejected(&merged.directory);
}

#[test]
fn a_record_without_its_junit_file_is_unreadable_only_if_it_lacks_a_test() {
    let project = create_project();
    let id = leg(&project, &[], 1);
    let name = format!(".testfile/runs/{id}/run.yaml");
    let yaml = project.read(&name);
    fs::remove_file(project.run(&id).directory.join("junit.xml")).unwrap();

    project.write(&name, yaml.replace("junit: junit.xml\n", "")).testfile(&["runs"]).success();
    project.write(&name, &yaml[..yaml.find("  - path: all/b").unwrap()]);
    project.testfile(&["runs"]).failure().says("truncated: `tests` has no entry for `all/b`");
}

#[test]
#[ignore = "needs the public test data"]
fn a_truncated_record_of_the_typescript_runner_is_unreadable() {
    let project = Project::empty();
    copy_directory(&contract_data().join("recorded/runs/20270104-175427-80b6"), &project.root);

    assert_every_truncation_is_rejected(&project.root);
}

#[cfg(unix)]
#[test]
fn the_duration_of_a_killed_run_includes_the_time_since_its_last_event() {
    use crate::harness::wait_until;

    let project = Project::new("test: {name: silent, command: touch started; sleep 60}");
    let mut runner = project.start(&[]).spawn();
    project.wait_for("started");
    let directory = format!(".testfile/runs/{}", project.run_ids()[0]);
    let get_mtime = |name: &str| fs::metadata(project.path(name)).unwrap().modified().unwrap();
    wait_until("a heartbeat one second after the test started", || {
        let elapsed =
            get_mtime(&format!("{directory}/journal.jsonl")).duration_since(get_mtime("started"));
        elapsed.is_ok_and(|elapsed| elapsed.as_millis() > 1100)
    });

    runner.signal("SIGKILL");

    project.wait_for(&format!("{directory}/run.yaml"));
    let run = project.last_run();
    assert!(run.record["durationMs"].as_u64().unwrap() >= 1000);
    assert!(run.test("silent")["durationMs"].as_u64().unwrap() >= 1000);
}
