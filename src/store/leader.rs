//! Picks the one replica that does what must happen only once.
//!
//! The leader keeps changing a named value. The others take over when they have seen it stand still
//! for a whole term, each by its own monotonic clock, so the replicas' clocks need not agree.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{NamedValues, Result, Store, StoreError, Swap, within};

pub(super) const NAME: &str = "leader";
const TERM: Duration = Duration::from_secs(20);
const RENEW_EVERY: Duration = Duration::from_secs(4);

pub struct Leader {
    /// None where no other process can use the store.
    store: Option<Arc<dyn Store>>,
    id: String,
    state: Mutex<ElectionState>,
}

struct ElectionState {
    /// The stored value as it was last read or written.
    seen: Option<String>,
    /// When that value was first seen.
    seen_since: Instant,
    leads_until: Option<Instant>,
    error: Option<StoreError>,
}

impl ElectionState {
    fn lead_until(&mut self, until: Option<Instant>) {
        match (std::mem::replace(&mut self.leads_until, until), until) {
            (None, Some(_)) => tracing::debug!("elected: this replica sends the alerts and reconciles"),
            (Some(_), None) => tracing::warn!("another replica has taken the lead, which was not renewed in time"),
            _ => {}
        }
    }
}

impl Leader {
    /// Where the store is not shared, this process always leads, and writes nothing.
    pub fn new(store: Arc<dyn Store>) -> Arc<Self> {
        Self::with(store.is_shared().then_some(store))
    }

    fn with(store: Option<Arc<dyn Store>>) -> Arc<Self> {
        let state = ElectionState { seen: None, seen_since: Instant::now(), leads_until: None, error: None };
        Arc::new(Self { store, id: format!("{:016x}", fastrand::u64(..)), state: Mutex::new(state) })
    }

    pub fn is_leading(&self) -> bool {
        self.store.is_none() || self.state.lock().leads_until.is_some_and(|until| Instant::now() < until)
    }

    /// Whether another replica led when the store was last heard from.
    pub fn follows_another(&self) -> bool {
        self.state.lock().seen.as_deref().is_some_and(|value| !self.is_mine(value))
    }

    /// Why the last round of the election failed.
    pub fn error(&self) -> Option<StoreError> {
        self.state.lock().error.clone()
    }

    /// Campaigns until `stop`, then steps down, so that the next leader need not wait out a term.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let Some(store) = self.store.as_deref() else { return stop.cancelled().await };
        let campaigning = async {
            loop {
                let round = within(TERM / 2, self.campaign(store)).await;
                self.state.lock().error = round.err();
                sleep(RENEW_EVERY).await;
            }
        };
        stop.run_until_cancelled(campaigning).await;
        self.state.lock().leads_until = None;
        // If this fails, the term runs out by itself.
        let _ = timeout(Duration::from_secs(1), self.step_down(store)).await;
    }

    async fn campaign(&self, store: &dyn NamedValues) -> Result<()> {
        let old = store.value(NAME).await?;
        let began = Instant::now();
        if !self.is_vacant(&old, began) {
            self.state.lock().lead_until(None);
            return Ok(());
        }
        let new = Some(format!("{} {:08x}", self.id, fastrand::u32(..)));
        let won = store.swap(vec![Swap { name: NAME.into(), old, new: new.clone() }]).await?.is_swapped();
        let mut state = self.state.lock();
        state.lead_until(won.then_some(began + TERM));
        if won {
            state.seen = new;
        }
        Ok(())
    }

    fn is_vacant(&self, value: &Option<String>, now: Instant) -> bool {
        let mut state = self.state.lock();
        if state.seen != *value {
            state.seen = value.clone();
            state.seen_since = now;
        }
        value.as_deref().is_none_or(|value| self.is_mine(value)) || now >= state.seen_since + TERM
    }

    async fn step_down(&self, store: &dyn NamedValues) -> Result<()> {
        if let Some(mine) = store.value(NAME).await?.filter(|value| self.is_mine(value)) {
            store.swap(vec![Swap { name: NAME.into(), old: Some(mine), new: None }]).await?;
        }
        Ok(())
    }

    fn is_mine(&self, value: &str) -> bool {
        value.starts_with(&self.id)
    }
}

#[cfg(test)]
mod tests {
    use tokio::task::JoinHandle;

    use super::*;
    use crate::store::Administration;
    use crate::store::embedded::MemoryStore;

    struct Replica {
        leader: Arc<Leader>,
        stop: CancellationToken,
        task: JoinHandle<()>,
    }

    fn replicas(store: &Arc<MemoryStore>, count: usize) -> Vec<Replica> {
        let start = |_| {
            let leader = Leader::with(Some(store.clone()));
            let stop = CancellationToken::new();
            Replica { task: tokio::spawn(leader.clone().run(stop.clone())), leader, stop }
        };
        (0..count).map(start).collect()
    }

    /// Who leads after this long, checking on the way that two never do.
    async fn leader_after(replicas: &[Replica], time: Duration) -> Option<usize> {
        for _ in 0..time.as_secs() {
            sleep(Duration::from_secs(1)).await;
            assert!(replicas.iter().filter(|replica| replica.leader.is_leading()).count() <= 1);
        }
        replicas.iter().position(|replica| replica.leader.is_leading())
    }

    #[tokio::test(start_paused = true)]
    async fn one_leads_until_it_is_killed_or_steps_down() {
        let replicas = replicas(&Arc::new(MemoryStore::new()), 3);
        let first = leader_after(&replicas, RENEW_EVERY).await.unwrap();
        assert_eq!(leader_after(&replicas, TERM * 5).await, Some(first));
        assert!(replicas.iter().all(|replica| replica.leader.follows_another() != replica.leader.is_leading()));

        replicas[first].task.abort();
        let second = leader_after(&replicas, TERM + RENEW_EVERY * 3).await.unwrap();
        assert_ne!(second, first);

        replicas[second].stop.cancel();
        assert_eq!(leader_after(&replicas, RENEW_EVERY * 2).await, Some(3 - first - second));
    }

    #[tokio::test(start_paused = true)]
    async fn nobody_leads_without_the_store() {
        let store = Arc::new(MemoryStore::new());
        let replicas = replicas(&store, 2);
        assert!(leader_after(&replicas, RENEW_EVERY).await.is_some());
        store.close().await;
        assert_eq!(leader_after(&replicas, TERM).await, None);
        assert_eq!(replicas[0].leader.error(), Some(StoreError::Closed));
    }
}
