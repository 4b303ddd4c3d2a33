//! Logs and metrics.

mod escaped;
pub mod log;
mod metrics;

pub use self::metrics::{
    Counts, LaneMeter, Meters, Metric, Registry, RejectionCause, RouteMeter, SecretMatch, UnavailableCause,
};
pub use escaped::{Escaped, is_active};
