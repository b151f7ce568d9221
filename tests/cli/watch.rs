//! `start --watch`. That something starts no run is shown by the cause of the next one.

use std::fs::File;

use crate::harness::{Project, Running, wait_until};

const WAITING: &str = "Waiting for changes";
const PLAIN: &str = "test: {name: t, command: 'cat src/a.txt'}";
/// Each run says that it has begun, and ends when it is let go.
const HELD: &str = "
    test:
      name: t
      command: touch .testfile/begun; until rm .testfile/go 2>/dev/null; do sleep 0.02; done
    ";

struct Watch<'a> {
    project: &'a Project,
    #[cfg_attr(not(unix), expect(dead_code, reason = "only signals need it"))]
    running: Running,
    logs: Project,
    waits: usize,
}

impl<'a> Watch<'a> {
    fn start(project: &'a Project, arguments: &[&str]) -> Self {
        let (logs, mut call) = (Project::empty(), project.start(&["--watch"]).args(arguments));
        let log = File::create(logs.path("log")).unwrap();
        call.0.stdout(log.try_clone().unwrap()).stderr(log);
        Self { project, running: call.spawn(), logs, waits: 0 }
    }

    /// All that it said since it last waited, once it waits again.
    #[track_caller]
    fn until_idle(&mut self) -> String {
        self.waits += 1;
        wait_until("the watch", || self.logs.read("log").matches(WAITING).count() >= self.waits);
        self.logs.read("log").split(WAITING).nth(self.waits - 1).unwrap().to_owned()
    }

    #[track_caller]
    fn after(&mut self, script: &str) -> String {
        self.project.sh(script);
        self.until_idle()
    }

    fn during_a_held_run(&self, script: &str) {
        self.project.wait_for(".testfile/begun");
        self.project.sh(&format!("rm .testfile/begun; {script}; touch .testfile/go"));
    }
}

/// The reason for each run in a piece of the log.
fn causes(log: &str) -> Vec<&str> {
    log.lines().filter_map(|line| line.strip_circumfix("── ", " ──")).collect()
}

/// So that no run can start between the creation of a file and its content.
fn save(name: &str, text: &str) -> String {
    format!("printf '%s\\n' '{text}' > .testfile/saved; mv .testfile/saved {name}")
}

fn project(yaml: &str) -> Project {
    let project = Project::new(yaml);
    project.write("src/a.txt", "one\n");
    project
}

#[test]
fn every_way_of_saving_runs_again() {
    let project = project(PLAIN);
    let mut watch = Watch::start(&project, &["--reporter", "json", "--output", "out/report.json"]);
    assert!(watch.until_idle().contains("[t] one"));

    assert!(watch.after("echo two >> src/a.txt").contains("[t] two"));
    let log = watch.after(&save("src/a.txt", "three"));
    assert!(log.contains("[t] three") && causes(&log) == ["src/a.txt changed"], "{log}");
    for (script, cause) in [
        ("mkdir -p new/deep/er; : > new/deep/er/b", "new/deep/er/b changed"),
        ("echo x >> new/deep/er/b", "new/deep/er/b changed"),
        ("mv new moved", "moved/deep/er/b"),
        ("echo x >> moved/deep/er/b", "moved/deep/er/b changed"),
        ("rm -r moved", "moved/deep/er/b changed"),
    ] {
        let log = watch.after(script);
        assert!(causes(&log).concat().contains(cause), "{log}");
    }
    assert!(project.run_ids().len() >= 8);
    assert!(project.read("out/report.json").contains(project.last_run().id()));
}

#[test]
fn ignored_files_artifacts_and_editors_scratch_start_nothing() {
    let project = project("test: {name: t, artifacts: [shots], command: 'true'}");
    project.write(".gitignore", "build/\n*.log\n!kept.log\n").write("src/.gitignore", "*.o\n");
    project.sh(
        "git init -q; mkdir build shots; mkdir -p src/node_modules/x; echo own > .git/info/exclude",
    );
    let mut watch = Watch::start(&project, &[]);
    watch.until_idle();

    let noise = "touch build/x x.log src/x.o own shots/x .git/x src/node_modules/x/y src/.a.txt.swp \
                 src/a.txt~; mkdir -p empty src/build; touch src/build/x; cat src/a.txt; sleep 0.2";
    assert_eq!(causes(&watch.after(&format!("{noise}; : > kept.log"))), ["kept.log changed"]);
    assert_eq!(causes(&watch.after(&save(".gitignore", "src/"))), [".gitignore changed"]);
    assert_eq!(causes(&watch.after("touch src/a.txt; sleep 0.2; rm build/x")), ["build/x changed"]);
}

#[test]
fn testfiles_and_env_files_count_wherever_they_are() {
    let project = Project::empty();
    project.write_testfile("app/Testfile", "envFile: .env\ntest: {include: ../lib}");
    project.write_testfile("lib/Testfile", "test: {envFile: own.env, command: 'echo $A $B'}");
    project.write("app/.gitignore", ".env\n").write("lib/own.env", "B=1").write(".testfile/x", "");
    let mut watch = Watch::start(&project, &["app"]);
    assert!(watch.until_idle().contains("FAILED"));

    assert!(watch.after(&save("app/.env", "A=1")).contains("] 1 1"));
    assert!(watch.after(&save("lib/own.env", "B=2")).contains("] 1 2"));
    let edit = save("lib/Testfile", "{version: 0, test: {command: echo edited}}");
    let log = watch.after(&format!("touch lib/other; sleep 0.2; {edit}"));
    assert!(log.contains("] edited") && causes(&log) == ["../lib/Testfile changed"], "{log}");
}

