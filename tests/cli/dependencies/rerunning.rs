//! `--failed` over a history of partial runs.

use super::{create_repository, list_selected};
use crate::harness::Project;

#[test]
fn failed_takes_the_newest_executed_result_of_each_test() {
    let project = Project::new(
        "
        test:
          name: all
          parallel:
            - {name: a, command: test -e a}
            - {name: b, if: '${{ env.SKIP }} != 1', command: test -e b}
            - {name: c, command: ':'}
            - {name: unselected, command: ':'}
        ",
    );
    project.start(&["--only", "all/a", "--only", "all/b", "--only", "all/c"]).failure();
    project.write("a", "").start(&["--only", "all/a"]).success();
    project.start(&["--only", "all/b"]).env("TESTFILE_ENV_SKIP", "1").success();
    assert_eq!(list_selected(&project, &["--failed"]), "b");
    project.start(&["--failed"]).failure();
    project.write("b", "").start(&["--failed"]).success().says("1 passed");
    project.start(&["--failed"]).success().says("nothing to run");
}

#[test]
fn a_pass_on_another_branch_does_not_clear_a_failure() {
    let project = Project::new("test: {name: unit, command: grep -q good source}");
    create_repository(project.write("source", "bad"));
    project.start(&[]).failure();
    project.sh("git checkout -qb fix; echo good > source; git commit -qam fix");
    project.start(&["--failed"]).success().says("1 passed");
    project.sh("git checkout -q work");
    project.start(&["--failed"]).failure();
}

#[test]
fn failed_takes_a_test_that_is_new() {
    let project =
        Project::new("test: {name: all, parallel: [{name: ok, command: ':'}, {command: exit 1}]}");
    project.start(&[]).failure();
    project.write("Testfile", project.read("Testfile").replace("exit 1", "exit 2"));
    project.start(&["--only", "all/ok"]).success();
    project.start(&["--failed"]).failure().says("exit code 2").never_says("all/ok");
}

#[test]
fn failed_takes_a_renamed_file_of_a_split() {
    let project = Project::new(
        "test: {name: unit, split: {files: 't/*', parts: 2}, command: 'sh ${{ split.files }}'}",
    );
    project.write("t/bad", "exit 1").write("t/good", "");
    project.start(&[]).failure();
    project.sh("mv t/bad t/renamed");
    project.start(&["--failed"]).failure();
    assert_eq!(project.last_run().tests()[1]["split"]["files"], serde_json::json!(["t/renamed"]));
    assert_eq!(project.last_run().tests().len(), 2);
}

#[test]
fn failed_rebuilds_an_edited_source() {
    let project = Project::new(
        "
        test:
          sequence:
            - {name: build, command: cp source output}
            - {name: unit, command: grep -q good output}
        ",
    );
    project.write("source", "bad").start(&[]).failure();
    project.write("source", "good").start(&["--failed"]).success().says("2 passed");
}
