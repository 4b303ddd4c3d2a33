//! When events are sent, and in which order.

use std::time::{Duration, Instant};

use serde_json::json;

use super::*;

fn subscription(id: &str, created: i64) -> Request {
    let created = jiff::Timestamp::from_second(created).unwrap().to_string();
    signed_ppay(json!({"id": id, "createdAt": created, "data": {"reference": "sub_9"}}).to_string(), PPAY_SECRET, now())
}

#[test]
fn a_delay_outlasts_a_restart() {
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route("delivery: {delay: 2s}"));
    let sent = Instant::now();
    hook.accept(&ppay("evt_1"));
    hook.restart();
    shop.wait_for(1);
    assert!(sent.elapsed() >= Duration::from_secs(2));
}

#[test]
fn a_short_hold_puts_events_in_the_providers_order() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route("delivery: {delay: 2s}"));
    hook.accept(&subscription("updated", now()));
    hook.accept(&subscription("created", now() - 10));
    shop.wait_for(2);
    assert_eq!(shop.ids(), ["created", "updated"]);
}

#[test]
fn only_strict_order_waits_for_a_failing_event() {
    for (order, want) in [("serial", ["first", "second", "first"]), ("strict", ["first", "first", "second"])] {
        let shop = Shop::answering(|request| match (request.id(), request.header("tollhook-attempt")) {
            (Some(id), Some("1")) if id == "first" => 409,
            _ => 200,
        });
        let settings = format!("delivery: {{order: {order}, retry: {{schedule: [1h]}}}}");
        let hook = Tollhook::start(&shop, &ppay_route(&settings));
        hook.accept(&subscription("first", now() - 10));
        hook.accept(&subscription("second", now()));
        hook.wait_for_log(r#""outcome":"failure""#);
        hook.wait_for_state("second", if order == "serial" { "delivered" } else { "pending" });
        replay(&hook, "first");
        shop.wait_for(3);
        assert_eq!(shop.ids(), want);
    }
}

#[test]
fn a_poison_event_holds_up_no_other_and_can_be_replayed() {
    let shop = Shop::answering(|request| match request.id().as_deref() {
        Some("evt_c3") => Response::new(500).with_body("no such order"),
        _ => Response::new(200),
    });
    let hook = Tollhook::start(&shop, &ppay_route("delivery: {concurrency: 1, retry: {schedule: [50ms, 1h]}}"));
    hook.accept(&ppay("evt_c3"));
    accept_all(&hook, &events(200));
    shop.wait_for(202);
    wait_until("the failure to be recorded", || delivery(&hook, "evt_c3", "pending")["attempts_made"] == 2);

    hook.reload(&ppay_route("delivery: {retry: {schedule: [50ms]}}"));
    replay(&hook, "evt_c3");
    let dead = delivery(&hook, "evt_c3", "dead");
    assert_eq!(dead["cause"], "exhausted");
    assert_eq!(of_attempts(&dead, "excerpt"), ["no such order"; 4]);
    assert_eq!(hook.metric("tollhook_dead_total", &[r#"cause="exhausted""#]), 1.0);

    shop.answer(|_| 200);
    replay(&hook, "evt_c3");
    hook.wait_for_state("evt_c3", "delivered");
    assert_eq!(shop.count(), 205);
}

#[test]
fn a_route_that_hangs_holds_up_no_other_and_drains_at_its_concurrency() {
    let (slow, quick) = (Held::start(), Shop::start());
    let other = stripe_route(&format!("delivery: {{url: '{}'}}", quick.url()));
    let hook = Tollhook::start(&slow.shop, &(ppay_route("delivery: {concurrency: 3}") + &other["routes:\n".len()..]));
    accept_all(&hook, &events(1000));
    hook.accept(&stripe("evt_other"));
    assert_eq!(quick.wait_for(1)[0].target, STRIPE_PATH);
    assert_eq!(slow.shop.wait_for(3).len(), 3);

    slow.gate.open();
    slow.shop.wait_for(1000);
    let mut ids = slow.shop.ids();
    ids.sort();
    ids.dedup();
    assert_eq!((ids.len(), slow.peak()), (1000, 3));
}

#[test]
fn an_old_event_is_sent_only_when_a_person_asks() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route("max_age: 1h"));
    hook.accept(&subscription("evt_old", now() - 7200));
    assert_eq!(delivery(&hook, "evt_old", "dead")["cause"], "too_old");
    assert_eq!(shop.count(), 0);
    replay(&hook, "evt_old");
    hook.wait_for_state("evt_old", "delivered");
}

#[test]
fn a_rate_spreads_attempts_out() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route("delivery: {concurrency: 8, rate: 10/s}"));
    let sent = Instant::now();
    accept_all(&hook, &events(8));
    shop.wait_for(8);
    assert!(sent.elapsed() >= Duration::from_millis(700));
}
