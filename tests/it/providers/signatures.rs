//! What is refused, and how what is accepted is signed again.

use std::io::Write;

use super::{base64_mac, hex_mac, hook_route, stored};
use crate::support::*;

#[test]
fn a_refusal_tells_its_cause_to_the_log_and_the_metric_alone_and_uses_up_no_id() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    let body = ppay_body("evt_1", "5012");
    let signed = |secret, skew| signed_ppay(&body, secret, now() + skew);
    let cases = [
        (signed(PPAY_SECRET, 0).without("X-PPay-Signature"), "missing_signature"),
        (signed("guessed", 0), "wrong_signature"),
        (signed("guessed", -900), "wrong_signature"),
        (signed(PPAY_SECRET, 0).with_body(body.replace("5012", "5013")), "wrong_signature"),
        (signed(PPAY_SECRET, -900).with("X-PPay-Timestamp", now()), "wrong_signature"),
        (signed(PPAY_SECRET, 0).without("X-PPay-Timestamp"), "wrong_signature"),
        (
            signed(PPAY_SECRET, 0).with("X-PPay-Signature", &hex_mac(format!("{}.{body}", now()))[..40]),
            "wrong_signature",
        ),
        (signed(PPAY_SECRET, -900), "stale"),
        (signed(PPAY_SECRET, 900), "from_the_future"),
    ];
    for (index, (request, cause)) in cases.iter().enumerate() {
        let reply =
            hook.send(&request.clone().with("X-PPay-Delivery", format!("dl_{index}")).with("X-PPay-Attempt", 2));
        assert_eq!((reply.status, reply.text().as_str()), (401, ""), "case {index}");
        assert_eq!(hook.wait_for_log(&format!("X-PPay-Delivery=dl_{index} X-PPay-Attempt=2"))["cause"], *cause);
    }
    let skew = |cause| hook.wait_for_log(cause)["skew_seconds"].as_i64().unwrap();
    assert!((-960..=-900).contains(&skew("stale")) && (840..=900).contains(&skew("from_the_future")));
    assert_eq!(hook.metric("tollhook_refused_total", &["wrong_signature"]), 6.0);
    assert_eq!(stored(&hook), 0);

    hook.accept(&signed(PPAY_SECRET, 0));
    assert_eq!(shop.wait_for(1)[0].text(), body);
    assert!(!hook.log().contains(PPAY_SECRET));
}

#[test]
fn one_good_signature_among_several_is_enough_and_the_shop_gets_one_fresh_one() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &stripe_route(""));
    let at = now() - 200;
    let send = |id: &str, secrets: [&str; 3]| {
        let request = stripe(id);
        let items = secrets.map(|secret| format!("v1={}", timestamped_hmac(secret, at, &request.body)));
        hook.send(&request.with("stripe-SIGNATURE", format!("{},t={at},v0=0", items.join(",")))).status
    };
    assert_eq!(send("first", [STRIPE_SECRET, "b", "c"]), 200);
    assert_eq!(send("middle", ["a", STRIPE_SECRET, "c"]), 200);
    assert_eq!(send("last", ["a", "b", STRIPE_SECRET]), 200);
    assert_eq!(send("none", ["a", "b", "c"]), 401);
    for request in shop.wait_for(3) {
        assert!(request.stripe_signed_at(STRIPE_SECRET).unwrap() >= at + 200);
        assert_eq!(request.headers.iter().filter(|(name, _)| name == "stripe-SIGNATURE").count(), 1);
    }
}

#[test]
fn a_signature_is_written_again_as_the_provider_wrote_it() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    let styles: [fn(String) -> String; 3] = [|hex| hex, |hex| format!("sha256={hex}"), |hex| hex.to_uppercase()];
    for (index, style) in styles.into_iter().enumerate() {
        let (body, at) = (ppay_body(&format!("evt_{index}"), "5012"), now() - 200);
        let signature = style(hex_mac(format!("{at}.{body}")));
        hook.accept(&signed_ppay(&body, PPAY_SECRET, at).with("X-PPay-Signature", signature));
        let delivered = shop.wait_for(index + 1).pop().unwrap();
        let fresh = delivered.header("X-PPay-Timestamp").unwrap();
        assert!(fresh.parse::<i64>().unwrap() >= at + 200);
        assert_eq!(delivered.header("X-PPay-Signature").unwrap(), style(hex_mac(format!("{fresh}.{body}"))));
    }
}

#[test]
fn a_pasted_secret_verifies_and_signs_without_its_white_space() {
    let shop = Shop::start();
    let route =
        "routes: [{name: ppay, path: /webhooks/ppay, provider: PPay, secrets: [{file: a}, {file: b}, {env: C}]}]";
    let mut hook = Tollhook::new(&shop.url(), route);
    hook.write("a", "k3y_a\n");
    hook.write("b", "k3y_b\r\n");
    hook.env("C", "k3y_c ").serve();
    for (index, secret) in ["k3y_a", "k3y_b", "k3y_c"].into_iter().enumerate() {
        hook.accept(&signed_ppay(ppay_body(secret, "5012"), secret, now()));
        assert!(
            shop.wait_for(index + 1)[index].ppay_signed_at(secret).is_some(),
            "signed with the secret that matched"
        );
    }
    assert_eq!(hook.events(&["--secret", "b"]).iter().map(|event| &event["key"]).collect::<Vec<_>>(), ["k3y_b"]);
}

