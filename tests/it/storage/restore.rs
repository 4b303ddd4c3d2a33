//! A restore that is interrupted.

use std::fs;

use super::{bulky, on_postgres, size};
use crate::support::{Postgres, Process, Shop, Tollhook, ppay, ppay_route, wait_until};

const EVENTS: usize = 1500;

/// Leaves the backups `small` and `copy` in the new one's directory.
fn back_up_for(new: &Tollhook, shop: &Shop) {
    let old = Tollhook::start(shop, &ppay_route("delivery: {delay: 1h}"));
    old.run(&["backup", &new.path("small").display().to_string()]).ok();
    std::thread::scope(|scope| {
        for first in 0..10 {
            let old = &old;
            scope.spawn(move || (first..EVENTS).step_by(10).for_each(|id| old.accept(&bulky(id))));
        }
    });
    old.run(&["backup", &new.path("copy").display().to_string()]).ok();
}

fn kill_restore(new: &Tollhook, has_begun: impl Fn() -> bool) {
    let _restore = Process::spawn(&mut new.command(&["restore", "copy"]));
    wait_until("the restore to store something", has_begun);
}

/// The store is half restored, and `new` is serving.
fn stays_closed_until_finished(new: &mut Tollhook) {
    new.assert_only_pages_pass("evt_new");
    let status = new.run(&["status"]);
    assert!(status.code == Some(1) && status.stdout.contains("tollhook restore"), "{status:?}");
    assert!(new.run(&["backup", "half"]).failed().contains("restore"));
    assert!(new.run(&["restore", "small"]).failed().contains("another backup"));
    new.restart();
    new.assert_only_pages_pass("evt_new");

    new.run(&["restore", "copy"]).ok();
    new.accept_eventually("evt_new");
    new.accept(&bulky(EVENTS - 1));
    assert_eq!(new.run(&["status", "--json"]).json()["backlog"]["waiting"], EVENTS + 1);
}

#[test]
fn a_half_restored_store_stays_closed_and_is_finished_while_pages_pass() {
    let shop = Shop::start();
    let mut new = Tollhook::new(&shop.url(), &ppay_route(""));
    back_up_for(&new, &shop);
    kill_restore(&new, || size(&new.path("data/journal")) > 1 << 20);
    assert!(new.run(&["repair"]).failed().contains("restore"));
    fs::remove_dir_all(new.path("data/index")).unwrap();
    new.serve();
    stays_closed_until_finished(&mut new);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_half_restored_database_stays_closed_even_to_a_replica_that_was_running() {
    let shop = Shop::start();
    let postgres = Postgres::start();
    let mut new = on_postgres(&shop, &postgres);
    back_up_for(&new, &shop);
    new.serve();
    kill_restore(&new, || postgres.sql("shop", "SELECT count(*) FROM tollhook_events") != "0");
    stays_closed_until_finished(&mut new);
    new.accept(&ppay("evt_new"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_that_release_0_1_left_half_restored_is_closed_but_can_be_backed_up() {
    let shop = Shop::start();
    let postgres = Postgres::start();
    let mut new = on_postgres(&shop, &postgres);
    back_up_for(&new, &shop);
    new.serve();
    kill_restore(&new, || postgres.sql("shop", "SELECT count(*) FROM tollhook_events") != "0");
    // Its mark was the checksum alone.
    postgres.sql(
        "shop",
        "UPDATE tollhook_values SET value = substr(value, length('closed ') + 1) WHERE head = 'restoring'",
    );
    new.assert_only_pages_pass("evt_new");
    new.run(&["backup", "half"]).ok();
    new.run(&["restore", "copy"]).ok();
    new.accept_eventually("evt_new");
}
