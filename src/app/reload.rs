//! Follows changes to the config and to the files that it names.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::sleep;
use tracing::{error, info, warn};

use super::watched::Watched;
use crate::config::{Config, ConfigError, Live, Source};
use crate::store::Store;
use crate::telemetry::Meters;

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Lets whoever is writing a file finish. Half a config can be a valid one that lacks its routes.
const SETTLE: Duration = Duration::from_millis(200);

/// The config's text, and how its files were when they were last read.
pub struct Loaded {
    pub source: Source,
    watched: Watched,
}

/// The first load.
pub fn load(path: &Path) -> Result<(Loaded, Config), ConfigError> {
    let mut watched = Watched::default();
    let (source, config) = read(path, &mut watched)?;
    log_warnings(&config);
    Ok((Loaded { source, watched }, config))
}

fn read(path: &Path, watched: &mut Watched) -> Result<(Source, Config), ConfigError> {
    watched.add(path);
    let source = Source::read(path)?;
    watch_files_of(&source, watched);
    source.load().map(|config| (source, config))
}

fn watch_files_of(source: &Source, watched: &mut Watched) {
    source.settings().iter().flat_map(|settings| &settings.files).for_each(|file| watched.add(file));
}

pub struct Reloader {
    loaded: Loaded,
    live: Live,
    store: Arc<dyn Store>,
    meters: Arc<Meters>,
    /// The config on disk is sound, but has new routes that the store could not be told of.
    awaits_store: bool,
}

impl Reloader {
    pub fn new(loaded: Loaded, live: Live, store: Arc<dyn Store>, meters: Arc<Meters>) -> Self {
        Self { loaded, live, store, meters, awaits_store: false }
    }

    pub async fn run(mut self, mut hangup: Signal) {
        loop {
            let is_asked = tokio::time::timeout(LOOK_EVERY, hangup.recv()).await.is_ok();
            let watched = self.loaded.watched.clone();
            let has_changed = blocking(move || watched.has_changed()).await;
            if has_changed && !is_asked {
                sleep(SETTLE).await;
            }
            if has_changed || is_asked && self.meters.reload_failed() {
                self.reload().await;
            } else if self.awaits_store {
                self.retry().await;
            } else if is_asked {
                info!("nothing to reload: the config and its files are unchanged");
            }
        }
    }

    async fn reload(&mut self) {
        let running = self.loaded.source.clone();
        let (watched, new) = blocking(move || {
            let mut watched = Watched::default();
            watch_files_of(&running, &mut watched);
            let new = read(running.path(), &mut watched);
            (watched, new)
        })
        .await;
        self.loaded.watched = watched;
        let Err(ConfigError(faults)) = self.adopt(new).await else { return };

        faults.iter().for_each(|fault| error!(%fault, "reload failed; the last good config keeps running"));
        self.meters.reloaded(false);
        // A mistake elsewhere in the file must not keep a withdrawn secret alive.
        let (running, current) = (self.loaded.source.clone(), self.live.current());
        if let Ok(refreshed) = blocking(move || running.refresh(&current)).await {
            self.live.replace(refreshed);
            info!("secrets read again; any that could not be read are out of use");
        }
    }

    /// Says nothing unless it succeeds, since the failure has been logged.
    async fn retry(&mut self) {
        let path = self.loaded.source.path().to_owned();
        let new = blocking(move || read(&path, &mut Watched::default())).await;
        if self.adopt(new).await.is_err() && !self.awaits_store {
            self.reload().await;
        }
    }

    async fn adopt(&mut self, new: Result<(Source, Config), ConfigError>) -> Result<(), ConfigError> {
        self.awaits_store = false;
        let (source, mut config) = new?;
        let current = self.live.current();
        let postponed = source.keep_fixed(&mut config, &current)?;
        if config.declared_routes() != current.declared_routes() {
            let declared = self.store.declare(config.declared_routes()).await;
            self.awaits_store = declared.as_ref().is_err_and(|error| !error.is_fatal());
            declared.map_err(|error| source.blame(&config, &error))?;
        }
        log_warnings(&config);
        if !postponed.is_empty() {
            warn!(settings = postponed.join(", "), "some changes take effect only after a restart");
        }
        let routes = config.routes.len();
        self.loaded.source = source;
        self.live.replace(config);
        self.meters.reloaded(true);
        info!(routes, "config reloaded");
        Ok(())
    }
}

fn log_warnings(config: &Config) {
    config.warnings.iter().for_each(|warning| warn!("{warning}"));
}

/// Files can be slow to read, and no request should wait for that.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    spawn_blocking(work).await.expect("reading the config does not panic")
}
