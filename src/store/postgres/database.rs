//! Connections and transactions.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use deadpool_postgres::{Connect, Manager, ManagerConfig, Object, Pool, PoolError};
use futures_util::future::{BoxFuture, join_all};
use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, Row};

use super::endpoint::{DatabaseEndpoint, describe};
use super::row::{digest, fingerprint};
use crate::store::backup::{RESTORING, is_closed_by};
use crate::store::format::decode;
use crate::store::{Catalog, Purpose, Result, StoreError};

/// The limit on work that a provider waits for. Some wait only five seconds, and a 503 must reach them.
pub const SHORT_TIMEOUT: Duration = Duration::from_secs(4);
/// The limit on work on many events, which no provider waits for.
pub const LONG_TIMEOUT: Duration = Duration::from_secs(30);

/// Each takes the schema from one format to the next.
pub const MIGRATIONS: [&str; 2] = [include_str!("schema.sql"), include_str!("schema_2.sql")];

/// A migration may rewrite a table of a million rows, and a second replica waits for the first.
const MIGRATION_TIMEOUT: Duration = Duration::from_mins(10);

/// A connection's buffers grow to fit its largest message and never shrink, so one that has carried more is not kept.
const LARGEST_KEPT_MESSAGE: usize = 2 << 20;

/// Each connection's settings. The timeouts make a replica that freezes in a transaction lose its
/// connection, and so its locks.
///
/// Statements are planned once, perhaps while the tables are empty, and a queue's statistics are
/// never current. So the planner is left only the way that holds at any size: through the indexes.
/// For the same reason no statement joins a table in a way whose order the planner could turn round.
const SESSION: &str = "
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') <> 'remote_apply';
    SET default_transaction_isolation = 'read committed';
    SET idle_in_transaction_session_timeout = '2s';
    SET lock_timeout = '4s';
    SET statement_timeout = '30s';
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET enable_hashjoin = off;
    SET enable_mergejoin = off;
    SET enable_sort = off;
    SET jit = off";

#[derive(Debug, thiserror::Error)]
pub enum TxError {
    /// Starting over settles it.
    #[error("another transaction took a key first, or an event has just expired")]
    Conflict,
    #[error(transparent)]
    Store(#[from] StoreError),
}

pub type TxResult<T> = std::result::Result<T, TxError>;

pub fn unavailable(why: impl std::fmt::Display) -> StoreError {
    StoreError::Unavailable(format!("PostgreSQL: {why}"))
}

impl From<tokio_postgres::Error> for TxError {
    fn from(error: tokio_postgres::Error) -> Self {
        unavailable(describe(&error)).into()
    }
}

impl From<PoolError> for TxError {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            PoolError::Closed => StoreError::Closed.into(),
            error => unavailable(error).into(),
        }
    }
}

/// Does the work, again after each conflict, and gives up on a database that hangs.
pub async fn within<T, F: Future<Output = TxResult<T>>>(limit: Duration, work: impl Fn() -> F) -> Result<T> {
    let tries = async move {
        loop {
            match work().await {
                Ok(value) => return Ok(value),
                Err(TxError::Store(error)) => return Err(error),
                Err(TxError::Conflict) => {}
            }
        }
    };
    let late = |_| Err(unavailable(format_args!("no answer within {} s", limit.as_secs())));
    tokio::time::timeout(limit, tries).await.unwrap_or_else(late)
}

impl Connect for DatabaseEndpoint {
    fn connect(&self, _: &Config) -> BoxFuture<'_, Result<(Client, JoinHandle<()>), tokio_postgres::Error>> {
        Box::pin(async {
            let (client, mut connection) = self.connect().await?;
            // No task yet: it would outlive a caller who gives up on a database that hangs.
            tokio::select! {
                set = client.batch_execute(SESSION) => set?,
                ended = &mut connection => ended?,
            }
            // The statement that meets a broken connection reports it.
            Ok((client, tokio::spawn(async { drop(connection.await) })))
        })
    }
}

