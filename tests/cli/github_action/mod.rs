//! `testfile ci` as the action starts it, read the way GitHub's runner reads a step.

mod artifacts;
pub mod backend;
#[cfg(unix)]
mod cancellation;
mod merging;
mod repository;
pub mod showing;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::path::Path;

use serde_json::Value;

use crate::harness::{BINARY, Call, Finished, Project, read_yaml};
use backend::{Backend, REST_TOKEN, runtime_token};

pub const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";
pub const SUITE: &str = "
    test:
      name: all
      parallel:
        - { name: a, command: echo a }
        - { name: b, command: 'echo oops; test ! -e red' }
        - { name: c, command: echo c, if: 'false' }
";

pub fn action_file() -> Value {
    read_yaml(&Path::new(env!("CARGO_MANIFEST_DIR")).join("action.yml"))
}

/// One use of the action.
pub struct Step<'a> {
    project: &'a Project,
    /// The runner's own files.
    pub files: Project,
    pub variables: HashMap<String, String>,
}

impl<'a> Step<'a> {
    /// A lone job of a push, with the defaults of `action.yml`.
    pub fn new(project: &'a Project, backend: &Backend) -> Self {
        let mut step = Self { project, files: Project::empty(), variables: HashMap::new() };
        for (name, input) in action_file()["inputs"].as_object().unwrap() {
            let default = input["default"].as_str().filter(|text| !text.starts_with("${{"));
            step = step.input(name, default.unwrap_or_default());
        }
        for name in ["OUTPUT", "STATE", "STEP_SUMMARY", "PATH"] {
            let file = step.files.write(name, "").path(name);
            step = step.env(&format!("GITHUB_{name}"), file.to_str().unwrap());
        }
        let url = &backend.server.url;
        step.envs(&format!(
            "GITHUB_ACTIONS=true; GITHUB_SERVER_URL=https://github.localhost; GITHUB_API_URL={url}; \
             ACTIONS_RESULTS_URL={url}/; GITHUB_REPOSITORY=acme/shop; GITHUB_RUN_ID=42; GITHUB_WORKFLOW=CI; \
             GITHUB_SHA={COMMIT}; GITHUB_EVENT_NAME=push; GITHUB_REF_NAME=main; GITHUB_ACTOR=ann; \
             RUNNER_OS=Linux; INPUT_TOKEN={REST_TOKEN}"
        ))
        .job("test", 1)
        .leg("null", 0, 1)
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.to_owned(), value.to_owned());
        self
    }

    pub fn envs(self, pairs: &str) -> Self {
        let pairs = pairs.split(';').filter_map(|pair| pair.trim().split_once('='));
        pairs.fold(self, |step, (name, value)| step.env(name, value))
    }

    pub fn input(self, name: &str, value: &str) -> Self {
        self.env(&format!("INPUT_{}", name.to_uppercase()), value)
    }

    pub fn job(self, name: &str, attempt: u32) -> Self {
        let token = runtime_token(&format!("{attempt}-{:x}", fastrand::u64(..)));
        self.envs(&format!(
            "GITHUB_JOB={name}; GITHUB_RUN_ATTEMPT={attempt}; ACTIONS_RUNTIME_TOKEN={token}"
        ))
    }

    pub fn leg(self, matrix: &str, index: usize, total: usize) -> Self {
        self.input("matrix", matrix)
            .envs(&format!("INPUT_JOB-INDEX={index}; INPUT_JOB-TOTAL={total}"))
    }

    pub fn pull_request(self) -> Self {
        let event = r#"{"pull_request": {"number": 7, "head": {"sha": "feedface"}}}"#;
        let event = self.files.write("event.json", event).path("event.json");
        self.env("GITHUB_EVENT_PATH", event.to_str().unwrap()).envs(
            "GITHUB_EVENT_NAME=pull_request; GITHUB_REF=refs/pull/7/merge; GITHUB_HEAD_REF=fix; \
             GITHUB_BASE_REF=main",
        )
    }

    /// With the state that the main step has left so far.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Call {
        let mut call = self.project.program(program);
        let state = self.entries("STATE").into_iter();
        call.0
            .envs(&self.variables)
            .envs(state.map(|(name, value)| (format!("STATE_{name}"), value)));
        call
    }

    pub fn call(&self, step: &str) -> Call {
        self.program(BINARY).args(&["ci", "--step", step])
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> Seen {
        self.read(self.call("main").exits(code))
    }

    fn entries(&self, file: &str) -> HashMap<String, String> {
        let text = self.files.read(file);
        let pairs = text.lines().map(|line| line.split_once('=').unwrap());
        pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
    }

    pub fn read(&self, finished: Finished) -> Seen {
        assert_eq!(finished.stderr, "", "stderr can overtake the markers on stdout");
        let (outputs, summary) = (self.entries("OUTPUT"), self.files.read("STEP_SUMMARY"));
        Seen { commands: commands_in(&finished.stdout), log: finished.stdout, outputs, summary }
    }
}

/// What the runner makes of a step.
pub struct Seen {
    pub log: String,
    /// The lines that it acts on.
    pub commands: Vec<String>,
    pub outputs: HashMap<String, String>,
    pub summary: String,
}

impl Seen {
    /// The only command must be of this level and hold this text.
    #[track_caller]
    pub fn only(&self, level: &str, text: &str) {
        let is_it =
            |command: &str| command.starts_with(&format!("::{level} ")) && command.contains(text);
        assert!(matches!(&self.commands[..], [command] if is_it(command)), "{:?}", self.commands);
    }
}

fn commands_in(log: &str) -> Vec<String> {
    let mut commands = Vec::new();
    let mut resume = None;
    for line in log.split(['\n', '\r']).map(str::trim_start) {
        match (&resume, line.strip_prefix("::stop-commands::")) {
            (Some(marker), _) if line.starts_with(marker) => resume = None,
            (Some(_), _) => {}
            (None, Some(token)) => resume = Some(format!("::{token}::")),
            _ if line.starts_with("::") || line.contains("##[") => commands.push(line.to_owned()),
            _ => {}
        }
    }
    commands
}

/// The run in an artifact, unpacked below `folder` of the project.
pub fn unzip(zip: Vec<u8>, project: &Project, directory: &str) -> crate::harness::Run {
    let mut archive = zip::ZipArchive::new(std::io::Cursor::new(zip)).unwrap();
    archive.extract(project.path(directory)).unwrap();
    crate::harness::Run::open(project.path(directory))
}
