//! The contract of the store's traits, which both stores must keep, and what only PostgreSQL adds to it.

mod hosted;
mod order;
mod shared;
mod suite;
mod test_store;
mod values;
