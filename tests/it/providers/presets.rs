//! Each preset against requests that were signed without tollhook's code.

use std::process::Command;

use serde_json::{Value, json};
use tollhook::Provider;

use super::{Fixture, fixtures};
use crate::support::*;

/// Each fixture has a route `rN` with its own secret, and a route `otherN` with another.
fn serve(fixtures: &[Fixture], shop: &Shop, more: &str) -> Tollhook {
    let routes = fixtures.iter().enumerate().flat_map(|(index, fixture)| {
        [
            fixture.route(&format!("r{index}"), &format!("s{index}"), more),
            fixture.route(&format!("other{index}"), "other", ""),
        ]
    });
    let mut hook = Tollhook::new(&shop.url(), &format!("routes:\n{}", routes.collect::<String>()));
    fixtures.iter().enumerate().for_each(|(index, fixture)| hook.write(&format!("s{index}"), &fixture.secret));
    hook.write("other", ANY_SECRET);
    hook.serve();
    hook
}

/// The request with one signed byte changed.
fn altered(fixture: &Fixture, mut request: Request) -> Request {
    let after = |text: &str| fixture.body.rfind(text).unwrap() + text.len();
    let at = match fixture.provider.as_str() {
        "xendit" => return request.with("x-callback-token", format!("X{}", &fixture.secret[1..])),
        "adyen" => after(r#""merchantReference":""#),
        "midtrans" => after(r#""order_id":""#),
        _ => fixture.body.len() / 2,
    };
    request.body[at] = if request.body[at] == b'A' { b'B' } else { b'A' };
    request
}

/// Gives each fixture's event, where it is one.
fn verify_all(fixtures: &[Fixture], shop: &Shop) -> Vec<Option<Value>> {
    let hook = serve(fixtures, shop, "");
    for (index, fixture) in fixtures.iter().enumerate() {
        let (request, name) = (fixture.request(&format!("/r{index}")), &fixture.provider);
        assert_eq!(hook.send(&altered(fixture, request.clone())).status, 401, "{name} with a byte changed");
        assert_eq!(hook.send(&fixture.request(&format!("/other{index}"))).status, 401, "{name} under another secret");
        for _ in 0..2 {
            assert_eq!(hook.send(&request).status, 200, "{name}");
        }
    }
    let events = hook.events(&[]);
    shop.wait_for(events.len());
    let event_of = |index| {
        let mut own = events.iter().filter(|event| event["route"] == format!("r{index}"));
        let event = own.next().cloned();
        assert_eq!(own.next(), None, "the copy is absorbed");
        event
    };
    (0..fixtures.len()).map(event_of).collect()
}

#[test]
fn every_preset_verifies_its_provider_reads_its_fields_and_delivers_the_same_body() {
    let (fixtures, shop) = (fixtures(), Shop::start());
    let mut unchecked: Vec<_> = Provider::ALL.iter().map(|provider| provider.name()).collect();
    unchecked.retain(|name| fixtures.iter().all(|fixture| fixture.provider != *name));
    assert_eq!(unchecked, ["mollie-classic", "custom"]);

    for (index, (fixture, event)) in fixtures.iter().zip(verify_all(&fixtures, &shop)).enumerate() {
        let event = event.unwrap();
        assert_eq!(
            json!([event["key"], event["type"], event["reference"], event["created"]]),
            json!([fixture.event_id, fixture.r#type, fixture.reference, fixture.created]),
            "{}",
            fixture.provider
        );
        let delivered = shop.requests().into_iter().find(|request| request.target == format!("/r{index}")).unwrap();
        assert_eq!(delivered.text(), fixture.body);
    }
}

/// Runs only where such a file is at hand: it has the form of fixtures.json, and is not part of the project.
#[test]
#[ignore = "needs a file of vectors, named by TOLLHOOK_VECTORS"]
fn outside_vectors_verify() {
    let file = std::env::var("TOLLHOOK_VECTORS").expect("TOLLHOOK_VECTORS names a file");
    let mut vectors: Vec<Fixture> = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    vectors.retain(|vector| vector.provider.parse::<Provider>().is_ok());
    assert!(!vectors.is_empty());
    for (vector, event) in vectors.iter().zip(verify_all(&vectors, &Shop::start())) {
        // These two leave their ids unsigned, so their presets do not use them.
        if let Some(id) = vector.event_id.as_ref().filter(|_| !["shopify", "razorpay"].contains(&&*vector.provider)) {
            assert_eq!(event.unwrap()["key"], *id, "{}", vector.provider);
        }
    }
}

#[test]
#[ignore = "needs python3 with the providers' SDKs"]
fn the_providers_own_sdks_accept_what_tollhook_signs_with_another_secret() {
    const WITH_SDK: [&str; 10] =
        ["stripe", "standard-webhooks", "svix", "slack", "paddle", "line", "razorpay", "square", "adyen", "2c2p"];
    let fixtures: Vec<_> = fixtures().into_iter().filter(|fixture| WITH_SDK.contains(&&*fixture.provider)).collect();
    let shop = Shop::start();
    let hook = serve(&fixtures, &shop, "delivery: {sign_with: {file: other}}");
    fixtures.iter().enumerate().for_each(|(index, fixture)| hook.accept(&fixture.request(&format!("/r{index}"))));

    let deliveries = shop.wait_for(WITH_SDK.len()).into_iter().map(|request| {
        let fixture = &fixtures[request.target["/r".len()..].parse::<usize>().unwrap()];
        json!({
            "provider": fixture.provider, "url": fixture.url, "secret": ANY_SECRET, "former_secret": fixture.secret,
            "headers": request.headers, "body": request.text(),
        })
    });
    hook.write("deliveries.json", Value::from_iter(deliveries).to_string());
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/providers/sdks.py");
    let verdicts = Output::of(Command::new("python3").arg(script).arg(hook.path("deliveries.json"))).json();
    let expected = WITH_SDK.map(|provider| (provider, json!({"secret": true, "former_secret": false})));
    assert_eq!(verdicts, Value::from_iter(expected));
}
