//! Processes that leave their session: those of a service stop with it, those of a test are named.

use crate::harness::{Project, wait_until};

/// `sh daemon.sh NAME TRAP SIGNAL` forks twice into a new session with an empty environment.
const DAEMON_SCRIPT: &str = r#"
(env -i PATH="$PATH" setsid sh -c '
    trap "$1" $2; echo $$ > $0.tmp; mv $0.tmp $0.pid
    while test -e Testfile; do sleep 0.02; done' "$@" > /dev/null 2>&1 &)
until test -e "$1.pid"; do sleep 0.01; done
"#;

fn create_project(yaml: &str) -> Project {
    let project = Project::new(yaml);
    project.write("daemon.sh", DAEMON_SCRIPT);
    project
}

fn is_running(project: &Project, name: &str) -> bool {
    let pid = project.read(&format!("{name}.pid"));
    let status = std::fs::read_to_string(format!("/proc/{}/stat", pid.trim()));
    status.is_ok_and(|status| !status.contains(") Z "))
}

#[test]
fn a_daemon_gets_the_stop_signal_and_grace_period_of_its_own_service() {
    let project = create_project(
        r#"
        services:
          outer:
            command: sh daemon.sh outer 'touch outer.stopped; exit' TERM; echo up; exec sleep 600
            ready: {log: up}
        test:
          name: all
          sequence:
            - name: first
              services:
                inner:
                  command: sh daemon.sh inner 'sleep 0.2; touch inner.stopped; exit' USR1; echo up; exec sleep 600
                  ready: {log: up}
                  stop: {signal: SIGUSR1, timeout: 60s}
              command: test ! -e inner.stopped
            - {name: second, command: test -e inner.stopped -a ! -e outer.stopped}
        "#,
    );

    project.start(&[]).success().never_says("running").never_says("killed");

    assert!(project.has("outer.stopped"));
    assert!(!is_running(&project, "inner") && !is_running(&project, "outer"));
}

#[test]
fn a_daemon_that_ignores_the_signal_is_killed_after_the_stop_timeout() {
    let project = create_project(
        "
        services:
          db:
            command: sh daemon.sh db '' TERM; echo up; exec sleep 600
            ready: {log: up}
            stop: {timeout: 200ms}
        test: {name: t, command: exit 0}
        ",
    );

    project.start(&[]).success().says("service db did not stop within 200ms and was killed");

    assert!(!is_running(&project, "db"));
}

#[test]
fn the_daemon_of_a_service_that_exited_stops_when_its_owner_ends() {
    for (keys, exit_code) in [("once: true", 0), ("ready: {log: never}", 1)] {
        let project = create_project(&format!(
            "
            services:
              db: {{command: sh daemon.sh db 'touch stopped; exit' TERM, {keys}}}
            test: {{name: t, command: kill -0 $(cat db.pid) && test ! -e stopped}}
            "
        ));

        project.start(&[]).exits(exit_code);

        assert!(project.has("stopped") && !is_running(&project, "db"), "{keys}");
    }
}

#[test]
fn the_daemon_of_a_service_is_killed_if_the_runner_is() {
    let project = create_project(
        "
        services:
          db: {command: sh daemon.sh db '' TERM; echo up; exec sleep 600, ready: {log: up}}
        test: {name: t, command: touch started; exec sleep 600}
        ",
    );
    let mut runner = project.start(&[]).spawn();
    project.wait_for("started");

    runner.signal("SIGKILL");

    wait_until("the daemon to exit", || !is_running(&project, "db"));
}

#[test]
fn the_daemon_of_a_test_is_named_in_the_summary_of_that_run_only() {
    let project = create_project(
        "
        test:
          name: all
          parallel:
            - {name: build, command: sh daemon.sh server exit TERM}
            - {name: lint, command: exit 0}
        ",
    );

    let finished = project.start(&[]).success();

    let expected = format!("sh (pid {})", project.read("server.pid").trim());
    let line = finished.stdout.lines().rev().nth(1).unwrap();
    assert!(
        line.starts_with("still running: all/build started ") && line.contains(&expected),
        "{line}"
    );
    assert!(is_running(&project, "server"));
    project.start(&["--only", "all/lint"]).success().never_says("still running");
}
