//! Built-in alerts, and the history that they and the console's chart draw on.
//!
//! Every few seconds `watch` takes a `snapshot`, the `rules` judge it, and the `ledger` turns what
//! they find into notices, which the `courier` sends. The ledger is kept in the store and moved only
//! by the leader, so an alert is announced once over restarts and replicas.

mod courier;
mod gauges;
mod history;
mod ledger;
mod notice;
mod post;
mod rules;
mod snapshot;
#[cfg(test)]
mod tests;
mod unguarded;
mod watch;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::warn;

pub use history::History;
pub use ledger::Alert;
pub use notice::Notice;
pub use post::{beat, post};

use crate::config::{Config, Live};
use crate::event::{Name, Time};
use crate::store::json::{decode, encode};
use crate::store::leader::Leader;
use crate::store::{Result, Store, Swap, within};
use crate::telemetry::Meters;
use courier::Fault;
use ledger::Ledger;
use snapshot::{Snapshot, Stored};
use watch::Watch;

const LEDGER: &str = "alerts/ledger";
const RECONCILE_ERRORS: &str = "alerts/reconcile/";
/// More than there are routes.
const ALL_VALUES: usize = 100_000;
const STORE_PATIENCE: Duration = Duration::from_secs(10);
/// How long a message or a write that is under way at shutdown may take.
const LAST_WORDS: Duration = Duration::from_millis(1500);

pub struct Alerts {
    store: Arc<dyn Store>,
    live: Live,
    meters: Arc<Meters>,
    history: History,
    leader: Leader,
    books: Mutex<Books>,
    saved: tokio::sync::Mutex<Saved>,
    posted: Notify,
}

#[derive(Default)]
struct Books {
    /// The working copy of the stored ledger.
    shared: Ledger,
    /// For the alerts that cannot count on the store.
    local: Ledger,
    /// This replica led when `shared` was last loaded.
    leading: bool,
    /// A check has gone well since the last heartbeat, and none has gone badly after it.
    healthy: bool,
    store_failing: bool,
    /// By the channel's name.
    faults: HashMap<String, Fault>,
    silences: BTreeMap<Name, Duration>,
}

/// The stored ledger as this replica last read or wrote it.
#[derive(Default)]
struct Saved {
    text: Option<String>,
    revision: u64,
}

impl Alerts {
    pub fn new(store: Arc<dyn Store>, live: Live, meters: Arc<Meters>) -> Arc<Self> {
        Arc::new(Self {
            history: History::new(store.clone(), meters.clone()),
            leader: if store.is_shared() { Leader::among_replicas(store.clone()) } else { Leader::alone() },
            store,
            live,
            meters,
            books: Mutex::default(),
            saved: Default::default(),
            posted: Notify::new(),
        })
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn leader(&self) -> &Leader {
        &self.leader
    }

    /// The gravest first.
    pub fn open(&self) -> Vec<Alert> {
        let books = self.books.lock();
        let mut open: Vec<_> = books.local.open().chain(books.shared.open()).cloned().collect();
        open.sort_by_key(|alert| alert.rule);
        open
    }

    /// Queues a text for every channel, and tells whether there is any.
    pub fn announce(&self, title: &str, text: &str) -> bool {
        self.books.lock().local.post(notice::Topic::Message { title: title.into(), text: text.into() }, Time::now());
        self.posted.notify_one();
        !self.live.current().alerts.tells_nobody()
    }

    /// Raises the route's alert with this text, or clears it. Only a change is written.
    pub async fn reconcile_failing(&self, route: &str, text: Option<&str>) -> Result<()> {
        let name = format!("{RECONCILE_ERRORS}{route}");
        let old = self.store.value(&name).await?;
        if old.as_deref() != text {
            self.store.swap(vec![Swap { name, old, new: text.map(Into::into) }]).await?;
        }
        Ok(())
    }

    /// Watches until `stop`, and then writes what is unwritten. The store must outlive it.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let step_down = CancellationToken::new();
        let work = async {
            tokio::join!(self.keep_watch(&stop), self.carry(&stop), stop.run_until_cancelled(self.keep_beating()));
            step_down.cancel();
        };
        tokio::join!(work, self.leader.run(step_down.clone()));
    }

    async fn keep_watch(self: &Arc<Self>, stop: &CancellationToken) {
        let mut watch = Watch::new(self.clone());
        while !stop.is_cancelled() {
            // A check is let finish: cut off in mid-write, the history could not tell whether its
            // counts were stored.
            let too_late = async {
                stop.cancelled().await;
                sleep(LAST_WORDS).await;
            };
            tokio::select! {
                () = watch.check(Time::now()) => {}
                () = too_late => return,
            }
            stop.run_until_cancelled(sleep(self.live.current().alerts.check_every)).await;
        }
        if let Err(error) = within(LAST_WORDS, self.write_rest(Time::now())).await {
            warn!(%error, "the last minutes' counts could not be stored");
        }
    }

    async fn write_rest(&self, now: Time) -> Result<()> {
        self.history.sample(now).await;
        self.history.flush(now).await?;
        self.save().await
    }

    async fn snapshot(&self, config: &Config, now: Time) -> Result<Snapshot> {
        let overview = self.store.overview().await?;
        let pulses = self.history.sampled_pulses().await?;
        let errors = self.store.values(RECONCILE_ERRORS, None, ALL_VALUES).await?.into_iter();
        let reconcile_errors = errors.map(|(name, text)| (name[RECONCILE_ERRORS.len()..].into(), text)).collect();
        let stored = Stored { overview, pulses, reconcile_errors, silences: self.books.lock().silences.clone() };
        Ok(Snapshot::new(config, stored, self.meters.reload_failed(), now))
    }

    /// Takes over the stored ledger if another process has written it.
    async fn load(&self) -> Result<()> {
        let mut saved = self.saved.lock().await;
        let text = self.store.value(LEDGER).await?;
        if text != saved.text {
            let ledger = decode(&*self.store, LEDGER, text.as_deref()).await?;
            self.books.lock().shared = ledger;
            *saved = Saved { text, revision: 0 };
        }
        Ok(())
    }

    async fn save(&self) -> Result<()> {
        let mut saved = self.saved.lock().await;
        let (text, revision) = {
            let ledger = &self.books.lock().shared;
            if ledger.revision() == saved.revision {
                return Ok(());
            }
            (Some(encode(ledger)), ledger.revision())
        };
        // If another replica has written meanwhile, the next `load` takes its ledger.
        if self
            .store
            .swap(vec![Swap { name: LEDGER.into(), old: saved.text.clone(), new: text.clone() }])
            .await?
            .is_swapped()
        {
            *saved = Saved { text, revision };
        }
        Ok(())
    }
}

async fn patiently<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    within(STORE_PATIENCE, call).await
}
