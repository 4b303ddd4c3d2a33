//! Stripe's and Omise's lists of events.

use serde_json::json;

use super::providers::{Events, Query, json_reply};
use super::{drain, reconcile, serve};
use crate::support::*;

const DAY: i64 = 86_400;

fn omise_route(more: &str) -> String {
    format!("routes:\n  - {{name: omise, path: /omise, provider: omise, secrets: [{{env: OMISE_SECRET}}], {more}}}\n")
}

fn start_stripe(more: &str) -> (Tollhook, Shop, Events) {
    let (shop, stripe) = (Shop::start(), Events::stripe());
    (
        serve(&shop, &stripe_route(&reconcile(&stripe.server, &format!("types: [charge.succeeded], {more}")))),
        shop,
        stripe,
    )
}

#[test]
fn missing_events_arrive_once_in_order_and_byte_for_byte() {
    for (name, api, route) in
        [("stripe", Events::stripe(), stripe_route as fn(&str) -> String), ("omise", Events::omise(), omise_route)]
    {
        let shop = Shop::start();
        let hook = serve(&shop, &route(&reconcile(&api.server, "types: charge.*")));
        let (start, mut bodies) = (now() - 3000, Vec::new());
        for number in 0..110 {
            bodies.push(api.add(&format!("evt_{number}"), "charge.succeeded", start + number));
            api.add(&format!("evt_other_{number}"), "customer.created", start + number);
        }
        let mut calls = 0;
        api.trouble(move |_| {
            calls += 1;
            (calls == 2).then(|| json_reply(429, json!({"error": {"code": "rate_limit"}})))
        });
        assert_eq!(hook.run(&["reconcile", name, "--since", "1h", "--dry-run", "--json"]).json()["recovered"], 110);
        assert!(hook.events(&[]).is_empty());
        assert_eq!(hook.run(&["reconcile", name, "--since", "1h", "--json"]).json()["recovered"], 110);
        assert_eq!(hook.run(&["reconcile", name, "--since", "1h", "--json"]).json()["known"], 110);
        drain(&hook);
        let sent = shop.requests();
        assert_eq!(sent.iter().map(Request::text).collect::<Vec<_>>(), bodies, "{name}");
        assert_eq!(sent[0].header("content-type"), Some("application/json"));
        assert!(sent[0].stripe_signed_at(STRIPE_SECRET).is_some() || sent[0].header("omise-signature").is_some());
    }
}

#[test]
fn a_run_stops_at_the_start_of_the_record_unless_asked_and_always_at_the_keys() {
    let (shop, stripe) = (Shop::start(), Events::stripe());
    let hook =
        serve(&shop, &stripe_route(&format!("dedupe: {{keep: 7d}}, {}", reconcile(&stripe.server, "types: [paid]"))));
    for (id, age) in [("evt_expired", 8 * DAY), ("evt_before", DAY), ("evt_since", 0)] {
        stripe.add(id, "paid", now() - age);
    }
    hook.run(&["reconcile", "stripe"]).ok();
    drain(&hook);
    assert_eq!(shop.ids(), ["evt_since"]);
    hook.run(&["reconcile", "stripe", "--since", "20d"]).ok();
    drain(&hook);
    assert_eq!(shop.ids(), ["evt_since", "evt_before"]);
    assert!(hook.run(&["reconcile", "stripe", "--since", "2399-01-01"]).failed().contains("future"));
}

#[test]
fn the_schedule_resumes_from_its_cursor_which_a_failure_does_not_move() {
    let (mut hook, shop, stripe) = start_stripe("every: 50ms, after: 0s, overlap: 1s");
    let began = now();
    let latest_from =
        || stripe.server.requests().last().map_or(0, |call| Query::of(call, "/v1/events").number("created[gte]", 0));
    wait_until("the cursor to move", || latest_from() > began);
    stripe.trouble(|_| Some(401.into()));
    hook.wait_for_log("recovery failed");
    let (stuck_at, created) = (latest_from(), now());
    let late = stripe.add("evt_1", "charge.succeeded", created);
    hook.kill();
    hook.serve();
    wait_until("the overlap to pass", || now() > created + 2);
    assert_eq!(latest_from(), stuck_at);

    stripe.trouble(|_| None);
    shop.wait_for(1);
    hook.accept(&signed_stripe(late.replace('\t', ""), STRIPE_SECRET, now()));
    drain(&hook);
    assert_eq!(shop.ids(), ["evt_1"]);
}

#[test]
fn a_list_that_cannot_be_believed_is_a_failure() {
    let (hook, _shop, stripe) = start_stripe("");
    let event = json!({"id": "evt_1", "type": "charge.succeeded", "created": now()});
    hook.accept(&signed_stripe(event.to_string(), STRIPE_SECRET, now()));
    for (reply, cause) in [
        (String::new(), "not a list"),
        (json!({"data": []}).to_string(), "not a list"),
        (json!({"data": [], "has_more": true}).to_string(), "does not give them"),
        (json!({"data": [event], "has_more": true}).to_string(), "does not give them"),
        (json!({"data": [{"id": "evt_2"}], "has_more": false}).to_string(), "no type or no time"),
        (json!({"data": [], "has_more": false}).to_string(), "same account and mode"),
    ] {
        stripe.trouble(move |_| Some(json_reply(200, &reply)));
        let said = hook.run(&["reconcile", "stripe"]).failed();
        assert!(said.contains(cause), "{cause}: {said}");
    }
}
