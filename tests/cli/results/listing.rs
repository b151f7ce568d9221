//! `runs`, its index, and `inspect run`.

use std::fs;

use serde_json::json;

use super::{HOSTILE, answer, column, record};
use crate::harness::{Project, wait_until};

fn three_runs() -> Project {
    let project = Project::empty();
    record(&project, 1, json!({"a": "passed"}), json!({"labels": {"branch": "main"}}));
    let labels = json!({"labels": {"branch": "fix", "pr": "7"}, "variants": {"os": "mac"}});
    record(&project, 2, json!({"a": "failed"}), labels);
    record(&project, 3, json!({"a": {"status": "passed", "variants": {"os": "linux"}}}), json!({}));
    project
}

/// A record that has only just been written is not trusted to stay the same.
fn index_fully(project: &Project) {
    let kept = || fs::read_dir(project.path(".testfile/index/records")).map_or(0, Iterator::count);
    wait_until("the index", || answer(project, "runs")["runs"].as_array().unwrap().len() == kept());
}

#[test]
fn a_run_must_pass_each_kind_of_filter_through_any_value() {
    let project = three_runs();
    for (filters, ids) in [
        ("", "r03 r02 r01"),
        (" --last 1", "r03 r02 r01"),
        (" --filter-status failed", "r02"),
        (" --filter-label pr", "r02"),
        (" --filter-label branch=main --filter-label pr=7", "r02 r01"),
        (" --filter-label branch --filter-status passed", "r01"),
        (" --filter-variant os=linux --filter-variant os=mac", "r03 r02"),
        (" --filter-label branch=mai", ""),
    ] {
        assert_eq!(column(&answer(&project, &format!("runs{filters}"))["runs"], "id"), ids);
    }
    project.testfile(&["runs", "--filter-label", "x"]).success().says("none of 3 runs");
    project.testfile(&["runs", "--filter-status", "green"]).failure().says("`green` is not");
    project.testfile(&["runs", "--filter-variant", "os"]).failure().says("not KEY=VALUE");
}

#[test]
fn streamed_json_is_indented_like_all_other() {
    let project = three_runs();
    for filter in ["branch", "none"] {
        let out = project.testfile(&["runs", "--json", "--filter-label", filter]).success();
        assert_eq!(out.stdout, format!("{:#}\n", out.json()));
    }
}

#[test]
fn an_empty_history_is_an_error() {
    for line in ["runs", "inspect run x", "diff a b", "explain", "repro a b"] {
        let arguments: Vec<_> = line.split(' ').collect();
        Project::empty().testfile(&arguments).failure().says("no runs are recorded");
    }
}

#[test]
fn an_unreadable_run_is_skipped_and_named_every_time() {
    let project = three_runs();
    project.write(".testfile/runs/r03/run.yaml", "tests: [");
    for _ in 0..2 {
        project.testfile(&["runs"]).success().says("r03").says("cannot read").says("r02 ");
    }
    assert_eq!(answer(&project, "explain")["run"]["id"], "r02");

    let torn = Project::empty();
    torn.write(".testfile/runs/r01/run.yaml", "[")
        .testfile(&["runs"])
        .failure()
        .says("can be read");
}

#[cfg(unix)]
#[test]
fn the_index_notices_an_edit_that_keeps_size_and_time() {
    let project = three_runs();
    index_fully(&project);
    let name = ".testfile/runs/r01/run.yaml";
    let written = fs::metadata(project.path(name)).unwrap().modified().unwrap();
    project.write(name, project.read(name).replace("main", "next"));
    fs::File::open(project.path(name)).unwrap().set_modified(written).unwrap();

    let runs = answer(&project, "runs --filter-label branch=next");

    assert_eq!(runs["runs"][0]["labels"]["branch"], "next");
}

#[test]
fn the_index_follows_runs_that_come_and_go_and_may_be_damaged_or_deleted() {
    let project = three_runs();
    index_fully(&project);
    fs::remove_dir_all(project.path(".testfile/runs/r02")).unwrap();
    record(&project, 4, json!({"b": "failed"}), json!({}));
    index_fully(&project);
    let answers = || ["runs", "explain"].map(|command| answer(&project, command));
    let expected = answers();
    assert_eq!(column(&expected[0]["runs"], "id"), "r04 r03 r01");
    assert_eq!(expected[1]["failures"][0]["recentFailures"], 1);

    let index = fs::read(project.path(".testfile/index/runs")).unwrap();
    let mut flipped = index.clone();
    flipped[index.windows(5).position(|bytes| bytes == b"all/b").unwrap()] = b'x';
    for damaged in [&index[..index.len() / 2], &flipped, b""] {
        project
            .write(".testfile/index/runs", damaged)
            .write(".testfile/index/records/r01", damaged);
        assert_eq!(answers(), expected);
    }
    fs::remove_dir_all(project.path(".testfile/index")).unwrap();
    // Not even a folder can be made now.
    project.write(".testfile/index", "");
    assert_eq!(answers(), expected);
}

