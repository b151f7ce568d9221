//! A run that goes as far as one test's body, and there lets the user in instead.
//!
//! Nothing is cached or kept, and tests have no timeouts, since a person takes their time.

use std::cell::Cell;
use std::pin::pin;
use std::rc::Rc;

use super::Engine;
use super::cancellation::{CancelReason, CancelScope};
use super::command::{CANCEL_GRACE, sh};
use super::outcome::{Failure, Outcome};
use crate::container::BodySpec;
use crate::model::event::Source;
use crate::plan::scope::Scope;
use crate::plan::suite::TestId;
use crate::process::{Interrupt, Launch, Terminal};
use crate::text;

/// What programs need to draw on a terminal.
const TERMINAL_VARIABLES: [&str; 4] = ["TERM", "COLORTERM", "TERMINFO", "TERMINFO_DIRS"];

#[derive(Default)]
pub struct ShellSession {
    pub(super) test: TestId,
    /// Empty for a shell.
    command: Vec<String>,
    /// Only an interrupt closes a shell; a service that dies may be what the user is studying.
    interrupted: CancelScope,
    has_the_keys: Cell<bool>,
    exit_code: Cell<Option<i32>>,
}

impl ShellSession {
    /// A command of one word is shell code.
    pub fn new(test: TestId, command: &[String]) -> Self {
        let command = match command {
            [code] => sh(code.clone(), false),
            words => words.to_vec(),
        };
        Self { test, command, ..Self::default() }
    }

    /// Nothing unless the shell or command started, and ended by itself.
    pub fn exit_code(&self) -> Option<i32> {
        self.exit_code.get()
    }

    pub(super) fn end(&self) {
        self.interrupted.cancel(CancelReason::Interrupted);
    }
}

impl Engine {
    /// While a visitor has the terminal, Ctrl+C is meant for them alone.
    pub fn handles_signal(&self, interrupt: Interrupt) -> bool {
        let is_visited = self.settings.visit.as_ref().is_some_and(|visit| visit.has_the_keys.get());
        !(is_visited && interrupt == Interrupt::Key)
    }

    pub(super) async fn host(
        &self,
        visit: &ShellSession,
        scope: &Scope,
        stop: &CancelScope,
    ) -> Result<Outcome, Failure> {
        stop.check()?;
        let (id, host) = (visit.test, &self.settings.host.env);
        let (node, project) = (&self.suite[id], self.suite.project_directory());
        let (is_shell, has_terminal) = (visit.command.is_empty(), Terminal::ours().is_some());
        let with_files = node.leaf().map(|leaf| self.with_files(id, leaf, scope)).transpose()?;
        let mut scope = with_files.flatten().unwrap_or_else(|| scope.clone());
        for name in TERMINAL_VARIABLES.into_iter().filter(|_| has_terminal) {
            if let (None, Some(value)) = (scope.env.get(name), host.get(name)) {
                scope.env.set(name, value);
            }
        }
        let container = self.suite.container_of(id);
        let mut words = visit.command.clone();
        if is_shell {
            scope.env.set("TESTFILE_SHELL", &node.path);
            let own = host.non_empty("SHELL").filter(|_| container.is_none());
            words.push(own.unwrap_or("sh").to_owned());
        }
        let mut launch = Launch {
            words,
            directory: &scope.workdir,
            env: &scope.env,
            owner: &node.path,
            is_cleanup: false,
        };
        let _container = match container {
            Some(written) => {
                let reports = &self.settings.host.junit_directory;
                let spec =
                    BodySpec::new(&node.name, written, &scope, project, reports, launch.words)?;
                let log = Rc::new(self.output.log(Source::Test(id)));
                let outlet = self.output.outlet(log, node.path.clone());
                let created = stop.guard(self.containers.create_body(&spec, outlet)).await??;
                launch = Launch { words: created.command.clone(), env: host, ..launch };
                Some(created)
            }
            None => None,
        };
        if is_shell && has_terminal {
            if let Some(leaf) = node.leaf() {
                let code = leaf.code.text.resolve(&scope);
                let code = code.as_deref().unwrap_or(leaf.code.text.as_written());
                self.output.notice(&format!("the test runs: {}", self.first_line(code)));
            }
            self.output.notice(&format!("this is a shell in {}; `exit` cleans up", node.path));
        }
        let ending = if is_shell { &visit.interrupted } else { stop };
        let patience = (ending.token(), CANCEL_GRACE, self.force.token());
        visit.has_the_keys.set(has_terminal);
        let mut attending = pin!(self.supervisor.attend(&launch, is_shell, patience));
        let code = match stop.token().run_until_cancelled(&mut attending).await {
            Some(code) => code,
            None => {
                if let (true, Some(CancelReason::ServiceDied { name, how })) =
                    (is_shell, stop.cause())
                {
                    self.output.notice(&format!("service {name} died: {how}"));
                }
                attending.await
            }
        };
        visit.has_the_keys.set(false);
        visit.exit_code.set(code?);
        stop.check()?;
        Ok(Outcome::Passed)
    }

    /// Masked before it is cut, which could otherwise leave half a secret.
    fn first_line(&self, code: &str) -> String {
        let masked = self.output.mask(code.trim());
        match masked.split_once('\n') {
            Some((first, _)) => format!("{} …", text::cut(first, 200)),
            None => text::cut(&masked, 200).into_owned(),
        }
    }
}
