//! `prune`.

use jiff::Timestamp;

use crate::harness::Project;
use crate::packed::Files;

fn record(id: &str, hours_ago: i64, labels: &str) -> Files {
    let start = Timestamp::from_second(Timestamp::now().as_second() - hours_ago * 3600).unwrap();
    let yaml =
        format!("id: {id}\nstartedAt: {start}\nstatus: passed\nlabels: {{{labels}}}\ntests: []\n");
    Files::from([("run.yaml".to_owned(), yaml.into_bytes()), ("tests/a.log".to_owned(), vec![])])
}

fn history() -> Project {
    let project = Project::empty();
    for (id, hours_ago, labels) in [
        ("a", 1, "branch: main"),
        ("b", 30, "branch: fix, pr: '7'"),
        ("c", 100, "branch: main"),
        ("d", 200, "branch: fix"),
        ("e", 400, ""),
    ] {
        project.add_run(id, &record(id, hours_ago, labels));
    }
    project
}

#[test]
fn a_run_goes_only_if_every_condition_holds() {
    let cases: [(&[&str], &str); 10] = [
        (&["--older-than", "1d"], "a"),
        (&["--older-than", "101H"], "abc"),
        (&["--older-than", "2w"], "abcd"),
        (&["--keep", "2"], "ab"),
        (&["--keep", "0"], ""),
        (&["--keep", "3", "--older-than", "1d"], "abc"),
        (&["--keep", "1", "--older-than", "1w"], "abc"),
        (&["--label", "branch"], "e"),
        (&["-l", "branch=fix", "-l", "pr"], "acde"),
        (&["-l", "branch=fix", "--keep", "1"], "abce"),
    ];
    for (flags, left) in cases {
        let project = history();
        let planned = project.testfile(&["prune", "--dry-run"]).args(flags).success().stdout;
        assert_eq!(project.run_ids().concat(), "abcde");

        let done = project.testfile(&["prune"]).args(flags).success();

        assert_eq!(project.run_ids().concat(), left, "{flags:?}");
        assert_eq!(done.stdout, planned.replace("would delete", "deleted"));
        done.says(&format!("deleted {} of 5 runs", 5 - left.len()));
    }
}

#[test]
fn nothing_goes_without_a_clear_request() {
    let project = history();

    project.testfile(&["prune"]).failure().says("--older-than");
    project.testfile(&["prune", "--dry-run"]).failure();
    for age in ["6m", "30", "1.5d", ""] {
        project.testfile(&["prune", "--older-than", age]).failure().says("such as 12h, 30d or 8w");
    }
    project.testfile(&["prune", "--label", ""]).success();

    assert_eq!(project.run_ids().concat(), "abcde");
    Project::empty().testfile(&["prune", "--keep", "1"]).success().says("deleted 0 of 0 runs");
}

#[test]
fn runs_in_progress_and_unreadable_ones_stay() {
    let project = Project::new(
        "test: {name: wait, command: 'touch up; until test -e go; do sleep 0.05; done'}",
    );
    project.write(".testfile/runs/torn/run.yaml", "tests: [");
    let running = project.start(&[]).spawn();
    project.wait_for("up");

    project.testfile(&["prune", "--keep", "0"]).success().says("it stays").says("deleted 0");

    project.write("go", "");
    running.exits(0).never_says("warning");
    assert_eq!(project.run_ids().len(), 2);
}

#[test]
fn only_the_runs_own_directory_goes() {
    let project = history();
    project.add_run("copy", &record("a", 900, ""));
    #[cfg(unix)]
    project.sh("mv .testfile/runs/e elsewhere; ln -s ../../elsewhere .testfile/runs/e");

    project.testfile(&["prune", "--older-than", "2w"]).success();

    assert_eq!(project.run_ids().concat(), "abcd");
    assert!(cfg!(not(unix)) || project.has("elsewhere/run.yaml"));
}
