//! The public listener: connections, their limits, and the choice between intake and the app.

mod accept;
mod activity;
mod body;
mod connection;
mod decision;
mod dispatch;
mod drain;
mod filter;
#[cfg(any(test, feature = "fuzz"))]
pub mod fuzz;
mod heads;
mod open;
mod proxy_protocol;
mod rejection;
mod reply;
mod state;
mod streams;
#[cfg(test)]
mod tests;
mod tracked;
pub mod workers;

pub use accept::{accept, connection_limit, listen};
pub use connection::Handler;
pub use decision::{RequestDecision, decide};
pub use dispatch::Dispatcher;
pub use drain::{Drain, PortFate};
pub use open::OpenConnections;
pub use rejection::RequestRejection;
pub use state::ConnectionState;
