//! Holds deliveries back while the process prepares to stop, and lets them go on if it does not stop after all.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{Mutex, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// How long attempts in flight may take to end. With the store's closing, it is below Kubernetes' default of 30 s.
const ATTEMPT_GRACE: Duration = Duration::from_secs(25);

#[derive(Default)]
pub struct Deliveries {
    holds: watch::Sender<usize>,
    /// Locked for as long as an attempt can be in flight.
    running: Mutex<()>,
}

/// No attempt starts while one of these exists.
pub struct Hold(Arc<Deliveries>);

impl Deliveries {
    /// Calls `deliver` whenever there is no hold, and cancels its token at the next one. Two calls never overlap, or
    /// each would have its own `concurrency`. Returns if one ends unasked.
    pub async fn run<F: Future>(self: Arc<Self>, deliver: impl Fn(CancellationToken) -> F) {
        let mut holds = self.holds.subscribe();
        loop {
            holds.wait_for(|&holds| holds == 0).map(drop).await;
            let _running = self.running.lock().await;
            // A hold that was taken since the wait may have found the lock free.
            if *holds.borrow() > 0 {
                continue;
            }
            let end = CancellationToken::new();
            let mut delivering = pin!(deliver(end.clone()).map(drop));
            tokio::select! {
                () = &mut delivering => return,
                () = holds.wait_for(|&holds| holds > 0).map(drop) => end.cancel(),
            }
            delivering.await;
        }
    }

    pub fn hold(self: &Arc<Self>) -> Hold {
        self.holds.send_modify(|holds| *holds += 1);
        Hold(self.clone())
    }
}

impl Hold {
    /// Waits until the attempts in flight are recorded, and `then` for more, within the time that attempts have.
    pub async fn drained(&self, then: impl Future<Output = ()>) {
        _ = timeout(ATTEMPT_GRACE, self.0.running.lock().map(drop).then(|()| then)).await;
    }

    pub fn is_drained(&self) -> bool {
        self.0.running.try_lock().is_ok()
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.0.holds.send_modify(|holds| *holds -= 1);
    }
}
