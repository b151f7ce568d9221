//! `testfile init`.

mod compose;
mod pipelines;
mod tasks;
mod toolchains;
mod workflows;

use serde_json::{Value, json};

use crate::harness::{Project, read_yaml, unindent};

fn project(files: &[(&str, &str)]) -> Project {
    let project = Project::empty();
    for (name, content) in files {
        project.write(name, unindent(content));
    }
    project
}

/// The Testfile that `init` writes, which must be valid.
#[track_caller]
fn init(project: &Project, arguments: &[&str]) -> Value {
    let printed = project.testfile(&["init"]).args(arguments).success().stdout;
    assert_eq!(printed, project.read("Testfile"));
    project.testfile(&["validate"]).success();
    read_yaml(&project.path("Testfile"))
}

fn leaves(test: &Value) -> Vec<&Value> {
    match test["sequence"].as_array().or(test["parallel"].as_array()) {
        Some(children) => children.iter().flat_map(leaves).collect(),
        None => vec![test],
    }
}

/// `name: code` for each leaf.
fn commands(testfile: &Value) -> Vec<String> {
    let describe = |leaf: &Value| {
        let code = leaf["command"].as_str().or(leaf["script"].as_str()).unwrap();
        format!("{}: {code}", leaf["name"].as_str().unwrap())
    };
    leaves(&testfile["test"]).into_iter().map(describe).collect()
}

#[track_caller]
fn assert_notes(project: &Project, notes: &[&str]) {
    let text = project.read("Testfile");
    for note in notes {
        let is_noted = text.lines().any(|line| line.starts_with("# - ") && line.contains(note));
        assert!(is_noted, "no note {note:?} in\n{text}");
    }
}

#[test]
fn with_nothing_found_the_placeholder_fails_and_says_what_to_write() {
    let project = Project::empty();

    project.testfile(&["init"]).success().says("found no tests");

    project.start(&[]).failure().says("Put the command that runs your tests");
    let modeline = "# yaml-language-server: $schema=https://raw.githubusercontent.com/testfile-dev/testfile/main/schema/testfile.schema.json\n";
    assert!(project.read("Testfile").starts_with(modeline));
}

#[test]
fn no_testfile_is_overwritten() {
    for name in ["Testfile", "testfile.yaml", "testfile.yml"] {
        let project = project(&[(name, "mine")]);

        project.testfile(&["init"]).failure().says("exists already");

        assert_eq!(project.read(name), "mine\n");
        assert_eq!(std::fs::read_dir(&project.root).unwrap().count(), 1);
    }
}

#[cfg(unix)]
#[test]
fn a_dangling_link_is_not_written_through() {
    let project = Project::empty();
    project.sh("ln -s elsewhere Testfile");

    project.testfile(&["init"]).failure().says("exists already");

    assert!(!project.has("elsewhere"));
}

#[test]
fn a_source_that_cannot_be_read_is_named_and_skipped() {
    let project = project(&[
        ("package.json", "{\"scripts\": "),
        ("Cargo.toml", "[package]\nname = "),
        (
            "compose.yaml",
            "services: {a: {image: a, depends_on: [b]}, b: {image: b, depends_on: [a]}}",
        ),
        ("Taskfile.yml", "version: 3\ntasks: [a"),
        (".github/workflows/ci.yml", "on: push"),
        ("go.mod", "module example.com/shop"),
    ]);
    project.write("makefile", b"test:\n\techo \xff\n");

    let warned = project.testfile(&["init"]).success().stderr;

    for cause in [
        "package.json: invalid JSON",
        "Cargo.toml: line 2: invalid TOML",
        "compose.yaml: `needs` goes in a circle",
        "Taskfile.yml: line 2: invalid YAML",
        ".github/workflows/ci.yml: it has no `jobs`",
        "makefile: ",
    ] {
        assert!(warned.contains(&format!("warning: skipped {cause}")), "{cause} in {warned}");
        assert_notes(&project, &[cause]);
    }
    let testfile = read_yaml(&project.path("Testfile"));
    assert_eq!(commands(&testfile), ["vet: go vet ./...", "test: go test -count=1 ./..."]);
    assert_eq!([&testfile["services"], &testfile["ports"]], [&Value::Null; 2]);
}

