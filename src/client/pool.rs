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
pub struct Pool(Mutex<Shelf>);

#[derive(Default)]
struct Shelf {
    /// Oldest first. Each is used only on the runtime that watches its socket.
    idle: Vec<(Id, Instant, Connection)>,
    is_swept: bool,
}

impl Pool {
    pub fn take(&self) -> Option<Connection> {
        let (runtime, mut shelf) = (Handle::current().id(), self.0.lock());
        let newest = shelf.idle.iter().rposition(|&(home, ..)| home == runtime)?;
        let (_, since, connection) = shelf.idle.remove(newest);
        drop(shelf);
        (since.elapsed() < MAX_IDLE).then_some(connection)
    }

    pub fn keep(self: &Arc<Self>, connection: Connection) {
        let (runtime, now) = (Handle::current().id(), Instant::now());
        let mut shelf = self.0.lock();
        shelf.idle.push((runtime, now, connection));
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
        shelf.idle.retain(|(_, since, _)| since.elapsed() < MAX_IDLE);
        if shelf.idle.is_empty() {
            shelf.is_swept = false;
            return;
        }
    }
}
