//! Transactions. None leaves anything in its session, so a pooler may be in between.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_postgres::Row;

use super::endpoint::DatabaseEndpoint;
use super::error::{TxError, TxResult, unavailable};
use super::migration::check_format;
use super::pool::{Pool, PooledConnection, Work};
use super::row::{digest, lanes_of};
use super::step::{Step, step};
use crate::store::backup::{RESTORING, is_closed_by};
use crate::store::format::decode;
use crate::store::wakers::LaneWakers;
use crate::store::{Catalog, Purpose, StoreError};

const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED";

/// Each transaction's settings. The timeouts make a replica that freezes in a transaction lose its
/// connection, and so its locks. Only a warning tells of a commit that has not reached the standby.
///
/// Statements are planned once, perhaps while the tables are empty, and a queue's statistics are
/// never current. So the planner is left only the way that holds at any size: through the indexes.
/// For the same reason no statement joins a table in a way whose order the planner could turn round.
const SETTINGS: &str = "
    SELECT CASE WHEN current_setting('synchronous_commit') <> 'remote_apply'
                THEN set_config('synchronous_commit', 'on', true) END,
           set_config('client_min_messages', 'warning', true),
           set_config('idle_in_transaction_session_timeout', '2s', true),
           set_config('lock_timeout', '4s', true),
           set_config('statement_timeout', '30s', true),
           set_config('plan_cache_mode', 'force_generic_plan', true),
           set_config('enable_seqscan', 'off', true),
           set_config('enable_bitmapscan', 'off', true),
           set_config('enable_hashjoin', 'off', true),
           set_config('enable_mergejoin', 'off', true),
           set_config('enable_sort', 'off', true),
           set_config('jit', 'off', true),
           pg_advisory_xact_lock_shared($1, 0)";

/// Each transaction shares this advisory lock, which tells it from those of a pooler's other clients.
pub const TRANSACTION_MARK: i32 = i32::from_be_bytes(*b"toll");

/// The way to the database for one kind of work.
#[derive(Clone)]
pub struct Database {
    pub pool: Arc<Pool>,
    pub wakers: Arc<LaneWakers>,
    work: Work,
    purpose: Purpose,
    /// The last catalog seen, with its revision.
    catalog: Arc<Mutex<(i64, Arc<Catalog>)>>,
}

impl Database {
    pub fn new(endpoint: DatabaseEndpoint, purpose: Purpose) -> Self {
        Self {
            pool: Pool::new(endpoint),
            wakers: Arc::default(),
            work: Work::General,
            purpose,
            catalog: Arc::default(),
        }
    }

    pub fn urgent(&self) -> Self {
        Self { work: Work::Urgent, ..self.clone() }
    }

    pub fn last_catalog(&self) -> Arc<Catalog> {
        self.catalog.lock().1.clone()
    }

    pub fn set_catalog(&self, revision: i64, catalog: Catalog) {
        *self.catalog.lock() = (revision, catalog.into());
        // A pause may have ended.
        self.wakers.notify_all();
    }

    /// Sends nothing yet. The transaction opens in the round trip of its first steps, which end in a
    /// conflict if the catalog that they were made with is out of date.
    pub async fn begin(&self) -> TxResult<Transaction> {
        let connection = Some(self.pool.get(self.work).await?);
        let (revision, catalog) = self.catalog.lock().clone();
        let (phase, woken) = (Mutex::new(Phase::Idle), Mutex::default());
        Ok(Transaction { connection, database: self.clone(), phase, woken, revision, catalog })
    }

    /// For when the tables may not be there.
    pub async fn begin_unchecked(&self) -> TxResult<Transaction> {
        let tx = self.begin().await?;
        *tx.phase.lock() = Phase::Open;
        tx.run([step!(BEGIN), step!(SETTINGS, TRANSACTION_MARK)]).await?;
        Ok(tx)
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// The server has no transaction open.
    Idle,
    Open,
    /// The commit is sent, and not yet answered.
    Committing,
}

/// Rolls back when it is dropped before its commit.
pub struct Transaction {
    connection: Option<PooledConnection>,
    database: Database,
    phase: Mutex<Phase>,
    /// The keys of the lanes to wake after the commit.
    woken: Mutex<Vec<String>>,
    revision: i64,
    pub catalog: Arc<Catalog>,
}

impl Transaction {
    pub fn connection(&self) -> &PooledConnection {
        self.connection.as_ref().expect("only `drop` takes the connection")
    }

