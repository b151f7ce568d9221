//! A job that is cancelled, and the post step.

use super::backend::Backend;
use super::{SUITE, Step, unzip};
use crate::harness::Project;

/// Left alone, its teardown and its service would take ten minutes each to stop.
const STUBBORN: &str = "
    services:
      db:
        script: trap '' TERM; echo $$ >db.pid; echo up; while :; do sleep 1; done
        ready: { log: up }
        stop: { timeout: 10m }
    test:
      name: t
      command: touch started; sleep 600
      teardown: { command: sleep 600 }
";

fn assert_post_publishes(step: &Step, project: &Project, backend: &Backend) {
    assert!(backend.names().is_empty() && step.files.read("STEP_SUMMARY").is_empty());
    let seen = step.read(step.call("post").success());
    assert_eq!(seen.outputs["outcome"], "failed");
    assert!(seen.summary.contains("Testfile: aborted") && seen.summary.contains("cancelled"));
    assert!(seen.commands[0].starts_with("::error title=Testfile%3A t::"));
    assert_eq!(unzip(backend.zip("testfile-run"), project, "uploaded").statuses(), "t=aborted");
}

#[test]
fn one_signal_is_enough_to_stop_everything_and_record() {
    let (project, backend) = (Project::new(STUBBORN), Backend::start());
    let step = Step::new(&project, &backend);
    let mut running = step.call("main").spawn();
    project.wait_for("started");
    running.signal("SIGINT");
    let seen = step.read(running.exits(130));
    assert_eq!(seen.outputs["run-id"], project.last_run().id());
    project.sh("! kill -0 $(cat db.pid)");
    assert_post_publishes(&step, &project, &backend);
}

#[test]
fn the_run_of_a_killed_step_is_published_too() {
    let (project, backend) = (Project::new(STUBBORN), Backend::start());
    let step = Step::new(&project, &backend);
    let mut running = step.call("main").spawn();
    project.wait_for("started");
    running.signal("SIGKILL");
    running.child().wait().unwrap();
    assert_post_publishes(&step, &project, &backend);
}

#[test]
fn nothing_is_uploaded_twice() {
    let (project, backend) = (Project::new(SUITE), Backend::start());
    let step = Step::new(&project, &backend);
    step.exits(0);
    backend.server.take_requests();
    step.call("post").success();
    assert!(backend.server.take_requests().is_empty());

    // As if the step had been killed right after its upload.
    step.files.write("STATE", step.files.read("STATE").replace("published=true\n", ""));
    assert!(step.read(step.call("post").success()).commands.is_empty());
    assert_eq!(backend.state().artifacts.len(), 1);
}
