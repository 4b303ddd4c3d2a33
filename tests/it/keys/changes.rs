//! A route's key changes, by its owner or by an upgrade.

use serde_json::json;

use super::Verdict::{Duplicate, New};
use super::{CUSTOM, adyen, config, expect, preset, serve, shopify, signed, xendit};
use crate::support::*;

on_both_stores! {
    a_resend_is_absorbed_under_a_new_key_and_the_old_key_absorbs_nothing,
    events_from_before_deduplication_get_keys,
    a_part_of_a_key_is_not_taken_for_a_site,
    a_kill_while_events_are_keyed_again_loses_none,
    a_change_that_is_taken_back_half_way_leaves_none_of_its_keys,
    the_events_of_the_first_release_are_keyed_again,
}

fn keyed_by(dedupe: &str) -> String {
    config(&[("hook", &format!("{CUSTOM}, dedupe: {dedupe}"))])
}

fn payment(id: u32, order: u32) -> Request {
    signed("/hook", json!({"id": id, "order": order}).to_string())
}

fn a_resend_is_absorbed_under_a_new_key_and_the_old_key_absorbs_nothing(postgres: Option<&Postgres>) {
    let shop = Shop::start();
    let mut hook = serve(postgres, &shop, &keyed_by("{key: body.order}"));
    expect(&hook, [(payment(1, 41), New), (payment(2, 42), New)]);
    hook.wait_for_state("42", "delivered");
    hook.run(&["events", "erase", "42", "--reason", "asked", "--yes"]).ok();
    shop.stop();
    expect(&hook, [(payment(3, 43), New)]);

    hook.reload(&keyed_by("{key: body.id}"));
    let resends = || [(payment(1, 41), Duplicate), (payment(3, 43), Duplicate)];
    expect(&hook, resends());
    expect(&hook, [41, 42, 43].map(|id| (payment(id, 50), New)));

    hook.stop();
    hook.configure(&keyed_by("{key: [body.order, body.id]}"));
    hook.serve();
    expect(&hook, resends());
    shop.resume();
    hook.wait_for_state("43|3", "delivered");
}

fn events_from_before_deduplication_get_keys(postgres: Option<&Postgres>) {
    let shop = Shop::start();
    let hook = serve(postgres, &shop, &keyed_by("off"));
    expect(&hook, [(payment(1, 41), New), (payment(1, 41), New)]);
    hook.reload(&keyed_by("{key: body.id}"));
    expect(&hook, [(payment(1, 41), Duplicate), (payment(2, 41), New)]);
}

fn a_part_of_a_key_is_not_taken_for_a_site(postgres: Option<&Postgres>) {
    let shop = Shop::start();
    let hook = serve(postgres, &shop, &keyed_by("{key: [body.order, body.status]}"));
    let ready = || signed("/hook", json!({"id": 1, "order": 41, "status": "for pickup"}).to_string());
    expect(&hook, [(ready(), New)]);
    hook.reload(&keyed_by("{key: body.id}"));
    expect(&hook, [(ready(), Duplicate)]);
}

fn a_kill_while_events_are_keyed_again_loses_none(postgres: Option<&Postgres>) {
    kill_while_keying_by_id(postgres, "{key: body.id}", |id| id);
}

fn a_change_that_is_taken_back_half_way_leaves_none_of_its_keys(postgres: Option<&Postgres>) {
    kill_while_keying_by_id(postgres, "{key: body.order}", |id| id + 5000);
}

/// Starts again with `dedupe`, under which each event must come to have its `key`.
fn kill_while_keying_by_id(postgres: Option<&Postgres>, dedupe: &str, key: fn(u32) -> u32) {
    const EVENTS: u32 = 900;
    let shop = Shop::down();
    let mut hook = serve(postgres, &shop, &keyed_by("{key: body.order}"));
    let large =
        |id: u32| signed("/hook", json!({"id": id, "order": id + 5000, "note": "x".repeat(20_000)}).to_string());
    let mut connection = Connection::open(hook.address()).unwrap();
    (0..EVENTS).for_each(|id| assert_eq!(connection.send(&large(id)).unwrap().status, 200));

    hook.reload(&keyed_by("{key: body.id}"));
    let newest_key = || hook.admin(Request::get("/api/v1/events?limit=1")).json()["events"][0]["key"].clone();
    let last = (EVENTS - 1).to_string();
    wait_until("the first new keys", || newest_key() == *last);
    hook.kill();
    hook.configure(&keyed_by(dedupe));
    hook.serve();
    let keys = || Vec::from_iter(hook.events(&["--limit", "1000"]).iter().rev().map(|event| event["key"].clone()));
    let wanted = Vec::from_iter((0..EVENTS).map(|id| key(id).to_string()));
    wait_until("each event to have its key", || keys() == wanted);
    hook.wait_for_state(&wanted[0], "pending");
    expect(&hook, [(large(0), Duplicate), (large(EVENTS - 1), Duplicate)]);
}

/// Holds the events of [`first_release_requests`], as 0.1 keyed them. The last one is erased. Never change this file.
const BACKUP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1/keys-backup");

fn first_release_config(bank: &str) -> String {
    let presets = ["adyen", "shopify", "xendit"].map(|name| (name, preset(name)));
    let bank = format!("{bank}, dedupe: {{key: form.txn, keep: 36500d}}");
    config(&Vec::from_iter(presets.iter().map(|(name, keys)| (*name, &**keys)).chain([("bank", &*bank)])))
}

fn first_release_requests(attempt: &str) -> [Request; 5] {
    [
        adyen("REPORT_AVAILABLE", json!({"pspReference": "batch_7.csv"})),
        shopify("fulfillment_orders/hold_released", json!({"fulfillment_order": {"id": "gid://1"}}), "e1"),
        xendit(json!({"event": "payment_token.activation", "created": attempt, "data": {"payment_token_id": "pt-1"}})),
        signed("/bank", "txn=41"),
        signed("/bank", "txn=42"),
    ]
}

const UNSIGNED: &str = "provider: custom, signature: none";

fn the_events_of_the_first_release_are_keyed_again(postgres: Option<&Postgres>) {
    let shop = Shop::start();
    // This release has used the store, though for no event.
    let mut hook = serve(postgres, &shop, &first_release_config(UNSIGNED));
    wait_until("the routes' keys to be on record", || hook.run(&["backup", "-"]).ok().matches("\"keys/").count() == 4);
    hook.stop();
    hook.run(&["restore", BACKUP]).ok();
    hook.serve();
    let [adyen, shopify, xendit, kept, erased] = first_release_requests("10:15");
    expect(&hook, [adyen, shopify, xendit, kept.clone()].map(|request| (request, Duplicate)));
    hook.reload(&first_release_config(CUSTOM));
    expect(&hook, [(kept, New), (erased, New)]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn what_a_replica_with_the_old_config_stores_meanwhile_is_keyed_again_too() {
    let (shop, postgres) = (Shop::start(), Postgres::start());
    let replica = |dedupe| serve(Some(&postgres), &shop, &keyed_by(dedupe));
    let old = replica("{key: body.order}");
    old.accept(&payment(1, 41));
    let new = replica("{key: body.id}");
    new.wait_for_log("keyed the stored events again");
    old.accept(&payment(2, 42));
    new.wait_for_state("2", "delivered");
    expect(&new, [(payment(1, 41), Duplicate), (payment(2, 42), Duplicate)]);
}
