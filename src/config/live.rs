//! The config that is in force.

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::watch;

use super::Config;
use crate::client::Client;
use crate::setting::Secret;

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

    /// The secrets that were read from the shop's database carry over, since it may be away just now.
    pub fn replace(&self, config: &Config) {
        self.snapshot.rcu(|running| {
            let mut config = config.clone();
            for route in running.config.routes.iter().filter(|route| !route.sql_secrets().is_empty()) {
                config.set_sql_secrets(&route.name, route.sql_secrets());
            }
            ConfigSnapshot::from(config)
        });
        self.notify.send_replace(());
    }

    pub fn set_sql_secrets(&self, route: &str, secrets: &[Secret]) {
        self.snapshot.rcu(|running| {
            let mut config = Config::clone(&running.config);
            config.set_sql_secrets(route, secrets);
            ConfigSnapshot { config: config.into(), upstream: running.upstream.clone() }
        });
        self.notify.send_replace(());
    }
}
