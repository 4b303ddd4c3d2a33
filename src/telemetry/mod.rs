//! Logs and metrics.

mod metrics;

pub use metrics::{Counts, Exposition, LaneMeter, Meters, Refusal, RouteMeter, SecretMatch, Unavailable};
