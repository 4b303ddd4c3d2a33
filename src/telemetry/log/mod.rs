//! The log: one line per `tracing` event on standard error, as text on a terminal and else as JSON.

mod line;
mod queue;
mod throttle;

use std::cell::Cell;
use std::io::{self, IsTerminal};
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use tracing::{Event, Metadata, Subscriber, span};

pub use throttle::Throttle;

use crate::event::Time;
use line::{Format, Writer};
use queue::Queue;

static QUEUE: Queue = Queue::new();

/// Waits a moment, when dropped, for what has been logged to be written.
#[must_use]
pub struct Flush(());

impl Drop for Flush {
    fn drop(&mut self) {
        QUEUE.flush(Duration::from_secs(1));
    }
}

/// Starts the process's log. Panics go to it too, so that they neither block nor break its format.
pub fn start(level: LevelFilter) -> io::Result<Flush> {
    let format = if io::stderr().is_terminal() { Format::Text } else { Format::Json };
    let output = |line: &str| QUEUE.push(line.as_bytes());
    tracing::subscriber::set_global_default(Log { format, level, output }).map_err(io::Error::other)?;
    std::thread::Builder::new().name("log".into()).spawn(|| QUEUE.write_to(io::stderr()))?;
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "internal error")));
    Ok(Flush(()))
}

/// How many lines were lost because the log's reader fell behind.
pub fn dropped() -> u64 {
    QUEUE.dropped()
}

struct Log<F> {
    format: Format,
    level: LevelFilter,
    output: F,
}

thread_local! {
    static WRITER: Cell<Writer> = const { Cell::new(Writer::new()) };
}

impl<F: Fn(&str) + 'static> Subscriber for Log<F> {
    /// Libraries' lines are left out: nobody has checked them for secrets.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && *metadata.level() <= self.level && metadata.target().starts_with("tollhook")
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(self.level)
    }

    fn event(&self, event: &Event<'_>) {
        let mut writer = WRITER.try_with(Cell::take).unwrap_or_default();
        (self.output)(writer.line(self.format, Time::now(), event));
        let _ = WRITER.try_with(|kept| kept.set(writer));
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}

    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}

    fn enter(&self, _: &span::Id) {}

    fn exit(&self, _: &span::Id) {}
}
