//! Who may run now, and how long each group has waited for that.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::plan::suite::{Suite, TestId};

/// Two pipes, a handle and a log, and one to spare for a probe or a spawn.
const DESCRIPTORS_PER_PROCESS: usize = 5;
const RUNNER_DESCRIPTORS: usize = 32;

pub struct Scheduler {
    suite: Arc<Suite>,
    /// `--max-parallel`.
    leaves: Semaphore,
    /// Groups draw on a pool of their own, so that they never starve their leaves.
    leaf_descriptors: Semaphore,
    group_descriptors: Semaphore,
    pool_size: usize,
    waits: RefCell<Vec<Wait>>,
}

/// A group's clock stands still while tests below it wait and none runs.
#[derive(Clone, Default)]
struct Wait {
    waiting: i32,
    running: i32,
    since: Option<Instant>,
    total: Duration,
}

pub struct Slot<'a> {
    _permits: [Option<SemaphorePermit<'a>>; 2],
    _running: Option<Counted<'a>>,
}

/// One test in the counts of its ancestors, until dropped.
struct Counted<'a> {
    slots: &'a Scheduler,
    id: TestId,
    counter: fn(&mut Wait) -> &mut i32,
}

impl Scheduler {
    pub fn new(suite: Arc<Suite>, max_parallel: Option<usize>, descriptors: usize) -> Self {
        let pool_size = (descriptors.saturating_sub(RUNNER_DESCRIPTORS) / 2).max(1);
        Self {
            waits: RefCell::new(vec![Wait::default(); suite.nodes().len()]),
            suite,
            leaves: Semaphore::new(max_parallel.unwrap_or(usize::MAX).min(Semaphore::MAX_PERMITS)),
            leaf_descriptors: Semaphore::new(pool_size),
            group_descriptors: Semaphore::new(pool_size),
            pool_size,
        }
    }

    pub async fn acquire(&self, id: TestId) -> Slot<'_> {
        let demand = self.demand(id).min(self.pool_size) as u32;
        let is_leaf = self.suite[id].kind.is_leaf();
        // Only the outermost group that holds anything queues: one inside it could wait for its own parent.
        if !is_leaf
            && (demand == 0 || self.suite.lineage(id).skip(1).any(|outer| self.demand(outer) > 0))
        {
            return Slot { _permits: [None, None], _running: None };
        }
        let _waiting = self.count(id, |wait| &mut wait.waiting);
        let permits = match is_leaf {
            true => [
                self.leaves.acquire().await.ok(),
                self.leaf_descriptors.acquire_many(demand).await.ok(),
            ],
            false => [self.group_descriptors.acquire_many(demand).await.ok(), None],
        };
        Slot {
            _permits: permits,
            _running: is_leaf.then(|| self.count(id, |wait| &mut wait.running)),
        }
    }

    fn demand(&self, id: TestId) -> usize {
        let Some(test) = self.suite[id].test() else { return 0 };
        let runs_itself =
            self.suite[id].kind.is_leaf() || test.setup.is_some() || test.teardown.is_some();
        (usize::from(runs_itself) + test.context.services.len()) * DESCRIPTORS_PER_PROCESS
            + test.context.ports.len()
    }

    fn count(&self, id: TestId, counter: fn(&mut Wait) -> &mut i32) -> Counted<'_> {
        let counted = Counted { slots: self, id, counter };
        counted.add(1);
        counted
    }

    /// The time since `started`, less what was spent only waiting for slots.
    pub fn elapsed(&self, id: TestId, started: Instant) -> Duration {
        let wait = &self.waits.borrow()[id];
        started
            .elapsed()
            .saturating_sub(wait.total + wait.since.map_or(Duration::ZERO, |since| since.elapsed()))
    }

    pub async fn expiry(&self, id: TestId, started: Instant, limit: Duration) {
        while let Some(left) = limit.checked_sub(self.elapsed(id, started)) {
            tokio::time::sleep(left).await;
        }
    }
}

impl Counted<'_> {
    fn add(&self, change: i32) {
        let mut waits = self.slots.waits.borrow_mut();
        let now = Instant::now();
        for group in self.slots.suite.lineage(self.id).skip(1) {
            let wait = &mut waits[group];
            *(self.counter)(wait) += change;
            wait.total += wait.since.map_or(Duration::ZERO, |since| now - since);
            wait.since = (wait.waiting > 0 && wait.running == 0).then_some(now);
        }
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.add(-1);
    }
}