#[test]
fn a_broken_testfile_shows_its_error_and_recovers() {
    let project = Project::new("test: {comand: x}");
    project.write(".testfile/x", "");
    let mut watch = Watch::start(&project, &[]);
    assert!(watch.until_idle().contains("unknown key `comand`"));

    let mended = save("Testfile", "{version: 0, test: {command: echo mended}}");
    assert!(watch.after(&mended).contains("PASSED"));
    assert!(watch.after(&save("Testfile", "test: [")).contains("--> Testfile:"));
    assert!(watch.after("rm Testfile").contains("no Testfile"));
    assert!(watch.after(&mended).contains("PASSED"));
}

#[test]
fn a_wrong_flag_ends_it_and_a_dry_run_does_not_watch() {
    let project = project(PLAIN);
    project.start(&["-w", "-n", "nothing"]).failure().says("no test matches");
    project.start(&["-w", "--dry-run"]).success().says("1 test selected");
}

#[test]
fn a_test_that_writes_files_does_not_loop() {
    for (command, first_repeats, later_repeats) in [
        ("echo $$ >> count", 1, 0),
        ("echo $$ > out-$$.txt", 1, 0),
        ("mkdir -p out/$$; echo $$ > out/$$/log; echo $$ > out/tmp.A$$", 1, 0),
        ("rm -rf dist; mkdir dist; echo $$ > dist/chunk-$$.js", 1, 0),
        ("echo same > src/b.txt", 1, 0),
        ("if test -f odd; then mv odd even; else touch odd; rm -f even; fi", 1, 0),
        ("if rm .testfile/odd; then : > $$.a; else : > $$.b; : > .testfile/odd; fi", 2, 2),
        ("touch scratch; sleep 0.1; rm scratch", 0, 0),
    ] {
        let project = project(&format!("test: {{name: t, command: '{command}'}}"));
        let mut watch = Watch::start(&project, &[]);
        let log = watch.until_idle();
        assert_eq!(causes(&log).len(), first_repeats, "{command}\n{log}");
        let log = watch.after(&save("src/a.txt", "two"));
        assert_eq!(causes(&log).len(), 1 + later_repeats, "{command}\n{log}");
    }
}

#[test]
fn a_test_that_rewrites_a_source_ends_too() {
    let project =
        project("test: {name: t, command: 'cp src/a.txt .testfile/a; cp .testfile/a src/a.txt'}");
    project.sh("git init -q; git add .");
    let mut watch = Watch::start(&project, &[]);
    watch.until_idle();
    assert_eq!(causes(&watch.after(&save("src/a.txt", "two"))), ["src/a.txt changed"]);

    let log = watch.after(&save("Testfile", "{version: 0, test: {command: echo $$ >> src/a.txt}}"));
    assert_eq!(causes(&log).len(), 11);
    assert!(log.contains("src/a.txt changed in run after run"), "{log}");
}

#[test]
fn no_save_during_a_run_is_lost() {
    for is_tracked in [true, false] {
        let project = project(HELD);
        if is_tracked {
            project.sh("git init -q; git add .");
        }
        let mut watch = Watch::start(&project, &[]);
        if !is_tracked {
            watch.during_a_held_run(": > new.txt");
        }
        for round in 0..4 {
            watch.during_a_held_run(&format!("echo {round} > src/a.txt; echo more >> src/a.txt"));
        }
        watch.during_a_held_run(":");
        let log = watch.until_idle();
        assert_eq!(
            causes(&log)[usize::from(!is_tracked)..],
            ["src/a.txt changed during the run"; 4]
        );
    }
}

#[test]
fn failed_keeps_to_the_same_tests_once_they_pass() {
    let project = project(
        "test: {name: all, parallel: [{name: a, command: grep two src/a.txt}, {name: b, command: 'true'}]}",
    );
    project.start(&[]).failure();
    let mut watch = Watch::start(&project, &["--failed"]);
    watch.until_idle();
    for text in ["two", "twofold"] {
        watch.after(&save("src/a.txt", text));
        assert_eq!(project.last_run().statuses(), "all=passed all/a=passed");
    }
}

#[test]
fn its_own_log_in_the_project_does_not_loop() {
    let project = project(PLAIN);
    let mut call = project.start(&["-w"]);
    let log = File::create(project.path("log")).unwrap();
    call.0.stdout(log.try_clone().unwrap()).stderr(log);
    let _running = call.spawn();
    wait_until("the wait", || project.read("log").contains(WAITING));
    project.sh(&format!("sleep 0.3; {}", save("src/a.txt", "two")));
    wait_until("the next", || project.read("log").matches(WAITING).count() > 1);
    let log = project.read("log");
    assert_eq!(causes(&log), ["log changed during the run", "src/a.txt changed"]);
}

#[cfg(unix)]
#[test]
fn a_signal_gives_the_last_code_while_waiting_and_130_during_a_run() {
    for (command, code) in [("true", 0), ("false", 1)] {
        let project = project(&format!("test: {{command: '{command}'}}"));
        let mut watch = Watch::start(&project, &[]);
        watch.until_idle();
        watch.running.signal("SIGINT");
        watch.running.exits(code);
    }
    let project = project(HELD);
    let mut watch = Watch::start(&project, &[]);
    project.wait_for(".testfile/begun");
    project.write("src/a.txt", "queued");
    watch.running.signal("SIGTERM");
    watch.running.exits(130);
    assert_eq!((project.run_ids().len(), project.last_run().statuses()), (1, "t=aborted".into()));
}
