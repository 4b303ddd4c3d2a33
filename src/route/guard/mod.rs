//! Decides which route, if any, the app could take a request for.

mod reach;
mod shape;

pub use reach::{Exception, Reach};
pub use shape::Shape;
