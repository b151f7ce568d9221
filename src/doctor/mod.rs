//! Checks that this machine can run a suite. Only what is sure to break the run is a `fail`.

mod needs;
pub mod shell_lexer;

use std::io::ErrorKind;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;
use std::process::{Command, Stdio};

use serde::Serialize;

use crate::container::{self, Kind, Unavailable};
use crate::plan::scope::Host;
use crate::plan::selection::Selection;
use crate::plan::suite::Suite;
use crate::process;
use crate::store::history::History;
use needs::{Needs, Program};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    #[default]
    Ok,
    Warn,
    Fail,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: String,
    pub status: Health,
    pub detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub status: Health,
    pub checks: Vec<Check>,
}

/// What is to be run.
pub struct Subject<'a> {
    pub suite: &'a Suite,
    pub host: &'a Host,
    pub selection: &'a Selection,
    /// Else only up to the one that a run would use, since each may take 15 seconds.
    pub asks_every_engine: bool,
}

/// `subject` is the reason if no Testfile could be loaded.
pub fn examine(subject: Result<Subject, String>, history: &History) -> Report {
    let mut report = Report::default();
    match &subject {
        Ok(subject) => report.ok("Testfile", subject.suite.file.display()),
        Err(why) => report.problem("Testfile", false, why, "`testfile validate` says more"),
    }
    report.git(history.project_directory());
    if let Ok(subject) = &subject {
        let needs = Needs::of(subject, history);
        report.shells(&needs);
        report.commands(&needs);
        report.engines(&needs, subject);
        report.ports(&needs);
    }
    report.history(history);
    report
}

impl Report {
    fn add(&mut self, check: Check) {
        self.status = self.status.max(check.status);
        self.checks.push(check);
    }

    fn ok(&mut self, name: &str, detail: impl ToString) {
        let (name, detail) = (name.to_owned(), detail.to_string());
        self.add(Check { name, status: Health::Ok, detail, hint: None });
    }

    fn problem(&mut self, name: &str, is_fatal: bool, detail: impl ToString, hint: &str) {
        self.add(Check {
            name: name.to_owned(),
            status: if is_fatal { Health::Fail } else { Health::Warn },
            detail: detail.to_string(),
            hint: Some(hint.to_owned()),
        });
    }

    fn git(&mut self, directory: &Path) {
        let hint = "only --changed needs it";
        let Some(version) = output_of(Command::new("git").arg("--version")) else {
            return self.problem("git", false, "not on the PATH", hint);
        };
        self.ok("git", version);
        let mut git = Command::new("git");
        if output_of(git.arg("-C").arg(directory).args(["rev-parse", "--show-toplevel"])).is_none()
        {
            let detail = format!("{} is not in a git work tree", directory.display());
            self.problem("git repository", false, detail, hint);
        }
    }

    fn shells(&mut self, needs: &Needs) {
        for (name, uses) in &needs.shells {
            // `exit 0` is no Python, which is happy with an empty program.
            let works = |shell: &Path| {
                let runs = |code| output_of(Command::new(shell).args(["-c", code])).is_some();
                runs("exit 0") || (name.contains("python") && runs(""))
            };
            let find = |place: &needs::Place| {
                process::find_program(name, &place.path, &place.directory)
                    .filter(|shell| works(shell))
            };
            self.program(&format!("shell ({name})"), uses, |place| {
                find(place).map(|shell| shell.display().to_string())
            });
        }
    }

