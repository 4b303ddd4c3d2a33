//! One connection, to the server itself or to a pooler.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio_postgres::{Client, Error, Row, Statement};
use tokio_util::task::AbortOnDropHandle;

use super::endpoint::{APPLICATION_NAME, DatabaseEndpoint};
use super::step::{Step, column, step};

/// A connection's buffers grow to fit its largest message and never shrink, so one that has carried more is replaced.
const LARGEST_KEPT_MESSAGE: usize = 2 << 20;

pub struct Connection {
    client: Client,
    /// None behind a pooler, which may give each transaction another session, and this one to other clients.
    prepared: Option<Mutex<HashMap<&'static str, Statement>>>,
    has_grown: AtomicBool,
    /// Ending it closes the connection, even where the server hangs.
    _driver: AbortOnDropHandle<()>,
}

impl Connection {
    pub async fn open(endpoint: &DatabaseEndpoint) -> Result<Self, Error> {
        let (client, connection) = endpoint.connect().await?;
        // The statement that meets a broken connection reports it.
        let driver = AbortOnDropHandle::new(tokio::spawn(async { drop(connection.await) }));
        // `reset_val` is what the session was started with. PgBouncer starts its sessions itself, as other poolers are
        // assumed to. It applies a client's name with SET, and would pass that on to clients that have none.
        let restore_name =
            step!("SELECT set_config(name, reset_val, false) FROM pg_settings WHERE name = 'application_name'");
        let mut connection = Self { client, prepared: None, has_grown: false.into(), _driver: driver };
        let names = connection.query(&restore_name).await?;
        let is_direct = names.iter().any(|name| name.get::<_, &str>(0) == APPLICATION_NAME);
        connection.prepared = is_direct.then(Mutex::default);
        Ok(connection)
    }

    /// Whether its session on the server is its alone.
    pub fn is_direct(&self) -> bool {
        self.prepared.is_some()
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
        self.prepared.as_ref().is_some_and(|prepared| !prepared.lock().contains_key(step.sql))
    }

    /// Runs the steps in order, in one round trip once they are prepared, and gives the result of each.
    pub async fn run(&self, steps: &[&Step<'_>]) -> Result<Vec<Result<Vec<Row>, Error>>, Error> {
        for step in steps {
            if let Some(prepared) = self.prepared.as_ref().filter(|_| self.must_prepare(step)) {
                let types = column(&step.params, |param| param.typed().1);
                let statement = self.client.prepare_typed(step.sql, &types).await?;
                prepared.lock().insert(step.sql, statement);
            }
        }
        // Each query is sent when it is first polled, and `join_all` polls in order.
        let results = join_all(column(steps, |step| self.query(step))).await;
        self.note_message(results.iter().flatten().flatten().map(Row::raw_size_bytes).max().unwrap_or(0));
        Ok(results)
    }

    async fn query(&self, step: &Step<'_>) -> Result<Vec<Row>, Error> {
        let statement = self.prepared.as_ref().and_then(|prepared| prepared.lock().get(step.sql).cloned());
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
