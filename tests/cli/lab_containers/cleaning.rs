//! Nothing is left, however a run ends.

use std::fs;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::{Lab, interrupt_until_it_ends, on_engines, processes};
use crate::harness::{Project, Running, wait_until};

on_engines!([podman, docker, kubernetes] [
    an_interrupt_leaves_nothing,
    a_second_interrupt_does_not_wait_for_a_slow_stop,
    a_killed_runner_leaves_nothing,
    clean_removes_dead_runs_and_no_others,
]);

/// On a cluster these make two pods, two Services and a Secret.
fn hold_two(lab: &Lab, on_stop: &str) -> (Project, Running) {
    // A busy shell may be seen with signals blocked, and then be given its time.
    let idle = if on_stop.is_empty() { "exec sleep 9000" } else { "while :; do sleep 0.2; done" };
    let service = |name| {
        format!(
            "UNIQUE-{name}: {{stop: {{timeout: 2h}}, ready: {{log: up, interval: 50ms, timeout: 2m}}, \
             container: {{image: BUSYBOX, ports: ['${{{{ ports.{name} }}}}:80'], env: {{KEY: '${{{{ env.KEY }}}}'}}, \
             command: [sh, -c, '{on_stop} httpd; echo up; {idle}']}}}}"
        )
    };
    let project = lab.project(&format!(
        "ports: {{a: random, b: random}}\nservices: {{{}, {}}}\ntest: {{command: HOLD}}",
        service("a"),
        service("b")
    ));
    let running = lab.hold(&project, lab.start(&project).env("TESTFILE_SECRET_KEY", "hush-hush"));
    (project, running)
}

fn an_interrupt_leaves_nothing(lab: &Lab) {
    let (_project, mut running) = hold_two(lab, "");
    assert_eq!(lab.objects().len(), if lab.engine == "kubernetes" { 6 } else { 2 });

    running.signal("SIGINT");
    running.exits(130);

    assert_eq!(lab.objects(), [""; 0]);
    let locks = fs::read_dir(&lab.home.root).unwrap().flatten();
    assert_eq!(locks.filter(|file| file.path().extension() == Some("lock".as_ref())).count(), 0);
}

fn a_second_interrupt_does_not_wait_for_a_slow_stop(lab: &Lab) {
    let (project, mut running) = hold_two(lab, "trap \"echo asked\" TERM;");

    running.signal("SIGINT");
    if lab.engine == "kubernetes" {
        // There the first one already waits for nothing, and the pods get their time.
        running.exits(130);
        let graces = "--output=jsonpath={.items[*].metadata.deletionGracePeriodSeconds}";
        assert_eq!(lab.kubectl(&["get", "pods", graces]), "7200 7200");
        lab.kubectl(&["delete", "pods", "--all", "--force", "--grace-period=0"]);
    } else {
        let logs = || lab.objects().iter().map(|name| lab.ask(&["logs", name])).collect::<String>();
        wait_until("the stop signal", || logs().contains("asked"));
        interrupt_until_it_ends(&mut running);
        running.exits(130);
    }

    wait_until("the containers to go", || lab.objects().is_empty());
    assert_eq!(project.last_run().record["status"], "aborted");
}

fn a_killed_runner_leaves_nothing(lab: &Lab) {
    let (_project, mut running) = hold_two(lab, "trap : TERM;");

    running.signal("SIGKILL");

    wait_until("the containers to go", || lab.objects().is_empty());
}

fn clean_removes_dead_runs_and_no_others(lab: &Lab) {
    // As when the machine is lost: the guard goes first.
    let lose = |mut running: Running| {
        let parent = format!("PPid:\t{}\n", running.child().id());
        let is_child = |pid| {
            fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|all| all.contains(&parent))
        };
        let mut all = processes().into_iter();
        let (guard, line) =
            all.find(|(pid, line)| line.contains("__guard-containers") && is_child(*pid)).unwrap();
        kill(Pid::from_raw(guard), Signal::SIGKILL).unwrap();
        line.trim_end_matches('\0').rsplit('\0').next().unwrap().to_owned()
    };
    let (project, live) = hold_two(lab, "");
    let of_live_run = lab.objects();
    let (_dead_project, running) = hold_two(lab, "");
    let dead = lose(running);
    let (_foreign_project, running) = hold_two(lab, "");
    let foreign = lose(running);
    fs::remove_file(lab.home.path(&format!("testfile-{foreign}.lock"))).unwrap();
    let clean = |arguments: &[&str]| lab.testfile(&project, &["clean"]).args(arguments).success();
    let has = |run: &str| lab.objects().iter().any(|name| name.contains(run));

    clean(&["--dry-run"]).says("would remove");
    assert!(has(&dead));

    clean(&[]).says("removed").says(&format!("--run {foreign}")).says("which is still going");
    assert!(!has(&dead) && has(&foreign));

    let live_run = of_live_run[0].rsplit('-').nth(1).unwrap();
    clean(&["--run", &foreign, "--run", live_run]);
    assert_eq!(lab.objects(), of_live_run);
    project.write("go", "");
    live.exits(0);
}
