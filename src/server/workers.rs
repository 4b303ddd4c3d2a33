//! The threads that serve the public listener's connections.
//!
//! A connection stays on one thread, with the connections to the app that it uses. Tasks that move
//! between cores, as those of one shared runtime do, cost each request a fifth more CPU.

use std::future::pending;
use std::num::NonZero;
use std::{io, thread};

use tokio::runtime::{Builder, Handle};

/// More would only cost memory: a thread passes tens of thousands of requests a second.
const MAX_WORKERS: usize = 8;

/// One runtime for each core that the process may use. They last as long as the process.
pub fn start() -> io::Result<Vec<Handle>> {
    let count = thread::available_parallelism().map_or(1, NonZero::get).min(MAX_WORKERS);
    (0..count).map(|_| start_one("server")).collect()
}

/// A runtime on one thread of this name.
pub fn start_one(name: &str) -> io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let handle = runtime.handle().clone();
    thread::Builder::new().name(name.into()).spawn(move || runtime.block_on(pending::<()>()))?;
    Ok(handle)
}
