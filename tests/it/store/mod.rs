//! The `Store` trait's contract, which both stores must keep, and what only PostgreSQL adds to it.

mod rig;
mod shared;
mod suite;
