//! Follows changes to the config and to the files that it names.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::signal::unix::Signal;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tracing::{error, info, warn};

use crate::config::{Config, ConfigError, Live, Source};
use crate::setting::Watched;
use crate::store::Store;
use crate::telemetry::Meters;

const LOOK_EVERY: Duration = Duration::from_secs(1);

/// Lets whoever is writing a file finish.
const SETTLE: Duration = Duration::from_millis(200);

/// Half a config can be a valid one that lacks routes, so one that guards less must stand this long.
const STAND: Duration = Duration::from_secs(10);

pub fn load(path: &Path) -> Result<(Source, Config), ConfigError> {
    let source = Source::read(path)?;
    source.load().map(|config| (source, config))
}

pub fn log_warnings(config: &Config) {
    config.warnings.iter().for_each(|warning| warn!("{warning}"));
}

pub struct Reloader {
    /// The last good config.
    source: Source,
    watched: Watched,
    /// From when the watched files count as completely written.
    whole_from: Instant,
    live: Live,
    store: Arc<dyn Store>,
    meters: Arc<Meters>,
}

#[derive(PartialEq)]
enum Refusal {
    Faulty(ConfigError),
    /// The config is sound, but has new routes that the store could not be told of.
    AwaitsStore(ConfigError),
    /// The config is sound, but guards less, and may be only the first part of one.
    AwaitsWriter,
}

impl From<ConfigError> for Refusal {
    fn from(error: ConfigError) -> Self {
        Self::Faulty(error)
    }
}

impl Reloader {
    pub fn new(source: Source, watched: Watched, live: Live, store: Arc<dyn Store>, meters: Arc<Meters>) -> Self {
        Self { source, watched, whole_from: Instant::now(), live, store, meters }
    }

    pub async fn run(mut self, mut hangup: Signal) {
        let mut refused: Option<Refusal> = None;
        loop {
            let is_asked = timeout(LOOK_EVERY, hangup.recv()).await.is_ok();
            let has_changed = self.has_changed().await;
            if is_asked {
                self.whole_from = Instant::now();
            } else if has_changed {
                sleep(SETTLE).await;
                self.whole_from = Instant::now() + STAND;
            }
            if has_changed || is_asked && refused.is_some() {
                self.watched = Watched::default();
                refused = self.reload(None).await;
                if refused.is_some() {
                    self.refresh_secrets().await;
                }
            } else if matches!(refused, Some(Refusal::AwaitsStore(_) | Refusal::AwaitsWriter)) {
                refused = self.reload(refused).await;
            } else if is_asked {
                info!("nothing to reload: the config and its files are unchanged");
            }
        }
    }

    async fn has_changed(&mut self) -> bool {
        self.with_files(|_, watched| watched.has_changed()).await
    }

    /// Logs the outcome, unless it is the refusal that has been `logged`.
    async fn reload(&mut self, logged: Option<Refusal>) -> Option<Refusal> {
        let refused = self.adopt().await.err();
        if refused != Some(Refusal::AwaitsWriter) {
            self.meters.reloaded(refused.is_none());
        }
        match &refused {
            None => info!(routes = self.live.current().routes.len(), "config reloaded"),
            Some(_) if refused == logged => {}
            Some(Refusal::AwaitsWriter) => {
                warn!("the new config stops guarding an address, so it waits for SIGHUP or for {STAND:?} unchanged");
            }
            Some(Refusal::Faulty(ConfigError(faults)) | Refusal::AwaitsStore(ConfigError(faults))) => {
                faults.iter().for_each(|fault| error!(%fault, "reload failed; the last good config keeps running"));
            }
        }
        refused
    }

    async fn adopt(&mut self) -> Result<(), Refusal> {
        let (source, mut config) = self.with_files(|source, watched| watched.record(|| load(source.path()))).await?;
        let current = self.live.current();
        let postponed = source.keep_fixed(&mut config, &current)?;
        if !config.guard.covers(&current.guard) && (Instant::now() < self.whole_from || self.has_changed().await) {
            return Err(Refusal::AwaitsWriter);
        }
        if config.declared_routes() != current.declared_routes()
            && let Err(error) = self.store.declare(config.declared_routes()).await
        {
            let refusal = if error.is_fatal() { Refusal::Faulty } else { Refusal::AwaitsStore };
            return Err(refusal(source.blame(&config, &error)));
        }
        log_warnings(&config);
        if !postponed.is_empty() {
            warn!(settings = postponed.join(", "), "some changes take effect only after a restart");
        }
        self.source = source;
        self.live.replace(config);
        Ok(())
    }

    /// A mistake elsewhere in the file must not keep a withdrawn secret alive.
    async fn refresh_secrets(&mut self) {
        let current = self.live.current();
        let refreshed = self.with_files(move |source, watched| watched.record(|| source.refresh(&current))).await;
        if let Ok(config) = refreshed {
            self.live.replace(config);
            info!("secrets read again; any that could not be read are out of use");
        }
    }

    /// Files can be slow to read, and no request should wait for that.
    async fn with_files<T: Send + 'static>(
        &mut self,
        work: impl FnOnce(&Source, &mut Watched) -> T + Send + 'static,
    ) -> T {
        let (source, mut watched) = (self.source.clone(), std::mem::take(&mut self.watched));
        let work = spawn_blocking(move || (work(&source, &mut watched), watched));
        let outcome;
        (outcome, self.watched) = work.await.expect("reading the config does not panic");
        outcome
    }
}
