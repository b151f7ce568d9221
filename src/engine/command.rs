//! Runs shell code to its end: a test's body with its retries, and hooks.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::sleep;

use super::Engine;
use super::cancellation::CancelScope;
use super::cases::Attempts;
use super::outcome::{Failure, Outcome};
use crate::container::BodySpec;
use crate::document::model::{Code, Hook, Leaf};
use crate::model::event::Source;
use crate::plan::scope::Scope;
use crate::plan::suite::TestId;
use crate::process::{Exit, Launch};

/// Between SIGTERM and SIGKILL.
pub const CANCEL_GRACE: Duration = Duration::from_secs(5);

/// The command line that runs `text` with plain `sh`.
pub fn sh(text: String, is_script: bool) -> Vec<String> {
    let flags: &[&str] = if is_script { &["sh", "-e", "-c"] } else { &["sh", "-c"] };
    flags.iter().map(|&flag| flag.to_owned()).chain([text]).collect()
}

pub fn sh_code(code: &Code, scope: &Scope) -> Result<Vec<String>, String> {
    Ok(sh(code.text.resolve(scope)?, code.is_script))
}

impl Engine {
    /// Records the attempts and their reports in `attempts`, however it ends.
    pub(super) async fn run_body(
        &self,
        id: TestId,
        leaf: &Leaf,
        scope: &Scope,
        stop: &CancelScope,
        attempts: &mut Attempts,
    ) -> Result<Outcome, Failure> {
        self.check_split_files(id, scope)?;
        let with_files = self.with_files(id, leaf, scope)?;
        let scope = with_files.as_ref().unwrap_or(scope);
        let words = match &leaf.shell {
            Some(shell) => {
                let shell = shell.resolve(scope)?;
                let words = shell.split_whitespace().chain(["-c"]).map(str::to_owned);
                words.chain([leaf.code.text.resolve(scope)?]).collect()
            }
            None => sh_code(&leaf.code, scope)?,
        };
        let (name, project) = (&self.suite[id].name, self.suite.project_directory());
        let container = self.suite.container_of(id);
        let reports = &self.settings.host.junit_directory;
        let mut container = container
            .map(|written| BodySpec::new(name, written, scope, project, reports, words.clone()))
            .transpose()?;
        container.iter_mut().for_each(|spec| spec.ports.extend(self.services.named_ports()));
        loop {
            self.begin_attempt(id, scope, attempts).await;
            let result = match &container {
                // Boxed, so that tests without a container do not carry its size.
                Some(spec) => Box::pin(self.execute_in(id, spec, stop)).await,
                None => self.execute(id, words.clone(), scope, stop, false).await,
            };
            let exit = match result {
                Ok(exit) => exit,
                Err(failure) => {
                    // A test that timed out keeps the cases that it has reported.
                    let _ = self.read_attempt_reports(id, scope, false, attempts).await;
                    return Err(failure);
                }
            };
            match self.evaluate_attempt(id, scope, &exit, attempts).await? {
                Outcome::Bad(failure) if attempts.count <= leaf.retry.count => {
                    let note = format!(
                        "{}; attempt {} of {} follows",
                        failure.describe(&self.suite, id).unwrap_or_default(),
                        attempts.count + 1,
                        leaf.retry.count + 1
                    );
                    self.output.note(&Source::Test(id), &note);
                    stop.guard(sleep(leaf.retry.delay)).await?;
                }
                outcome => return Ok(outcome),
            }
        }
    }

    pub(super) async fn run_hook(
        &self,
        id: TestId,
        name: &'static str,
        hook: &Hook,
        scope: &Scope,
        outer: &Rc<CancelScope>,
    ) -> Result<(), Failure> {
        outer.check()?;
        let stop = outer.child();
        let _timer = hook.timeout.map(|limit| stop.time_out(None, limit, sleep(limit)));
        self.output.note(&Source::Test(id), name);
        let run = async {
            let scope = scope.extended(&hook.env, hook.workdir.as_ref())?;
            let words = sh_code(&hook.code, &scope)?;
            let exit = self.execute(id, words, &scope, &stop, name == "teardown").await?;
            if exit.is_success() { Ok(()) } else { Err(Failure::Exit(exit)) }
        };
        run.await.map_err(|failure| match failure {
            Failure::Stopped(_) if stop.own_cause().is_none() => failure,
            own => Failure::Hook(name, Box::new(own)),
        })
    }

    async fn execute_in(
        &self,
        id: TestId,
        spec: &BodySpec,
        stop: &CancelScope,
    ) -> Result<Exit, Failure> {
        let log = Rc::new(self.output.log(Source::Test(id)));
        let outlet = self.output.outlet(log, self.suite[id].path.to_string());
        let container = stop.guard(self.containers.start_body(spec, outlet)).await??;
        match stop.guard(container.wait()).await {
            Ok(exit) => Ok(exit),
            Err(cause) => {
                container.stop(CANCEL_GRACE, self.force.token()).await;
                Err(cause.into())
            }
        }
    }

    async fn execute(
        &self,
        id: TestId,
        words: Vec<String>,
        scope: &Scope,
        stop: &CancelScope,
        is_cleanup: bool,
    ) -> Result<Exit, Failure> {
        let owner = &self.suite[id].path;
        let launch =
            Launch { words, directory: &scope.workdir, env: &scope.env, owner, is_cleanup };
        let log = Rc::new(self.output.log(Source::Test(id)));
        let mut process = stop.guard(self.supervisor.spawn(&launch, Some(log))).await??;
        match stop.guard(process.wait()).await {
            Ok(exit) => Ok(exit),
            Err(cause) => {
                process.signal("SIGTERM");
                process.end_within(CANCEL_GRACE, self.force.token()).await;
                Err(cause.into())
            }
        }
    }
}
