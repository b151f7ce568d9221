//! Writes that fail or are cut short lose nothing, and leave nothing for good.

use crate::harness::{BINARY, Project, wait_until};

/// Writes `out/file` and its copy `earlier`. The added newline distinguishes it from a new output.
fn write_earlier_output(project: &Project, command: &str) {
    project.write("earlier", "").sh(&format!(
        "\"$TESTFILE\" {command} -o earlier; echo >> earlier; mkdir -p out; cp earlier out/file"
    ));
}

#[test]
fn a_failed_write_leaves_the_earlier_file() {
    let project = Project::new("test: {name: t, command: echo hi}");
    project.start(&[]).success();
    for command in ["timings", "report", "archive pack"] {
        write_earlier_output(&project, command);
        project.sh("chmod 640 out/file");
        let write = format!("\"$0\" {command} -o out/file");
        let sh = |script: &str| project.program("sh").args(&["-c", script, BINARY]);

        sh(&format!("trap '' XFSZ; ulimit -f 0; {write}")).failure().says("cannot write out/file");
        assert_eq!(project.sh("cmp earlier out/file; ls -A out"), "file\n");

        sh(&write).success();
        assert_eq!(project.sh("! cmp -s earlier out/file && ls -l out/file")[..10], *"-rw-r-----");
    }
}

#[test]
fn tests_get_their_own_paths_where_the_history_cannot_be_written() {
    let project = Project::new(
        r#"test: {name: t, split: '*.t', command: 'cp "$TESTFILE_FILES" seen && cp a.t "$TESTFILE_JUNIT"'}"#,
    );
    project.write(".testfile", "in the way").sh("mkdir tmp");
    project.write("a.t", "<testsuite><testcase name='a'/></testsuite>");
    project.start(&[]).env("TMPDIR", project.path("tmp")).success().says("not recorded");
    assert_eq!(project.sh("cat seen; find tmp -name '*.txt' -o -name '*.xml'"), "a.t\n");
}

/// The signal for too large a file kills as SIGKILL does, and always in the middle of the write.
#[cfg(target_os = "linux")]
#[test]
fn a_killed_write_leaves_no_draft() {
    let project = Project::new("test: {name: t, command: echo hi}");
    project.start(&[]).success();
    for command in ["timings", "report", "archive pack"] {
        write_earlier_output(&project, command);
        let write = format!("ulimit -c 0; ulimit -f 0; exec \"$TESTFILE\" {command} -o out/file");
        assert_eq!(project.sh(&format!("({write}) || kill -l $?")), "XFSZ\n");
        assert_eq!(project.sh("cmp earlier out/file; ls -A out"), "file\n");
    }
}

#[test]
fn a_killed_runner_leaves_no_spare_directory() {
    let project = Project::new(
        r#"test: {name: t, command: 'touch "$TESTFILE_JUNIT"; : > started; exec sleep 600'}"#,
    );
    project.write(".testfile", "in the way").sh("mkdir tmp");
    let mut runner = project.start(&[]).env("TMPDIR", project.path("tmp")).spawn();
    project.wait_for("started");
    let is_clean = || std::fs::read_dir(project.path("tmp")).unwrap().next().is_none();
    assert!(!is_clean());
    runner.signal("SIGKILL");
    wait_until("the spare folder to go", is_clean);
}

#[test]
fn a_run_that_never_got_a_record_goes_after_a_day() {
    let project = Project::new("test: {name: t, command: echo hi}");
    for id in ["old", "recent"] {
        project.write(&format!(".testfile/claims/{id}"), "");
        project.write(&format!(".testfile/runs/{id}/journal.jsonl"), "");
    }
    project.sh("touch -t 202001010000 .testfile/claims/old");
    project.start(&[]).env("TESTFILE_KEEP_RUNS", "1").success();
    assert_eq!(project.run_ids()[1..], ["recent"]);
    assert!(!project.has(".testfile/claims/old"));
}

#[test]
fn the_draft_of_a_killed_reader_goes_with_the_next_index() {
    let project = Project::new("test: {name: t, command: echo hi}");
    project.start(&[]).success();
    project.write(".testfile/index/.tmpAbc123", "half");
    project.testfile(&["runs"]).success();
    assert_eq!(project.sh("ls -A .testfile/index"), "runs\n");
}
