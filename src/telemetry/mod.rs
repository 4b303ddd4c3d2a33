//! Logs and metrics.

mod escaped;
pub mod log;
mod metrics;

pub use escaped::{Escaped, is_active};
pub use metrics::{Counts, Exposition, LaneMeter, Meters, Refusal, RouteMeter, SecretMatch, Unavailable};
