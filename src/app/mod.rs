//! Wires the parts together, and keeps them running.

mod runtime;

pub use runtime::block_on;
