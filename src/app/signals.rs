//! SIGTERM and SIGINT.

use std::io;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

#[derive(Clone, Default)]
pub struct StopSignals {
    /// Cancelled by the first signal.
    pub asked: CancellationToken,
    /// Cancelled by the second, after which no attempt or page is waited for.
    pub insisted: CancellationToken,
}

impl StopSignals {
    pub fn listen() -> io::Result<Self> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let signals = Self::default();
        let Self { asked, insisted } = signals.clone();
        tokio::spawn(async move {
            for token in [asked, insisted] {
                tokio::select! {
                    _ = terminate.recv() => {}
                    _ = interrupt.recv() => {}
                }
                token.cancel();
            }
        });
        Ok(signals)
    }
}
