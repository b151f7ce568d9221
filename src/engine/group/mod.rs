//! Schedules a group's children. Those that it leaves out are settled by the caller.

mod reports;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::rc::Rc;

use tokio::task::JoinSet;

use super::attempt_outcome::ReportFailure;
use super::cancellation::CancelReason;
use super::outcome::{Failure, Outcome, Skip};
use super::{Engine, Frame};
use crate::plan::suite::{Kind, TestId};

/// What the children have made of their group so far.
struct GroupOutcomeAccumulator {
    outcome: Outcome,
    unheard: usize,
}

impl GroupOutcomeAccumulator {
    fn add(&mut self, child: &Outcome, continues_on_error: bool) {
        self.unheard -= 1;
        self.outcome = match (&self.outcome, child) {
            (Outcome::Bad(_), _) => return,
            (_, Outcome::Bad(_)) if !continues_on_error => Outcome::Bad(Failure::Children),
            (Outcome::Skipped(known), Outcome::Skipped(why)) => Outcome::Skipped(*known.max(why)),
            (_, Outcome::Skipped(_)) => return,
            _ => Outcome::Passed,
        };
    }
}

impl Engine {
    pub(super) async fn run_group(self: &Rc<Self>, id: TestId, frame: &Rc<Frame>) -> Outcome {
        match self.run_children(id, frame).await {
            // A `split` with `parts` is empty only if all of them are.
            Outcome::Skipped(Skip::NoCases) if self.has_all_split_files(id) => {
                Outcome::Bad(Failure::Report(ReportFailure::Empty))
            }
            outcome => outcome,
        }
    }

    async fn run_children(self: &Rc<Self>, id: TestId, frame: &Rc<Frame>) -> Outcome {
        let children: Vec<_> = self.selection.children(&self.suite, id).collect();
        let start =
            if children.is_empty() { Outcome::Passed } else { Outcome::Skipped(Skip::Condition) };
        let mut tally = GroupOutcomeAccumulator { outcome: start, unheard: children.len() };
        match self.suite[id].kind {
            Kind::Sequence => self.run_in_order(&children, frame, &mut tally).await,
            _ => self.run_at_once(id, &children, frame, &mut tally).await,
        }
        if tally.unheard > 0 {
            tally.add(&Outcome::Skipped(Skip::Blocked), false);
        }
        match self.own_cause(id, &frame.stop) {
            Some(cause @ CancelReason::TimedOut { .. }) => Outcome::Bad(cause.clone().into()),
            _ if self.is_interrupted() => Outcome::Bad(CancelReason::Interrupted.into()),
            Some(cause) => Outcome::Bad(cause.clone().into()),
            None => tally.outcome,
        }
    }

    async fn run_in_order(
        self: &Rc<Self>,
        children: &[TestId],
        frame: &Rc<Frame>,
        tally: &mut GroupOutcomeAccumulator,
    ) {
        for &child in children {
            if matches!(tally.outcome, Outcome::Bad(_)) || frame.stop.cause().is_some() {
                break;
            }
            let (_, outcome) =
                joined(tokio::task::spawn_local(self.clone().run_test(child, frame.clone())).await);
            tally.add(&outcome, self.suite[child].continues_on_error());
        }
    }

    async fn run_at_once(
        self: &Rc<Self>,
        id: TestId,
        children: &[TestId],
        frame: &Rc<Frame>,
        tally: &mut GroupOutcomeAccumulator,
    ) {
        let mut unmet: HashMap<TestId, usize> = HashMap::new();
        let mut dependents: HashMap<TestId, Vec<TestId>> = HashMap::new();
        for &child in children {
            for need in self.suite.needs(child).filter(|&need| self.selection.includes(need)) {
                *unmet.entry(child).or_default() += 1;
                dependents.entry(need).or_default().push(child);
            }
        }
        let mut ready: BinaryHeap<_> = children
            .iter()
            .filter(|child| !unmet.contains_key(child))
            .map(|&child| Reverse(child))
            .collect();
        // Beside a `split`, the limit is that of its matrix, not of its parts.
        let group = &self.suite[id];
        let cap =
            group.written.max_parallel.filter(|_| group.split().is_none()).unwrap_or(usize::MAX);
        let mut running = JoinSet::new();
        loop {
            while running.len() < cap
                && frame.stop.cause().is_none()
                && let Some(Reverse(child)) = ready.pop()
            {
                running.spawn_local(self.clone().run_test(child, frame.clone()));
            }
            let Some((child, outcome)) = running.join_next().await.map(joined) else { return };
            tally.add(&outcome, self.suite[child].continues_on_error());
            for dependent in
                dependents.remove(&child).into_iter().flatten().filter(|_| outcome.meets_needs())
            {
                if *unmet.entry(dependent).and_modify(|count| *count -= 1).or_default() == 0 {
                    ready.push(Reverse(dependent));
                }
            }
        }
    }
}

/// No test's task is ever aborted, so an error is a panic, which goes on.
pub fn joined<T>(result: Result<T, tokio::task::JoinError>) -> T {
    result.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}
