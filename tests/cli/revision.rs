//! The git revision in a run's record, and what a merge does with it.

use serde_json::{Value, json};

use crate::harness::Project;
use crate::merge::{leg, merge};

const TESTFILE: &str =
    "test: {name: all, parallel: [{name: a, command: 'true'}, {name: b, command: 'true'}]}";

fn create_repository(testfile: &str) -> Project {
    let project = Project::new(testfile);
    project.write("src/code", "1").sh("git init -q -b trunk; git add .; git commit -qm first");
    project
}

fn get_head(project: &Project) -> String {
    project.sh("git rev-parse HEAD").trim().to_owned()
}

/// A change within the clock tick in which the run starts cannot be attributed.
fn wait_for_clock_tick(project: &Project) {
    let directory = Project::empty();
    let touch =
        || directory.write("tick", "x").path("tick").metadata().unwrap().modified().unwrap();
    let before = touch().max(project.root.metadata().unwrap().modified().unwrap());
    crate::harness::wait_until("the next file time", || touch() > before);
}

fn record_revision(project: &Project, arguments: &[&str]) -> Value {
    wait_for_clock_tick(project);
    project.run(&leg(project, arguments, 0)).record["git"].clone()
}

#[test]
fn a_run_records_commit_and_branch_in_every_repository_layout() {
    let project = create_repository(TESTFILE);
    let commit = get_head(&project);
    let clean = json!({"commit": commit, "branch": "trunk", "modified": false});
    assert_eq!(record_revision(&project, &[]), clean);

    project.sh("git pack-refs --all");
    assert_eq!(record_revision(&project, &[]), clean);

    let linked = Project::empty();
    project.sh(&format!("git worktree add -q -b topic/x '{}'", linked.root.display()));
    let expected = json!({"commit": commit, "branch": "topic/x", "modified": false});
    assert_eq!(record_revision(&linked, &[]), expected);

    project.sh("git checkout -q --detach");
    assert_eq!(record_revision(&project, &[]), json!({"commit": commit, "modified": false}));

    let unborn = Project::new(TESTFILE);
    assert_eq!(record_revision(&unborn, &[]), Value::Null);
    unborn.sh("git init -q -b trunk");
    assert_eq!(record_revision(&unborn, &[]), json!({"branch": "trunk", "modified": true}));
}

#[test]
fn a_change_before_the_run_is_a_modification() {
    for change in [
        "echo 2 > src/code",
        "rm src/code",
        "echo 2 > 'new file'",
        "mkdir -p new/deep; echo 2 > new/deep/file",
        "git mv src/code src/renamed",
    ] {
        let project = create_repository(TESTFILE);
        project.sh(change);
        assert_eq!(record_revision(&project, &[])["modified"], true, "{change}");
    }
}

#[test]
fn the_history_and_the_report_are_no_modification() {
    let project = create_repository(TESTFILE);
    for _ in 0..2 {
        project.start(&["--reporter", "junit", "--output", "reports/junit.xml"]).success();
        assert_eq!(project.last_run().record["git"]["modified"], false);
    }
}

#[cfg(unix)]
#[test]
fn modified_is_absent_if_git_fails_or_sees_only_changes_of_the_run() {
    let project = create_repository("test: {command: 'echo 2 > src/code; touch output'}");
    let expected = json!({"commit": get_head(&project), "branch": "trunk"});
    let (tools, git) = (Project::empty(), project.sh("command -v git"));
    let path = format!("{}:{}", tools.root.display(), std::env::var("PATH").unwrap());
    let output = project.path("output");
    let late_git = format!(
        "case $* in *--porcelain=v2*) until test -e '{}'; do sleep 0.01; done; esac; exec {} \"$@\"",
        output.display(),
        git.trim()
    );
    for script in [&late_git, "echo 'fatal: detected dubious ownership' >&2; exit 128"] {
        tools.write_program("git", format!("#!/bin/sh\n{script}\n"));
        project.start(&[]).env("PATH", &path).success().never_says("fatal");
        assert_eq!(project.last_run().record["git"], expected);
    }
}

#[test]
fn a_merge_has_the_revision_of_its_legs_and_refuses_different_commits() {
    let project = create_repository(TESTFILE);
    let first = leg(&project, &["--variant", "os=a"], 0);
    project.sh("echo 2 > src/code; git add src");
    let modified = leg(&project, &["--variant", "os=b"], 0);
    let expected = json!({"commit": get_head(&project), "branch": "trunk", "modified": true});
    assert_eq!(merge(&project, &[&first, &modified], 0).1.record["git"], expected);

    project.sh("git commit -qm second");
    let later = leg(&project, &["--variant", "os=b"], 0);
    let output = project.testfile(&["merge", &first, &later]).failure();
    output.says("different commits").says(&get_head(&project));
}
