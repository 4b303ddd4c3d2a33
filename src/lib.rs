//! tollhook: a reverse proxy that makes a legacy shop's payment webhooks safe.
//!
//! The library exists for the binary and its tests; it is not a stable API.

pub mod admin;

pub mod alert;

pub mod app;

pub mod cli;

pub mod client;

pub mod config;

pub mod delivery;

pub mod event;

pub mod intake;

pub mod proxy;

pub mod reconcile;

pub mod route;

pub mod server;

pub mod setting;

pub mod signature;

pub mod store;

pub mod telemetry;
