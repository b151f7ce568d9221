//! The life of one test, from its slot to its result.

use std::rc::Rc;
use std::time::Instant;

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use tokio::task::spawn_blocking;

use super::cancellation::{CancelReason, CancelScope, Timer};
use super::cases::Attempts;
use super::group::joined;
use super::outcome::{Failure, Outcome, Skip};
use super::ports::Lease;
use super::service::Services;
use super::{Engine, Frame, cases};
use crate::cache::{CacheLookup, ExecutionResult};
use crate::document::model::Test;
use crate::fs::glob::{Globs, Purpose};
use crate::model::event::{Event, Source, Status, TestResult, Timing};
use crate::plan::preview::Level;
use crate::plan::scope::Scope;
use crate::plan::shard;
use crate::plan::suite::TestId;
use crate::process::Exit;
use crate::store::{artifacts, names};

struct TestExecution {
    engine: Rc<Engine>,
    id: TestId,
    stop: Rc<CancelScope>,
    timer: Option<Timer>,
    result: TestResult,
    reasons: Vec<String>,
    attempts: Attempts,
}

impl Engine {
    pub(super) fn run_test(
        self: Rc<Self>,
        id: TestId,
        parent: Rc<Frame>,
    ) -> LocalBoxFuture<'static, (TestId, Outcome)> {
        async move {
            let slot = parent.stop.guard(self.slots.acquire(id)).await;
            if slot.is_err() || parent.stop.cause().is_some() {
                let outcome = self.unreached();
                self.settle(id, &outcome);
                return (id, outcome);
            }
            // Boxed here, so that a test that is still waiting takes little memory.
            (id, Box::pin(self.live(id, &parent)).await)
        }
        .boxed_local()
    }

    async fn live(self: &Rc<Self>, id: TestId, parent: &Rc<Frame>) -> Outcome {
        let started = Instant::now();
        self.output.emit(Event::TestStarted { test: id, at: started });
        let stop = parent.stop.child();
        let limit = self.suite[id].test().and_then(|test| test.timeout);
        let timer =
            limit.filter(|_| self.settings.visit.is_none()).map(|limit| {
                let engine = self.clone();
                stop.time_out(Some(id), limit, async move {
                    engine.slots.expiry(id, started, limit).await
                })
            });
        let reasons = self.selection.reasons.get(&id).cloned().into_iter().collect();
        let mut life = TestExecution {
            engine: self.clone(),
            id,
            stop,
            timer,
            result: TestResult::default(),
            reasons,
            attempts: Attempts::default(),
        };
        let outcome = match self.suite[id].test() {
            Some(test) => life
                .steps(test, parent)
                .await
                .unwrap_or_else(|failure| life.conclude(Outcome::Bad(failure))),
            None => {
                let frame = life.frame(parent, parent.level.scope.clone(), Lease::default());
                life.conclude(self.run_group(id, &frame).await)
            }
        };
        let timing = Some(Timing { started, duration: self.slots.elapsed(id, started) });
        let reason =
            (!life.reasons.is_empty()).then(|| self.output.message(&life.reasons.join("; ")));
        self.end(id, &outcome, TestResult { timing, reason, ..life.result });
        if self.settings.fail_fast
            && outcome.status() == Status::Failed
            && self.suite[id].kind.is_leaf()
            && !self.suite.is_tolerated(id)
        {
            self.stop.cancel(CancelReason::FailFast);
        }
        outcome
    }

    /// What becomes of a test that the run did not get to.
    fn unreached(&self) -> Outcome {
        if self.is_interrupted() {
            Outcome::Bad(CancelReason::Interrupted.into())
        } else {
            Outcome::Skipped(Skip::Blocked)
        }
    }

    /// Ends a test that never started, with everything below it.
    pub(super) fn settle(&self, id: TestId, outcome: &Outcome) {
        for id in self.suite.subtree(id).filter(|&id| self.selection.includes(id)) {
            self.end(id, outcome, TestResult::default());
        }
    }

    fn end(&self, id: TestId, outcome: &Outcome, details: TestResult) {
        self.has_ended.borrow_mut()[id] = true;
        let status = outcome.status();
        if self.suite[id].kind.is_leaf() && (status == Status::Failed || details.attempts > 1) {
            self.leaves_with_failed_attempt.borrow_mut().insert(id);
        }
        let result = TestResult {
            status,
            error: self.cause_of(id, outcome).map(|cause| self.output.message(&cause)),
            tolerated: status == Status::Failed && self.suite.is_tolerated(id),
            blocked: matches!(outcome, Outcome::Skipped(Skip::Blocked)),
            ..details
        };
        self.output.emit(Event::TestEnded { test: id, result: Box::new(result) });
    }

    fn cause_of(&self, id: TestId, outcome: &Outcome) -> Option<String> {
        let Outcome::Bad(failure) = outcome else { return None };
        let cause = failure.describe(&self.suite, id)?;
        let advice = shard::advice(&self.selection, &self.suite, id)
            .filter(|_| outcome.status() == Status::Failed);
        Some(advice.map(|advice| format!("{cause} ({advice})")).unwrap_or(cause))
    }
}

