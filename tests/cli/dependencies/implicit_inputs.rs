//! What a test depends on besides the files that its `inputs` name directly.

use super::{create_repository, list_selected};
use crate::harness::Project;

/// After `edit`, the cache misses for `reason` and `--changed` selects the test; before, neither.
#[track_caller]
fn assert_invalidated(project: &Project, edit: &str, reason: &str) {
    project.start(&[]).success();
    project.start(&[]).success().says("cached)");
    assert_eq!(list_selected(project, &["--changed"]), "", "before `{edit}`");
    project.sh(edit);
    assert_eq!(list_selected(project, &["--changed"]), "unit", "after `{edit}`");
    project.start(&["-v"]).success().says("cache miss: ").says(reason);
    project.sh("git add -A; git commit -qm edit");
    assert_eq!(list_selected(project, &["--changed"]), "unit", "after committing `{edit}`");
    project.sh("git branch -f main");
}

#[test]
fn inputs_follow_symlinks() {
    let project = Project::new("test: {name: unit, inputs: ['package/**/*.c'], command: ':'}");
    project.sh("mkdir package v1 v2; echo 1 | tee package/a.c v1/lib.c v1/other.c v2/lib.c target
         ln -s v1 current; ln -s ../current package/lib; ln -s ../target package/file.c
         ln -s . package/loop; ln -s ../package v1/back");
    create_repository(&project);
    assert_invalidated(&project, "echo 2 > v1/lib.c", "package/lib/lib.c changed");
    assert_invalidated(&project, "rm v1/other.c", "package/lib/other.c disappeared");
    assert_invalidated(&project, "echo 2 > target", "package/file.c changed");
    assert_invalidated(&project, "ln -sfn v2 current", "package/lib/");
    assert_invalidated(&project, "rm -r v2", "package/lib/lib.c disappeared");
    assert_invalidated(&project, "ln -sfn ../v1 package/lib", "package/lib changed");
    assert_invalidated(&project, "rm package/lib", "package/lib disappeared");
}

#[test]
fn inputs_follow_submodules() {
    let library = Project::empty();
    library.write("api.c", "1");
    create_repository(&library);
    let project = Project::new("test: {name: unit, inputs: ['vendor/**/*.c'], command: ':'}");
    let add = format!("submodule -q add {} vendor", library.root.display());
    project.sh(&format!("git init -q -b main; git -c protocol.file.allow=always {add}"));
    project.sh("git config -f .gitmodules submodule.vendor.ignore dirty");
    create_repository(&project);
    assert_invalidated(
        &project,
        "cd vendor; echo 2 > api.c; git commit -qam 2",
        "vendor/api.c changed",
    );
    project.write("vendor/api.c", "3");
    assert_eq!(list_selected(&project, &["--changed"]), "unit");
}

#[test]
fn lockfiles_programs_and_split_files_are_inputs() {
    let project = Project::new(
        "
        test:
          name: unit
          workdir: packages/a
          inputs: [source]
          split: tests
          setup: {command: sh prepare.sh}
          command: env A=1 ./run ${{ split.files }} && cd ../b && ./check
        ",
    );
    project.write_program("packages/a/run", "#!/bin/sh\n");
    project.write_program("packages/b/check", "#!/bin/sh\n");
    project.sh("touch yarn.lock; cd packages/a; mkdir tests; touch source prepare.sh tests/one");
    create_repository(&project);
    assert_invalidated(&project, "echo 2 > yarn.lock", "yarn.lock changed");
    assert_invalidated(&project, "rm yarn.lock", "yarn.lock disappeared");
    assert_invalidated(&project, "echo 26 > packages/.nvmrc", "a lockfile or manifest in");
    assert_invalidated(&project, "echo : >> packages/a/run", "run changed");
    assert_invalidated(&project, "echo : >> packages/b/check", "check changed");
    assert_invalidated(&project, "echo : >> packages/a/prepare.sh", "prepare.sh changed");
    assert_invalidated(&project, "echo 2 > packages/a/tests/one", "tests/one changed");
    project.write("packages/b/yarn.lock", "").start(&[]).success().says("(1 cached)");
}

#[test]
fn the_files_that_a_command_or_a_hook_names_are_inputs() {
    let project = Project::new(
        r#"
        test:
          name: unit
          inputs: [source]
          env: {SCRIPT: bin/script}
          setup: {command: cat schema > generated}
          command: ': --config=settings first second "$PWD/bin/tool" $SCRIPT; date +%N | dd of=report.xml'
        "#,
    );
    project.sh("mkdir bin; touch source schema settings first second bin/tool bin/script Makefile");
    project.write(".gitignore", "generated\nreport.xml\n");
    create_repository(&project);
    for file in ["schema", "settings", "second", "bin/tool", "bin/script", "Makefile"] {
        assert_invalidated(&project, &format!("echo 2 > {file}"), &format!("{file} changed"));
    }
}

#[test]
fn python_bytecode_is_neither_an_input_nor_a_file_of_a_split() {
    let project = Project::new(
        "test: {name: unit, inputs: [src], split: src, command: 'mkdir -p src/__pycache__; echo $$ > src/__pycache__/a.pyc'}",
    );
    project.write("src/a.py", "").start(&[]).success();
    project.start(&[]).success().says("(1 cached)");
}

#[test]
fn a_replaced_program_or_interpreter_on_the_path_is_a_miss() {
    let tools = Project::empty();
    tools
        .write_program("checker", "#!/usr/bin/env runtime\n")
        .write_program("runtime", "#!/bin/sh\n");
    let project = Project::new("test: {inputs: [Testfile], command: nice checker}");
    let path = format!("{}:{}", tools.root.display(), std::env::var("PATH").unwrap());
    let start = || project.start(&["-v"]).env("PATH", &path);
    start().success();
    start().success().says("(1 cached)");
    tools.write_program("checker", "#!/usr/bin/env runtime\n# version 2\n");
    start().success().says("checker changed");
    tools.write_program("runtime", "#!/bin/sh\nexit 1\n");
    start().failure().says("runtime changed");
}

#[test]
fn a_command_may_write_its_own_lockfile() {
    let project = Project::new("test: {inputs: [Testfile], command: echo 1 > Cargo.lock}");
    project.start(&[]).success();
    project.start(&[]).success().says("(1 cached)");
    project.start(&["--no-cache"]).success();
    project.start(&[]).success().says("(1 cached)");
}

#[test]
fn a_pattern_that_matches_no_file_disables_caching_and_deselection() {
    let project = Project::new(
        "
        test:
          name: all
          parallel:
            - {name: typo, inputs: [src, tests], command: ':'}
            - {name: braces, inputs: ['src/*.{c,cpp}'], command: ':'}
            - {name: ignored, inputs: [src, dist], command: ':'}
        ",
    );
    project
        .write("src/a.c", "")
        .write("test/a", "")
        .write("dist/a", "")
        .write(".gitignore", "dist");
    create_repository(&project);
    let output = project.testfile(&["validate"]).success().never_says("braces");
    assert!(output.stderr.contains("all/typo: the input pattern `tests` matches no file"));
    assert_eq!(list_selected(&project, &["--changed"]), "typo|ignored");
    project.start(&[]).success();
    project.start(&["-v"]).success().says("(2 cached)").says("pattern `tests` matches no file");
}

#[test]
fn a_split_runs_the_files_below_a_symlink_once() {
    let project =
        Project::new("test: {name: unit, split: tests, command: 'cat ${{ split.files }}'}");
    project.sh(
        "mkdir tests common; touch tests/a common/b; ln -s ../common tests/more; ln -s .. tests/up",
    );
    project.start(&[]).success();
    let files = project.last_run().test("unit")["split"]["files"].clone();
    assert_eq!(files, serde_json::json!(["tests/a", "tests/more/b"]));
}

#[test]
fn a_later_test_sees_what_an_earlier_one_wrote_to_their_shared_inputs() {
    let project = Project::new(
        "
        test:
          maxParallel: 1
          parallel:
            - {name: first, inputs: [src], command: ':'}
            - {name: writer, command: cp next src/value}
            - {name: second, inputs: [src], command: grep -q good src/value}
        ",
    );
    project.write("src/value", "good").write("next", "good").start(&[]).success();
    project.start(&[]).success().says("cached)");
    project.write("next", "bad").start(&[]).failure();
}