#[test]
fn a_large_record_reads_the_same_from_the_index_until_it_changes_or_goes() {
    let project = Project::empty();
    let more = json!({"labels": {"branch": "main"}, "theirs": {"notes": "x".repeat(1 << 20)}});
    record(&project, 1, json!({"a": "failed", "b": "passed"}), more);
    let (yaml, copy) = (".testfile/runs/r01/run.yaml", ".testfile/index/records/r01");
    let shown = || answer(&project, "inspect run r01");
    let first = shown();
    wait_until("the copy", || shown() == first && project.has(copy));
    assert!(shown() == first);

    project.write(yaml, project.read(yaml).replace("main", "release"));
    assert_eq!(shown()["labels"]["branch"], "release");

    project.testfile(&["prune", "--keep", "0"]).success();
    assert!(!project.has(copy));
}

#[test]
fn a_run_is_shown_with_its_timeline_and_its_logs() {
    let project = Project::new(
        "
        services:
          db: {script: 'echo up; exec sleep 60', ready: {log: up}}
        test:
          name: all
          sequence:
            - {name: first, command: 'printf \"\\033[31mred\\n\"'}
            - {name: second, command: exit 3}
            - {name: third, command: 'true'}
        ",
    );
    project.start(&["-l", "branch=main"]).failure();
    let run = project.last_run();
    let inspect = |more: &[&str]| project.testfile(&["inspect", "run", &run.id()[..12]]).args(more);

    let shown =
        inspect(&[]).success().says("FAILED  1 passed, 1 failed").says("branch=main").stdout;

    let row = |name: &str| shown.lines().find(|line| line.contains(name)).unwrap();
    assert!(row("◆ service db").contains('░') && row("service db").contains("ready after"));
    assert!(row("✗ second").contains('▇') && row("second").ends_with("exit code 3"));
    assert!(!row("- third").contains('▇'));
    assert_eq!(inspect(&["--json"]).success().json(), run.record);
    assert_eq!(inspect(&["--log", "all/first"]).success().stdout, "\x1b[31mred\n");
    let took = &run.test("all/first")["durationMs"];
    inspect(&["--log"])
        .success()
        .says(&format!("=== all/first (passed, {took}ms) ===\n\x1b[31mred\n=== all/second"))
        .says("=== service db (stopped) ===\n");
    inspect(&["--log", "all/third"]).failure().says("has no log of `all/third`");
    inspect(&["--log", "first"]).failure().says("did you mean `all/first`?");
    inspect(&["--log", "--json"]).failure();
}

#[test]
fn names_from_elsewhere_stay_text_in_every_command() {
    let project = Project::empty();
    let pairs = json!({HOSTILE: HOSTILE});
    let service = json!({"name": HOSTILE, "status": HOSTILE, "error": HOSTILE, "log": "log"});
    let test = json!({"status": "failed", "error": HOSTILE, "reason": HOSTILE, "log": "log"});
    record(&project, 0, json!({}), json!({}));
    for minute in 1..=10 {
        let more = json!({"machine": HOSTILE, "labels": pairs, "variants": pairs, "env": pairs,
            "services": [service], "analysis": {"text": HOSTILE, "author": HOSTILE}});
        record(&project, minute, json!({HOSTILE: test}), more);
    }
    project.write(".testfile/runs/r10/log", format!("```\n{HOSTILE}\n"));
    let path = format!("all/{HOSTILE}");
    let commands: [&[&str]; 6] = [
        &["runs"],
        &["runs", "--flaky"],
        &["inspect", "run", "r10"],
        &["diff", "r00", "r10"],
        &["explain"],
        &["repro", "r10", &path],
    ];
    for command in commands {
        let out = project.testfile(command).success().says("<b>").stdout;
        assert!(!out.contains(|c: char| c.is_control() && c != '\n'), "{out:?}");
    }
    project.testfile(&["explain"]).success().says("````text\n```\n");
}

#[test]
fn the_terminal_ui_needs_a_terminal() {
    three_runs().testfile(&["tui"]).failure().says("needs a terminal");
}