    fn is_open(&self) -> bool {
        *self.phase.lock() == Phase::Open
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
        if !self.is_open() {
            // Preparing a statement for a schema of another format would fail before the format was read.
            if !steps.iter().any(|step| self.connection().must_prepare(step)) {
                return self.open_with(steps).await;
            }
            self.open_with(&[]).await?;
        }
        self.collect(steps, self.connection().run(&Vec::from_iter(steps)).await?)
    }

    /// Every transaction reads the format, since a newer replica may have changed it, and the mark of
    /// a restore, which may have begun beside running replicas.
    async fn open_with(&self, steps: &[Step<'_>]) -> TxResult<Vec<Vec<Row>>> {
        let read = step!(
            "SELECT format, revision, CASE WHEN revision <> $1 THEN catalog END,
                    (SELECT value FROM tollhook_values WHERE (head, digest) = ($2, $3))
             FROM tollhook_store",
            self.revision,
            RESTORING.as_bytes(),
            digest(&[RESTORING]).to_vec(),
        );
        let opening = [step!(BEGIN), step!(SETTINGS, TRANSACTION_MARK), read];
        *self.phase.lock() = Phase::Open;
        let mut results = self.connection().run(&Vec::from_iter(opening.iter().chain(steps))).await?;
        let rest = results.split_off(opening.len());

        let row = self.collect(&opening, results)?.pop().and_then(|mut rows| rows.pop());
        let row = row.ok_or_else(|| unavailable("the table tollhook_store is empty"))?;
        check_format(row.try_get(0)?)?;
        let mark = row.try_get::<_, Option<&[u8]>>(3)?.map(String::from_utf8_lossy);
        if mark.is_some_and(|mark| is_closed_by(&mark, self.database.purpose)) {
            return Err(StoreError::HalfRestored.into());
        }
        let revision: i64 = row.try_get(1)?;
        if revision != self.revision {
            let catalog = row.try_get::<_, Option<&[u8]>>(2)?.map(decode).transpose()?;
            self.database.set_catalog(revision, catalog.unwrap_or_default());
            return Err(TxError::Conflict);
        }
        self.collect(steps, rest)
    }

    /// Gives the rows of each step or the first error, and notes the lanes to wake.
    fn collect(
        &self,
        steps: &[Step<'_>],
        results: Vec<Result<Vec<Row>, tokio_postgres::Error>>,
    ) -> TxResult<Vec<Vec<Row>>> {
        let results: Vec<_> = results.into_iter().collect::<Result<_, _>>()?;
        let mut woken = self.woken.lock();
        for row in steps.iter().zip(&results).filter(|(step, _)| step.wakes).flat_map(|(_, rows)| rows) {
            let lane = row.try_get::<_, Option<&str>>(0)?.filter(|&lane| !woken.iter().any(|known| known == lane));
            woken.extend(lane.map(String::from));
        }
        Ok(results)
    }

    pub async fn commit(self) -> TxResult<()> {
        self.commit_after(&[]).await.map(drop)
    }

    /// Runs the steps and commits, in one round trip. If a step fails, the server takes the commit for a rollback.
    pub async fn commit_after(self, steps: &[Step<'_>]) -> TxResult<Vec<Vec<Row>>> {
        if !self.is_open() {
            self.open_with(&[]).await?;
        }
        let commit = step!("COMMIT");
        *self.phase.lock() = Phase::Committing;
        let mut results = self.connection().run(&Vec::from_iter(steps.iter().chain([&commit]))).await?;
        let ended = results.pop().transpose();
        if ended.is_ok() {
            *self.phase.lock() = Phase::Idle;
        }
        let results = self.collect(steps, results)?;
        ended?;
        for lane in self.woken.lock().iter().filter_map(|lane| lanes_of(lane, &self.catalog)).flatten() {
            self.database.wakers.notify(&lane);
        }
        Ok(results)
    }
}

impl Drop for Transaction {
    fn drop(&mut self) {
        match (self.connection.take(), *self.phase.get_mut()) {
            (Some(connection), Phase::Open) => connection.roll_back(),
            (Some(connection), Phase::Committing) => connection.discard(),
            _ => {}
        }
    }
}
