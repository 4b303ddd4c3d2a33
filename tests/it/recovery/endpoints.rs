//! A listed event that is not what the route's endpoint would have been sent.

use serde_json::{Value, json};

use super::providers::{Events, json_reply};
use super::{drain, reconcile, serve};
use crate::support::*;

const ACCOUNT_VERSION: &str = "2019-12-03";
const ENDPOINT_VERSION: &str = "2024-06-20";

fn event(id: &str, version: &str) -> Value {
    json!({"id": id, "type": "charge.succeeded", "created": now(), "api_version": version, "livemode": true})
}

fn webhook(event: &Value) -> Request {
    signed_stripe(event.to_string(), STRIPE_SECRET, now())
}

/// The API lists this one event. `more` adds keys to `reconcile`.
fn start(route: impl Fn(&str) -> String, listed: &Value, more: &str) -> (Tollhook, Shop, Events) {
    let (shop, api) = (Shop::start(), Events::stripe());
    let list = json!({"data": [listed], "has_more": false});
    api.trouble(move |_| Some(json_reply(200, &list)));
    (serve(&shop, &route(&reconcile(&api.server, &format!("types: [charge.*], {more}")))), shop, api)
}

fn recover(hook: &Tollhook) -> Output {
    hook.run(&["reconcile", "stripe", "--since", "1h", "--json"])
}

fn versions_of(id: &str, hook: &Tollhook, shop: &Shop) -> Vec<Value> {
    drain(hook);
    let events = shop.requests().into_iter().map(|request| request.json());
    events.filter(|event| event["id"] == id).map(|event| event["api_version"].clone()).collect()
}

#[test]
fn an_event_of_another_api_version_is_held_until_its_webhook_replaces_it() {
    let (hook, shop, _api) = start(stripe_route, &event("evt_2", ACCOUNT_VERSION), "");
    hook.accept(&webhook(&event("evt_1", ENDPOINT_VERSION)));
    hook.run(&["send", "stripe"]).ok();
    assert!(hook.run(&["reconcile", "stripe", "--since", "1h"]).ok().contains(ACCOUNT_VERSION));
    hook.wait_for_state("evt_2", "dead");

    (0..2).for_each(|_| hook.accept(&webhook(&event("evt_2", ENDPOINT_VERSION))));
    assert_eq!(recover(&hook).json()["known"], 1);
    assert_eq!(versions_of("evt_2", &hook, &shop), [ENDPOINT_VERSION]);
    assert!(hook.events(&["--state", "dead"]).is_empty());
}

/// The endpoint has been moved to the account's version since its last webhook.
#[test]
fn a_held_event_gives_way_to_a_webhook_of_its_own_version_too() {
    let listed = event("evt_2", ACCOUNT_VERSION);
    let (hook, shop, _api) = start(stripe_route, &listed, "");
    hook.accept(&webhook(&event("evt_1", ENDPOINT_VERSION)));
    assert_eq!(recover(&hook).json()["held"], 1);
    (0..2).for_each(|_| hook.accept(&webhook(&listed)));
    assert_eq!(versions_of("evt_2", &hook, &shop), [ACCOUNT_VERSION]);
    assert!(hook.events(&["--state", "dead"]).is_empty());
}

/// No webhook has come under the second secret.
fn route_of_two_endpoints(more: &str) -> String {
    let secrets = "[{env: STRIPE_SECRET}, {env: OMISE_SECRET}]";
    format!("routes: [{{name: stripe, path: {STRIPE_PATH}, provider: stripe, secrets: {secrets}, {more}}}]")
}

#[test]
fn an_endpoint_that_has_not_been_heard_from_fails_no_run() {
    for (field, value, verdict) in [("livemode", json!(false), "recovered"), ("account", json!("acct_1"), "held")] {
        let (hook, _shop, _api) = start(route_of_two_endpoints, &event("evt_2", ENDPOINT_VERSION), "");
        let mut of_the_other = event("evt_1", ENDPOINT_VERSION);
        of_the_other[field] = value;
        hook.accept(&webhook(&of_the_other));
        assert_eq!(recover(&hook).json()[verdict], 1);
    }
}

#[test]
fn test_events_are_not_recovered_beside_live_webhooks() {
    let mut listed = event("evt_2", ENDPOINT_VERSION);
    listed["livemode"] = false.into();
    let (hook, _shop, _api) = start(route_of_two_endpoints, &listed, "");
    hook.accept(&webhook(&event("evt_1", ENDPOINT_VERSION)));
    assert!(hook.run(&["reconcile", "stripe", "--since", "1h"]).failed().contains("mode"));
}

#[test]
fn a_recovered_event_that_was_sent_does_not_absorb_the_webhook_of_another_version() {
    for (more, has_webhook) in [("", false), ("confirmed: true", true)] {
        let (hook, shop, _api) = start(stripe_route, &event("evt_2", ACCOUNT_VERSION), more);
        if has_webhook {
            hook.accept(&webhook(&event("evt_1", ENDPOINT_VERSION)));
        }
        assert_eq!(recover(&hook).json()["recovered"], 1);
        drain(&hook);
        (0..2).for_each(|_| hook.accept(&webhook(&event("evt_2", ENDPOINT_VERSION))));
        assert_eq!(versions_of("evt_2", &hook, &shop), [ACCOUNT_VERSION, ENDPOINT_VERSION]);
    }
}

#[test]
fn the_events_of_another_account_or_mode_are_not_recovered() {
    for (field, value, cause) in [("account", json!("acct_1"), "Stripe-Account"), ("livemode", json!(false), "mode")] {
        let (hook, _shop, _api) = start(stripe_route, &event("evt_2", ENDPOINT_VERSION), "");
        let mut real = event("evt_1", ENDPOINT_VERSION);
        real[field] = value;
        hook.accept(&webhook(&real));
        assert!(hook.run(&["reconcile", "stripe", "--since", "1h"]).failed().contains(cause));
        assert_eq!(hook.events(&[]).len(), 1);
    }
}

#[test]
fn a_connected_accounts_events_are_recovered_into_a_connect_endpoint() {
    let (hook, _shop, _api) =
        start(stripe_route, &event("evt_2", ENDPOINT_VERSION), "headers: {Stripe-Account: acct_1}");
    let mut real = event("evt_1", ENDPOINT_VERSION);
    real["account"] = "acct_1".into();
    hook.accept(&webhook(&real));
    assert_eq!(recover(&hook).json()["recovered"], 1);
}

#[test]
fn on_an_unsigned_route_a_listed_event_and_its_webhook_make_one_delivery() {
    let route = |more: &str| {
        format!("routes: [{{name: stripe, path: {STRIPE_PATH}, provider: stripe, signature: none, {more}}}]")
    };
    let listed = event("evt_1", ENDPOINT_VERSION);
    for is_webhook_first in [true, false] {
        let (hook, shop, _api) = start(route, &listed, "");
        if is_webhook_first {
            hook.accept(&webhook(&listed));
        }
        assert_eq!(recover(&hook).json()["recovered"], u8::from(!is_webhook_first));
        drain(&hook);
        hook.accept(&webhook(&listed));
        assert_eq!(versions_of("evt_1", &hook, &shop), [ENDPOINT_VERSION]);
    }
}
