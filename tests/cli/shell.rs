//! `testfile shell`, as far as it needs no terminal.

use std::io::Write;
use std::process::Stdio;

use crate::harness::Project;

const SUITE: &str = "
    env: {OUTER: document}
    ports: {db: random}
    services:
      db: {command: 'echo $$ > db.pid; echo db >> order; echo up; exec sleep 600', ready: {log: up}}
    test:
      name: all
      setup: {command: echo outer setup >> order; echo noise}
      teardown: {command: echo outer teardown >> order}
      sequence:
        - {name: build, command: echo build >> order}
        - name: api
          workdir: sub
          env: {OWN: 'port ${{ ports.db }}'}
          setup: {command: echo setup >> ../order}
          teardown: {command: echo teardown >> ../order}
          command: echo body >> ../order
        - {name: m, matrix: {n: [1, 2]}, command: 'true'}
        - {name: never, if: 'no', command: 'true'}
        - {name: group, env: {OWN: group}, parallel: [{name: build, command: echo child >> order}]}
    ";

fn project() -> Project {
    let project = Project::new(SUITE);
    project.write("sub/file", "in sub\n");
    project
}

#[test]
fn a_command_runs_in_place_of_the_body_and_gives_its_exit_code() {
    let project = project();
    let code = "cat file; echo $OUTER; echo visit >> ../order; exit 7";

    let finished = project.testfile(&["shell", "api", "--", code]).exits(7).says("[all] noise");

    assert_eq!(finished.stdout, "in sub\ndocument\n");
    assert_eq!(project.read("order"), "db\nouter setup\nsetup\nvisit\nteardown\nouter teardown\n");
    assert!(project.run_ids().is_empty());
    let words = ["shell", "all/api", "--", "printf", "%s|", "a b", "$OUTER"];
    assert_eq!(project.testfile(&words).success().stdout, "a b|$OUTER|");
}

#[test]
fn the_environment_is_that_of_the_test() {
    let list = "env | grep -Ev \"^TESTFILE_(JUNIT|RUNNER)\" | sort";
    let project = Project::new(&format!(
        "test: {{name: t, envFile: .env, secrets: [KEY], matrix: {{n: [1]}}, command: '{list} > seen'}}"
    ));
    project.write(".env", "FILED=1");
    let (host, flags) =
        ("KEY=hidden; OTHER=1; PASSED=1", ["--forward-env", "PASS*", "-c", "env.C=1"]);
    project.start(&flags).envs(host).success();

    let shell = project.testfile(&["shell", "t"]).args(&flags).args(&["--", list]);

    assert_eq!(shell.envs(host).success().says("KEY=hidden").stdout, project.read("seen"));
}

#[test]
fn a_shell_reads_our_input_and_a_group_runs_none_of_its_children() {
    let project = project();
    let mut call = project.testfile(&["shell", "group"]);
    call.0.stdin(Stdio::piped());
    let mut running = call.spawn();
    running
        .child()
        .stdin
        .take()
        .unwrap()
        .write_all(b"echo $OWN $TESTFILE_SHELL; exit 3\n")
        .unwrap();

    assert_eq!(running.exits(3).stdout, "group all/group\n");
    assert_eq!(project.read("order"), "db\nouter setup\nouter teardown\n");
}

#[test]
fn a_test_must_be_named_beyond_doubt() {
    let project = project();
    let shell = |test| project.testfile(&["shell", test, "--", "echo got $TESTFILE_MATRIX_N"]);

    shell("build").failure().says("2 tests; name one:\n  all/build\n  all/group/build");
    shell("m").failure().says("'all/m/m (n=1)'");
    shell("apo").failure().says("did you mean `api`?");
    assert!(!project.has("order"));
    shell("M (n=2)").success().says("got 2");
    shell("group/build").success().says("got");
    shell("never").failure().says("`all/never` is skipped").never_says("got");
}

#[test]
fn it_neither_asks_nor_feeds_the_cache_and_has_no_timeout() {
    let project = Project::new("test: {name: t, inputs: [Testfile], command: echo body}");
    let shell = || project.testfile(&["shell", "t", "--", "echo visit"]);

    shell().success();
    project.start(&[]).success().says("[t] body");
    shell().success().says("visit");
    shell().env("TESTFILE_CONFIG_test__timeout", "0").success().says("visit");
}

#[test]
fn trouble_around_the_command_is_told_and_fails_it() {
    for (yaml, cause, does_visit) in [
        (
            "test: {name: t, setup: {command: exit 4}, command: x}",
            "setup failed: exit code 4",
            false,
        ),
        ("test: {name: t, teardown: {command: exit 5}, command: x}", "teardown failed", true),
        ("test: {name: t, workdir: absent, command: x}", "absent does not exist", false),
        ("envFile: absent\ntest: {name: t, command: x}", "absent", false),
        (
            "services: {db: {command: echo no disk; exit 6, ready: {log: up}}}\ntest: {name: t, command: x}",
            "no disk",
            false,
        ),
    ] {
        let project = Project::new(yaml);
        project.testfile(&["shell", "t", "--", "touch visited"]).failure().says(cause);
        assert_eq!(project.has("visited"), does_visit, "{yaml}");
    }
}

#[test]
fn a_split_hands_over_its_files() {
    let project = Project::new("test: {name: t, split: '*.py', command: 'x ${{ split.files }}'}");
    project.write("a.py", "").write("b.py", "");
    let finished = project.testfile(&["shell", "t", "--", "cat \"$TESTFILE_FILES\""]).success();
    assert_eq!(finished.stdout, "a.py\nb.py\n");
}

#[cfg(unix)]
#[test]
fn a_container_is_created_with_input_attached_to_and_removed() {
    let project = Project::new("test: {name: t, container: {image: img}, command: x}");
    let calls = project.path("calls");
    let engine =
        format!("#!/bin/sh\necho \"$@\" >> {}\n[ $1 != start ] || exit 3", calls.display());
    project.write_program("bin/docker", engine);

    let shell = project.testfile(&["shell", "t", "--engine", "docker"]).env("SHELL", "/bin/zsh");
    shell.env("PATH", project.path("bin")).exits(3);

    let calls = project.read("calls");
    let [create, start, remove] = calls.lines().collect::<Vec<_>>()[..] else { panic!("{calls}") };
    assert!(create.contains("--entrypoint=sh ") && create.contains(" --interactive "), "{create}");
    assert!(!create.contains("--tty") && create.ends_with("-- img"), "{create}");
    assert!(start.starts_with("start --attach --interactive ") && remove.starts_with("rm --force"));
}

#[cfg(unix)]
#[test]
fn nothing_is_left_however_it_ends() {
    use crate::endings::is_running;

    for signal in ["", "SIGTERM", "SIGINT", "SIGKILL"] {
        let project = project();
        let end = if signal.is_empty() { "" } else { "wait" };
        let code = format!("sleep 600 & echo $! > ../job.pid; touch ../started; {end}");
        let mut running = project.testfile(&["shell", "api", "--", &code]).spawn();
        project.wait_for("started");
        match signal {
            "" => drop(running.exits(0).says("killed what was left running")),
            "SIGKILL" => drop(running),
            signal => {
                running.signal(signal);
                running.exits(130);
            }
        }
        crate::harness::wait_until("the end of all", || {
            !is_running(&project, "db.pid") && !is_running(&project, "job.pid")
        });
        assert_eq!(project.read("order").ends_with("outer teardown\n"), signal != "SIGKILL");
    }
}
