//! The connections to the shop's databases.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::mysql::MySqlSession;
use super::postgres::PostgresSession;
use super::{Driver, Login, Rows, ShopDatabase, SqlError, SqlRequest};
use crate::setting::Period;

/// For each database. Shared hosting gives a shop few, and its pages need them.
const MAX_CONNECTIONS: usize = 2;
/// A firewall may forget a connection that is idle for longer, and a query on it would then hang.
const MAX_IDLE: Duration = Duration::from_mins(1);
/// The server is given the timeout too, and this much time to report it. Hanging up would leave the query running.
const SERVER_GRACE: Duration = Duration::from_millis(500);

/// A pool for each database, made on first use. It outlives a config, so that a reload adds no connection.
#[derive(Default)]
pub struct SqlPools(Mutex<HashMap<String, Arc<SqlPool>>>);

struct SqlPool {
    permits: Semaphore,
    idle: Mutex<Vec<IdleSession>>,
}

struct IdleSession {
    session: SqlSession,
    login: Login,
    since: Instant,
}

enum SqlSession {
    MySql(MySqlSession),
    Postgres(PostgresSession),
}

impl SqlPools {
    /// Waits up to the request's timeout for a free connection, and as long again for the answer. It is safe to
    /// cancel: the connection is then closed.
    pub async fn read(&self, database: &ShopDatabase, request: SqlRequest<'_>) -> Result<Rows, SqlError> {
        let pool = self.0.lock().entry(database.place.clone()).or_insert_with(SqlPool::new).clone();
        let late = |_| SqlError::Timeout(Period(request.timeout));
        let _permit = timeout(request.timeout, pool.permits.acquire()).await.map_err(late)?;
        timeout(request.timeout + SERVER_GRACE, pool.read(database, request)).await.map_err(late)?
    }
}

impl SqlPool {
    fn new() -> Arc<Self> {
        Arc::new(Self { permits: Semaphore::new(MAX_CONNECTIONS), idle: Mutex::default() })
    }

    async fn read(&self, database: &ShopDatabase, request: SqlRequest<'_>) -> Result<Rows, SqlError> {
        if let Some(session) = self.take_idle(database.login) {
            match self.read_on(session, database.login, request).await {
                // The server has restarted, or has closed the connection while it was idle.
                Err(SqlError::Broken(_)) => {}
                result => return result,
            }
        }
        let session = match &database.driver {
            Driver::MySql(options) => SqlSession::MySql(MySqlSession::connect(options).await?),
            Driver::Postgres(options) => SqlSession::Postgres(PostgresSession::connect(options).await?),
        };
        self.read_on(session, database.login, request).await
    }

    async fn read_on(&self, mut session: SqlSession, login: Login, request: SqlRequest<'_>) -> Result<Rows, SqlError> {
        let result = match &mut session {
            SqlSession::MySql(session) => session.read(request).await,
            SqlSession::Postgres(session) => session.read(request).await,
        };
        if !matches!(result, Err(SqlError::Broken(_))) {
            self.idle.lock().push(IdleSession { session, login, since: Instant::now() });
        }
        result
    }

    /// If only another login has one, that is closed to make room.
    fn take_idle(&self, login: Login) -> Option<SqlSession> {
        let mut idle = self.idle.lock();
        idle.retain(|it| it.since.elapsed() < MAX_IDLE);
        idle.sort_by_key(|it| it.login == login);
        idle.pop().filter(|it| it.login == login).map(|it| it.session)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use tokio::io::AsyncReadExt;
    use tokio::net::TcpListener;

    use super::*;
    use crate::sql::SqlQuery;

    #[tokio::test]
    async fn a_server_that_hangs_gets_two_connections_at_a_time_and_none_is_left_open() {
        for scheme in ["mysql", "postgres"] {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("{scheme}://shop@{}/shop", listener.local_addr().unwrap());
            let database = ShopDatabase::new(&url.as_str().into()).unwrap();
            let query = SqlQuery::without_parameters("SELECT 1", database.dialect()).unwrap();
            let request = SqlRequest { query: &query, id: None, max_rows: 1, timeout: Duration::from_millis(200) };
            let pools = SqlPools::default();
            let results = join_all((0..20).map(|_| pools.read(&database, request))).await;
            assert!(results.iter().all(|result| matches!(result, Err(SqlError::Timeout(_)))), "{results:?}");

            let mut connections = 0;
            while let Ok(Ok((mut stream, _))) = timeout(Duration::from_millis(50), listener.accept()).await {
                timeout(Duration::from_mins(1), stream.read_to_end(&mut Vec::new())).await.unwrap().unwrap();
                connections += 1;
            }
            assert_eq!(connections, MAX_CONNECTIONS, "{scheme}");
        }
    }
}
