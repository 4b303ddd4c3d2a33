//! The store, `orders`, the clock and the alerts.

use std::os::unix::fs::FileExt;

use super::*;
use crate::orders::{ShopDb, by_query, on_both_servers};

#[test]
fn a_store_that_is_unusable_or_low_on_space_is_found() {
    let shop = Shop::start();
    let mut hook = Tollhook::new(&shop.url(), &stripe_config("store: {path: tollhook.yaml/data}"));
    doctor(&hook, &[]).has("store", "fault", "cannot be written");
    hook.configure(&stripe_config("alerts: {thresholds: {disk_free: 1000TB}}"));
    doctor(&hook, &[]).has("store", "fault", "has only");
    hook.configure(&stripe_config(""));
    hook.write("data/format", "99");
    hook.serve();
    doctor(&hook, &[]).has("store", "fault", "webhooks get 503, as the store has format 99");
}

#[test]
fn damage_that_was_set_aside_is_found() {
    let shop = Shop::down();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    ["evt_1", "evt_2"].iter().for_each(|id| hook.accept(&ppay(id)));
    hook.stop();
    for entry in fs::read_dir(hook.path("data/journal")).unwrap() {
        let path = entry.unwrap().path();
        if let Some(at) = memchr::memmem::find(&fs::read(&path).unwrap(), br#""id":"evt_1""#) {
            fs::File::options().write(true).open(path).unwrap().write_all_at(b"#", at as u64).unwrap();
        }
    }
    shop.resume();
    hook.serve();
    wait_until("the damage to be met", || hook.run(&["status"]).stdout.contains("Damage:"));
    let report = doctor(&hook, &[]);
    assert!(report.of("store").any(|it| it["level"] == "fault" && it["fix"].to_string().contains("tollhook repair")));
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_store_in_memory_is_found() {
    isolated(|| {
        let shop = Shop::start();
        let hook = Tollhook::new(&shop.url(), &ppay_route(""));
        let data = hook.path("data");
        fs::create_dir(&data).unwrap();
        run(&format!("mount -t tmpfs none {}", data.display()));
        doctor(&hook, &[]).has("store", "warning", "is in memory");
        run(&format!("umount {}", data.display()));
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgres_is_checked_and_gets_no_table() {
    let mut postgres = Postgres::start();
    let shop = Shop::start();
    let hook = Tollhook::on(Some(&postgres), &shop.url(), &ppay_route(""));
    let set = |name: &str, value: &str| {
        postgres.sql("postgres", &format!("ALTER SYSTEM SET {name} = {value}"));
        postgres.sql("postgres", "SELECT pg_reload_conf()");
        wait_until("the setting", || postgres.sql("postgres", &format!("SHOW {name}")) == value);
    };
    set("fsync", "on");
    doctor(&hook, &[]).passes("store").has("clock", "ok", "PostgreSQL");
    assert_eq!(postgres.sql("shop", "SELECT count(*) FROM pg_tables WHERE tablename LIKE 'tollhook%'"), "0");
    set("fsync", "off");
    doctor(&hook, &[]).has("store", "fault", "fsync off");
    set("default_transaction_read_only", "on");
    doctor(&hook, &[]).has("store", "fault", "writes");
    postgres.crash();
    let report = doctor(&hook, &[]);
    assert!(!report.has("store", "fault", "cannot be used").0.to_string().contains(Postgres::PASSWORD));
}

#[test]
fn orders_that_are_missing_failing_or_not_about_one_order_are_found() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    doctor(&hook, &[]).has("orders", "warning", "never asked");

    let paid = || Response::new(200).with_body(r#"{"status": "paid"}"#);
    hook.reload(&format!("{ORDERS}\n{}", ppay_route("pays: {body.data.status: completed}")));
    shop.answer(|_| 403);
    doctor(&hook, &[]).has("orders", "fault", "403");
    shop.answer(move |_| paid());
    doctor(&hook, &[]).has("orders", "fault", "made-up order");

    shop.answer(move |it| if it.target.starts_with("/orders/2") { Response::new(404) } else { paid() });
    hook.accept(&ppay("evt_1"));
    wait_until("the order to be paid", || hook.events(&[])[0]["order"] == "paid");
    doctor(&hook, &[]).has("orders", "ok", "order order_evt_1 is paid");
    shop.answer(|_| 404);
    doctor(&hook, &[]).has("orders", "warning", "no such order");
}

on_both_servers!(a_query_that_fails_or_is_not_about_one_order_is_found);

fn a_query_that_fails_or_is_not_about_one_order_is_found(mut db: ShopDb) {
    db.sql("CREATE TABLE orders (id int, status text); INSERT INTO orders VALUES (1, 'paid')");
    let sound = "SELECT status FROM orders WHERE id = ?";
    for (query, level, words) in [
        (sound, "ok", "can be asked"),
        ("SELECT status FROM missing WHERE id = ?", "fault", "cannot be asked"),
        ("SELECT status FROM orders WHERE id < ?", "fault", "made-up order"),
        ("SELECT COALESCE(MAX(status), 'pending') FROM orders WHERE id = ?", "warning", "is pending"),
    ] {
        doctor(&db.hook(&by_query(query)), &[]).has("orders", level, words);
    }
    db.crash();
    let report = doctor(&db.hook(&by_query(sound)), &[]);
    let shown = report.has("orders", "fault", "cannot be asked").0.to_string();
    assert!(!shown.contains(MariaDb::PASSWORD) && !shown.contains(Postgres::PASSWORD), "{shown}");
}

#[test]
fn a_clock_that_is_off_is_found() {
    let shop = Shop::start();
    let hook = Tollhook::new(&shop.url(), &ppay_route(""));
    doctor(&hook, &[]).has("clock", "skipped", "");
    for (offset, level, words) in [(0, "ok", "agrees"), (120, "warning", "behind"), (-600, "fault", "ahead of")] {
        shop.answer(move |_| dated(200, offset));
        doctor(&hook, &[]).has("clock", level, words);
    }
    shop.answer(|_| dated(200, 0));
    let front = Shop::answering(|_| dated(200, 600));
    doctor(&hook, &["--url", &front.url()]).has("clock", "fault", &front.url());
}

#[test]
#[ignore = "needs faketime"]
fn the_clock_that_counts_is_that_of_the_running_tollhook() {
    let shop = Shop::answering(|_| dated(200, 0));
    let mut hook = Tollhook::new(&shop.url(), &ppay_route(""));
    hook.serve_with_clock("+1h");
    doctor(&hook, &[]).has("clock", "fault", "ahead of");
}

#[test]
fn alerts_that_would_reach_nobody_are_found() {
    let shop = Shop::start();
    let mut hook = Tollhook::new(&shop.url(), &stripe_config("alerts: {disable: [dead_letters]}"));
    let report = doctor(&hook, &[]);
    report.has("alerts", "fault", "nobody is told when").has("alerts", "warning", "itself stops");
    report.has("alerts", "warning", "`dead_letters` is off");

    hook.configure(&stripe_config(ALERTS));
    doctor(&hook, &[]).has("alerts", "skipped", "error in the config");
    let gone = Shop::down();
    let report = doctor(hook.env("CHANNEL", &gone.url()).env("HEARTBEAT", &gone.url()), &[]);
    report.has("alerts", "fault", "CHANNEL) cannot be reached").has("alerts", "fault", "heartbeat cannot be reached");
}
