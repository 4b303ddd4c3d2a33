//! The config that is in force.

use std::sync::Arc;

use arc_swap::ArcSwap;
use tokio::sync::watch;

use super::Config;

/// Clones share the config. Each remembers for itself which changes it has seen.
#[derive(Clone)]
pub struct Live {
    shared: Arc<Shared>,
    changes: watch::Receiver<()>,
}

struct Shared {
    config: ArcSwap<Config>,
    changed: watch::Sender<()>,
}

impl Live {
    pub fn new(config: Config) -> Self {
        let (changed, changes) = watch::channel(());
        Self { shared: Arc::new(Shared { config: ArcSwap::from_pointee(config), changed }), changes }
    }

    pub fn current(&self) -> Arc<Config> {
        self.shared.config.load_full()
    }

    /// Waits until the config has been replaced since this last returned. It is safe to cancel.
    pub async fn changed(&mut self) {
        // This cannot fail, since `self` keeps the sender alive.
        let _ = self.changes.changed().await;
    }

    pub fn replace(&self, config: Config) {
        self.shared.config.store(Arc::new(config));
        self.shared.changed.send_replace(());
    }
}
