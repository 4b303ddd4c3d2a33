//! Drives the real executable over sockets. There is a module for each promise or feature.

mod config;
mod delivery;
mod duplicates;
mod durability;
mod handlers;
mod lifecycle;
mod log;
mod deploy;
mod monitoring;
mod providers;
mod recovery;
mod refusals;
mod reload;
mod storage;
mod replicas;
mod store;
pub mod support;