impl TestExecution {
    /// An error is one from before the services, when there is nothing to clean up.
    async fn steps(&mut self, test: &Test, parent: &Rc<Frame>) -> Result<Outcome, Failure> {
        let engine = self.engine.clone();
        let lease = engine.ports.allocate(&test.context.ports)?;
        let enter = |secrets: &mut _| {
            parent.level.scope.enter(
                &engine.suite[self.id],
                lease.as_text(),
                &engine.settings.host,
                secrets,
            )
        };
        let mut scope = engine.output.with_secrets(enter)?;
        if let Some(condition) =
            test.condition.as_ref().filter(|condition| !condition.holds(&scope))
        {
            self.explain(engine.explain_false_condition(self.id, condition, &scope));
            return Ok(self.conclude(Outcome::Skipped(Skip::Condition)));
        }
        scope.change_directory(test.workdir.as_ref())?;
        let loaded = engine.output.with_secrets(|secrets| {
            let loaded = scope.load_env_files(&test.context, secrets);
            scope.register_process_credentials(&engine.suite, self.id, secrets);
            loaded
        });
        let frame = self.frame(parent, scope, lease);
        if engine.settings.visit.is_some() {
            loaded?;
            return Ok(self.perform(test, &frame).await);
        }
        let lookup = match loaded {
            Ok(()) => engine.look_up_cache(self.id, &frame, &self.stop).await,
            Err(message) => Err(message.into()),
        };
        let mut miss = None;
        let outcome = match lookup {
            Err(failure) => self.conclude(Outcome::Bad(failure)),
            Ok(Some(CacheLookup::Hit { reason, cases })) => {
                self.explain(reason);
                self.result.cases = engine.restore_cases(self.id, cases).await;
                self.result.cached = true;
                Outcome::Passed
            }
            Ok(Some(CacheLookup::Miss(new_miss))) => {
                new_miss.reason.iter().for_each(|reason| self.explain(reason.clone()));
                miss = Some(new_miss);
                self.perform(test, &frame).await
            }
            Ok(None) if !engine.suite[self.id].kind.is_leaf() && !test.artifacts.is_empty() => {
                Box::pin(self.perform_with_group_reports(test, &frame)).await
            }
            Ok(None) => self.perform(test, &frame).await,
        };
        self.timer = None;
        let outcome = self.finish_attempts(test, outcome, &frame.level.scope).await;
        let artifacts = if matches!(outcome, Outcome::Skipped(Skip::Condition | Skip::Blocked)) {
            Ok(Vec::new())
        } else {
            self.collect_artifacts(test, &frame.level.scope).await
        };
        let outcome = self
            .merge_cleanup_result(outcome, artifacts.as_ref().map(drop).map_err(Failure::clone));
        // An aborted execution stays unknown to the cache.
        if let Some(miss) = miss.filter(|_| outcome.status() != Status::Aborted) {
            let has_passed = matches!(outcome, Outcome::Passed);
            let (directory, cases) =
                (engine.settings.run_directory.clone(), self.result.cases.clone());
            let get_result = move || ExecutionResult {
                has_passed,
                artifacts: artifacts.unwrap_or_default(),
                cases: cases::serialize_cases(&directory, cases),
            };
            if let Err(reason) = engine.store_in_cache(*miss, get_result).await {
                self.explain(format!("the result is not cached: {reason}"));
            }
        }
        Ok(outcome)
    }

    fn frame(&self, parent: &Rc<Frame>, scope: Scope, lease: Lease) -> Rc<Frame> {
        Rc::new(Frame {
            parent: Some(parent.clone()),
            level: Level { test: Some(self.id), scope },
            lease,
            stop: self.stop.clone(),
        })
    }

    /// Services, `setup`, the body, `teardown`, and the services again. No `?` may skip the last two.
    async fn perform(&mut self, test: &Test, frame: &Rc<Frame>) -> Outcome {
        let (engine, id, scope) = (self.engine.clone(), self.id, &frame.level.scope);
        let services = Services::new(&engine, Some(id), &test.context.services, &self.stop);
        let body = async {
            services.start(scope).await?;
            if let Some(setup) = &test.setup {
                engine.run_hook(id, "setup", setup, scope, &self.stop).await?;
            }
            if test.setup.is_some() || !test.context.services.is_empty() {
                engine.invalidate_inputs();
            }
            if let Some(visit) = engine.settings.visit.as_ref().filter(|visit| visit.test == id) {
                return Box::pin(engine.host(visit, scope, &self.stop)).await;
            }
            match engine.suite[id].leaf() {
                Some(leaf) => {
                    engine.run_body(id, leaf, scope, &self.stop, &mut self.attempts).await
                }
                None => Ok(engine.run_group(id, frame).await),
            }
        };
        let outcome = body.await.unwrap_or_else(Outcome::Bad);
        self.result.attempts = self.attempts.count;
        let mut outcome = self.conclude(outcome);
        self.timer = None;
        if let Some(teardown) = &test.teardown {
            outcome = self.merge_cleanup_result(
                outcome,
                engine.run_hook(id, "teardown", teardown, scope, &engine.force).await,
            );
        }
        services.release().await;
        let has_hooks = test.setup.is_some() || test.teardown.is_some();
        if engine.suite[id].kind.is_leaf() || has_hooks || !test.context.services.is_empty() {
            engine.invalidate_inputs();
        }
        outcome
    }

