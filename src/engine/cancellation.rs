//! Cancellation that remembers why. Stops form a tree, like the tests that own them.

use std::cell::OnceCell;
use std::rc::Rc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::plan::suite::TestId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CancelReason {
    Interrupted,
    FailFast,
    /// `test` is none for the limit of a hook or a probe.
    TimedOut {
        test: Option<TestId>,
        limit: Duration,
    },
    ServiceDied {
        name: String,
        how: String,
    },
}

#[derive(Default)]
pub struct CancelScope {
    token: CancellationToken,
    own: OnceCell<CancelReason>,
    parent: Option<Rc<CancelScope>>,
}

/// Dropping it stops the clock.
pub type Timer = AbortOnDropHandle<()>;

impl CancelScope {
    pub fn child(self: &Rc<Self>) -> Rc<Self> {
        Rc::new(Self {
            token: self.token.child_token(),
            own: OnceCell::new(),
            parent: Some(self.clone()),
        })
    }

    /// Only the first cause to arrive, here or above, counts.
    pub fn cancel(&self, cause: CancelReason) {
        if !self.token.is_cancelled() {
            let _ = self.own.set(cause);
            self.token.cancel();
        }
    }

    /// Cancels once `expiry` is over; a limit of zero does so before anything can start.
    pub fn time_out(
        self: &Rc<Self>,
        test: Option<TestId>,
        limit: Duration,
        expiry: impl Future + 'static,
    ) -> Timer {
        let cause = CancelReason::TimedOut { test, limit };
        if limit.is_zero() {
            self.cancel(cause.clone());
        }
        let stop = self.clone();
        AbortOnDropHandle::new(tokio::task::spawn_local(async move {
            expiry.await;
            stop.cancel(cause);
        }))
    }

    pub fn own_cause(&self) -> Option<&CancelReason> {
        self.own.get()
    }

    pub fn cause(&self) -> Option<&CancelReason> {
        self.own.get().or_else(|| self.parent.as_ref()?.cause())
    }

    pub fn token(&self) -> &CancellationToken {
        &self.token
    }

    pub fn check(&self) -> Result<(), CancelReason> {
        self.cause().cloned().map_or(Ok(()), Err)
    }

    /// Runs `work` unless or until this is cancelled.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> Result<T, CancelReason> {
        self.check()?;
        let done = self.token.run_until_cancelled(work).await;
        done.ok_or_else(|| self.cause().cloned().unwrap_or(CancelReason::Interrupted))
    }
}
