//! Webhook routes.

pub mod destination;
pub mod guard;
