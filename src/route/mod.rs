//! Webhook routes.

pub mod destination;
