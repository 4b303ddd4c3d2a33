//! The public listener: connections, their limits, and the choice between intake and the app.

mod accept;
mod body;
mod connection;
mod decision;
mod dispatch;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod heads;
mod rejection;
mod state;
#[cfg(test)]
mod tests;
mod tracked;
pub mod workers;

use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

pub use accept::{accept, listen};
pub use connection::{ConnectionInfo, Handler};
pub use decision::{RequestDecision, decide};
pub use rejection::RequestRejection;

use crate::config::Live;
use crate::intake::Intake;
use crate::telemetry::Meters;

/// Serves until `shutdown`, and then until the requests in flight are answered.
pub async fn serve(
    listener: TcpListener,
    workers: Vec<Handle>,
    live: Live,
    intake: Arc<Intake>,
    meters: Arc<Meters>,
    shutdown: CancellationToken,
) {
    accept(listener, accept::connection_limit(), &workers, dispatch::Dispatcher { live, intake, meters }, shutdown)
        .await;
}
