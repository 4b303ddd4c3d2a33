//! The log: one line per `tracing` event on standard error, as text on a terminal and else as JSON.

mod line;
mod queue;
mod throttle;

use std::io::{self, IsTerminal};
use std::time::Duration;

use tracing::Subscriber;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::{self, MakeWriter};
use tracing_subscriber::prelude::*;

pub use throttle::Throttle;

use line::LogFormat;
use queue::LineQueue;

const OWN_TARGET: &str = env!("CARGO_CRATE_NAME");

static QUEUE: LineQueue = LineQueue::new();

/// Waits a moment, when dropped, for what has been logged to be written.
#[must_use]
pub struct FlushGuard(());

impl Drop for FlushGuard {
    fn drop(&mut self) {
        QUEUE.wait_until_written(Duration::from_secs(1));
    }
}

/// Starts the process's log. Panics go to it too, so that they neither block nor break its format.
pub fn start(level: LevelFilter) -> io::Result<FlushGuard> {
    let format = if io::stderr().is_terminal() { LogFormat::Text } else { LogFormat::Json };
    subscriber(format, level, || &QUEUE).try_init().map_err(io::Error::other)?;
    std::thread::Builder::new().name("log".into()).spawn(|| QUEUE.write_to(io::stderr()))?;
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "internal error")));
    Ok(FlushGuard(()))
}

/// How many lines were lost because the log's reader fell behind.
pub fn dropped() -> u64 {
    QUEUE.dropped()
}

fn subscriber<W>(format: LogFormat, level: LevelFilter, output: W) -> impl Subscriber + Send + Sync
where
    W: for<'a> MakeWriter<'a> + Send + Sync + 'static,
{
    // Below `warn`, libraries log what must stay private: tokio-postgres a query's parameters, and the HTTP clients
    // parts of URLs, which may be secrets. The connector logs only the addresses that it tries.
    let filter = Targets::new()
        .with_default(level.min(LevelFilter::WARN))
        // It would warn of a line in `/etc/hosts` or `/etc/resolv.conf` that it does not know at every lookup.
        .with_target("hickory_resolver", level.min(LevelFilter::ERROR))
        .with_targets([(OWN_TARGET, level), ("hyper_util::client::legacy::connect::http", level)]);
    let lines = fmt::layer().fmt_fields(format).event_format(format).with_writer(output);
    tracing_subscriber::registry().with(filter).with(lines)
}
