//! The example projects, with real Node and Go: by their own Testfiles, and by those of `init`.

use std::path::Path;

use crate::harness::{Project, Run};

fn example(name: &str) -> Project {
    Project::copy_of(&Path::new(env!("CARGO_MANIFEST_DIR")).join("examples").join(name))
}

fn start(project: &Project) -> Run {
    let home = Path::new(env!("CARGO_TARGET_TMPDIR")).join("examples-home");
    project.start(&[]).env("HOME", home).success();
    project.last_run()
}

/// `path=status`, or `path=cached`, for each leaf.
fn outcomes(run: &Run) -> Vec<String> {
    let is_leaf = |test: &&serde_json::Value| {
        let below = format!("{}/", test["path"].as_str().unwrap());
        !run.paths().iter().any(|path| path.starts_with(&below))
    };
    let describe = |test: &serde_json::Value| {
        let status =
            if test["cached"] == true { "cached" } else { test["status"].as_str().unwrap() };
        format!("{}={status}", test["path"].as_str().unwrap())
    };
    run.tests().iter().filter(is_leaf).map(describe).collect()
}

#[test]
#[ignore = "needs Node"]
fn the_node_example_passes_with_cases() {
    let run = start(&example("node"));

    assert_eq!(run.test("all/unit")["cases"]["passed"], 2);
    assert_eq!(run.test("all/api")["cases"]["passed"], 2);
}

#[test]
#[ignore = "needs Go"]
fn the_go_example_passes() {
    let project = example("go");

    let run = start(&project);

    assert!(run.log("all/test").contains("ok  \texample.com/roman"));
    assert_eq!(outcomes(&run).iter().filter(|outcome| outcome.ends_with("=passed")).count(), 5);
}

#[test]
#[ignore = "needs Node and Go"]
fn the_monorepo_example_reruns_only_what_an_edit_touches() {
    let project = example("monorepo");
    start(&project);
    let file = "packages/cart/index.js";
    project.write(file, project.read(file) + "\n");

    assert_eq!(
        outcomes(&start(&project)),
        [
            "all/packages/install=cached",
            "all/packages/test/cart=passed",
            "all/packages/test/money=cached",
            "all/invoices/test=cached",
        ]
    );
}

#[test]
#[ignore = "needs Node and Go"]
fn init_finds_the_tests_of_each_example() {
    for (name, test, said) in [
        ("node", "test", "pass 2"),
        ("go", "all/checks/test", "ok"),
        ("monorepo", "all/checks/packages/cart test", "pass 1"),
    ] {
        let project = example(name);
        std::fs::remove_file(project.path("Testfile")).unwrap();
        project.testfile(&["init"]).success();

        let log = start(&project).log(test);

        assert!(log.contains(said), "{log}");
    }
}

#[test]
#[ignore = "needs actionlint"]
fn the_workflow_that_init_writes_passes_actionlint() {
    let project = Project::empty();
    project.write("package.json", "{}").write("pnpm-lock.yaml", "").write("go.mod", "module a");
    project.write("setup.py", "").write("uv.lock", "").write("pom.xml", "<project/>");

    project.testfile(&["init", "--ci", "github"]).success();

    project.program("actionlint").args(&[".github/workflows/testfile.yml"]).success();
}
