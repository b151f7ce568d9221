//! The result cache never gives a stale pass.

use crate::harness::{Call, Project};

const SUITE: &str = "
    envFile: .env
    forwardEnv: [MODE]
    ports: {p: random}
    env: {URL: 'http://localhost:${{ ports.p }}'}
    services: {s: {command: sleep 600}}
    test:
      name: all
      setup: {command: true}
      sequence:
        - name: t
          inputs: [src, '!src/ignored']
          artifacts: [out]
          setup: {command: echo >> setups}
          command: true >> out; eval \"$(cat hoo?)\"
    ";

fn project() -> Project {
    let project = Project::new(SUITE);
    project.write(".env", "A=1").write("src/a", "one").write("hook", "");
    project
}

#[track_caller]
fn reason(project: &Project, call: Call) -> String {
    let report = call.args(&["--reporter", "json"]).0.output().unwrap();
    let record: serde_json::Value = serde_json::from_slice(&report.stdout).unwrap();
    let test = project.run(record["id"].as_str().unwrap()).test("all/t").clone();
    let reason = test["reason"].as_str().unwrap().to_owned();
    assert_eq!(test["cached"] == true, reason.starts_with("cache hit"));
    reason
}

#[track_caller]
fn after(project: &Project, script: &str) -> String {
    project.sh(script);
    reason(project, project.start(&[]))
}

const HIT: &str = "cache hit: 1 input file unchanged since it last passed";
const UNKNOWN: &str = "cache miss: no earlier pass is stored";

#[test]
fn a_hit_runs_nothing_whatever_the_random_port_or_the_users_home() {
    let project = project();
    assert_eq!(after(&project, ""), UNKNOWN);
    assert_eq!(after(&project, "touch src/a src/ignored; mkdir src/.git; touch src/.git/x"), HIT);
    assert_eq!(
        reason(&project, project.start(&[]).env("HOME", "/elsewhere").env("UNRELATED", "1")),
        HIT
    );
    assert_eq!(project.read("setups"), "\n");
    assert!(project.last_run().test("all/t")["artifacts"].is_array());
    project.start(&["--dry-run"]).success().says("1 test selected: 0 to run, 1 cached");
    assert_eq!(project.run_ids().len(), 3);
}

#[test]
fn every_change_to_an_input_is_a_miss() {
    let project = project();
    after(&project, "");
    // The pauses let the stamp settle, so that it is what gets trusted.
    assert_eq!(after(&project, "sleep 0.1"), HIT);
    assert_eq!(
        after(&project, "cp -p src/a before; printf two > src/a; touch -r before src/a; sleep 0.1"),
        "cache miss: src/a changed"
    );
    assert_eq!(after(&project, "touch src/.dot"), "cache miss: src/.dot appeared");
    assert_eq!(after(&project, "rm src/.dot"), "cache miss: src/.dot disappeared");
    assert_eq!(after(&project, "rm out"), "cache miss: the artifact out disappeared");
    assert_eq!(after(&project, "echo edited > out"), "cache miss: the artifact out changed");
    if cfg!(unix) {
        assert_eq!(after(&project, "chmod +x src/a"), "cache miss: src/a changed");
    }
    assert_eq!(
        after(&project, "for f in $(find .testfile/results -type f); do echo junk > $f; done"),
        UNKNOWN
    );
}

#[test]
fn every_change_to_the_configuration_is_a_miss() {
    let project = project();
    after(&project, "");
    for (setting, part) in [
        ("env.B=1", "the variable B"),
        ("test.setup.command=:", "`setup`"),
        ("services.s.command=sleep 601", "the service s"),
        ("test.sequence.0.shell=sh", "`shell`"),
        ("ports.p=5", "the port p"),
        ("test.sequence.0.command=:", "the command"),
    ] {
        project.start(&["--no-cache"]).success();
        let expected = format!("cache miss: {part} changed");
        assert_eq!(reason(&project, project.start(&["-c", setting])), expected);
    }
    for name in ["MODE", "TZ", "LANG", "LC_COLLATE"] {
        project.start(&["--no-cache"]).success();
        let expected = format!("cache miss: the variable {name} changed");
        assert_eq!(reason(&project, project.start(&[]).env(name, "C")), expected);
    }
    assert_eq!(after(&project, ""), HIT);
    project.start(&["--no-cache"]).success();
    assert_eq!(after(&project, "echo A=2 > .env"), "cache miss: the variable A changed");
}

#[test]
fn no_cache_updates_entries_and_a_failure_deletes_them() {
    let project = project();
    assert_eq!(
        reason(&project, project.start(&["--no-cache"])),
        "cache miss: --no-cache or --subject is set"
    );
    assert_eq!(after(&project, "echo false > hook"), HIT);
    project.start(&["--no-cache"]).failure();
    assert_eq!(after(&project, ""), UNKNOWN);
}

#[test]
fn nothing_is_stored_for_inputs_that_moved_or_are_missing() {
    let project = project();
    assert!(
        after(&project, "echo 'echo more >> src/a' > hook")
            .ends_with("not cached: src/a changed while the test ran")
    );
    assert!(
        after(&project, "sleep 0.1; echo 'cp src/a b; echo x > src/a; cp b src/a' > hook")
            .ends_with("src/a was rewritten while the test ran")
    );
    for script in [": > hook; rm src/a", ""] {
        assert_eq!(after(&project, script), "cache miss: the input pattern `src` matches no file");
    }
}

#[test]
fn concurrent_runs_keep_each_others_entries() {
    let project = Project::new(
        "test: {name: t, matrix: {n: [1, 2, 3, 4]}, inputs: [Testfile], command: true}",
    );
    let runs: Vec<_> = (1..=4).map(|n| project.start(&["-m", &format!("n:{n}")]).spawn()).collect();
    runs.into_iter().for_each(|run| drop(run.exits(0)));
    project.start(&[]).success().says("4 passed (4 cached)");
}
