//! What people and programs read, and the command line's general rules.

use serde_json::{Value, json};

use crate::harness::Project;

const SUITE: &str = "
    test:
      name: all
      sequence:
        - name: ok
          services: {db: {command: echo up; exec sleep 600, ready: {log: up}}}
          command: echo fine
        - {name: off, if: 'no', command: true}
        - {name: soft, continueOnError: true, command: false}
        - {name: it's bad, command: echo wanted 1 >&2; exit 3}
        - {name: later, command: true}
    ";

#[test]
fn a_log_has_labelled_lines_and_ends_with_failures_tree_and_counts() {
    let project = Project::new(SUITE);
    let stdout = project.start(&[]).failure().stdout.replace(project.last_run().id(), "ID");
    let stdout = fancy_regex::Regex::new(r"[\d.]+m?s\b").unwrap().replace_all(&stdout, "T");

    let log = std::path::Path::new(".testfile")
        .join("runs")
        .join("ID")
        .join("tests")
        .join("all-it-s-bad-4.log");
    let expected = format!(
        r"• service db is ready
[ok] fine
✓ ok passed in T
- off skipped in T
✗ soft failed in T: exit code 1
[it's bad] wanted 1
✗ it's bad failed in T: exit code 3

✗ all/it's bad: exit code 3
  │ wanted 1
  log:   {}
  rerun: testfile start --only 'all/it'\''s bad' --only all/ok --only all/off --only all/soft

✗ all  T
  ✓ ok  T
  - off  skipped
  ✗ soft  T  tolerated  exit code 1
  ✗ it's bad  T  exit code 3
  - later  not run

FAILED  1 passed, 2 failed (1 tolerated), 2 skipped in T  run ID
",
        log.display()
    );
    assert_eq!(stdout, expected);
    project.start(&["-v"]).failure().says("[service db] up").says("[it's bad] # exit code 3");
}

#[test]
fn a_large_tree_shows_only_what_went_wrong() {
    let project = Project::new(&format!(
        "test: {{name: t, matrix: {{n: {:?}}}, command: 'test ${{{{ matrix.n }}}} != 7'}}",
        (0..50).collect::<Vec<_>>()
    ));
    let stdout = project.start(&[]).failure().stdout;
    let tree = stdout.rsplit("\n\n").nth(1).unwrap();
    assert!(
        tree.lines().count() == 3 && tree.contains("✗ t (n=7)") && tree.ends_with("… 49 passed"),
        "{tree}"
    );
}

#[test]
fn the_event_stream_is_all_that_stdout_carries() {
    let project = Project::new(SUITE);
    let finished = project.start(&["--json-stream", "-c", "env.A=1"]).failure();
    assert!(finished.stderr.contains("FAILED") && finished.stderr.contains("overridden"));

    let events: Vec<Value> =
        finished.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let of = |kind: &str, key: &str| {
        events
            .iter()
            .filter(|event| event["event"] == kind)
            .map(|event| event[key].as_str().unwrap())
            .collect::<Vec<_>>()
            .join("|")
    };
    assert_eq!((&events[0]["event"], &events[0]["selected"]), (&json!("run-start"), &json!(5)));
    assert_eq!(of("test-start", "path"), "all|all/ok|all/off|all/soft|all/it's bad");
    assert_eq!(of("test-end", "status"), "passed|skipped|failed|failed|failed");
    assert_eq!(of("service", "status"), "pending|starting|ready|stopping|stopped");
    assert_eq!([of("line", "stream"), of("line", "text")], ["stdout|stderr", "fine|wanted 1"]);
    let end = events.last().unwrap();
    assert_eq!(
        [&end["status"], &end["exitCode"], &end["runId"]],
        [&json!("failed"), &json!(1), &json!(project.last_run().id())]
    );
    assert_eq!(end["counts"], json!({"passed": 1, "skipped": 2, "failed": 2}));
    assert!(!finished.stdout.contains("null"));
}

#[test]
fn usage_follows_the_general_rules() {
    let project = Project::new("test: {name: t, tags: [b, A], command: true}");
    let version = concat!(env!("CARGO_PKG_VERSION"), "\n");
    for arguments in [&["--version"][..], &["-V"], &["tags", "-V"]] {
        assert_eq!(project.testfile(arguments).success().stdout, version);
    }
    project.testfile(&["help", "start"]).success().says("--fail-fast");
    project
        .testfile(&["-vn", "t", ".", "--max-parallel=1", "--max-parallel", "2"])
        .success()
        .says("1 passed");
    for arguments in [
        &["--fail"][..],
        &["--max-parallel", "0"],
        &["-l", "a=1", "-l", "a=2"],
        &["--variant", "=a"],
        &["--json-stream", "--reporter", "json"],
        &["nowhere"],
    ] {
        assert_eq!(project.testfile(arguments).failure().says("error").stdout, "");
    }
    assert_eq!(project.run_ids().len(), 1);
    assert_eq!(project.testfile(&["tags"]).success().stdout, "A\nb\n");
    assert_eq!(
        project.testfile(&["tags", "--order", "appearance", "--json", "out.json"]).success().stdout,
        ""
    );
    assert!(
        project.read("out.json").starts_with("{\n  \"order\": \"appearance\"")
            && project.read("out.json").ends_with("}\n")
    );
}

#[cfg(unix)]
#[test]
fn a_terminal_shows_what_is_running_and_the_progress() {
    use std::io::Read;

    let project = Project::new(
        "test: {name: t, sequence: [{name: quick, command: true}, {name: slow, command: 'until test -e go; do sleep 0.01; done'}]}",
    );
    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut call = project.start(&[]).env("TERM", "xterm").env("NO_COLOR", "1");
    call.0.stdout(terminal.slave);
    let running = call.spawn();
    let (mut screen, mut seen) = (std::fs::File::from(terminal.master), Vec::new());
    let mut read_until = |wanted: &[&str]| {
        while !wanted.iter().all(|text| String::from_utf8_lossy(&seen).contains(text)) {
            let mut bytes = [0; 4096];
            let length = screen.read(&mut bytes).unwrap();
            assert!(length > 0);
            seen.extend(&bytes[..length]);
        }
    };
    read_until(&["s slow\r\n", "1/2 done"]);
    project.write("go", "");
    read_until(&["\x1b[J", "PASSED  2 passed"]);
    running.exits(0);
}
