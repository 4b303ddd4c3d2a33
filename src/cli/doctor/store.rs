//! The store can take events, and keeps them through a power cut. It is never opened here, since that writes to it.

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail};
use bytesize::ByteSize;
use rustix::fs::{Access, access, statvfs};
use tokio::task::spawn_blocking;
use tokio_postgres::SimpleQueryMessage;

use super::report::Finding;
use super::setup::Setup;
use super::step;
use crate::event::Time;
use crate::store::postgres::{DatabaseEndpoint, describe};

const DATABASE_QUERY: &str = "SELECT current_setting('fsync'), (extract(epoch FROM clock_timestamp()) * 1000)::bigint";

/// What the store's PostgreSQL says of itself.
pub struct Database {
    syncs: bool,
    /// By how many milliseconds its clock is ahead of this host's.
    pub clock_offset: i64,
}

/// The embedded store's directory, or the one in which it would be made.
struct Directory {
    path: PathBuf,
    write_error: Option<io::Error>,
    is_in_memory: bool,
    free: u64,
    total: u64,
}

impl Setup {
    /// None for the embedded store.
    pub async fn database(&self) -> Option<&Result<Database, String>> {
        let endpoint = self.config.store.postgres.as_ref()?;
        Some(self.database.get_or_init(|| step(Database::ask(endpoint))).await)
    }
}

pub async fn check(setup: &Setup) -> Vec<Finding> {
    let running = setup.status.as_ref().ok().map(|status| &status.store);
    let mut findings = Vec::new();
    if let Some(error) = running.and_then(|store| store.error.as_ref()) {
        let fix = "Mend that cause. Providers send again for a while; `tollhook reconcile` fetches the rest.";
        findings.push(Finding::fault(format!("webhooks get 503, as {error}"), fix));
    }
    for damage in running.iter().flat_map(|store| &store.damage) {
        findings.push(Finding::fault(damage.to_string(), "Run `tollhook repair`, which needs no stop."));
    }
    match setup.database().await {
        Some(database) => findings.extend(judge_database(database)),
        None if setup.lacks("store") => findings.push(Finding::skipped("`store` has an error in the config")),
        None => findings.extend(check_directory(setup).await),
    }
    Finding::or_ok(
        findings,
        if running.is_some() { "it takes events" } else { "its place is usable; it was not opened" },
    )
}

fn judge_database(database: &Result<Database, String>) -> Option<Finding> {
    match database {
        Ok(database) => (!database.syncs).then(|| {
            let text = "PostgreSQL runs with fsync off, so a power cut can lose acknowledged events";
            Finding::fault(text, "Set `fsync = on` in postgresql.conf.")
        }),
        Err(error) => {
            let fix = "Start it, or let `store.postgres` name a server that takes writes.";
            Some(Finding::fault(format!("PostgreSQL cannot be used: {error}"), fix))
        }
    }
}

async fn check_directory(setup: &Setup) -> Vec<Finding> {
    let path = setup.config.store.path.clone();
    let read = step(async { spawn_blocking(move || Directory::read(&path)).await? }).await;
    let Directory { path, write_error, is_in_memory, free, total } = match read {
        Ok(directory) => directory,
        Err(error) => return vec![Finding::fault(format!("`store.path` cannot be read: {error}"), "Check its disk.")],
    };
    let path = path.display();
    let mut findings = Vec::new();
    // A running tollhook may be another user, and its status says whether it can write.
    if let Some(error) = write_error.filter(|_| setup.status.is_err()) {
        let fix = "Let `store.path` name a directory of the server's user, and run this as that user.";
        findings.push(Finding::fault(format!("{path} cannot be written: {error}"), fix));
    }
    if is_in_memory {
        let text = format!("{path} is in memory, so a reboot loses the events that wait");
        findings.push(Finding::warning(text, "Move `store.path` to a disk, such as /var/lib/tollhook."));
    }
    if free < setup.config.alerts.thresholds.disk_floor(total, 0) {
        let text = format!("the disk of {path} has only {} free of {}", ByteSize(free), ByteSize(total));
        findings.push(Finding::fault(text, "Free some space, or webhooks will get 503."));
    }
    findings
}

impl Directory {
    fn read(store: &Path) -> anyhow::Result<Self> {
        let store = std::path::absolute(store)?;
        let path = store.ancestors().find(|path| path.exists()).context("no directory leads to it")?;
        let disk = statvfs(path)?;
        let writable = if path.is_dir() { access(path, Access::WRITE_OK) } else { Err(rustix::io::Errno::NOTDIR) };
        Ok(Self {
            path: path.into(),
            write_error: writable.err().map(Into::into),
            is_in_memory: is_in_memory(path),
            free: disk.f_bavail.saturating_mul(disk.f_frsize),
            total: disk.f_blocks.saturating_mul(disk.f_frsize),
        })
    }
}

fn is_in_memory(path: &Path) -> bool {
    /// Linux's `TMPFS_MAGIC`.
    const TMPFS: i128 = 0x0102_1994;
    rustix::fs::statfs(path).is_ok_and(|disk| i128::from(disk.f_type) == TMPFS)
}

impl Database {
    /// The endpoint refuses a server that takes no writes.
    async fn ask(endpoint: &DatabaseEndpoint) -> anyhow::Result<Self> {
        let safe = |error| anyhow!(describe(&error));
        let (client, connection) = endpoint.connect().await.map_err(safe)?;
        tokio::spawn(connection);
        for message in client.simple_query(DATABASE_QUERY).await.map_err(safe)? {
            if let SimpleQueryMessage::Row(row) = message {
                let now = Time::from_millis(row.get(1).unwrap_or_default().parse()?);
                return Ok(Self { syncs: row.get(0) == Some("on"), clock_offset: now.millis() - Time::now().millis() });
            }
        }
        bail!("it gave no row")
    }
}
