//! Signals, killed runners, leftovers and broken outputs: nothing hangs, nothing is left.

use std::io::Read;
use std::process::Stdio;

use crate::harness::{Project, wait_until};

/// Whether the process whose id is in `file` still runs; a zombie does not.
pub fn is_running(project: &Project, file: &str) -> bool {
    let pid = project.read(file);
    match std::fs::read_to_string(format!("/proc/{}/stat", pid.trim())) {
        Ok(stat) => !stat.contains(") Z "),
        Err(_) => {
            nix::sys::signal::kill(nix::unistd::Pid::from_raw(pid.trim().parse().unwrap()), None)
                .is_ok()
        }
    }
}

const BUSY: &str = "
    services:
      db: {command: 'echo $$ > db.pid; echo up; exec sleep 600', ready: {log: up}}
    test:
      name: t
      teardown: {command: 'touch cleaning; sleep ${CLEANING:-0}; touch cleaned'}
      sequence:
        - {name: done, command: echo fine}
        - {name: busy, command: 'echo so far; sleep 600 & echo $! > child.pid; touch started; wait'}
        - {name: later, command: true}
    ";

#[test]
fn each_signal_stops_the_run_in_order_and_records_it() {
    for signal in ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"] {
        let project = Project::new(BUSY);
        let mut running = project.start(&[]).spawn_as_job();
        project.wait_for("started");
        running.signal(signal);
        running.exits(130).says("ABORTED");

        let run = project.last_run();
        assert_eq!(run.statuses(), "t=aborted t/done=passed t/busy=aborted t/later=aborted");
        assert_eq!(
            (&run.record["cancelled"], &run.record["services"][0]["status"]),
            (&true.into(), &"stopped".into())
        );
        assert!(
            project.has("cleaned")
                && !is_running(&project, "db.pid")
                && !is_running(&project, "child.pid")
        );
    }
}

#[test]
fn repeated_hangups_kill_no_teardown_and_no_stop_command_as_it_starts() {
    let project = Project::new(
        "
        test:
          matrix: {n: [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]}
          services:
            db:
              command: echo $$ > db${{ matrix.n }}; echo up; exec sleep 600
              ready: {log: up}
              stop: {command: 'echo >> stopped; kill $(cat db${{ matrix.n }})'}
          teardown: {command: echo >> cleaned}
          command: touch started${{ matrix.n }}; exec sleep 600
        ",
    );
    let mut running = project.start(&["--max-parallel", "12"]).spawn_as_job();
    (1..=12).for_each(|n| project.wait_for(&format!("started{n}")));

    running.hang_up_until_it_ends();

    assert_eq!(["cleaned", "stopped"].map(|file| project.read(file).len()), [12, 12]);
    running.exits(130);
}

#[test]
fn a_second_interrupt_ends_the_cleaning_up_too() {
    let project = Project::new(BUSY);
    let mut running = project.start(&[]).env("TESTFILE_ENV_CLEANING", "600").spawn();
    project.wait_for("started");
    running.signal("SIGINT");
    project.wait_for("cleaning");
    // Signals that come all but together count as one.
    wait_until("the runner's end", || {
        running.signal("SIGINT");
        running.child().try_wait().unwrap().is_some()
    });
    running.exits(130);

    assert_eq!(project.last_run().record["status"], "aborted");
    assert!(!project.has("cleaned") && !is_running(&project, "db.pid"));
}

#[test]
fn a_killed_runner_leaves_an_aborted_run_and_no_process() {
    let project = Project::new(BUSY);
    let mut running = project.start(&[]).spawn();
    project.wait_for("started");
    let directory = format!(".testfile/runs/{}", project.run_ids()[0]);
    wait_until("the log so far", || {
        std::fs::read(project.path(&format!("{directory}/tests/t-busy-2.log")))
            .is_ok_and(|log| !log.is_empty())
    });
    project.testfile(&["runs"]).failure().says("no runs");
    running.signal("SIGKILL");

    project.wait_for(&format!("{directory}/run.yaml"));
    wait_until("the processes' end", || {
        !is_running(&project, "db.pid") && !is_running(&project, "child.pid")
    });
    let run = project.last_run();
    assert_eq!(run.statuses(), "t=aborted t/done=passed t/busy=aborted t/later=aborted");
    assert_eq!([run.log("t/done"), run.log("t/busy")], ["fine\n", "so far\n"]);
    assert_eq!(
        (run.error("t/busy"), &run.record["status"]),
        ("the runner was killed", &"aborted".into())
    );
}

