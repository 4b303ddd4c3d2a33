//! A replica's connections. It keeps two, and opens more while they are busy and the server has room.
//!
//! A caller never waits for a new connection in particular, only for the next free one. So a server
//! or a pooler that has no room costs speed and nothing else.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::connection::Connection;
use super::endpoint::DatabaseEndpoint;
use super::error::{SHORT_TIMEOUT, within};
use crate::store::{Result, StoreError};

/// Also the most behind a pooler, where a third might take the last session from another replica.
const KEPT: usize = 2;
const MOST: usize = 8;
/// When a connection beyond those that are kept is given back to the server.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to make do with the connections that there are, after another was refused.
const GROWTH_PAUSE: Duration = Duration::from_secs(5);
const ROLLBACK_TIMEOUT: Duration = Duration::from_secs(1);

/// Neither kind of work may take all of several connections, so neither starves the other.
#[derive(Clone, Copy)]
pub enum Work {
    /// Acknowledgements and renewals.
    Urgent,
    General,
}

pub struct Pool {
    endpoint: DatabaseEndpoint,
    runtime: Handle,
    state: Mutex<PoolState>,
}

#[derive(Default)]
struct PoolState {
    /// With when each was returned, the earliest first.
    idle: VecDeque<(Connection, Instant)>,
    /// By kind of work.
    lent: [usize; 2],
    waiters: VecDeque<Waiter>,
    has_pooler: Arc<AtomicBool>,
    is_connecting: bool,
    refused_at: Option<Instant>,
    is_closed: bool,
}

struct Waiter {
    work: Work,
    reply: oneshot::Sender<Result<PooledConnection>>,
}

impl Pool {
    pub fn new(endpoint: DatabaseEndpoint) -> Arc<Self> {
        Arc::new(Self { endpoint, runtime: Handle::current(), state: Mutex::default() })
    }

    pub async fn get(self: &Arc<Self>, work: Work) -> Result<PooledConnection> {
        let (reply, connection) = oneshot::channel();
        self.update(|state| state.waiters.push_back(Waiter { work, reply }));
        connection.await.unwrap_or(Err(StoreError::Closed))
    }

    pub fn drop_idle(&self) {
        self.state.lock().idle.clear();
    }

    pub fn close(self: &Arc<Self>) {
        self.update(|state| state.is_closed = true);
    }

    /// Makes the change, and then does whatever it has made possible.
    fn update(self: &Arc<Self>, change: impl FnOnce(&mut PoolState)) {
        let now = Instant::now();
        let mut state = self.state.lock();
        change(&mut state);
        state.prune(now);
        let handovers = Vec::from_iter(std::iter::from_fn(|| state.next_handover()));
        let connects = state.should_connect(now);
        state.is_connecting |= connects;
        // A connection whose waiter has just left comes straight back, and takes the lock.
        drop(state);
        for (Waiter { work, reply }, connection) in handovers {
            let pooled = PooledConnection { connection: Some(connection), pool: self.clone(), work, is_clean: true };
            drop(reply.send(Ok(pooled)));
        }
        if connects {
            self.runtime.spawn(self.clone().connect());
        }
    }

    async fn connect(self: Arc<Self>) {
        let has_pooler = self.state.lock().has_pooler.clone();
        let open = || async { Ok(Connection::open(&self.endpoint, has_pooler.clone()).await?) };
        let opened = within(SHORT_TIMEOUT, open).await;
        self.update(|state| {
            state.is_connecting = false;
            match opened {
                Ok(connection) => {
                    state.refused_at = None;
                    state.idle.push_back((connection, Instant::now()));
                }
                Err(error) if state.open() == 0 => {
                    state.waiters.drain(..).for_each(|waiter| drop(waiter.reply.send(Err(error.clone()))));
                }
                Err(error) => {
                    tracing::debug!(%error, connections = state.open(), "the store goes on without a further connection");
                    state.refused_at = Some(Instant::now());
                }
            }
        });
    }
}

impl PoolState {
    fn open(&self) -> usize {
        self.idle.len() + self.lent.iter().sum::<usize>()
    }

    fn prune(&mut self, now: Instant) {
        self.waiters.retain(|waiter| !self.is_closed && !waiter.reply.is_closed());
        self.idle.retain(|(connection, _)| !self.is_closed && !connection.is_closed());
        while self.open() > KEPT && self.idle.front().is_some_and(|&(_, since)| now > since + IDLE_TIMEOUT) {
            self.idle.pop_front();
        }
    }

    fn next_handover(&mut self) -> Option<(Waiter, Connection)> {
        let open = self.open();
        let share = open.saturating_sub(1).max(1);
        let next = self.waiters.iter().position(|waiter| self.lent[waiter.work as usize] < share)?;
        // Spare connections are left to time out. The last two take turns, so that no firewall forgets one.
        let (connection, _) = if open > KEPT { self.idle.pop_back() } else { self.idle.pop_front() }?;
        let waiter = self.waiters.remove(next)?;
        self.lent[waiter.work as usize] += 1;
        Some((waiter, connection))
    }

    fn should_connect(&self, now: Instant) -> bool {
        let is_wanted = !self.waiters.is_empty();
        let may_grow = self.refused_at.is_none_or(|at| now > at + GROWTH_PAUSE);
        match self.open() {
            _ if self.is_connecting || self.is_closed => false,
            0 => is_wanted,
            1..KEPT => may_grow,
            KEPT..MOST => is_wanted && may_grow && !self.has_pooler.load(Relaxed),
            _ => false,
        }
    }
}

/// Goes back to the pool when it is dropped.
pub struct PooledConnection {
    connection: Option<Connection>,
    pool: Arc<Pool>,
    work: Work,
    is_clean: bool,
}

impl PooledConnection {
    pub fn discard(mut self) {
        self.is_clean = false;
    }

    /// Keeps the connection if it can, since a full server may not give another. Closing it rolls back too.
    pub fn roll_back(mut self) {
        self.is_clean = false;
        self.pool.runtime.clone().spawn(async move {
            if let Ok(Ok(())) = tokio::time::timeout(ROLLBACK_TIMEOUT, self.execute("ROLLBACK")).await {
                self.is_clean = true;
            }
            drop(self);
        });
    }
}

impl Deref for PooledConnection {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        self.connection.as_ref().expect("only `drop` takes the connection")
    }
}

impl Drop for PooledConnection {
    fn drop(&mut self) {
        let connection = self.connection.take().filter(|_| self.is_clean);
        self.pool.update(|state| {
            state.lent[self.work as usize] -= 1;
            // A server that has refused a connection might refuse the replacement too.
            let connection = connection.filter(|connection| !connection.has_grown() || state.refused_at.is_some());
            state.idle.extend(connection.map(|connection| (connection, Instant::now())));
        });
    }
}
