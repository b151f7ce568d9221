//! A project in a temporary folder, and the binary run against it.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const BINARY: &str = env!("CARGO_BIN_EXE_testfile");

pub struct Project {
    _directory: TempDir,
    pub root: PathBuf,
}

impl Project {
    pub fn empty() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self { root: dunce::canonicalize(directory.path()).unwrap(), _directory: directory }
    }

    /// The Testfile is `version: 0` and then `yaml`, unindented.
    pub fn new(yaml: &str) -> Self {
        let project = Self::empty();
        project.write_testfile("Testfile", yaml);
        project
    }

    pub fn copy_of(directory: &Path) -> Self {
        let project = Self::empty();
        copy_directory(directory, &project.root);
        project
    }

    pub fn write_testfile(&self, name: &str, yaml: &str) -> &Self {
        self.write(name, format!("version: 0\n{}", unindent(yaml)))
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    /// Copied by another process: a file that this one wrote stays busy while any test forks.
    #[cfg(unix)]
    pub fn write_program(&self, name: &str, script: impl AsRef<[u8]>) -> &Self {
        let source = Self::empty();
        source.write("script", script);
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        source.program("install").args(&["script"]).args(&[self.path(name)]).success();
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn has(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    pub fn wait_for(&self, name: &str) {
        wait_until(name, || self.has(name));
    }

    /// The binary, with next to nothing of this process's environment.
    pub fn testfile(&self, arguments: &[&str]) -> Call {
        self.program(BINARY).args(arguments)
    }

    pub fn start(&self, arguments: &[&str]) -> Call {
        self.testfile(&["start"]).args(arguments)
    }

    pub fn program(&self, program: impl AsRef<OsStr>) -> Call {
        let mut command = Command::new(program);
        command
            .current_dir(&self.root)
            .env_clear()
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        for name in ["PATH", "PATHEXT", "SYSTEMROOT", "TMPDIR", "TEMP"] {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        Call(command)
    }

    /// Runs a shell script that must succeed; git works in it.
    pub fn sh(&self, script: &str) -> String {
        let call = self
            .program("sh")
            .args(&["-ec", script])
            .env("TESTFILE", BINARY)
            .env("GIT_CONFIG_NOSYSTEM", "1");
        let identity =
            ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];
        identity.iter().fold(call, |call, name| call.env(name, "test@example.com")).success().stdout
    }

    /// The names of the run folders, sorted.
    pub fn run_ids(&self) -> Vec<String> {
        let entries = fs::read_dir(self.path(".testfile/runs")).into_iter().flatten();
        let mut ids: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        ids.sort();
        ids
    }

    pub fn run(&self, id: &str) -> Run {
        Run::open(self.path(".testfile").join("runs").join(id))
    }

    pub fn last_run(&self) -> Run {
        let runs = self.run_ids().into_iter().map(|id| self.run(&id));
        runs.max_by_key(|run| run.record["startedAt"].to_string()).expect("a recorded run")
    }
}

pub struct Call(pub Command);

impl Call {
    pub fn args(mut self, arguments: &[impl AsRef<OsStr>]) -> Self {
        self.0.args(arguments);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.0.env(name, value);
        self
    }

    /// `NAME=value` pairs, parted by `;`.
    pub fn envs(self, pairs: &str) -> Self {
        let pairs = pairs.split(';').filter_map(|pair| pair.trim().split_once('='));
        pairs.fold(self, |call, (name, value)| call.env(name, value))
    }

    /// As a job in a terminal: in a group of its own, and free of a `nohup` around the tests.
    #[cfg(unix)]
    pub fn spawn_as_job(mut self) -> Running {
        use std::os::unix::process::CommandExt;
        // SAFETY: `signal` may be called between fork and exec.
        unsafe {
            self.0.process_group(0).pre_exec(|| {
                libc::signal(libc::SIGHUP, libc::SIG_DFL);
                Ok(())
            })
        };
        self.spawn()
    }

    pub fn spawn(mut self) -> Running {
        Running(Some(self.0.spawn().unwrap()))
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Finished {
        self.spawn().exits(code)
    }

    #[track_caller]
    pub fn success(self) -> Finished {
        self.exits(0)
    }

    #[track_caller]
    pub fn failure(self) -> Finished {
        self.exits(1)
    }
}

/// Killed if the test ends first.
pub struct Running(Option<Child>);

impl Running {
    pub fn child(&mut self) -> &mut Child {
        self.0.as_mut().unwrap()
    }

    #[cfg(unix)]
    pub fn signal(&mut self, name: &str) {
        let pid = nix::unistd::Pid::from_raw(self.child().id().cast_signed());
        nix::sys::signal::kill(pid, name.parse::<nix::sys::signal::Signal>().unwrap()).unwrap();
    }

    /// Hangs up on a job's whole group, again and again, as its terminal and its shell do.
    #[cfg(unix)]
    pub fn hang_up_until_it_ends(&mut self) {
        let group = nix::unistd::Pid::from_raw(self.child().id().cast_signed());
        while self.child().try_wait().unwrap().is_none() {
            let _ = nix::sys::signal::killpg(group, nix::sys::signal::Signal::SIGHUP);
            std::thread::sleep(Duration::from_micros(20));
        }
    }

    #[track_caller]
    pub fn exits(mut self, code: i32) -> Finished {
        let Output { status, stdout, stderr } = self.0.take().unwrap().wait_with_output().unwrap();
        let [stdout, stderr] = [stdout, stderr].map(String::from_utf8_lossy_owned);
        assert_eq!(status.code(), Some(code), "\nstdout:\n{stdout:.5000}\nstderr:\n{stderr:.5000}");
        Finished { stdout, stderr }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

pub struct Finished {
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}", self.stdout))
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Self {
        assert!(
            !self.stdout.contains(text) && !self.stderr.contains(text),
            "{text:?} in\n{}\n{}",
            self.stdout,
            self.stderr
        );
        self
    }
}

pub struct Run {
    pub directory: PathBuf,
    pub record: Value,
}

impl Run {
    /// With the public data at hand, every record that a test opens is checked against the schema.
    pub fn open(directory: PathBuf) -> Self {
        static SCHEMA: LazyLock<Option<jsonschema::Validator>> = LazyLock::new(|| {
            let schema = fs::read(
                Path::new(&std::env::var_os(CONTRACT_VARIABLE)?)
                    .join("schemas/testrun.schema.json"),
            )
            .unwrap();
            Some(
                jsonschema::options()
                    .should_validate_formats(true)
                    .build(&serde_json::from_slice(&schema).unwrap())
                    .unwrap(),
            )
        });
        let record = read_yaml(&directory.join("run.yaml"));
        if let Some(Err(error)) = SCHEMA.as_ref().map(|schema| schema.validate(&record)) {
            panic!("{}: {error} at {}", directory.display(), error.instance_path());
        }
        Self { directory, record }
    }

    pub fn id(&self) -> &str {
        self.record["id"].as_str().unwrap()
    }

    pub fn tests(&self) -> &[Value] {
        self.record["tests"].as_array().unwrap()
    }

    #[track_caller]
    pub fn test(&self, path: &str) -> &Value {
        self.tests()
            .iter()
            .find(|test| test["path"] == path)
            .unwrap_or_else(|| panic!("no {path} in {:?}", self.paths()))
    }

    pub fn paths(&self) -> Vec<&str> {
        self.tests().iter().map(|test| test["path"].as_str().unwrap()).collect()
    }

    /// `path=status` for every entry, joined by blanks.
    pub fn statuses(&self) -> String {
        let pairs = self.tests().iter().map(|test| {
            format!("{}={}", test["path"].as_str().unwrap(), test["status"].as_str().unwrap())
        });
        pairs.collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn error(&self, path: &str) -> &str {
        self.test(path)["error"].as_str().unwrap_or_default()
    }

    #[track_caller]
    pub fn log(&self, path: &str) -> String {
        self.file(&self.test(path)["log"])
    }

    #[track_caller]
    pub fn file(&self, reference: &Value) -> String {
        fs::read_to_string(self.directory.join(reference.as_str().expect("a file reference")))
            .unwrap()
    }
}

const CONTRACT_VARIABLE: &str = "TESTFILE_CONTRACT_DATA";

/// The format's public test data. Tests that need it are `#[ignore]`d.
pub fn contract_data() -> PathBuf {
    std::env::var_os(CONTRACT_VARIABLE)
        .unwrap_or_else(|| panic!("{CONTRACT_VARIABLE} is not set"))
        .into()
}

pub fn read_yaml(path: &Path) -> Value {
    let options = serde_saphyr::options! {
        strict_booleans: true,
        budget: serde_saphyr::budget! { max_depth: 500, enforce_alias_anchor_ratio: false },
    };
    let text =
        fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    serde_saphyr::from_str_with_options(&text, options).unwrap()
}

/// The example's HTTP service, as a path for a shell command.
pub fn greeter() -> &'static str {
    static PROGRAM: LazyLock<String> = LazyLock::new(|| {
        let program = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join(format!("greeter{}", std::env::consts::EXE_SUFFIX));
        let lock = fs::File::create(program.with_extension("lock")).unwrap();
        lock.lock().unwrap();
        let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/greeter/main.rs");
        let modified = |path: &Path| fs::metadata(path).and_then(|found| found.modified()).ok();
        if modified(&program) < modified(&source) {
            assert!(
                Command::new("rustc")
                    .args(["--edition", "2024", "-o"])
                    .args([&program, &source])
                    .status()
                    .unwrap()
                    .success()
            );
        }
        program.to_str().unwrap().replace('\\', "/")
    });
    &PROGRAM
}

/// The limit only keeps a broken test from hanging.
#[track_caller]
pub fn wait_until(what: &str, mut is_there: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !is_there() {
        assert!(Instant::now() < deadline, "still waiting for {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

pub fn copy_directory(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        if entry.path().is_dir() {
            copy_directory(&entry.path(), &to.join(entry.file_name()));
        } else {
            // Not `fs::copy`, which would keep a read-only mode.
            fs::write(to.join(entry.file_name()), fs::read(entry.path()).unwrap()).unwrap();
        }
    }
}

pub fn unindent(text: &str) -> String {
    let text = text.trim_prefix('\n');
    let margin = text.len() - text.trim_start_matches(' ').len();
    text.lines().map(|line| format!("{}\n", line.get(margin..).unwrap_or_default())).collect()
}
