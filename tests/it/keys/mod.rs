//! Different events never share a key, and a resend keeps its own.

mod changes;
mod presets;
mod sites;
mod unsigned;

use base64::prelude::*;
use serde_json::{Value, json};

use crate::support::*;

/// A config with a route at `/NAME` for each name and its keys.
fn config(routes: &[(&str, &str)]) -> String {
    let route = |(name, keys): &(&str, &str)| format!("  - {{name: {name}, path: /{name}, {keys}}}\n");
    format!("store: {{keep_bodies: 36500d}}\nroutes:\n{}", routes.iter().map(route).collect::<String>())
}

/// The keys of a route whose secret is [`ANY_SECRET`], and which keeps everything.
fn preset(provider: &str) -> String {
    format!("provider: {provider}, secrets: [{{env: ANY_SECRET}}], dedupe: {{keep: 36500d}}")
}

fn serve(postgres: Option<&Postgres>, shop: &Shop, yaml: &str) -> Tollhook {
    let mut hook = Tollhook::on(postgres, &shop.url(), yaml);
    hook.env("ANY_SECRET", ANY_SECRET).serve();
    hook
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Verdict {
    New,
    Duplicate,
}

/// Every event is stored before it is answered, so this needs no waiting.
#[track_caller]
fn expect(hook: &Tollhook, steps: impl IntoIterator<Item = (Request, Verdict)>) {
    let stored = || hook.admin(Request::get("/api/v1/events?limit=1000")).json()["events"].as_array().unwrap().len();
    for (step, (request, want)) in steps.into_iter().enumerate() {
        let before = stored();
        hook.accept(&request);
        let verdict = if stored() > before { Verdict::New } else { Verdict::Duplicate };
        assert_eq!(verdict, want, "step {step}: {} {:?} {}", request.target, request.headers, request.text());
    }
}

fn mac(body: &[u8]) -> Vec<u8> {
    hmac_sha256(ANY_SECRET.as_bytes(), body)
}

/// One item, with these fields in place of the usual ones.
fn adyen(code: &str, fields: Value) -> Request {
    let mut item = json!({
        "eventCode": code, "pspReference": "P1", "merchantAccountCode": "ShopA", "merchantReference": "5012",
        "amount": {"currency": "THB", "value": 900}, "eventDate": "2026-09-21T14:13:18Z", "success": "true",
    });
    item.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let signed = "pspReference originalReference merchantAccountCode merchantReference amount/value amount/currency \
                  eventCode success";
    let text = |name: &str| item.pointer(&format!("/{name}")).map(|value| value.to_string().replace('"', ""));
    let message = Vec::from_iter(signed.split(' ').map(|name| text(name).unwrap_or_default())).join(":");
    let signature = hmac_sha256(&hex::decode(ANY_SECRET).unwrap(), message.as_bytes());
    item["additionalData"]["hmacSignature"] = BASE64_STANDARD.encode(signature).into();
    Request::post("/adyen", json!({"notificationItems": [{"NotificationRequestItem": item}]}).to_string())
}

fn shopify(topic: &str, body: Value, event_id: &str) -> Request {
    let body = body.to_string();
    Request::post("/shopify", &body)
        .with("X-Shopify-Topic", topic)
        .with("X-Shopify-Event-Id", event_id)
        .with("X-Shopify-Webhook-Id", fastrand::u64(..))
        .with("X-Shopify-Hmac-Sha256", BASE64_STANDARD.encode(mac(body.as_bytes())))
}

fn xendit(body: Value) -> Request {
    Request::post("/xendit", body.to_string()).with("x-callback-token", ANY_SECRET)
}

/// The keys of a route that takes [`signed`] requests.
const CUSTOM: &str = "provider: custom, secrets: [{env: ANY_SECRET}], signature: {header: X-Sig}";

fn signed(path: &str, body: impl AsRef<[u8]>) -> Request {
    Request::post(path, &body).with("X-Sig", hex::encode(mac(body.as_ref())))
}
