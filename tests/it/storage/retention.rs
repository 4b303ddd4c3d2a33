use std::fs;
use std::time::Duration;

use super::{on_disk, size};
use crate::support::{
    Connection, PPAY_SECRET, Request, Response, Shop, Tollhook, now, ppay, ppay_route, signed_ppay, wait_until,
};

/// PPay's format, for a provider that never resends.
const BRIEF: &str = r#"
store: {keep_bodies: 1s}
routes:
  - name: brief
    path: /webhooks/ppay
    provider: custom
    secrets: [{env: PPAY_SECRET}]
    signature: {header: X-PPay-Signature, message: "{timestamp}.{body}", timestamp: header.X-PPay-Timestamp}
    dedupe: {key: [body.id], keep: 2s}
    max_age: 1h
    delivery: {concurrency: 8, retry: {schedule: [1h]}}
"#;

fn event(id: &str, note: &str) -> Request {
    signed_ppay(format!(r#"{{"id":"{id}","note":"{note}"}}"#), PPAY_SECRET, now())
}

#[test]
fn bodies_go_after_their_time_while_keys_and_unfinished_events_stay() {
    let shop = Shop::answering(|request| if request.id().as_deref() == Some("evt_done") { 200 } else { 500 });
    let config = format!("store: {{keep_bodies: 1s}}\n{}", ppay_route("delivery: {retry: {schedule: []}}"));
    let mut hook = Tollhook::start(&shop, &config);
    hook.accept(&event("evt_dead", "the dead one's body"));
    hook.wait_for_state("evt_dead", "dead");
    hook.accept(&event("evt_done", "the delivered one's body"));
    hook.wait_for_state("evt_done", "delivered");
    hook.run(&["pause", "ppay"]).ok();
    hook.accept(&event("evt_waiting", "the waiting one's body"));
    wait_until("the body to go", || !on_disk(&hook, "the delivered one's body"));

    hook.stop();
    fs::remove_dir_all(hook.path("data/index")).unwrap();
    hook.serve();
    hook.accept(&event("evt_done", "a resend"));
    shop.answer(|_| 200);
    hook.run(&["events", "replay", "--state", "dead", "--reason", "fixed", "--yes"]).ok();
    hook.run(&["resume", "ppay"]).ok();
    hook.wait_for_state("evt_dead", "delivered");
    hook.wait_for_state("evt_waiting", "delivered");
    let mut bodies: Vec<_> = shop.requests()[2..].iter().map(|request| request.json()["note"].to_string()).collect();
    bodies.sort();
    assert_eq!(bodies, [r#""the dead one's body""#, r#""the waiting one's body""#]);
}

#[test]
fn under_churn_the_disk_levels_off_and_a_waiting_event_survives() {
    let shop = Shop::answering(|request| if request.id().as_deref() == Some("evt_waiting") { 500 } else { 200 });
    let hook = Tollhook::start(&shop, BRIEF);
    hook.accept(&event("evt_waiting", "still here"));
    let padding = "x".repeat(4000);
    let mut sizes = Vec::new();
    for round in 0..4 {
        let mut connection = Connection::open(hook.address()).unwrap();
        for number in 0..300 {
            assert_eq!(connection.send(&event(&format!("evt_{round}_{number}"), &padding)).unwrap().status, 200);
        }
        wait_until("the round to expire", || hook.events(&[]).len() == 1 && size(&hook.path("data/journal")) < 100_000);
        sizes.push(size(&hook.path("data")));
    }
    assert!(sizes[3] < sizes[0] + (2 << 20), "{sizes:?}");
    assert_eq!(shop.count(), 1 + 4 * 300);
    hook.run(&["events", "replay", "evt_waiting", "--reason", "now", "--yes"]).ok();
    assert_eq!(shop.wait_for(2 + 4 * 300).last().unwrap().json()["note"], "still here");
}

#[test]
fn erase_takes_body_headers_and_replies_off_the_disk_and_keeps_the_key() {
    let shop =
        Shop::answering(|request| Response::new(500).with_body(format!("no order for {}", request.json()["note"])));
    let mut hook = Tollhook::start(&shop, &ppay_route("delivery: {retry: {schedule: []}}"));
    hook.accept(&event("evt_1", "Somchai").with("X-Customer", "0812345678"));
    hook.accept(&event("evt_2", "Malee"));
    hook.wait_for_state("evt_1", "dead");
    hook.wait_for_state("evt_2", "dead");
    hook.restart();
    hook.run(&["events", "discard", "evt_1", "--reason", "asked", "--yes"]).ok();
    assert!(on_disk(&hook, r#"no order for "Somchai""#) && on_disk(&hook, "0812345678"));

    hook.run(&["events", "erase", "evt_1", "--reason", "asked", "--yes"]).ok();
    assert!(!on_disk(&hook, "Somchai") && !on_disk(&hook, "0812345678"));
    assert!(on_disk(&hook, r#"no order for "Malee""#));
    hook.kill();
    hook.serve();
    hook.accept(&event("evt_1", "Somchai"));
    assert_eq!((hook.events(&[]).len(), shop.count()), (2, 2));
    assert!(!on_disk(&hook, "Somchai"));
}

#[test]
fn a_small_store_is_small_and_comes_to_rest() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    (0..10).for_each(|number| hook.accept(&ppay(&format!("evt_{number}"))));
    wait_until("every delivery", || hook.events(&["--state", "delivered"]).len() == 10);
    assert!(size(&hook.path("data")) < 10 << 20);

    // Counts wake-ups, which load on the machine does not raise as it would a time.
    let wake_ups = || -> u64 {
        let threads = fs::read_dir(format!("/proc/{}/task", hook.pid())).unwrap().flatten();
        let status: String =
            threads.filter_map(|thread| fs::read_to_string(thread.path().join("status")).ok()).collect();
        status
            .lines()
            .filter_map(|line| line.strip_prefix("voluntary_ctxt_switches:")?.trim().parse::<u64>().ok())
            .sum()
    };
    wait_until("a quiet second", || {
        let before = wake_ups();
        std::thread::sleep(Duration::from_secs(1));
        wake_ups().abs_diff(before) < 30
    });
}
