//! Logs and metrics.

mod inert;
pub mod log;
mod metrics;

pub use inert::Inert;
pub use metrics::{Counts, Exposition, LaneMeter, Meters, Refusal, RouteMeter, SecretMatch, Unavailable};