/// A statement with its parameters.
pub struct Step<'a> {
    pub sql: &'static str,
    pub params: Vec<Box<dyn ToSql + Send + Sync + 'a>>,
}

macro_rules! step {
    ($sql:expr $(, $param:expr)* $(,)?) => {
        $crate::store::postgres::database::Step { sql: $sql, params: vec![$(Box::new($param)),*] }
    };
}
pub(super) use step;

/// One field of many rows, for `unnest` to put back together.
pub fn column<'a, R, T>(rows: &'a [R], field: impl FnMut(&'a R) -> T) -> Vec<T> {
    rows.iter().map(field).collect()
}

/// Takes the named lock until the transaction ends.
pub fn lock(name: &str) -> Step<'static> {
    step!("SELECT pg_advisory_xact_lock($1)", fingerprint(&["tollhook", name]))
}

pub struct Database {
    pool: Pool,
    purpose: Purpose,
    /// The last catalog seen, with its revision.
    catalog: Mutex<(i64, Arc<Catalog>)>,
}

impl Database {
    pub fn new(endpoint: DatabaseEndpoint, purpose: Purpose, connections: usize) -> Self {
        let manager = Manager::from_connect(Config::new(), endpoint, ManagerConfig::default());
        let pool = Pool::builder(manager).max_size(connections).build().expect("only timeouts need a runtime");
        Self { pool, purpose, catalog: Mutex::default() }
    }

    pub fn last_catalog(&self) -> Arc<Catalog> {
        self.catalog.lock().1.clone()
    }

    /// Every transaction reads the format, since a newer replica may have changed it, and the mark of
    /// a restore, which may have begun beside running replicas.
    pub async fn begin(&self) -> TxResult<Transaction> {
        let (revision, catalog) = self.catalog.lock().clone();
        let mut tx = Transaction::new(self.pool.get().await?, catalog);
        let read = step!(
            "SELECT format, revision, CASE WHEN revision <> $1 THEN catalog END,
                    (SELECT value FROM tollhook_values WHERE (head, digest) = ($2, $3))
             FROM tollhook_store",
            revision,
            RESTORING.as_bytes(),
            digest(&[RESTORING]).to_vec(),
        );
        let [_, rows] = tx.run([step!("BEGIN"), read]).await?;
        let row = rows.first().ok_or_else(|| unavailable("the table tollhook_store is empty"))?;
        check_format(row.try_get(0)?)?;
        let mark = row.try_get::<_, Option<&[u8]>>(3)?.map(String::from_utf8_lossy);
        if mark.is_some_and(|mark| is_closed_by(&mark, self.purpose)) {
            tx.roll_back().await?;
            return Err(StoreError::HalfRestored.into());
        }
        if let Some(bytes) = row.try_get(2)? {
            tx.catalog = Arc::new(decode(bytes)?);
            *self.catalog.lock() = (row.try_get(1)?, tx.catalog.clone());
        }
        Ok(tx)
    }

    /// Brings the schema up to date in one transaction, so that a kill leaves it as it was.
    pub async fn migrate(&self) -> Result<()> {
        let begin = || async {
            let tx = Transaction::new(self.pool.get().await?, Arc::default());
            tx.client().batch_execute("BEGIN; SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0").await?;
            Ok(tx)
        };
        within(MIGRATION_TIMEOUT, || async { within(SHORT_TIMEOUT, begin).await?.migrate().await }).await
    }

    /// Connections that were idle while the database was away are likely dead without knowing it.
    pub fn drop_idle_connections(&self) {
        self.pool.retain(|_, _| false);
    }

    pub fn close(&self) {
        self.pool.close();
    }
}

fn check_format(found: i32) -> Result<usize> {
    let found = found.unsigned_abs();
    let known = MIGRATIONS.len() as u32;
    if found > known { Err(StoreError::NewerFormat { found, known }) } else { Ok(found as usize) }
}

