//! The `store:` section of the config.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::embedded::{EmbeddedStore, FORMAT};
use super::postgres::{DatabaseEndpoint, PostgresStore, SCHEMA};
use super::{DeclaredRoute, Store};
use crate::setting::{Files, Period, Problems, SecretSource};

/// Where events and their keys are kept.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StoreSettings {
    /// The embedded store's directory, which must outlive the process. The default is `./data`.
    pub path: PathBuf,
    /// The URL of a PostgreSQL database that replicas share, in place of the embedded store. `path`
    /// then holds only the generated admin token.
    postgres: Option<SecretSource>,
    /// How long the headers and body of a finished event are kept. The default is `14d`.
    keep_bodies: Period,
}

impl Default for StoreSettings {
    fn default() -> Self {
        Self { path: "data".into(), postgres: None, keep_bodies: Period(Duration::from_hours(14 * 24)) }
    }
}

#[derive(Clone, Debug)]
pub struct Settings {
    pub path: PathBuf,
    pub postgres: Option<DatabaseEndpoint>,
    pub keep_bodies: Duration,
}

impl StoreSettings {
    pub fn build(&self, files: &Files, problems: &mut Problems) -> Settings {
        let path = files.resolve(&self.path);
        if self.path.as_os_str().is_empty() || path.is_file() {
            problems.add("path", "must name a directory, such as ./data");
        }
        let postgres =
            self.postgres.as_ref().and_then(|url| problems.check("postgres", DatabaseEndpoint::read(url, files)));
        Settings { path, postgres, keep_bodies: self.keep_bodies.0 }
    }
}

impl Settings {
    /// Whether opening the store would find one, and not create a directory for it.
    pub fn exists(&self) -> bool {
        self.postgres.is_some() || ["format", "journal"].iter().any(|name| self.path.join(name).exists())
    }

    /// The store's place and this release's format, in words. A database's URL may change while it stays the same.
    pub fn identity(&self) -> String {
        if self.postgres.is_some() {
            return format!("a store in PostgreSQL of schema {SCHEMA}");
        }
        let path = self.path.canonicalize().or_else(|_| std::path::absolute(&self.path));
        format!("the store {} of format {FORMAT}", path.as_ref().unwrap_or(&self.path).display())
    }
}

/// The command that opens a store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Purpose {
    /// Waits for a store that another command holds.
    Serve,
    /// A `serve` whose predecessor has handed over its sockets, and is about to release the store.
    #[strum(serialize = "serve")]
    TakeOver,
    Backup,
    /// Opens a store that is half restored.
    Restore,
    Repair,
}

/// Returns at once, and opens the store in the background, for serving these routes.
pub fn open(settings: &Settings, routes: Vec<DeclaredRoute>) -> Arc<dyn Store> {
    open_for(Purpose::Serve, settings, routes)
}

pub fn open_for(purpose: Purpose, settings: &Settings, routes: Vec<DeclaredRoute>) -> Arc<dyn Store> {
    match &settings.postgres {
        Some(endpoint) => Arc::new(PostgresStore::open(endpoint.clone(), purpose, routes)),
        None => Arc::new(EmbeddedStore::open(&settings.path, purpose, routes)),
    }
}