#[test]
fn the_journal_of_a_machine_that_died_opens_as_an_aborted_run() {
    let project = Project::new(
        "
        test:
          name: t
          sequence:
            - {name: a, command: true}
            - name: b
              script: |
                until sed 1d .testfile/runs/*/journal.jsonl | grep passed; do sleep 0.01; done
                cp -R .testfile snapshot
        ",
    );
    project.start(&[]).success();
    project.sh("rm -r .testfile; mv snapshot .testfile; for f in .testfile/runs/*/journal.jsonl; do printf '{\"Test\":[2,{\"pa' >> $f; done");

    project.testfile(&["runs"]).success().says("1 passed, 1 aborted");
    assert_eq!(project.last_run().statuses(), "t=aborted t/a=passed t/b=aborted");
}

#[test]
fn a_background_child_serves_later_tests_and_is_killed_and_named_at_the_end() {
    let project = Project::new(
        "
        test:
          name: t
          sequence:
            - name: start
              script: |
                sh -c 'until test -e ask; do sleep 0.01; done; echo late; touch answered; exec sleep 600' &
                echo $! > pid
                printf early
            - {name: use, command: 'touch ask; until test -e answered; do sleep 0.01; done'}
        ",
    );
    project.start(&[]).success().says("killed what t/start left running: s");
    assert!(!is_running(&project, "pid"));
    assert_eq!(project.last_run().log("t/start"), "early\nlate\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_daemon_is_left_alone_and_holds_up_no_timeout_while_a_mere_subgroup_is_killed() {
    let project = Project::new(
        "
        test:
          name: t
          sequence:
            - name: start
              script: |
                setsid sh -c 'echo $$ > daemon.pid; exec sleep 120' &
                timeout 120 sh -c 'echo $$ > subgroup.pid; exec sleep 120' &
                until test -s daemon.pid -a -s subgroup.pid; do sleep 0.01; done
            - {name: stubborn, timeout: 1s, command: \"trap '' TERM; setsid sleep 20 & yes > /dev/null; sleep 600\"}
        ",
    );
    project
        .start(&[])
        .failure()
        .says("killed what was left running")
        .says("still running: t/start");

    assert_eq!(project.last_run().error("t/stubborn"), "timed out after 1.0s");
    wait_until("the subgroup's end", || !is_running(&project, "subgroup.pid"));
    assert!(is_running(&project, "daemon.pid"));
    project.sh("kill $(cat daemon.pid)");
}

#[test]
fn a_closed_stdout_changes_no_verdict() {
    let project = Project::new(
        "test: {name: t, command: 'until test -e go; do echo waiting; sleep 0.01; done; seq 100000'}",
    );
    let closed = |arguments: &[&str]| {
        let (reader, writer) = std::io::pipe().unwrap();
        let mut call = project.start(arguments);
        call.0.stdout(writer);
        drop(reader);
        call
    };
    project.write("go", "");
    closed(&[]).success().says("cannot write the output");
    assert!(project.last_run().log("t").ends_with("\n100000\n"));
    closed(&["--json-stream"]).success();
    closed(&["--reporter", "junit"]).failure().says("cannot write the report");
    closed(&["--dry-run"]).success();
}

#[test]
fn a_report_waits_for_a_stdout_that_was_left_non_blocking() {
    let project =
        Project::new(&format!("env: {{LONG: {}}}\ntest: {{command: 'true'}}", "x".repeat(100_000)));
    let (mut reader, writer) = std::os::unix::net::UnixStream::pair().unwrap();
    writer.set_nonblocking(true).unwrap();
    while std::io::Write::write(&mut &writer, &[b' '; 1024]).is_ok() {}
    let mut call = project.start(&["--reporter", "json"]);
    call.0.stdout(std::os::fd::OwnedFd::from(writer));
    let running = call.spawn();
    let is_recorded = |id: &String| project.has(&format!(".testfile/runs/{id}/run.yaml"));
    wait_until("the record", || project.run_ids().iter().any(is_recorded));
    // A byte at a time, so that the stream is full whenever the runner writes.
    let report: serde_json::Value = serde_json::from_reader(&mut reader).unwrap();
    running.exits(0);
    assert_eq!(report["status"], "passed");
}

#[test]
fn a_reader_that_stalls_holds_up_no_timeout() {
    let project = Project::new(
        "test: {name: t, timeout: 1s, command: yes, teardown: {command: touch cleaned}}",
    );
    let mut running = project.start(&[]).spawn();
    project.wait_for("cleaned");
    running.child().stdout.take().unwrap().read_to_end(&mut Vec::new()).unwrap();
    running.exits(1);
}

#[test]
fn an_unwritable_history_is_said_and_changes_no_verdict() {
    let project = Project::new("test: {name: t, command: echo hi}");
    project.write(".testfile", "in the way");
    let finished =
        project.start(&["--reporter", "json"]).success().says("cannot write").says("not recorded");
    assert_eq!(finished.json()["status"], "passed");
    project
        .start(&["--reporter", "json", "--output", ".testfile/report"])
        .failure()
        .says("cannot write the report");
}

#[test]
fn a_log_that_outgrows_the_disk_loses_neither_the_verdict_nor_the_record() {
    let project = Project::new("test: {name: t, command: seq 1000000}");
    let mut limited = project.program("sh").args(&[
        "-c",
        "trap '' XFSZ; ulimit -f 200; exec \"$0\"",
        crate::harness::BINARY,
    ]);
    limited.0.stdout(Stdio::null());
    limited.success().says("cannot write every log in full");
    assert_eq!(project.last_run().statuses(), "t=passed");
}

#[test]
fn a_test_that_cleans_the_project_does_not_lose_the_record() {
    let project = Project::new(
        "test: {name: t, sequence: [{name: a, command: echo one}, {name: b, command: rm -r .testfile; echo two}]}",
    );
    project.start(&[]).success();
    let run = project.last_run();
    assert_eq!(
        (run.statuses().as_str(), run.log("t/b").as_str()),
        ("t=passed t/a=passed t/b=passed", "two\n")
    );
    assert_eq!(project.read(".testfile/.gitignore"), "*\n");
}

#[cfg(target_os = "linux")]
#[test]
fn a_process_that_the_runner_never_listed_is_found_even_in_the_middle_of_exec() {
    let project = Project::new(
        "test: {command: 'timeout 120 sh hop & until test -s pid; do sleep 0.01; done'}",
    );
    // Outside the test's group, and for most of its life between two programs.
    project.write("hop", "test -s pid || echo $$ > pid; exec sh hop");
    // An `exec` may come between two reads of a long environment, which the shell shuffles.
    let padding: String =
        ('A'..='Z').map(|name| format!("TESTFILE_ENV_{name}={};", "x".repeat(8000))).collect();
    for _ in 0..40 {
        project.start(&[]).envs(&padding).success().says("sh (pid");
        wait_until("its end", || !is_running(&project, "pid"));
        project.sh("rm pid");
    }
}

#[test]
fn a_runner_killed_while_it_spawns_leaves_no_process_and_a_readable_history() {
    // Each child holds the pipe open, so its end shows that none is left.
    let project = Project::new(&format!(
        "test: {{matrix: {{n: {:?}}}, maxParallel: 8, command: 'sleep 100 3> held & touch started$ROUND'}}",
        (0..500).collect::<Vec<_>>()
    ));
    project.sh("mkfifo held");
    let mut held = std::os::unix::fs::OpenOptionsExt::custom_flags(
        std::fs::File::options().read(true),
        libc::O_NONBLOCK,
    )
    .open(project.path("held"))
    .unwrap();
    for round in 0..20 {
        let mut running = project.start(&[]).env("TESTFILE_ENV_ROUND", round.to_string()).spawn();
        project.wait_for(&format!("started{round}"));
        running.signal("SIGKILL");
        drop(running);
        let is_recorded = |id: &String| project.has(&format!(".testfile/runs/{id}/run.yaml"));
        wait_until("the record", || project.run_ids().iter().all(is_recorded));
        wait_until("every child's end", || held.read(&mut [0]).is_ok());
    }
    assert_eq!(
        project.testfile(&["runs", "--json"]).success().json()["runs"].as_array().unwrap().len(),
        20
    );
}
