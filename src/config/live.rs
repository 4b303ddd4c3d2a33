//! The config that is in force.

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::watch;

use super::Config;
use crate::client::Client;

/// A config, with the connections that belong to it. A request uses one snapshot from start to end.
pub struct ConfigSnapshot {
    pub config: Arc<Config>,
    /// Passes requests through to the config's `upstream`.
    pub upstream: Client,
}

impl From<Config> for ConfigSnapshot {
    fn from(config: Config) -> Self {
        Self { upstream: Client::for_app(&config.upstream, &config.trust), config: config.into() }
    }
}

/// Clones share the snapshot. Each remembers for itself which changes it has seen.
#[derive(Clone)]
pub struct Live {
    snapshot: Arc<ArcSwap<ConfigSnapshot>>,
    notify: watch::Sender<()>,
    changes: watch::Receiver<()>,
}

impl Live {
    pub fn new(snapshot: ConfigSnapshot) -> Self {
        let (notify, changes) = watch::channel(());
        Self { snapshot: ArcSwap::from_pointee(snapshot).into(), notify, changes }
    }

    pub fn snapshot(&self) -> Arc<ConfigSnapshot> {
        self.snapshot.load_full()
    }

    pub fn current(&self) -> Arc<Config> {
        self.snapshot.load().config.clone()
    }

    /// Waits until the config has been replaced since this last returned. It is safe to cancel.
    pub async fn changed(&mut self) {
        // This cannot fail, since `self` keeps the sender alive.
        let _ = self.changes.changed().await;
    }

    pub fn replace(&self, snapshot: ConfigSnapshot) {
        self.snapshot.store(Arc::new(snapshot));
        self.notify.send_replace(());
    }
}
