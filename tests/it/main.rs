//! Drives the real executable over sockets. There is a module for each promise or feature.

mod config;
mod delivery;
mod monitoring;
mod recovery;
mod storage;
mod store;
pub mod support;
