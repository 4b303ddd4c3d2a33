//! One connection, to the server itself or to a pooler.

use std::collections::HashMap;
use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio_postgres::{AsyncMessage, Client, Error, Row, Statement};
use tokio_util::task::AbortOnDropHandle;

use super::endpoint::{APPLICATION_NAME, DatabaseEndpoint, RESTORE_NAME};
use super::error::reveals_pooler;
use super::step::{Step, column};

/// A connection's buffers grow to fit its largest message and never shrink, so one that has carried more is replaced.
const LARGEST_KEPT_MESSAGE: usize = 2 << 20;
/// The server's function that waits for the standby. Unlike a warning's text, its name is not translated.
const STANDBY_WAIT: &str = "SyncRepWaitForLSN";

pub struct Connection {
    client: Client,
    prepared: Mutex<HashMap<&'static str, Statement>>,
    /// Set for all of a replica's connections once one has met a pooler, which may give each transaction another
    /// session. No prepared statement is used from then on.
    has_pooler: Arc<AtomicBool>,
    has_grown: AtomicBool,
    /// Ending it closes the connection, even where the server hangs.
    _driver: AbortOnDropHandle<()>,
}

impl Connection {
    pub async fn open(endpoint: &DatabaseEndpoint, has_pooler: Arc<AtomicBool>) -> Result<Self, Error> {
        let (client, mut connection) = endpoint.connect().await?;
        // The statement that meets a broken connection reports it.
        let driver = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await {
                // A commit whose wait is cancelled reports success after this warning. Hanging up first makes it fail.
                if matches!(&message, AsyncMessage::Notice(notice) if notice.routine() == Some(STANDBY_WAIT)) {
                    tracing::warn!("a commit's wait for the standby was cancelled, so it counts as failed");
                    return;
                }
            }
        }));
        let names = client.query_typed(RESTORE_NAME, &[]).await?;
        has_pooler.fetch_or(names.iter().all(|name| name.get::<_, &str>(0) != APPLICATION_NAME), Relaxed);
        Ok(Self { client, prepared: Mutex::default(), has_pooler, has_grown: false.into(), _driver: driver })
    }

    fn prepared(&self) -> Option<&Mutex<HashMap<&'static str, Statement>>> {
        (!self.has_pooler.load(Relaxed)).then_some(&self.prepared)
    }

    fn note_error(&self, error: &Error) {
        self.has_pooler.fetch_or(reveals_pooler(error), Relaxed);
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    pub fn has_grown(&self) -> bool {
        self.has_grown.load(Relaxed)
    }

    /// Call with the size of a body that is sent. Rows that are read are noted here.
    pub fn note_message(&self, bytes: usize) {
        self.has_grown.fetch_or(bytes > LARGEST_KEPT_MESSAGE, Relaxed);
    }

    pub fn must_prepare(&self, step: &Step<'_>) -> bool {
        self.prepared().is_some_and(|prepared| !prepared.lock().contains_key(step.sql))
    }

    /// Runs the steps in order, in one round trip once they are prepared, and gives the result of each.
    pub async fn run(&self, steps: &[&Step<'_>]) -> Result<Vec<Result<Vec<Row>, Error>>, Error> {
        for step in steps {
            if self.must_prepare(step) {
                let types = column(&step.params, |param| param.typed().1);
                let statement =
                    self.client.prepare_typed(step.sql, &types).await.inspect_err(|error| self.note_error(error))?;
                self.prepared.lock().insert(step.sql, statement);
            }
        }
        // Each query is sent when it is first polled, and `join_all` polls in order.
        let results = join_all(column(steps, |step| self.query(step))).await;
        results.iter().filter_map(|result| result.as_ref().err()).for_each(|error| self.note_error(error));
        self.note_message(results.iter().flatten().flatten().map(Row::raw_size_bytes).max().unwrap_or(0));
        Ok(results)
    }

    async fn query(&self, step: &Step<'_>) -> Result<Vec<Row>, Error> {
        let statement = self.prepared().and_then(|prepared| prepared.lock().get(step.sql).cloned());
        match statement {
            Some(statement) => self.client.query(&statement, &column(&step.params, |param| param.typed().0)).await,
            None => self.client.query_typed(step.sql, &column(&step.params, |param| param.typed())).await,
        }
    }

    /// Runs any number of statements that have no parameters.
    pub async fn execute(&self, script: &str) -> Result<(), Error> {
        self.client.batch_execute(script).await
    }
}
