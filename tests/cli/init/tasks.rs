use super::{assert_notes, commands, init, project};

#[test]
fn make_targets_that_check_are_taken() {
    let makefile = "\
.PHONY: test lint
TEST_FLAGS := -v
CHECKER = a:b
test: FLAGS = -x
define TEMPLATE
test-defined:
endef
test unittest: build ## Runs: everything
\techo check: it
Lint: build ; true
vet:
\ttrue
fmt:
\tgofmt -w .
autotest:
\tmocha --watch
check: test Lint
test-watch clean-tests latest checkout test_%.o:
\ttrue
";
    let project = project(&[("Makefile", makefile)]);

    let testfile = init(&project, &[]);

    assert_eq!(
        commands(&testfile),
        ["test: make test", "unittest: make unittest", "Lint: make Lint", "vet: make vet"]
    );
    assert_eq!(testfile["test"]["sequence"][0]["maxParallel"], 1);
    assert_notes(&project, &["fmt`: it seems to rewrite", "check`: it only runs", "test-watch"]);
}

#[test]
fn just_recipes_count_with_dependencies_but_not_with_required_arguments() {
    let justfile = "
        set shell := ['bash', '-c']
        alias check := test
        test_url := 'http://a'
        # test-comment:
        @test *flags: build (other 'a')
            echo lint: it
        e2e url='http://a:1 b':
            true
        test-one name:
            true
        [private]
        lint-inner:
            true
        _verify:
            true
        ";
    let project = project(&[("justfile", justfile)]);

    assert_eq!(commands(&init(&project, &[])), ["test: just test", "e2e: just e2e"]);
    assert_notes(&project, &["`just test-one`: it needs arguments"]);
}

#[test]
fn taskfile_tasks_count_unless_internal() {
    let taskfile = "
        version: '3'
        tasks:
          test:unit: {deps: [build], cmds: [a]}
          lint: b
          check-inner: {internal: True, cmds: [c]}
          verify: {cmds: [task: lint, task: 'test:unit']}
          build: [d]
        ";

    let testfile = init(&project(&[("Taskfile.yml", taskfile)]), &[]);

    assert_eq!(commands(&testfile), ["test:unit: task test:unit", "lint: task lint"]);
}

#[cfg(target_os = "linux")]
#[test]
fn beside_a_toolchain_only_targets_that_add_something_and_can_run_are_taken() {
    let makefile = "test:\n\t$(GO) test ./...\nlint:\n\t@no-such-linter\ne2e:\n\tsh e2e.sh";
    let project = project(&[("go.mod", "module a"), ("Makefile", makefile)]);

    assert_eq!(
        commands(&init(&project, &[]))[1..],
        ["test: go test -count=1 ./...", "e2e: make e2e"]
    );
    assert_notes(&project, &["its `go test` is covered", "no-such-linter is not on"]);
}
