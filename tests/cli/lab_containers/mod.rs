//! Real engines. docs/containers.md says which variables these tests need.

mod bodies;
mod body_pods;
mod cleaning;
mod compose;
mod pods;
mod relay;
mod services;
mod tekton;
mod workers;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::harness::{Call, Finished, Project, Running, wait_until};

/// A test that runs until the file `go` appears, having written `up`.
const HOLD: &str = "'touch up; until [ -e go ]; do sleep 0.05; done'";

fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"))
}

/// One engine, and a name that tells this test's containers from all others.
struct Lab {
    engine: &'static str,
    id: String,
    /// Holds the kubeconfig and the runs' temporary files.
    home: Project,
}

impl Lab {
    /// On Kubernetes, runs get a namespace of their own and exactly the shipped Role.
    fn on(engine: &'static str) -> Self {
        let lab =
            Self { engine, id: format!("t{:08x}", fastrand::u32(..)), home: Project::empty() };
        if engine == "kubernetes" {
            lab.kubectl(&["create", "namespace", &lab.id]);
            let rbac = concat!(env!("CARGO_MANIFEST_DIR"), "/tekton/testfile-rbac.yaml");
            lab.kubectl(&["apply", "--filename", rbac]);
            lab.log_in_as("testfile");
            // So that the cluster is the only engine that answers.
            lab.home.sh("mkdir bin; ln -s /bin/false bin/podman; ln -s /bin/false bin/docker");
        }
        lab
    }

    fn log_in_as(&self, account: &str) {
        let view = ["config", "view", "--minify", "--flatten", "--output=json"];
        let mut config: Value = serde_json::from_str(&self.kubectl(&view)).unwrap();
        config["users"][0]["user"] =
            json!({"token": self.kubectl(&["create", "token", account]).trim()});
        config["contexts"][0]["context"]["namespace"] = self.id.clone().into();
        self.home.write("kubeconfig", config.to_string());
        let user = format!("--as=system:serviceaccount:{}:{account}", self.id);
        let may = || self.kubectl_with("", &["auth", "can-i", "create", "pods", &user]).is_ok();
        wait_until("the role to count", may);
    }

    /// `BUSYBOX`, `POSTGRES`, `HOLD` and `UNIQUE` stand for their values.
    fn fill(&self, yaml: &str) -> String {
        yaml.replace("BUSYBOX", &setting("TESTFILE_TEST_BUSYBOX"))
            .replace("image: POSTGRES", &format!("image: {}", setting("TESTFILE_TEST_POSTGRES")))
            .replace("HOLD", HOLD)
            .replace("UNIQUE", &self.id)
    }

    fn project(&self, yaml: &str) -> Project {
        Project::new(&self.fill(yaml))
    }

    fn env(&self) -> Vec<(String, String)> {
        let path = |name| self.home.path(name).to_str().unwrap().to_owned();
        let mut env = vec![("TESTFILE_ENGINE", self.engine.to_owned()), ("TMPDIR", path(""))];
        match self.engine {
            "docker" => env.push(("DOCKER_HOST", setting("DOCKER_HOST"))),
            "kubernetes" => env.extend([
                ("KUBECONFIG", path("kubeconfig")),
                ("PATH", format!("{}:{}", path("bin"), setting("PATH"))),
                ("TESTFILE_RUNNER_IMAGE", setting("TESTFILE_TEST_RUNNER")),
            ]),
            _ => env.extend(
                ["HOME", "XDG_RUNTIME_DIR"]
                    .map(|name| Some((name, std::env::var(name).ok()?)))
                    .into_iter()
                    .flatten(),
            ),
        }
        env.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
    }

    fn testfile(&self, project: &Project, arguments: &[&str]) -> Call {
        self.equip(project.testfile(arguments))
    }

    fn equip(&self, call: Call) -> Call {
        self.env().iter().fold(call, |call, (name, value)| call.env(name, value))
    }

    /// With a binary that can send itself into a pod.
    fn start_static(&self, project: &Project) -> Call {
        let call = project.program(setting("TESTFILE_TEST_STATIC")).args(&["start"]);
        self.equip(call).env("TESTFILE_RUNNER_IMAGE", "")
    }

    fn with_patch(&self, call: Call, patch: &str) -> Call {
        call.env("TESTFILE_POD_PATCH", self.home.write("patch.yaml", patch).path("patch.yaml"))
    }

    fn start(&self, project: &Project) -> Call {
        self.testfile(project, &["start"])
    }

    /// Starts a run whose test is `HOLD`, and waits for that.
    fn hold(&self, project: &Project, call: Call) -> Running {
        let mut running = call.spawn();
        wait_until("the test to start", || {
            project.has("up") || running.child().try_wait().unwrap().is_some()
        });
        if !project.has("up") {
            panic!("the test never started: {}", running.exits(0).stdout);
        }
        running
    }

    /// The engine's own program.
    fn ask(&self, arguments: &[&str]) -> String {
        self.equip(self.home.program(self.engine).args(arguments)).success().stdout
    }

