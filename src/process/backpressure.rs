//! Slows processes down when the display falls behind, so that memory stays bounded
//! while timeouts and signals keep working.

use std::pin::pin;
use std::sync::atomic::{AtomicUsize, Ordering};

use tokio::sync::Notify;

const LIMIT: usize = 2 << 20;

/// The bytes of output that were read but not shown yet.
#[derive(Default)]
pub struct Backpressure {
    bytes: AtomicUsize,
    shrunk: Notify,
}

impl Backpressure {
    pub fn add(&self, bytes: usize) {
        self.bytes.fetch_add(bytes, Ordering::SeqCst);
    }

    pub fn remove(&self, bytes: usize) {
        if self.bytes.fetch_sub(bytes, Ordering::SeqCst) > LIMIT {
            self.shrunk.notify_waiters();
        }
    }

    pub async fn room(&self) {
        while self.is_full() {
            let shrunk = pin!(self.shrunk.notified());
            if self.is_full() {
                shrunk.await;
            }
        }
    }

    fn is_full(&self) -> bool {
        self.bytes.load(Ordering::SeqCst) > LIMIT
    }
}