    fn commands(&mut self, needs: &Needs) {
        if needs.commands.is_empty() {
            self.ok("commands", "none to look for");
        }
        for (name, uses) in &needs.commands {
            self.program(&format!("command ({name})"), uses, |place| {
                let found = process::find_program(name, &place.path, &place.directory);
                found.map(|path| path.display().to_string()).or_else(|| {
                    // The shell has builtins of its own, and Git's on Windows a longer PATH.
                    let mut sh =
                        Command::new(process::find_program("sh", &place.path, &place.directory)?);
                    sh.args(["-c", r#"command -v -- "$0""#, name]).current_dir(&place.directory);
                    let is_path = !cfg!(windows) && name.contains('/');
                    output_of(sh.env("PATH", &place.path)).filter(|_| !is_path)
                })
            });
        }
    }

    /// One row for a program, which is as bad as the worst of its uses.
    fn program(
        &mut self,
        row: &str,
        uses: &Program,
        find: impl Fn(&needs::Place) -> Option<String>,
    ) {
        let (mut found, mut missed) = (None, None::<&needs::Use>);
        for (place, usage) in uses {
            match find(place) {
                Some(path) => drop(found.get_or_insert(path)),
                None if missed.is_none_or(|worst| !worst.is_vital) => missed = Some(usage),
                None => {}
            }
        }
        let Some(usage) = missed else { return self.ok(row, found.unwrap_or_default()) };
        let hint = if usage.is_vital {
            "install it, or put it on the PATH"
        } else {
            "this is fine if an earlier step provides it, or if the run can do without"
        };
        let detail = format!("not found or not executable; {} uses it", usage.user);
        self.problem(row, usage.is_vital, detail, hint);
    }

    fn engines(&mut self, needs: &Needs, subject: &Subject) {
        const SELECTION: &str = "engine selection";
        let env = &subject.host.env;
        let pinned = Kind::pinned(None, env);
        let Some(is_vital) = needs.containers else {
            self.ok("container engine", "not needed: nothing here starts a container");
            // A run refuses an unknown name even so.
            return pinned
                .err()
                .into_iter()
                .for_each(|why| self.problem(SELECTION, true, why, "correct or unset it"));
        };
        let pinned = match pinned {
            Ok(pinned) => pinned,
            Err(why) => return self.problem(SELECTION, true, why, "correct or unset it"),
        };
        let mut answers = Vec::new();
        for &kind in pinned.as_ref().map_or(Kind::list_detectable(env), std::slice::from_ref) {
            if subject.asks_every_engine || !answers.iter().any(|(_, answer)| *answer == Ok(())) {
                answers.push((kind, container::probe(kind, env)));
            }
        }
        let has_engine = answers.iter().any(|(_, answer)| answer.is_ok());
        for (kind, answer) in answers {
            let row = format!("container engine ({kind})");
            match answer {
                Ok(()) => self.ok(&row, "answers"),
                Err(Unavailable::NotInstalled) if has_engine => {}
                Err(why) => self.problem(
                    &row,
                    is_vital && !has_engine,
                    why,
                    "install or start it, if it is the one to use",
                ),
            }
        }
        if !has_engine {
            let who = pinned
                .map_or("no engine answers".to_owned(), |kind| format!("{kind} does not answer"));
            let opt_in = if pinned.is_none() { Kind::format_opt_in_hint(env) } else { "" };
            let hint =
                &format!("start an engine, or keep those tests off this machine with `if`{opt_in}");
            self.problem(SELECTION, is_vital, format!("containers are needed, but {who}"), hint);
        }
    }

    fn ports(&mut self, needs: &Needs) {
        if needs.ports.is_empty() {
            self.ok("ports", "no fixed ports");
        }
        for ((name, number), is_vital) in &needs.ports {
            let row = format!("port {name}");
            match TcpListener::bind((Ipv4Addr::LOCALHOST, *number)) {
                Ok(_) => self.ok(&row, format!("{number} is free")),
                Err(error) => self.problem(
                    &row,
                    // A container engine may bind a port that we are not allowed to.
                    *is_vital && error.kind() == ErrorKind::AddrInUse,
                    format!("cannot listen on 127.0.0.1:{number}: {error}"),
                    "stop what holds it, or make the port `random`",
                ),
            }
        }
    }

    fn history(&mut self, history: &History) {
        let directory = history.directory.display();
        match history.prepare().and_then(|()| tempfile::tempfile_in(history.runs_directory())) {
            Ok(_) => self.ok(".testfile/", format!("{directory} is writable")),
            Err(error) => self.problem(
                ".testfile/",
                true,
                format!("cannot write in {directory}: {error}"),
                "runs are recorded there",
            ),
        }
    }
}

/// What a program prints, if it starts and succeeds.
fn output_of(command: &mut Command) -> Option<String> {
    let output = command.stdin(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