    /// With the rights of whoever runs the tests.
    fn kubectl(&self, arguments: &[&str]) -> String {
        self.kubectl_with("", arguments).unwrap_or_else(|error| panic!("{arguments:?}: {error}"))
    }

    fn kubectl_with(&self, input: &str, arguments: &[&str]) -> Result<String, String> {
        let mut command = Command::new("kubectl");
        command
            .args(["--kubeconfig", &setting("KUBECONFIG"), "--namespace", &self.id])
            .args(arguments);
        let pipe = Stdio::piped;
        let mut child = command.stdin(pipe()).stdout(pipe()).stderr(pipe()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    fn apply(&self, object: &Value) {
        self.kubectl_with(&object.to_string(), &["apply", "--filename=-"]).unwrap();
    }

    fn enforce_restricted(&self) {
        self.kubectl(&[
            "label",
            "namespace",
            &self.id,
            "pod-security.kubernetes.io/enforce=restricted",
        ]);
        self.until_pods_are_refused("violates PodSecurity");
    }

    /// Makes the quota `full`.
    fn fill_quota(&self) {
        self.kubectl(&["create", "quota", "full", "--hard=pods=0"]);
        self.until_pods_are_refused("exceeded quota");
    }

    /// The API server learns of a new rule a little after it has stored it.
    fn until_pods_are_refused(&self, reason: &str) {
        let rehearse = || self.kubectl_with("", &["run", "x", "--image=x", "--dry-run=server"]);
        wait_until(reason, || rehearse().is_err_and(|said| said.contains(reason)));
    }

    /// What this test's runs have on the engine; locally, only what has `UNIQUE` in its name.
    fn objects(&self) -> Vec<String> {
        let listed = match self.engine {
            "kubernetes" => self.kubectl(&[
                "get",
                "jobs,pods,services,secrets",
                "--output=name",
                "--selector=testfile/run",
            ]),
            _ => self.ask(&[
                "ps",
                "--all",
                "--format={{.Names}}",
                "--filter",
                &format!("name={}", self.id),
            ]),
        };
        listed.lines().map(str::to_owned).collect()
    }

    /// Pods end after the run does.
    #[track_caller]
    fn assert_nothing_is_left(&self) {
        if self.engine == "kubernetes" {
            wait_until("the pods to go", || self.objects().is_empty());
        }
        assert_eq!(self.objects(), [""; 0]);
    }
}

impl Drop for Lab {
    fn drop(&mut self) {
        if self.engine == "kubernetes" {
            let _ = self.kubectl_with("", &["delete", "namespace", &self.id, "--wait=false"]);
        }
    }
}

/// A run whose output is read as it comes.
struct Watched {
    running: Running,
    lines: std::io::Lines<BufReader<std::process::ChildStdout>>,
    seen: String,
}

impl Watched {
    fn new(call: Call) -> Self {
        let mut running = call.spawn();
        let lines = BufReader::new(running.child().stdout.take().unwrap()).lines();
        Self { running, lines, seen: String::new() }
    }

    /// Waits until this text has been printed so many times.
    #[track_caller]
    fn until(&mut self, times: usize, text: &str) {
        while self.seen.matches(text).count() < times {
            let Some(line) = self.lines.next() else {
                let errors = std::io::read_to_string(self.running.child().stderr.take().unwrap());
                panic!("no {text:?} in\n{}\n{}", self.seen, errors.unwrap());
            };
            self.seen += &(line.unwrap() + "\n");
        }
    }

    #[track_caller]
    fn exits(mut self, code: i32) -> Finished {
        self.seen.extend(self.lines.map(|line| line.unwrap() + "\n"));
        println!("{}", self.seen);
        Finished { stdout: self.seen, ..self.running.exits(code) }
    }
}

/// More than once, since an interrupt right after another counts as the same.
fn interrupt_until_it_ends(running: &mut Running) {
    wait_until("the run to end", || {
        running.signal("SIGINT");
        std::thread::sleep(std::time::Duration::from_millis(100));
        running.child().try_wait().unwrap().is_some()
    });
}

/// The ids and command lines of all processes.
fn processes() -> Vec<(i32, String)> {
    let describe = |entry: fs::DirEntry| {
        let line = fs::read(entry.path().join("cmdline")).ok()?;
        Some((entry.file_name().to_str()?.parse().ok()?, String::from_utf8_lossy(&line).into()))
    };
    fs::read_dir("/proc").unwrap().flatten().filter_map(describe).collect()
}

/// Makes a test of a function for each engine, so that a filter such as `::docker` picks one.
macro_rules! on_engines {
    ([$($engine:ident),+] $tests:tt) => { $( $crate::lab_containers::on_engines!($engine $tests); )+ };
    ($engine:ident [$($test:ident),+ $(,)?]) => {
        mod $engine {
            $(
                #[test]
                #[ignore = "needs a container engine"]
                fn $test() {
                    super::$test(&$crate::lab_containers::Lab::on(stringify!($engine)));
                }
            )+
        }
    };
}
use on_engines;
