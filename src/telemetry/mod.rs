//! Logs and metrics.

mod inert;
pub mod log;
mod metrics;

pub use inert::{Inert, is_active};
pub use metrics::{Counts, Exposition, LaneMeter, Meters, Refusal, RouteMeter, SecretMatch, Unavailable};
