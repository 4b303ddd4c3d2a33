//! What every test needs: the binary, a mock shop, a raw HTTP client and signers. All of it blocks.

mod dns;
mod http;
mod isolation;
mod mariadb;
mod pgbouncer;
mod port;
mod postgres;
mod provider;
mod shop;
mod sign;
mod tollhook;
mod visitor;

use std::time::{Duration, Instant, SystemTime};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

pub use dns::{DnsReply, NameServer};
pub use http::{Connection, Request, Response};
pub use isolation::{isolated, run};
pub use mariadb::MariaDb;
pub use pgbouncer::PgBouncer;
pub use port::Port;
pub(crate) use postgres::on_both_stores;
pub use postgres::{Postgres, hand_over, unprivileged};
pub use provider::Provider;
pub use shop::{Gate, Reply, Shop};
pub use sign::*;
pub use tollhook::{Output, Process, Tollhook};
pub use visitor::{Certificate, VISITOR, Visitor};

/// How long anything is waited for. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Asks again and again until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// Raises this process's limit on open files as far as it goes.
pub fn allow_many_files() {
    let limit = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).unwrap();
}

/// Unix seconds.
pub fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64
}