#[test]
fn any_one_part_of_a_preset_can_be_overridden() {
    let (body, at) = (ppay_body("evt_1", "5012"), now());
    let stamped = |name: &str, at: i64| Request::post("/hook", &body).with(name, at);
    let usual = || stamped("X-PPay-Timestamp", at);
    let (message, millis) = (format!("{at}.{body}"), at * 1000);
    let cases = [
        ("header: X-Sig", usual().with("X-Sig", hex_mac(&message))),
        ("encoding: Base64", usual().with("X-PPay-Signature", base64_mac(PPAY_SECRET, &message))),
        ("prefix: 'v1='", usual().with("X-PPay-Signature", format!("v1={}", hex_mac(&message)))),
        ("message: '{body}|{ts}'", usual().with("X-PPay-Signature", hex_mac(format!("{body}|{at}")))),
        ("message: '{body}'", Request::post("/hook", &body).with("X-PPay-Signature", hex_mac(&body))),
        ("timestamp: header.X-Time", stamped("X-Time", at).with("X-PPay-Signature", hex_mac(&message))),
        (
            "timestamp: t=",
            Request::post("/hook", &body).with("X-PPay-Signature", format!("t={at},{}", hex_mac(&message))),
        ),
        (
            "timestamp: {unit: ms}",
            stamped("X-PPay-Timestamp", millis).with("X-PPay-Signature", hex_mac(format!("{millis}.{body}"))),
        ),
    ];
    let routes = cases.iter().enumerate().map(|(index, (keys, _))| {
        format!("  - {{name: r{index}, path: /r{index}, provider: ppay, secrets: {{env: PPAY_SECRET}}, signature: {{{keys}}}}}\n")
    });
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &format!("routes:\n{}", routes.collect::<String>()));
    for (index, (keys, request)) in cases.into_iter().enumerate() {
        let path = format!("/r{index}");
        assert_eq!(
            hook.send(&signed_ppay(&body, PPAY_SECRET, at).to(&path)).status,
            401,
            "the usual way, under {keys}"
        );
        assert_eq!(hook.send(&request.to(&path)).status, 200, "{keys}");
    }
}

#[test]
fn a_form_is_keyed_by_its_field_and_delivered_as_it_came() {
    let shop = Shop::start();
    let hook =
        Tollhook::start(&shop, &hook_route("provider: custom, signature: {header: X-Sig}, dedupe: {key: form.txn}"));
    let form = |body: &str| {
        Request::post("/hook", body)
            .with("Content-Type", "application/x-www-form-urlencoded")
            .with("X-Sig", hex_mac(body))
    };
    let body = "txn=T77&note=a+b%20c&item=1&item=2";
    hook.accept(&form(body));
    hook.accept(&form("note=again&txn=T%377"));
    let delivered = shop.wait_for(1).remove(0);
    assert_eq!(
        (delivered.text().as_str(), delivered.header("content-type")),
        (body, Some("application/x-www-form-urlencoded"))
    );
    assert_eq!(hook.events(&[]).iter().map(|event| &event["key"]).collect::<Vec<_>>(), ["T77"]);
}

#[test]
fn a_packed_body_is_verified_and_delivered_packed_and_keyed_by_its_id() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(format!("\u{feff}{}", ppay_body("evt_1", "5012")).as_bytes()).unwrap();
    let packed = packer.finish().unwrap();
    hook.accept(&signed_ppay(&packed, PPAY_SECRET, now()).with("Content-Encoding", "gzip"));
    hook.accept(&ppay("evt_1"));
    assert_eq!(shop.wait_for(1)[0].body, packed);
    assert_eq!(stored(&hook), 1);
}

#[test]
fn headers_of_the_connection_and_of_tollhook_are_not_taken_from_the_sender() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    let forged = [
        ("Connection", "keep-alive, X-Hop"),
        ("X-Hop", "forged"),
        ("Tollhook-Attempt", "forged"),
        ("Tollhook_Event_Id", "forged"),
    ];
    hook.accept(
        &forged.into_iter().fold(ppay("evt_1"), |request, (name, value)| request.with(name, value)).with("X-Kept", 1),
    );
    let delivered = shop.wait_for(1).remove(0);
    assert!(delivered.headers.iter().all(|(_, value)| value != "forged"), "{:?}", delivered.headers);
    assert_eq!(delivered.header("X-Kept"), Some("1"));
}

#[test]
fn allow_from_believes_a_forwarded_address_only_from_a_trusted_proxy() {
    let shop = Shop::start();
    let route = ppay_route("allow_from: [203.0.113.0/24]");
    let hook = Tollhook::start(&shop, &route);
    let from = |address: &str| hook.send(&ppay("evt_1").with("X-Forwarded-For", address)).status;
    assert_eq!(from("203.0.113.9"), 401);
    hook.reload(&format!("{route}trusted_proxies: [127.0.0.1]\n"));
    assert_eq!([from("203.0.113.9, 198.51.100.1"), from("198.51.100.1"), from("203.0.113.9")], [401, 401, 200]);
}

#[test]
fn a_delivery_that_comes_back_to_its_own_route_is_not_taken_for_the_apps_answer() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    hook.accept(&ppay("evt_1"));
    assert_eq!(hook.send(&shop.wait_for(1)[0]).status, 508);
}
