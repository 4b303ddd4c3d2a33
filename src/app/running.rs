//! A process that serves, and the order in which it stops.
//!
//! 1. No new attempt starts. Everything else goes on until the attempts in flight, and slow webhooks, have ended.
//! 2. The ports close, or pass to a successor. The webhooks that have begun are finished, and the store is released.
//! 3. The last pages finish. They need neither a port nor the store, so they keep no new process waiting.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::deliveries::{Deliveries, Hold};
use super::signals::StopSignals;
use super::tasks::Tasks;
use crate::intake::Intake;
use crate::server::{Drain, PortFate};
use crate::store::Store;
use crate::takeover::Predecessor;

/// How long a slow webhook may put off the ports' closing. Until then, unlike in `STORE_GRACE`, it keeps no other waiting.
const WEBHOOK_GRACE: Duration = Duration::from_secs(5);

/// How long the webhooks and admin requests that have begun may keep the embedded store. The next process's webhooks
/// wait for it meanwhile, and some providers wait only five seconds.
const STORE_GRACE: Duration = Duration::from_secs(3);

/// How long the last counts and the store then get to be written. The leader gets an eighth more to step down.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(4);

/// How long requests may take once the ports have closed, and the signal's sender is waiting.
const REQUEST_GRACE: Duration = Duration::from_secs(25);

/// The same after a take-over, when nobody is. It only keeps an endless stream from keeping the process.
const REQUEST_GRACE_AFTER_TAKE_OVER: Duration = Duration::from_mins(5);

pub struct Running {
    pub signals: StopSignals,
    pub store: Arc<dyn Store>,
    pub intake: Arc<Intake>,
    pub deliveries: Arc<Deliveries>,
    pub delivery: Tasks,
    pub public: ListenerTask,
    pub admin: ListenerTask,
    /// Reports on traffic, so it runs for as long as the store is open.
    pub background: Tasks,
    /// The leader steps down only when it has sent its last alert.
    pub election: Tasks,
}

#[derive(Default)]
pub struct ListenerTask {
    pub task: Tasks,
    pub drain: Arc<Drain>,
}

impl Running {
    /// Serves until a signal says to stop, a successor takes over, a task fails, or `fatal` is ready.
    pub async fn run(
        mut self,
        predecessor: Predecessor,
        fatal: impl Future<Output = anyhow::Error>,
    ) -> anyhow::Result<()> {
        let mut handed_over = Box::pin(hand_over(predecessor, self.deliveries.clone(), self.intake.clone()));
        let outcome = tokio::select! {
            hold = &mut handed_over => {
                self.release(hold, PortFate::HandedOver).await;
                return Ok(());
            }
            () = self.signals.asked.cancelled() => Ok(()),
            failure = fatal => Err(failure),
            failure = self.delivery.failure() => Err(failure),
            failure = self.public.task.failure() => Err(failure),
            failure = self.admin.task.failure() => Err(failure),
            failure = self.background.failure() => Err(failure),
            failure = self.election.failure() => Err(failure),
        };

        let hold = self.deliveries.hold();
        self.signals.asked.cancel();
        self.store.admit_successor();
        info!("stopping");
        let fate = tokio::select! {
            () = hold.drained(slow_webhooks(&*self.store, &self.intake)) => PortFate::Closed,
            () = self.signals.insisted.cancelled() => PortFate::Closed,
            _ = &mut handed_over => PortFate::HandedOver,
        };
        drop(handed_over);
        self.release(hold, fate).await;
        outcome
    }

    async fn release(mut self, hold: Hold, fate: PortFate) {
        if !hold.is_drained() {
            warn!("some attempts were cut short; their outcome is unknown");
        }
        drop(self.delivery);
        self.public.drain.begin(fate);
        self.admin.drain.begin(fate);
        if fate == PortFate::HandedOver {
            info!("handed over");
        }

        let grace = if self.store.is_shared() { REQUEST_GRACE } else { STORE_GRACE };
        let webhooks = async {
            self.public.drain.quiet().await;
            self.intake.store_users.finish_all().await;
        };
        let store_users = async { tokio::join!(timeout(grace, webhooks), self.admin.task.end(grace)) };
        self.signals.insisted.run_until_cancelled(store_users).await;
        self.background.end(CLOSE_TIMEOUT / 2).await;
        self.election.end(CLOSE_TIMEOUT / 8).await;
        if timeout(CLOSE_TIMEOUT / 2, self.store.close()).await.is_err() {
            warn!("the store did not close in time; it recovers at the next start");
        }

        let out_of_patience = async {
            self.signals.asked.cancelled().await;
            self.signals.insisted.run_until_cancelled(sleep(REQUEST_GRACE)).await;
        };
        let finished = tokio::select! {
            biased;
            finished = self.public.task.end(REQUEST_GRACE_AFTER_TAKE_OVER) => finished,
            () = out_of_patience => false,
        };
        if !finished {
            warn!("some requests were cut short");
        }
        info!("stopped");
    }
}

/// A shared store stays open beside the next process, so there they have time enough afterwards.
async fn slow_webhooks(store: &dyn Store, intake: &Intake) {
    if !store.is_shared() {
        _ = timeout(WEBHOOK_GRACE, intake.store_users.finish_begun()).await;
    }
}

/// Returns once a successor accepts on the sockets, with the hold that keeps this process from delivering beside it.
async fn hand_over(predecessor: Predecessor, deliveries: Arc<Deliveries>, intake: Arc<Intake>) -> Hold {
    // A successor's routes are vetted against the store.
    _ = predecessor.store.opened().await;
    loop {
        let successor = predecessor.next_successor().await;
        let hold = deliveries.hold();
        let outcome = successor.hand_over(hold.drained(slow_webhooks(&*predecessor.store, &intake))).await;
        match outcome {
            Ok(()) => return hold,
            Err(reason) => warn!(reason = format!("{reason:#}"), "the take-over is off, and this process goes on"),
        }
    }
}
