//! Filters, `--failed` and `--changed`.

use serde_json::json;

use crate::harness::Project;

#[track_caller]
fn leaves(project: &Project, flags: &[&str]) -> String {
    let listing = project.testfile(&["inspect"]).args(flags).args(&["--json"]).success().json();
    let leaves =
        listing["tests"].as_array().unwrap().iter().filter(|test| test["kind"] == "command");
    leaves.map(|test| test["name"].as_str().unwrap()).collect::<Vec<_>>().join("|")
}

#[test]
fn filters_combine_across_kinds_and_add_up_within_one() {
    let project = Project::new(
        "
        test:
          name: all
          parallel:
            - {name: Lint, tags: [fast], command: true}
            - {name: 'lint:css', command: true}
            - {name: db, tags: [Slow], sequence: [{name: m, matrix: {v: [1, 2]}, command: true}]}
        ",
    );
    assert_eq!(leaves(&project, &["-n", "LINT"]), "Lint|lint:css");
    assert_eq!(leaves(&project, &["-t", " slow,,fast"]), "Lint|m (v=1)|m (v=2)");
    assert_eq!(leaves(&project, &["-m", "v:2"]), "Lint|lint:css|m (v=2)");
    assert_eq!(leaves(&project, &["-f", "slow", "-f", "css", "-f", "v:1"]), "lint:css|m (v=1)");
    assert_eq!(leaves(&project, &["-nlint", "-t", "fast"]), "Lint");
    assert_eq!(
        leaves(&project, &["--only", "all/Lint", "--only", "all/db"]),
        "Lint|m (v=1)|m (v=2)"
    );

    for (flags, message) in [
        (["-t", "fsat"], "no test matches the filters; did you mean `fast`?"),
        (["--only", "all/lint"], "did you mean `all/Lint`?"),
        (["-m", "w:1"], "no matrix has the key `w`"),
        (["-m", "v:3"], "no matrix has the value `3`"),
        (["-m", "v:"], "is not KEY:VALUE"),
    ] {
        project.start(&flags).failure().says(message);
    }
    assert!(!project.has(".testfile"));
    project.start(&["-n", "css"]).success();
    let run = project.last_run();
    assert_eq!(
        (run.paths(), &run.record["selected"]),
        (vec!["all", "all/lint:css"], &json!(["all/lint:css"]))
    );
}

#[test]
fn failed_keeps_failures_and_what_they_kept_from_running() {
    let project = Project::new(
        "
        test:
          name: t
          parallel:
            - sequence: [{name: ok, command: true}, {name: bad, command: test -e fixed}, {name: behind, command: true}]
            - {if: 'no', sequence: [{name: off, command: true}]}
            - {teardown: {command: test -e fixed}, sequence: [{name: untidy, command: true}]}
        ",
    );
    project.start(&["--failed"]).failure().says("--failed needs an earlier run");
    project.start(&[]).failure();
    assert_eq!(leaves(&project, &["--failed"]), "ok|bad|behind|untidy");
    // As the TypeScript runner would have recorded it.
    project.sh(
        "for f in .testfile/runs/*/run.yaml; do grep -v blocked: $f > plain; mv plain $f; done",
    );
    assert_eq!(leaves(&project, &["--failed"]), "ok|bad|behind|untidy");

    project.write("fixed", "").start(&["--failed"]).success().says("4 passed");
    project.start(&["--failed"]).success().says("nothing to run");
    let run = project.last_run();
    assert_eq!(
        [&run.record["status"], &run.record["selected"], &run.record["tests"]],
        [&json!("passed"), &json!([]), &json!([])]
    );
}

fn repository() -> Project {
    let project = Project::new(
        "
        test:
          name: t
          parallel:
            - {name: api, workdir: api, inputs: ['**/*.rs', ../lib, '!gen'], command: true}
            - {name: web, envFile: web.env, inputs: [web], command: true}
            - include: pkg
        ",
    );
    project.write_testfile("pkg/Testfile", "test: {name: pkg, inputs: [src], command: true}");
    project.write("api/a.rs", "fn a() {}\n").write("web.env", "A=1").write("web/page", "a page\n");
    project.write("lib/README", "").write("pkg/src/main", "");
    project.sh("git init -q -b main; git add -A; git commit -qm base; git checkout -qb work");
    project
}

#[test]
fn changed_selects_by_inputs_testfiles_and_env_files() {
    let project = repository();
    let after = |script: &str| {
        project.sh(&format!("git reset -q --hard main; git clean -qfd; {script}"));
        leaves(&project, &["--changed"])
    };
    assert_eq!(after("mkdir -p api/new/.é; touch api/new/.é/ü.rs"), "api");
    assert_eq!(after("touch lib/x; git add -A; git commit -qm lib"), "api");
    assert_eq!(after("mkdir api/gen; touch api/gen/x.rs api/notes.md"), "");
    assert_eq!(after("git mv web/page moved; git commit -qm move"), "web");
    assert_eq!(after("git mv web/page api/page.rs"), "api|web");
    assert_eq!(after("echo B=2 >> web.env"), "web");
    assert_eq!(after("echo >> pkg/Testfile"), "pkg");
    assert_eq!(after("echo >> Testfile"), "api|web|pkg");

    after("echo >> api/a.rs");
    project
        .start(&["--changed-since", "main", "-c", "test.parallel.1={name: always, command: true}"])
        .success();
    let run = project.last_run();
    assert!(
        run.test("t/api")["reason"]
            .as_str()
            .unwrap()
            .starts_with("selected against main: 1 of 1 changed file in **/*.rs; cache miss")
    );
    assert_eq!(run.paths(), ["t", "t/api", "t/always"]);
    after("");
    project.start(&["--changed"]).success().says("no test is affected");
    assert_eq!(project.last_run().record["tests"], json!([]));
}

#[test]
fn changes_lists_each_file_once() {
    let project = repository();
    project.sh("git mv web/page web/é; echo >> api/a.rs; git rm -q web.env; git commit -qam work; echo >> api/a.rs; mkdir n; touch n/ew");
    let changes = project.testfile(&["changes", "--files", "--json"]).success().json();
    let file = |path, source, status| json!({"path": path, "source": source, "status": status});
    let files = [
        file("api/a.rs", "local", "modified"),
        file("n/ew", "local", "untracked"),
        file("web.env", "diff", "deleted"),
        file("web/é", "diff", "renamed"),
    ];
    assert_eq!(changes["files"], json!(files));
    assert_eq!(
        (&changes["baseRef"], changes["baseCommit"].as_str()),
        (&json!("main"), Some(project.sh("git rev-parse main").trim()))
    );
    assert_eq!(
        project.testfile(&["changes", "api", "--files"]).success().stdout,
        "api/a.rs\nn/ew\nweb.env\nweb/é\n"
    );
}

#[test]
fn a_missing_base_or_a_shallow_clone_is_an_error_with_its_remedy() {
    let project = repository();
    project.start(&["--changed-since", "nope"]).failure().says("tried nope, origin/nope");
    project.sh("git commit -q --allow-empty -m work; git clone -q --depth 1 --no-single-branch \"file://$PWD\" shallow");
    project.start(&["shallow", "--changed-since", "main"]).failure().says("git fetch --unshallow");
    Project::new("test: {command: true}")
        .start(&["--changed"])
        .failure()
        .says("not in a git work tree");
}