/// Dropped before its end, it closes its connection, which rolls back even where the server hangs.
pub struct Transaction {
    client: Option<Object>,
    pub catalog: Arc<Catalog>,
    has_grown: AtomicBool,
}

impl Transaction {
    fn new(client: Object, catalog: Arc<Catalog>) -> Self {
        Self { client: Some(client), catalog, has_grown: false.into() }
    }

    /// Call with the size of a body that is sent. Rows that are read are noted here.
    pub fn note_message(&self, bytes: usize) {
        self.has_grown.fetch_or(bytes > LARGEST_KEPT_MESSAGE, Relaxed);
    }

    fn client(&self) -> &Object {
        self.client.as_ref().expect("only the end of a transaction takes its client")
    }

    pub async fn query(&self, step: Step<'_>) -> TxResult<Vec<Row>> {
        self.run([step]).await.map(|[rows]| rows)
    }

    pub async fn run<const N: usize>(&self, steps: [Step<'_>; N]) -> TxResult<[Vec<Row>; N]> {
        let mut results = self.run_all(&steps).await?.into_iter();
        Ok(std::array::from_fn(|_| results.next().unwrap_or_default()))
    }

    /// Runs the steps in order, in one round trip.
    pub async fn run_all(&self, steps: &[Step<'_>]) -> TxResult<Vec<Vec<Row>>> {
        let client = self.client();
        let mut prepared = Vec::with_capacity(steps.len());
        for step in steps {
            let params = column(&step.params, |param| &**param as &(dyn ToSql + Sync));
            prepared.push((client.prepare_cached(step.sql).await?, params));
        }
        // Each query is sent when it is first polled, and `join_all` polls in order.
        let results = join_all(column(&prepared, |(statement, params)| client.query(statement, params))).await;
        self.note_message(results.iter().flatten().flatten().map(Row::raw_size_bytes).max().unwrap_or(0));
        match results.into_iter().collect::<Result<_, _>>() {
            Err(error) if is_race_for_a_name(&error) => Err(TxError::Conflict),
            results => Ok(results?),
        }
    }

    async fn migrate(self) -> TxResult<()> {
        // Whoever waits for a table's lock holds up every replica, so only the wait before it is unlimited.
        let limit_waits = step!("SET LOCAL lock_timeout = '4s'");
        let look = step!(
            "SELECT EXISTS (SELECT FROM pg_tables
                            WHERE tablename = 'tollhook_store' AND schemaname = ANY (current_schemas(false))),
                    current_setting('fsync') = 'on'"
        );
        let [_, _, found] = self.run([lock("schema"), limit_waits, look]).await?;
        let mut format = 0;
        if found[0].try_get(0)? {
            format = self.client().query_one("SELECT format FROM tollhook_store", &[]).await?.try_get(0)?;
        }
        if !found[0].try_get::<_, bool>(1)? {
            tracing::warn!("PostgreSQL runs with fsync off, so a power cut there can lose acknowledged events");
        }
        let missing = &MIGRATIONS[check_format(format)?..];
        if !missing.is_empty() {
            let script = format!("{} UPDATE tollhook_store SET format = {}", missing.concat(), MIGRATIONS.len());
            self.client().batch_execute(&script).await?;
        }
        self.commit().await
    }

    pub async fn commit(self) -> TxResult<()> {
        self.end("COMMIT").await
    }

    pub async fn roll_back(self) -> TxResult<()> {
        self.end("ROLLBACK").await
    }

    async fn end(mut self, sql: &str) -> TxResult<()> {
        self.client().batch_execute(sql).await?;
        if !*self.has_grown.get_mut() {
            self.client = None;
        }
        Ok(())
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        drop(self.client.take().map(Object::take));
    }
}

fn is_race_for_a_name(error: &tokio_postgres::Error) -> bool {
    let error = error.as_db_error();
    error.is_some_and(|error| *error.code() == SqlState::UNIQUE_VIOLATION && error.table() == Some("tollhook_names"))
}
