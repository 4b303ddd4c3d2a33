//! The webhooks in enforce mode that need the store, while it passes from one process to the next.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use futures_util::future::join_all;
use tokio::time::timeout;
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken;

use crate::store::{Store, TAKE_OVER_TIMEOUT};

#[derive(Default)]
pub struct StoreUsers {
    /// New webhooks join one, so that the other can be waited for even on a busy shop.
    groups: [TaskTracker; 2],
    turn: AtomicUsize,
    awaits_store: AtomicBool,
}

impl StoreUsers {
    pub(super) fn token(&self) -> TaskTrackerToken {
        self.groups[self.turn.load(Relaxed) % 2].token()
    }

    /// Waits for the webhooks that have begun, and not for later ones.
    pub async fn finish_begun(&self) {
        finish(&self.groups[self.turn.fetch_add(1, Relaxed) % 2]).await;
    }

    pub async fn finish_all(&self) {
        join_all(self.groups.iter().map(finish)).await;
    }

    /// After a take-over the store is sure to come, so webhooks wait longer for it than for one that fails. A provider
    /// that gives up meanwhile is no worse off than with a 503.
    pub fn expect_store(&self) {
        self.awaits_store.store(true, Relaxed);
    }

    pub(super) async fn wait_for_expected(&self, store: &dyn Store) {
        if self.awaits_store.load(Relaxed) {
            _ = Box::pin(timeout(TAKE_OVER_TIMEOUT, store.opened())).await;
            self.awaits_store.store(false, Relaxed);
        }
    }
}

async fn finish(group: &TaskTracker) {
    group.close();
    group.wait().await;
}
