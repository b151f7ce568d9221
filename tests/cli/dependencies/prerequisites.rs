//! A change reaches the dependents, and a selected test brings its prerequisites.

use super::{create_repository, list_selected};
use crate::harness::Project;

const BUILD: &str = "name: build, inputs: [src], command: 'mkdir -p dist; cp src/value dist'";
const UNIT: &str = "name: unit, inputs: [tests], command: 'grep -qx good dist/*'";

fn create_project(test: &str) -> Project {
    let project = Project::new(&format!("test: {{name: all, {test}}}"));
    project.write("src/value", "good\n").write("tests/case", "").write(".gitignore", "dist\n");
    create_repository(&project);
    project
}

#[test]
fn a_changed_prerequisite_invalidates_its_dependents() {
    let undeclared_build = BUILD.replace("inputs: [src], ", "");
    for test in [
        format!("parallel: [{{{UNIT}, needs: [build]}}, {{{BUILD}}}]"),
        format!("sequence: [{{{BUILD}}}, {{{UNIT}}}]"),
        format!(
            "sequence: [{{{BUILD}}}, {{if: 'false', inputs: [tests], command: ':'}}, {{{UNIT}}}]"
        ),
        format!("sequence: [{{parallel: [{{{BUILD}}}]}}, {{parallel: [{{{UNIT}}}]}}]"),
        format!("sequence: [{{{undeclared_build}}}, {{{UNIT}}}]"),
    ] {
        let project = create_project(&test);
        project.start(&[]).success();
        project.start(&["-v"]).success().says("unit").never_says("cache miss");
        project.write("src/value", "bad\n");
        project.start(&["--dry-run"]).success().says("0 cached");
        project.start(&[]).failure().says("cache miss: the prerequisite all/");
        project.sh("rm -r .testfile dist");
        project.start(&["--changed"]).failure();
        assert!(project.last_run().record["tests"].to_string().contains("its prerequisite all/"));
    }
}

#[test]
fn a_prerequisite_without_inputs_is_named_in_the_miss() {
    let project =
        create_project(&format!("sequence: [{{name: install, command: ':'}}, {{{BUILD}}}]"));
    project.start(&[]).success();
    project.start(&["--dry-run"]).success().says("1 to run, 1 cached");
    project.write("dist/ignored", "").start(&[]).success().says("(1 cached)");
    project.write("README", "").start(&["-v"]).success().says("all/install declares no `inputs`");
}

#[test]
fn a_pass_against_old_outputs_is_no_hit_for_new_ones() {
    let project = create_project(&format!("sequence: [{{{BUILD}}}, {{{UNIT}}}]"));
    project.start(&[]).success();
    project.write("src/value", "bad\n");
    project.start(&["--only", "all/unit", "--no-cache"]).success();
    project.start(&["--only", "all/build"]).success();
    project.start(&["--only", "all/unit"]).failure();
    project.start(&[]).failure();
}

#[test]
fn a_build_of_another_branch_invalidates_the_earlier_one() {
    for other_build in [
        "name: build, inputs: [src], command: 'echo bad > dist/value'",
        "name: build, command: 'echo bad > dist/value'",
        "inputs: [src], command: 'echo bad > dist/value'",
    ] {
        let project = create_project(&format!("sequence: [{{{BUILD}}}, {{{UNIT}}}]"));
        project.start(&[]).success();
        project.write_testfile(
            "Testfile",
            &format!("test: {{name: all, sequence: [{{{other_build}}}]}}"),
        );
        project.start(&[]).success();
        project.sh("git checkout -q Testfile");
        project.start(&["-v"]).success().says("a later execution may have replaced its outputs");
        assert_eq!(project.read("dist/value"), "good\n");
    }
}

#[test]
fn an_install_under_another_path_invalidates_the_earlier_one() {
    let project = Project::new(
        "test: {name: install, shard: each, inputs: [package-lock.json], command: cp package-lock.json installed}",
    );
    let other_path = format!("{}:/other", std::env::var("PATH").unwrap());
    project.write("package-lock.json", "1").start(&[]).success();
    project.write("package-lock.json", "2").start(&[]).env("PATH", other_path).success();
    project.write("package-lock.json", "1").start(&[]).success();
    assert_eq!(project.read("installed"), "1");
}

#[test]
fn a_selected_test_brings_its_prerequisites_except_under_only() {
    let project = create_project(&format!(
        "sequence: [{{name: install, inputs: [Testfile], command: ':'}}, {{name: g, parallel: [
           {{{BUILD}}}, {{{UNIT}, needs: [build]}}, {{name: lint, inputs: [Testfile], command: ':'}}]}}]"
    ));
    assert_eq!(list_selected(&project, &["-n", "unit"]), "install|build|unit");
    assert_eq!(list_selected(&project, &["-n", "lint"]), "install|lint");
    assert_eq!(list_selected(&project, &["--only", "all/g/unit"]), "unit");
    project.write("tests/case", "edited");
    assert_eq!(list_selected(&project, &["--changed"]), "install|build|unit");
    project.sh("git checkout -q tests; echo bad > src/value");
    assert_eq!(list_selected(&project, &["--changed", "--only", "all/g/unit"]), "unit");
}

#[test]
fn a_filter_brings_an_earlier_build_step_and_names_any_other() {
    let project = create_project(&format!(
        "sequence: [{{{BUILD}, artifacts: [dist]}}, {{name: lint, command: ':'}}, {{{UNIT}}}]"
    ));
    project.start(&[]).success();
    project.write("src/value", "bad\n");
    project.start(&["-n", "unit"]).failure().says("the filters omit the earlier step all/lint");
}

#[test]
fn a_build_is_no_hit_after_another_instance_of_its_matrix_ran() {
    let project = create_project(
        "matrix: {version: [a, b]}, maxParallel: 1, sequence: [
           {name: build, inputs: [src], command: 'echo ${{ matrix.version }} > dist'},
           {name: unit, inputs: [tests], command: 'grep -qf dist tests/case'}]",
    );
    project.write("tests/case", "a b").start(&[]).success();
    project.start(&[]).success().says("(2 cached)");
    project.write("tests/case", "b").start(&[]).failure();
}

#[test]
fn a_split_fails_if_an_earlier_step_generates_matching_files() {
    let project = Project::new(
        "
        test:
          sequence:
            - command: touch tests/generated.sh
            - {name: unit, split: 'tests/*.sh', command: 'cat ${{ split.files }}'}
        ",
    );
    project.write("tests/written.sh", "");
    project
        .start(&[])
        .failure()
        .says("appeared after the run was planned, such as tests/generated.sh");
    project.start(&[]).success();
}

#[test]
fn ci_with_changed_runs_everything_on_the_base_branch() {
    let project = create_project(&format!("parallel: [{{{BUILD}}}]"));
    let run_ci = |branch: &str| {
        let call = project.testfile(&["ci", "--changed", "--changed-since", "main"]);
        call.env("GITLAB_CI", "true").env("CI_COMMIT_BRANCH", branch).success()
    };
    run_ci("work").says("`changed` omits no test").says("1 passed");
    project.sh("git commit -q --allow-empty -m work");
    run_ci("work").says("no test is affected");
    run_ci("main").says("1 passed");
}