    /// Calls `perform`, and fails the group if a report that was written meanwhile has a failure.
    async fn perform_with_group_reports(&mut self, test: &Test, frame: &Rc<Frame>) -> Outcome {
        let (engine, scope) = (self.engine.clone(), &frame.level.scope);
        let mut attempts = Attempts::default();
        engine.begin_attempt(self.id, scope, &mut attempts).await;
        let outcome = self.perform(test, frame).await;
        let checked = engine.check_group_reports(self.id, scope, &outcome, attempts).await;
        self.merge_cleanup_result(outcome, checked)
    }

    /// Stores the leaf's cases. `teardown`, or a service as it stops, may have written a report.
    async fn finish_attempts(
        &mut self,
        test: &Test,
        mut outcome: Outcome,
        scope: &Scope,
    ) -> Outcome {
        let (engine, id) = (self.engine.clone(), self.id);
        let mut attempts = std::mem::take(&mut self.attempts);
        if attempts.count == 0 {
            return outcome;
        }
        if test.teardown.is_some() || !test.context.services.is_empty() {
            if outcome.has_run_successfully() {
                let evaluated = engine.evaluate_attempt(id, scope, &Exit::Code(0), &mut attempts);
                outcome = evaluated.await.unwrap_or_else(Outcome::Bad);
                self.log_cause(&outcome);
            } else if attempts.latest_cases().is_empty() {
                let _ = engine.read_attempt_reports(id, scope, false, &mut attempts).await;
            }
        }
        if let Some(reason) =
            engine.explain_skipped_leaf(id, &outcome, attempts.latest_cases(), scope)
        {
            self.explain(reason);
        }
        self.result.cases = engine.store_attempt_cases(id, attempts).await;
        outcome
    }

    /// Logs the cause, and settles the children that did not run.
    fn conclude(&self, outcome: Outcome) -> Outcome {
        let engine = &self.engine;
        self.log_cause(&outcome);
        let rest = if matches!(outcome, Outcome::Skipped(Skip::Condition)) {
            outcome.clone()
        } else {
            engine.unreached()
        };
        for child in engine.selection.children(&engine.suite, self.id) {
            if !engine.has_ended.borrow()[child] {
                engine.settle(child, &rest);
            }
        }
        outcome
    }

    /// If `aftermath` is `Err`, fails a test whose body succeeded; other outcomes are kept.
    fn merge_cleanup_result(&self, outcome: Outcome, aftermath: Result<(), Failure>) -> Outcome {
        let Err(failure) = aftermath else { return outcome };
        let spoilt = Outcome::Bad(failure);
        self.log_cause(&spoilt);
        if outcome.has_run_successfully() { spoilt } else { outcome }
    }

    fn log_cause(&self, outcome: &Outcome) {
        if let Some(cause) = self.engine.cause_of(self.id, outcome) {
            self.engine.output.note(&Source::Test(self.id), &cause);
        }
    }

    fn explain(&mut self, reason: String) {
        self.engine.output.note(&Source::Test(self.id), &reason);
        self.reasons.push(reason);
    }

    /// Gives the names that matched. Only a pattern that is itself wrong is a failure.
    async fn collect_artifacts(
        &mut self,
        test: &Test,
        scope: &Scope,
    ) -> Result<Vec<String>, Failure> {
        if test.artifacts.is_empty() {
            return Ok(Vec::new());
        }
        let engine = &self.engine;
        let globs =
            Globs::new(&scope.workdir, &scope.resolve_all(&test.artifacts)?, Purpose::Files)?;
        let masker = engine.output.with_secrets(|secrets| secrets.masker());
        let (directory, slug) = (
            engine.settings.run_directory.clone(),
            names::slug(&engine.suite[self.id].path, self.id),
        );
        let collect = move || match globs.find(|_| ()) {
            Ok(files) => (
                artifacts::store(&directory, &slug, &files, &masker),
                files.into_iter().map(|file| file.name).collect(),
            ),
            Err(error) => (
                artifacts::Stored {
                    notes: vec![format!("no artifacts are kept: {error}")],
                    ..Default::default()
                },
                Vec::new(),
            ),
        };
        let (stored, matched) = joined(engine.force.guard(spawn_blocking(collect)).await?);
        for note in &stored.notes {
            engine.output.note(&Source::Test(self.id), note);
            engine.output.notice(&format!("{}: {note}", engine.suite[self.id].path));
        }
        self.result.artifacts = stored.references;
        Ok(matched)
    }
}
