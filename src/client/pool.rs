//! Connections kept for the next request.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::{Handle, Id};
use tokio::time::Instant;

use super::connection::Connection;

/// Far below any server's keep-alive time, so that a POST, which cannot be repeated, does not meet
/// the server's close half way. An idle connection also ties up a whole worker of Apache's prefork.
pub const MAX_IDLE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Pool(Mutex<PoolState>);

#[derive(Default)]
struct PoolState {
    /// Oldest first.
    idle: Vec<IdleConnection>,
    has_sweeper: bool,
}

struct IdleConnection {
    connection: Connection,
    /// The runtime that watches its socket, and so the only one that may use it.
    runtime: Id,
    since: Instant,
}

impl Pool {
    pub fn take(&self) -> Option<Connection> {
        let runtime = Handle::current().id();
        let mut state = self.0.lock();
        let newest = state.idle.iter().rposition(|idle| idle.runtime == runtime)?;
        let idle = state.idle.remove(newest);
        drop(state);
        (idle.since.elapsed() < MAX_IDLE).then_some(idle.connection)
    }

    pub fn keep(self: &Arc<Self>, connection: Connection) {
        let idle = IdleConnection { connection, runtime: Handle::current().id(), since: Instant::now() };
        let mut state = self.0.lock();
        state.idle.push(idle);
        if !std::mem::replace(&mut state.has_sweeper, true) {
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
    }
}

/// Closes idle connections, and ends when there are none.
async fn sweep(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(MAX_IDLE).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut state = pool.0.lock();
        state.idle.retain(|idle| idle.since.elapsed() < MAX_IDLE);
        if state.idle.is_empty() {
            state.has_sweeper = false;
            return;
        }
    }
}