#[test]
fn a_broken_file_beside_a_source_is_named_too() {
    let project = project(&[
        ("package.json", r#"{"scripts": {"test": "jest"}}"#),
        ("pnpm-workspace.yaml", "```yaml\npackages: [a]\n```"),
        ("compose.yaml", "services: {db: {image: 'postgres:${VERSION}'}}"),
        (".env", "VERSION=16\ns3cret"),
    ]);
    let said = project.testfile(&["init"]).success().never_says("s3cret");
    said.says("warning: skipped pnpm-workspace.yaml: line 1").says("warning: skipped .env: line 2");
    assert_eq!(commands(&read_yaml(&project.path("Testfile"))), ["test: npm test"]);
}

#[test]
fn named_sources_replace_detection_but_for_package_json() {
    let files = [
        ("package.json", r#"{"scripts": {"test": "jest"}}"#),
        ("compose.yaml", "services: {db: {image: redis}}"),
        ("ci/rules.mk", "lint:\n\ttrue"),
        ("notes.txt", "test"),
    ];
    let [named, alone] = [project(&files), project(&files)];

    let testfile = init(&named, &["--from", "ci/rules.mk", "--from=notes.txt", "--from=gone.yml"]);

    assert_eq!(commands(&testfile), ["test: npm test", "ci lint: make -f rules.mk lint"]);
    assert_eq!(testfile["services"], Value::Null);
    assert_notes(&named, &["skipped notes.txt: its name", "skipped gone.yml"]);
    assert_eq!(
        init(&alone, &["--no-detect"])["test"],
        json!({"name": "test", "command": "npm test"})
    );
}

#[test]
fn files_as_windows_saves_them_give_the_same_testfile() {
    let files = [
        ("package.json", "{\"name\": \"shop\",\n\"scripts\": {\"test\": \"jest\"}}"),
        ("Cargo.toml", "[package]\nname = 'shop'"),
        ("go.mod", "module shop"),
        ("compose.yaml", "services:\n  db:\n    image: redis"),
        ("Makefile", "e2e: \\\n a\n\ttrue"),
        (
            ".github/workflows/ci.yml",
            "jobs:\n  a:\n    steps:\n      - run: |\n          a\n          b",
        ),
    ];
    let [clean, saved] = [project(&files), Project::empty()];
    for (name, _) in files {
        saved.write(name, format!("\u{feff}{}", clean.read(name).replace('\n', "\r\n")));
    }

    assert_eq!(init(&saved, &[]), init(&clean, &[]));
    assert_eq!(saved.read("Testfile"), clean.read("Testfile"));
}

#[cfg(unix)]
#[test]
fn foreign_text_stays_text() {
    let script = "test:it's $(touch hit) ${{ env.HOME }} ${{ no.scope }}\n# x: y";
    let manifest =
        json!({"name": "a: b\n- c", "scripts": {script: "x", "test:watch\ntest: 1": "x"}});
    let project = project(&[("package.json", &manifest.to_string())]);
    project.write_program("bin/npm", "#!/bin/sh\nprintf %s \"$2\"");

    assert_eq!(init(&project, &[])["name"], "a: b\n- c");

    project.sh("PATH=$PWD/bin:$PATH \"$TESTFILE\" start");
    let run = project.last_run();
    assert_eq!(run.file(&run.tests()[0]["log"]).trim_end(), script);
    assert!(!project.has("hit"));
}

#[test]
fn changed_keeps_a_cached_install_step_for_the_tests_that_it_selects() {
    let project = Project::new(
        "
        test:
          name: all
          sequence:
            - {name: install, command: 'true', inputs: [lock], shard: each}
            - {name: test, command: 'true', inputs: [code]}
        ",
    );
    project.write(".gitignore", ".testfile").write("lock", "").write("code", "");
    project.sh("git init -q -b main && git add . && git commit -qm first");

    project.start(&["--changed"]).success().says("nothing to run");
    project.write("code", "new").start(&["--changed"]).success();

    assert_eq!(project.last_run().paths(), ["all", "all/install", "all/test"]);
}
