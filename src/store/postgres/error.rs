//! How work on the database fails, and how long it may take.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use tokio_postgres::error::SqlState;

use super::endpoint::describe;
use crate::store::{Result, StoreError};

/// The limit on work that a provider waits for. Some wait only five seconds, and a 503 must reach them.
pub const SHORT_TIMEOUT: Duration = Duration::from_secs(4);
/// The limit on work on many events, which no provider waits for.
pub const LONG_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum TxError {
    /// Starting over settles it.
    #[error("a key was taken first, the catalog has changed, an event has just expired, or a pooler has shown itself")]
    Conflict,
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub type TxResult<T> = std::result::Result<T, TxError>;

pub fn unavailable(why: impl std::fmt::Display) -> StoreError {
    StoreError::Unavailable(format!("PostgreSQL: {why}"))
}

/// A session that lacks a connection's prepared statement, or has another's, is not that connection's own.
pub fn reveals_pooler(error: &tokio_postgres::Error) -> bool {
    let signs = [SqlState::UNDEFINED_PSTATEMENT, SqlState::DUPLICATE_PSTATEMENT];
    error.code().is_some_and(|code| signs.contains(code))
}

impl From<tokio_postgres::Error> for TxError {
    fn from(error: tokio_postgres::Error) -> Self {
        let is_race_for_a_name = error.as_db_error().is_some_and(|error| {
            *error.code() == SqlState::UNIQUE_VIOLATION && error.table() == Some("tollhook_names")
        });
        if is_race_for_a_name || reveals_pooler(&error) { Self::Conflict } else { unavailable(describe(&error)).into() }
    }
}

/// Does the work, again after each conflict, and gives up on a database that hangs.
///
/// A panic is an error like any other. All the store's tasks do their work through here, so none can die of one.
pub async fn within<T, F: Future<Output = TxResult<T>>>(limit: Duration, work: impl Fn() -> F) -> Result<T> {
    let tries = async move {
        loop {
            match work().await {
                Ok(value) => return Ok(value),
                Err(TxError::Store(error)) => return Err(error),
                // A conflict that is found without waiting must not keep the timeout from running.
                Err(TxError::Conflict) => tokio::task::consume_budget().await,
            }
        }
    };
    match tokio::time::timeout(limit, AssertUnwindSafe(tries).catch_unwind()).await {
        Ok(Ok(result)) => result,
        Ok(Err(_)) => Err(unavailable("tollhook's work on it has panicked")),
        Err(_) => Err(no_answer(limit)),
    }
}

pub fn no_answer(limit: Duration) -> StoreError {
    unavailable(format_args!("no answer within {} s", limit.as_secs()))
}
