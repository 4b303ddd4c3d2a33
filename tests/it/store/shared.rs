//! What replicas on one database go through.

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;

use tokio::time::sleep;
use tollhook::event::*;
use tollhook::store::*;

use super::test_store::*;
use crate::support::{PATIENCE, Postgres, Process, wait_until};

async fn eventually<T>(what: &str, mut probe: impl AsyncFnMut() -> Option<T>) -> T {
    let asking = async {
        loop {
            match probe().await {
                Some(value) => return value,
                None => sleep(Duration::from_millis(50)).await,
            }
        }
    };
    tokio::time::timeout(PATIENCE, asking).await.expect(what)
}

const LAPSE: &str = "UPDATE tollhook_queue SET lapses = now() WHERE lapses IS NOT NULL";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_lease_is_renewed_for_as_long_as_its_replica_lives() {
    let postgres = Postgres::start();
    let holder = TestStore::postgres(&postgres.url("shop")).ready().await;
    let other = holder.peer().await;
    holder.add(event("a")).await;
    let lease = holder.take(0).await.remove(0);
    let lapses = || postgres.sql("shop", "SELECT lapses FROM tollhook_queue");
    let first = lapses();
    wait_until("a renewal", || lapses() > first);

    // The replica's own clock has no say in it.
    let claimed = other.claim(claim(Order::Serial, 9, 1_000_000)).await.unwrap();
    assert!(claimed.leases.is_empty() && claimed.next_due.is_some_and(|due| due <= at(1_000_010)), "{claimed:?}");
    postgres.sql("shop", LAPSE);
    assert!(holder.take(0).await.is_empty(), "a replica does not take over from itself");

    let taken = eventually("a takeover", async || {
        postgres.sql("shop", LAPSE);
        other.take(0).await.pop()
    });
    assert!(taken.await.abandoned);
    eventually("the holder to find out", async || (!holder.holds(&lease.id).await.unwrap()).then_some(())).await;
    assert_eq!(holder.settle(settlement(&lease, Next::Delivered, 1)).await.unwrap(), Settled::Stale);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_replica_that_was_cut_off_learns_of_what_it_missed() {
    let postgres = Postgres::start();
    let store = TestStore::postgres(&postgres.url("shop")).ready().await;
    let peer = TestStore::postgres(&postgres.url("shop").replace("//shop:", "//admin:")).ready().await;
    store.notifies(ROUTE, peer.add(event("a"))).await;
    postgres.sql("shop", "ALTER ROLE shop NOLOGIN");
    postgres.sql("shop", "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = 'shop'");
    wait_until("the outage to be noticed", || store.commit_error().is_some());
    peer.add(event("b")).await;
    store.notifies(ROUTE, async { postgres.sql("shop", "ALTER ROLE shop LOGIN") }).await;
    store.notifies(ROUTE, peer.add(event("c"))).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_replica_that_stops_reading_in_a_transaction_loses_its_locks() {
    let postgres = Postgres::start();
    let store = TestStore::postgres(&postgres.url("shop")).ready().await;
    store.add(event("a")).await;

    // The shop may share the role, and its transactions are its own business.
    let mut shops = Process::spawn(postgres.psql(&postgres.url("shop")).stdin(Stdio::piped()));
    writeln!(shops.0.stdin.as_mut().unwrap(), "BEGIN; SET application_name = 'tollhook store';").unwrap();
    let idle = "SELECT count(*) FROM pg_stat_activity WHERE state = 'idle in transaction' AND query ~ '^SET app'";
    wait_until("the shop's transaction", || postgres.sql("shop", idle) == "1");

    let mut psql = postgres.psql(&postgres.url("shop"));
    // Nobody reads what it prints, so it soon stops reading what the server sends.
    let mut stuck = Process::spawn(psql.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()));
    let sql = "SELECT FROM tollhook_events FOR UPDATE; COPY (SELECT repeat('x', 999) FROM generate_series(1, 999999)) TO STDOUT;";
    let mark = format!("BEGIN; SELECT pg_advisory_xact_lock_shared({}, 0);", i32::from_be_bytes(*b"toll"));
    writeln!(stuck.0.stdin.as_mut().unwrap(), "{mark} {sql}").unwrap();
    let writing = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'ClientWrite'";
    wait_until("the transaction to stall", || postgres.sql("shop", writing) == "1");

    store.add(event("b")).await;
    assert_eq!(keys(&store.take(0).await), ["b"]);
    assert_eq!(eventually("the lock to go", async || store.take(0).await.pop()).await.metadata.keys, ["a"]);
    assert_eq!(postgres.sql("shop", idle), "1");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn a_commit_that_goes_unanswered_loses_and_repeats_nothing() {
    let mut postgres = Postgres::start();
    TestStore::postgres(&postgres.url("shop")).ready().await.close().await;
    // A commit now waits for a standby that does not exist, unless tollhook lets this setting stand.
    postgres.sql("shop", "ALTER ROLE shop SET synchronous_commit = off");
    let await_standby = |postgres: &mut Postgres, names: &str| {
        postgres.write("postgresql.auto.conf", &format!("synchronous_standby_names = '{names}'"));
        postgres.sql("shop", "SELECT pg_reload_conf()");
        wait_until("the setting", || postgres.sql("shop", "SHOW synchronous_standby_names") == names);
    };
    let store = TestStore::postgres(&postgres.url("shop")).ready().await;
    store.add(event("claimed")).await;

    await_standby(&mut postgres, "absent");
    let (admitted, claimed) =
        tokio::join!(store.admit(event("admitted").due(9).0), store.claim(claim(Order::Serial, 9, 0)));
    assert!(matches!((admitted, claimed), (Err(StoreError::Unavailable(_)), Err(StoreError::Unavailable(_)))));
    await_standby(&mut postgres, "");

    assert!(matches!(store.offer(event("admitted")).await, Admission::Duplicate(_)));
    let lease = eventually("the lease to lapse", async || store.take(0).await.pop()).await;
    assert_eq!((&*lease.metadata.keys[0], lease.abandoned), ("claimed", true));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn replicas_migrate_once_and_leave_a_newer_schema_alone() {
    let postgres = Postgres::start();
    let url = postgres.url("shop");
    let replicas = futures_util::future::join_all((0..6).map(|_| TestStore::postgres(&url).ready())).await;
    replicas[0].add(event("a")).await;

    postgres.sql("shop", "UPDATE tollhook_store SET format = 7");
    let contents = || postgres.sql("shop", "TABLE tollhook_store; TABLE tollhook_events");
    let (before, newer) = (contents(), StoreError::NewerFormat { found: 7, known: 2 });
    let late = TestStore::postgres(&url);
    assert_eq!(late.opened().await, Err(newer.clone()));
    for store in [&late, &replicas[1]] {
        assert_eq!(store.admit(event("b").0).await, Err(newer.clone()));
        assert_eq!(store.set_paused(ROUTE, true).await, Err(newer.clone()));
    }
    assert_eq!(contents(), before);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn the_certificate_is_checked_as_far_as_sslmode_asks() {
    let mut postgres = Postgres::start();
    let scratch = tempfile::tempdir().unwrap();
    let connect = async |postgres: &Postgres, host: &str, mode: &str, roots: Option<&str>| {
        let roots = roots.map_or(String::new(), |name| format!("&sslrootcert={}", scratch.path().join(name).display()));
        let url =
            format!("{}?hostaddr=127.0.0.1&sslmode={mode}{roots}", postgres.url("shop").replace("127.0.0.1", host));
        TestStore::postgres(&url).opened().await.err().map(|error| error.to_string()).unwrap_or_default()
    };
    assert!(connect(&postgres, "db.test", "require", None).await.contains("does not support TLS"));

    let [server, stranger] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["db.test".into()]).unwrap());
    std::fs::write(scratch.path().join("right"), server.cert.pem()).unwrap();
    std::fs::write(scratch.path().join("wrong"), stranger.cert.pem()).unwrap();
    postgres.write("server.crt", &server.cert.pem());
    postgres.write("server.key", &server.signing_key.serialize_pem());
    postgres.write("postgresql.auto.conf", "ssl = on");
    postgres.write("pg_hba.conf", "host all admin 127.0.0.1/32 trust\nhostssl all shop 127.0.0.1/32 scram-sha-256");
    postgres.crash();
    postgres.resume();

    let cases = [
        ("db.test", "verify-full", Some("right"), ""),
        ("db.test", "verify-full", Some("wrong"), "invalid peer certificate"),
        ("other.test", "verify-full", Some("right"), "not valid for name"),
        ("other.test", "verify-ca", Some("right"), ""),
        ("other.test", "verify-ca", Some("wrong"), "invalid peer certificate"),
        ("other.test", "require", Some("wrong"), "invalid peer certificate"),
        ("other.test", "require", None, ""),
        ("other.test", "prefer", None, ""),
        ("db.test", "disable", None, "no pg_hba.conf entry"),
    ];
    for (host, mode, roots, want) in cases {
        let error = connect(&postgres, host, mode, roots).await;
        assert!(error.contains(want) && error.is_empty() == want.is_empty(), "{host} {mode} {roots:?}: {error}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs PostgreSQL"]
async fn plans_made_while_the_tables_were_empty_still_read_few_rows() {
    const BACKLOG: usize = 5000;
    async fn do_one_of_everything(store: &TestStore, name: &str) {
        let drafts = [-2, -1].map(|created| event(&format!("{name} {created}")).about(name, created).received(-9));
        store.offer_all([drafts.clone(), drafts].concat()).await;
        for mode in [ClaimMode::OldestFirst, ClaimMode::OldestFirst, ClaimMode::Trial] {
            for lease in store.lease(Claim { mode, ..claim(Order::Serial, 2, -9) }).await {
                store.end(&lease, Next::Delivered, -9).await;
            }
        }
        for (old, new) in [(None, Some("1".into())), (Some("1".into()), None)] {
            assert!(store.swap(vec![Swap { name: name.into(), old, new }]).await.unwrap().is_swapped());
        }
        store.matching(Filter { search: Some(Search::Exact(name.into())), ..Filter::default() }).await;
        store.find(Query::new(Filter::default(), 9)).await.unwrap();
        store.overview().await.unwrap();
        let retention = Retention { keys: [(ROUTE.into(), Duration::ZERO)].into(), ..Retention::default() };
        store.expire(retention, at(0)).await.unwrap();
    }
    let mut postgres = Postgres::start();
    postgres.restart_with("autovacuum = off");
    let store = TestStore::postgres(&postgres.url("shop")).ready().await;
    do_one_of_everything(&store, "first").await;
    postgres.sql("shop", "ANALYZE");
    do_one_of_everything(&store, "second").await;

    let names = || (0..BACKLOG).map(|number| number.to_string());
    store.offer_all(names().map(|name| event(&name).about(&name, 0).received(-9))).await;
    store.offer_all(names().map(|name| event(&format!("delayed {name}")).about(&name, 1).due(500))).await;
    store.swap(names().map(|name| Swap { name, old: None, new: Some(String::new()) }).collect()).await.unwrap();
    do_one_of_everything(&store, "third").await;
    assert_eq!(store.lease(claim(Order::Serial, 9, 0)).await.len(), 9);
    store.close().await;

    // A connection's counts are published when it ends.
    let connections = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'shop'";
    wait_until("the connections to end", || postgres.sql("shop", connections) == "0");
    let reads = "SELECT indexrelname, idx_tup_read AS count FROM pg_stat_user_indexes
                 UNION ALL SELECT relname, seq_tup_read FROM pg_stat_user_tables";
    assert_eq!(postgres.sql("shop", &format!("SELECT * FROM ({reads}) AS reads WHERE count >= {BACKLOG}")), "");
}
