//! From "delivered" to "paid", through the binary.

mod operations;
mod php;

use serde_json::{Value, json};

use crate::support::*;

/// A signed Stripe event about `object`.
fn event(id: &str, kind: &str, object: Value) -> Request {
    let body = json!({"id": id, "object": "event", "type": kind, "created": now(), "data": {"object": object}});
    signed_stripe(body.to_string(), STRIPE_SECRET, now())
}

/// The event `evt_NAME` of the payment `pi_NAME`, with the charge `ch_NAME`.
fn payment(name: &str, order: &str) -> Request {
    let intent =
        json!({"id": format!("pi_{name}"), "latest_charge": format!("ch_{name}"), "metadata": {"order_id": order}});
    event(&format!("evt_{name}"), "payment_intent.succeeded", intent)
}

/// Checkout's own event for the payment `pi_NAME`.
fn session(name: &str, order: &str) -> Request {
    let session = json!({
        "id": format!("cs_{name}"), "payment_intent": format!("pi_{name}"),
        "payment_status": "paid", "client_reference_id": order,
    });
    event(&format!("evt_{name}_session"), "checkout.session.completed", session)
}

/// Such as `delivered paid processing` or `dead not_paid not_paid pending`: state, cause, order and what was found.
fn standing(hook: &Tollhook, key: &str) -> String {
    let event = hook.admin(Request::get(&format!("/api/v1/events/{key}"))).json();
    Vec::from_iter(["state", "cause", "order", "order_state"].iter().filter_map(|field| event[field].as_str()))
        .join(" ")
}

#[track_caller]
fn wait_for_standing(hook: &Tollhook, key: &str, wanted: &str) {
    wait_until(&format!("{key} to be `{wanted}`"), || standing(hook, key) == wanted);
}

#[track_caller]
fn keys(hook: &Tollhook, filter: &[&str]) -> Vec<String> {
    let mut keys = Vec::from_iter(hook.events(filter).iter().map(|event| event["key"].as_str().unwrap().to_owned()));
    keys.sort();
    keys
}
