//! The shipped workflows, unedited, under act.

use serde_json::Value;

use super::{action_directory, build_name, platform, source, wrapper};
use crate::github_action::unzip;
use crate::harness::{Project, Run};

/// `c` fails on the leg whose matrix has the text `RED`.
const SUITE: &str = "
    forwardEnv: [INPUT_MATRIX, RED]
    test:
      name: all
      sequence:
        - { name: build, command: mkdir out }
        - name: tests
          parallel:
            - { name: a, command: 'test -d out && echo ::error::no command' }
            - { name: b, command: test -d out }
            - { name: c, command: 'case $INPUT_MATRIX in *${RED:-none}*) exit 1; esac' }
            - { name: d, command: test -d out }
";

struct Workflow {
    machine: Project,
    events: Vec<Value>,
}

impl Workflow {
    #[track_caller]
    fn run(name: &str, arguments: &[&str], exit_code: i32) -> Self {
        Self::run_in(&Project::new(SUITE), name, arguments, exit_code)
    }

    #[track_caller]
    fn run_in(project: &Project, name: &str, arguments: &[&str], exit_code: i32) -> Self {
        let (action, machine) = (action_directory(), Project::empty());
        let cached = format!(
            ".cache/act/tool_cache/testfile/{}/{}/testfile",
            build_name(&action),
            platform()
        );
        machine.write_program(&cached, wrapper()).sh("mkdir -p artifacts/1");
        project.sh("git init -qb main; git add .; git commit -qm one");
        let platforms =
            ["ubuntu", "macos", "windows"].map(|name| format!("-P{name}-latest=-self-hosted"));
        // In a network of its own, where nothing but act's own servers answers.
        let finished = project
            .program("unshare")
            .args(&[
                "-n",
                "sh",
                "-c",
                r#"ip link set lo up; exec "$@""#,
                "-",
                "act",
                "push",
                "--json",
            ])
            .args(&["--action-offline-mode", "--container-daemon-socket", "-", "--no-cache-server"])
            .args(&["-s", "GITHUB_TOKEN=dummy", "--env", "GITHUB_API_URL=http://127.0.0.1:1"])
            .args(&["--artifact-server-addr", "127.0.0.1"])
            .args(&[
                format!("--artifact-server-path={}", machine.path("artifacts").display()),
                format!("--local-repository=testfile-dev/testfile@main={}", action.root.display()),
                format!("--workflows={}", source("workflows").join(name).display()),
            ])
            .args(&platforms)
            .args(arguments)
            .env("HOME", &machine.root)
            .env("ACT_DISABLE_VERSION_CHECK", "1")
            .env("DOCKER_HOST", format!("unix://{}", machine.path("none").display()))
            .0
            .output()
            .unwrap();
        let stdout = String::from_utf8_lossy(&finished.stdout);
        let events: Vec<Value> =
            stdout.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        events.iter().for_each(|event| println!("{} {}", event["job"], event["msg"]));
        assert_eq!(
            finished.status.code(),
            Some(exit_code),
            "{}",
            String::from_utf8_lossy(&finished.stderr)
        );
        Self { machine, events }
    }

    fn of_job(&self, job: &str, is_wanted: impl Fn(&Value) -> bool, key: &str) -> Vec<&str> {
        let events = self.events.iter().filter(|event| event["jobID"] == job && is_wanted(event));
        events.filter_map(|event| event[key].as_str()).collect()
    }

    fn results(&self, job: &str) -> Vec<&str> {
        let mut results = self.of_job(job, |_| true, "jobResult");
        results.sort_unstable();
        results
    }

    fn summary(&self, job: &str) -> String {
        self.of_job(job, |event| event["command"] == "summary", "content").concat()
    }

    #[track_caller]
    fn artifact(&self, name: &str) -> Run {
        let zip = std::fs::read(self.machine.path(&format!("artifacts/1/{name}/{name}.zip")));
        unzip(zip.unwrap_or_else(|_| panic!("no artifact {name}")), &self.machine, name)
    }

    /// The merge job's result, its output and its artifact must agree.
    #[track_caller]
    fn merged(&self, status: &str, legs: usize) -> Run {
        let run = self.artifact("testfile-run-merged");
        assert_eq!(run.record["status"], status);
        assert_eq!(run.record["merged"]["runs"].as_array().unwrap().len(), legs);
        assert_eq!(self.results("merge"), [if status == "passed" { "success" } else { "failure" }]);
        assert_eq!(self.of_job("merge", |event| event["name"] == "outcome", "arg"), [status]);
        run
    }
}

#[test]
#[ignore = "needs act"]
fn one_job_uploads_its_run() {
    for name in ["single.yml", "changed.yml"] {
        let workflow = Workflow::run(name, &[], 0);
        assert_eq!(workflow.artifact("testfile-run").record["labels"]["job"], "test");
        assert!(workflow.summary("test").contains("5 passed"));
        assert!(!workflow.events.iter().any(|event| event["command"] == "error"));
    }
}

#[test]
#[ignore = "needs act"]
fn three_platforms_merge_into_the_verdict() {
    let green = Workflow::run("platforms.yml", &[], 0);
    let variants = &green.merged("passed", 3).record["merged"]["variants"];
    assert_eq!(
        variants["os"],
        serde_json::json!(["macos-latest", "ubuntu-latest", "windows-latest"])
    );
    assert!(green.summary("merge").contains("Tests by leg"));

    let red = Workflow::run("platforms.yml", &["--env", "RED=macos"], 1);
    red.merged("failed", 3);
    assert!(red.summary("merge").contains("❌ `all/tests/c (os=macos-latest)`"));

    let short = Workflow::run(
        "platforms.yml",
        &["--matrix=os:ubuntu-latest", "--matrix=os:macos-latest"],
        1,
    );
    assert_eq!(short.results("test"), ["success", "success"]);
    assert!(short.merged("failed", 2).record["merged"]["missing"].is_object());
}

#[test]
#[ignore = "needs act"]
fn four_shards_merge_into_the_verdict() {
    let green = Workflow::run("shards.yml", &[], 0);
    let merged = green.merged("passed", 4);
    assert!(
        green.summary("merge").contains("5 passed")
            && merged.directory.join("timings.json").exists()
    );

    // With these timings `c` is on the first shard; without them, on the third.
    let project = Project::new(SUITE);
    let timings =
        r#"{"tests": {"all/tests/a": 1, "all/tests/b": 1, "all/tests/c": 9000, "all/tests/d": 1}}"#;
    Workflow::run_in(
        project.write("testfile-timings.json", timings),
        "shards.yml",
        &["--env", "RED=1/4"],
        1,
    )
    .merged("failed", 4);

    let short = Workflow::run(
        "shards.yml",
        &["--matrix=shard:1/4", "--matrix=shard:2/4", "--matrix=shard:3/4"],
        1,
    );
    assert!(short.merged("failed", 3).record["merged"]["missing"].is_object());
}
