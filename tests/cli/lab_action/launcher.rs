//! How the action gets its binary and starts it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{action_directory, build_name, release_of, wrapper};
use crate::fake_server::{FakeServer, Reply};
use crate::github_action::backend::Backend;
use crate::github_action::{SUITE, Step};
use crate::harness::{BINARY, Call, Project};

struct Runner {
    action: Project,
    project: Project,
    machine: Project,
    backend: Backend,
}

impl Runner {
    fn new() -> Self {
        let (action, project) = (action_directory(), Project::new(SUITE));
        Self { action, project, machine: Project::empty(), backend: Backend::start() }
    }

    /// The first request fails, as one may.
    fn releases(&self, files: impl IntoIterator<Item = (String, Vec<u8>)>) -> FakeServer {
        let directory = format!("/fork/testfile/releases/download/{}", build_name(&self.action));
        let files: HashMap<_, _> = files.into_iter().collect();
        let has_failed = AtomicBool::new(files.is_empty());
        FakeServer::start(move |request| {
            assert!(request.header("authorization").is_none());
            match request.path.rsplit_once('/').unwrap() {
                _ if !has_failed.swap(true, Ordering::SeqCst) => Reply::new(503, ""),
                ("/storage", name) => Reply::new(200, files[name].clone()),
                (at, name) if at == directory && files.contains_key(name) => {
                    Reply::new(302, "").header("location", format!("/storage/{name}"))
                }
                _ => Reply::new(404, ""),
            }
        })
    }

    fn step(&self, releases: &FakeServer) -> Step<'_> {
        let step = Step::new(&self.project, &self.backend)
            .envs("GITHUB_ACTION_REPOSITORY=fork/testfile; INPUT_UPLOAD-RUN=false")
            .env("GITHUB_SERVER_URL", &releases.url)
            .env("RUNNER_TEMP", self.machine.root.to_str().unwrap())
            .env("RUNNER_TOOL_CACHE", self.machine.path("tools").to_str().unwrap());
        let toolchain =
            std::env::vars().filter(|(name, _)| name == "HOME" || name.starts_with("RUSTUP_"));
        toolchain.fold(step, |step, (name, value)| step.env(&name, &value))
    }

    fn node(&self, step: &Step, script: &str) -> Call {
        step.program("node").args(&[self.action.path("scripts/action").join(script)])
    }
}

#[test]
#[ignore = "needs node"]
fn a_download_is_checked_cached_and_put_on_the_path() {
    let runner = Runner::new();
    let releases = runner.releases(release_of(&wrapper()));
    for is_cached in [false, true] {
        let step = runner.step(&releases).input("filter-name", "all/a");
        let seen = step.read(runner.node(&step, "main.cjs").success());
        assert_eq!([&seen.outputs["outcome"], &seen.outputs["passed"]], ["passed", "1"]);
        assert_eq!(releases.take_requests().is_empty(), is_cached);
        runner.project.sh(&format!("PATH={}; testfile --version", step.files.read("PATH").trim()));
        assert_eq!(runner.node(&step, "post.cjs").success().stdout, "");
    }
    let step = runner.step(&releases);
    runner.project.write("red", "");
    runner.node(&step, "main.cjs").failure();
}

#[test]
#[ignore = "needs node"]
fn a_bad_checksum_is_fatal() {
    let runner = Runner::new();
    let ([sums, _], [_, other]) = (release_of(&wrapper()), release_of("#!/bin/sh\ntouch ran"));
    let releases = runner.releases([sums, other]);
    let step = runner.step(&releases);
    let seen = step.read(runner.node(&step, "main.cjs").failure().never_says("cargo"));
    seen.only("error", "has the checksum");
    assert_eq!(seen.outputs["outcome"], "failed");
    assert!(
        !runner.project.has("ran")
            && !runner.machine.has("tools")
            && step.files.read("PATH").is_empty()
    );
}

#[test]
#[ignore = "needs node"]
fn without_a_release_exactly_this_source_is_built() {
    let runner = Runner::new();
    let releases = runner.releases([]);
    let launch = |exit_code| {
        let step = runner.step(&releases).env("RUSTFLAGS", "--nonsense");
        runner.node(&step, "main.cjs").exits(exit_code)
    };
    launch(0).says("Building").says("compiled: None");
    // A checkout on Windows is the same source.
    runner.action.write("src/main.rs", runner.action.read("src/main.rs").replace('\n', "\r\n"));
    launch(0).never_says("Building").says("compiled");
    runner.action.write("src/main.rs", "fn main() { println!(\"changed\") }");
    launch(0).says("changed");
    runner.action.write("src/main.rs", "broken");
    launch(1).says("::error title=Testfile::no binary is published");
    assert_eq!(runner.machine.sh("ls"), "tools\n");
}

#[test]
#[ignore = "needs node"]
fn a_named_binary_needs_no_network_and_no_mode() {
    let runner = Runner::new();
    let releases = runner.releases([]);
    runner.project.write("bin/downloaded", wrapper());
    let step = runner
        .step(&releases)
        .envs("INPUT_BINARY=bin/downloaded; INPUT_COMMAND=install; INPUT_NODE-VERSION=22");
    step.read(runner.node(&step, "main.cjs").success()).only("notice", "actions/setup-node");
    runner.project.sh(&format!("PATH={}; testfile validate", step.files.read("PATH").trim()));
    assert!(runner.project.run_ids().is_empty());

    let step = runner.step(&releases).input("binary", "100%\n::error::x");
    step.read(runner.node(&step, "main.cjs").failure()).only("error", "the input `binary`");
    assert!(releases.take_requests().is_empty());
}

#[test]
#[ignore = "needs node"]
fn a_signal_to_node_alone_stops_the_run_and_the_post_step_uploads_it() {
    let runner = Runner::new();
    runner.project.write_testfile(
        "Testfile",
        "test: { name: t, command: touch started; sleep 600, teardown: { command: touch cleaned } }",
    );
    let step = runner.step(&runner.releases([])).input("binary", BINARY);
    let step = step.envs("INPUT_UPLOAD-RUN=true; GITHUB_SERVER_URL=https://github.localhost");
    let mut node = runner.node(&step, "main.cjs").spawn();
    runner.project.wait_for("started");
    node.signal("SIGINT");
    node.exits(130);
    assert!(runner.project.has("cleaned") && runner.backend.names().is_empty());
    runner.node(&step, "post.cjs").success();
    assert_eq!(runner.backend.names(), ["testfile-run"]);
}
