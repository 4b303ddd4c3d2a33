//! The schema's formats.

use std::time::Duration;

use super::database::{Database, Transaction};
use super::error::{SHORT_TIMEOUT, TxResult, within};
use super::step::{lock, step};
use crate::store::{Result, StoreError};

/// Each takes the schema from one format to the next.
pub const MIGRATIONS: [&str; 2] = [include_str!("schema.sql"), include_str!("schema_2.sql")];

/// A migration may rewrite a table of a million rows, and a second replica waits for the first.
const MIGRATION_TIMEOUT: Duration = Duration::from_mins(10);

pub fn check_format(found: i32) -> Result<usize> {
    let found = found.unsigned_abs();
    let known = MIGRATIONS.len() as u32;
    if found > known { Err(StoreError::NewerFormat { found, known }) } else { Ok(found as usize) }
}

/// Brings the schema up to date in one transaction, so that a kill leaves it as it was.
pub async fn migrate(database: &Database) -> Result<()> {
    let begin = || within(SHORT_TIMEOUT, || database.begin_unchecked());
    within(MIGRATION_TIMEOUT, || async { apply_missing(begin().await?).await }).await
}

async fn apply_missing(tx: Transaction) -> TxResult<()> {
    let unlimited = step!("SELECT set_config('statement_timeout', '0', true), set_config('lock_timeout', '0', true)");
    // Whoever waits for a table's lock holds up every replica, so only the wait before it is unlimited.
    let limit_waits = step!("SET LOCAL lock_timeout = '4s'");
    let look = step!(
        "SELECT EXISTS (SELECT FROM pg_tables
                        WHERE tablename = 'tollhook_store' AND schemaname = ANY (current_schemas(false))),
                current_setting('fsync') = 'on'"
    );
    let [.., found] = tx.run([unlimited, lock("schema"), limit_waits, look]).await?;
    let mut format = 0;
    if found[0].try_get(0)? {
        format = tx.query(step!("SELECT max(format) FROM tollhook_store")).await?[0].try_get(0)?;
    }
    if !found[0].try_get::<_, bool>(1)? {
        tracing::warn!("PostgreSQL runs with fsync off, so a power cut there can lose acknowledged events");
    }
    let missing = &MIGRATIONS[check_format(format)?..];
    if !missing.is_empty() {
        let script = format!("{} UPDATE tollhook_store SET format = {}", missing.concat(), MIGRATIONS.len());
        tx.connection().execute(&script).await?;
    }
    tx.commit().await
}
