//! Connections kept for the next request.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::connection::Connection;

/// Far below any server's keep-alive time, so that a POST, which cannot be repeated, does not meet
/// the server's close half way. An idle connection also ties up a whole worker of Apache's prefork.
const MAX_IDLE: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Pool(Mutex<Shelf>);

#[derive(Default)]
struct Shelf {
    /// Oldest first.
    idle: Vec<(Instant, Connection)>,
    is_swept: bool,
}

impl Pool {
    pub fn take(&self) -> Option<Connection> {
        let (since, connection) = self.0.lock().idle.pop()?;
        (since.elapsed() < MAX_IDLE).then_some(connection)
    }

    pub fn keep(self: &Arc<Self>, connection: Connection) {
        let now = Instant::now();
        let mut shelf = self.0.lock();
        shelf.idle.push((now, connection));
        if !std::mem::replace(&mut shelf.is_swept, true) {
            tokio::spawn(sweep(Arc::downgrade(self)));
        }
    }
}

/// Closes idle connections, and ends when there are none.
async fn sweep(pool: Weak<Pool>) {
    loop {
        tokio::time::sleep(MAX_IDLE).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut shelf = pool.0.lock();
        shelf.idle.retain(|(since, _)| since.elapsed() < MAX_IDLE);
        if shelf.idle.is_empty() {
            shelf.is_swept = false;
            return;
        }
    }
}
