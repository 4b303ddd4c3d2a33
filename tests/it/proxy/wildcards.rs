//! `*` in a route's path, and the path at which an event came.

use super::*;
use crate::support::*;

fn config(path: &str, more: &str) -> String {
    format!("routes:\n{}", route("pay", path, more))
}

#[test]
fn a_delivery_keeps_what_a_wildcard_stands_for_and_nothing_else_of_the_callers_spelling() {
    let shop = Shop::start();
    let routes = [
        route("mollie", "/mollie/webhook/*", "also: [/old/*]"),
        route("gb", "/?wc-api=AS_Gateway_Gbprimepay*", "delivery: {delay: 0s}"),
        route("moved", "/moved/*", "delivery: {url: /new/*/hook}"),
        route("fixed", "/fixed/*", "delivery: {url: /one}"),
    ];
    let hook = Tollhook::start(&shop, &format!("routes:\n{}", routes.concat()));
    for (number, (sent, delivered)) in [
        ("/mollie/webhook/tr_Ab1?a=1", "/mollie/webhook/tr_Ab1?a=1"),
        ("//Mollie/webhook/tr_2/../../../admin", "/mollie/webhook/tr_2"),
        ("/old/tr_3", "/mollie/webhook/tr_3"),
        ("/?wc-api=AS_Gateway_Gbprimepay_Qrcode", "/?wc-api=AS_Gateway_Gbprimepay_Qrcode"),
        ("/wc-api/as_gateway_gbprimepay_Qrcredit/", "/?wc-api=AS_Gateway_Gbprimepay_Qrcredit"),
        ("/?wc-api=AS_Gateway_Gbprimepay&wc-api=other", "/?wc-api=AS_Gateway_Gbprimepay"),
        ("/moved/7", "/new/7/hook"),
        ("/fixed/a;b", "/one"),
    ]
    .into_iter()
    .enumerate()
    {
        assert_eq!(hook.send(&Request::post(sent, "{}")).status, 401, "{sent}");
        hook.accept(&ppay(&format!("evt_{number}")).to(sent));
        assert_eq!(shop.wait_for(number + 1)[number].target, delivered);
    }
    assert_eq!(hook.send(&ppay("evt_9").to("/mollie/webhook/..%2Fadmin")).status, 400);
    assert_eq!(hook.run(&["send", "--json", "mollie"]).json()["status"], 200);
    assert_eq!(shop.wait_for(9)[8].target, "/mollie/webhook/test");
}

#[test]
fn a_signature_over_the_url_covers_what_the_wildcard_stands_for() {
    let site = "https://shop.test/pre";
    for (path, placeholder, start, paid, other) in [
        ("/paid/*", "path", "", "/paid/7", "/paid/8"),
        ("/paid/*", "url", site, "/paid/7", "/paid/8/paid/7"),
        ("/paid/*", "request_url", site, "/paid/7?a=1", "/paid/8?a=1"),
        ("/?wc-api=pay*", "path", "", "/?wc-api=pay_qr", "/?wc-api=pay_card"),
    ] {
        let shop = Shop::start();
        let signature = format!("{{header: X-Sign, message: '{{{placeholder}}} {{body}}'}}");
        let keys = format!("public_url: '{site}{path}', signature: {signature}, dedupe: {{key: body_hash}}");
        let hook = Tollhook::start(&shop, &config(path, &keys).replace("ppay,", "custom,"));
        let sign = hex::encode(hmac_sha256(PPAY_SECRET.as_bytes(), format!("{start}{paid} {{}}").as_bytes()));
        let request = Request::post(paid, "{}").with("X-Sign", &sign);
        assert_eq!(hook.send(&request.clone().to(other)).status, 401, "{other}");
        hook.accept(&request);
        let seen = &shop.wait_for(1)[0];
        assert_eq!((&*seen.target, seen.header("X-Sign")), (paid, Some(&*sign)));
        assert_eq!(hook.run(&["send", "--json"]).json()["status"], 200);

        hook.configure(&config(path, &keys.replace("*'", "*/x'")).replace("ppay,", "custom,"));
        if placeholder != "path" {
            assert!(hook.run(&["check"]).failed().contains("end in the whole `path`"));
        }
    }
}

#[test]
fn one_body_at_two_paths_is_two_events() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &config("/paid/*", "dedupe: {key: body_hash}"));
    for target in ["/paid/1", "/paid/2", "/paid/1", "//paid/2"] {
        hook.accept(&signed_ppay(r#"{"status":"paid"}"#, PPAY_SECRET, now()).to(target));
    }
    let mut targets: Vec<_> = shop.wait_for(2).into_iter().map(|request| request.target).collect();
    targets.sort();
    assert_eq!((targets, hook.events(&[]).len()), (vec!["/paid/1".into(), "/paid/2".into()], 2));
}

#[test]
fn a_wildcard_carries_no_event_into_another_route() {
    let shop = Shop::start();
    let open = "  - {name: open, path: /hooks/*, also: [/old/*], provider: custom, signature: none, dedupe: {key: body.id}, \
                delivery: {retry: {schedule: []}}}\n";
    let hook = Tollhook::start(&shop, &(config("/hooks/pay", "") + open));
    assert_eq!(hook.send(&Request::post("/hooks/pay", "{}")).status, 401);
    assert_eq!(hook.send(&Request::post("/hooks/PAY", "{}")).status, 400);
    hook.accept(&Request::post("/old/pay", "{}"));
    wait_until("a dead letter", || hook.events(&["--state", "dead"]).len() == 1);
    assert_eq!(shop.count(), 0);
}

#[test]
fn after_the_path_is_corrected_a_replay_goes_to_the_right_place() {
    let shop = Shop::answering(|request| if request.target == "/mollie/webhook" { 400 } else { 200 });
    let no_retry = "delivery: {retry: {schedule: []}}";
    let mut hook = Tollhook::start(&shop, &config("/mollie/webhook", no_retry));
    hook.accept(&ppay("evt_1").to("/mollie/webhook/tr_7"));
    let listed = hook.wait_for_state("evt_1", "dead");
    let id = listed["id"].as_str().unwrap();
    assert_eq!(hook.run(&["events", "show", "--json", id]).json()["request"]["path"], "/mollie/webhook/tr_7");

    hook.configure(&config("/mollie/webhook/*", no_retry));
    hook.restart();
    hook.run(&["events", "replay", id, "--reason", "the path was wrong", "--yes"]).ok();
    hook.wait_for_state("evt_1", "delivered");
    assert_eq!(shop.requests()[1].target, "/mollie/webhook/tr_7");
}

#[test]
fn observe_mode_warns_when_a_delivery_would_go_to_another_path() {
    let shop = Shop::start();
    let hook = Tollhook::start(
        &shop,
        &(config("/mollie/webhook", "mode: observe") + &route("right", "/right/*", "mode: observe")),
    );
    for (number, target) in
        ["/mollie/webhook?a=1", "/right/7", "/mollie/webhook/tr_7", "/mollie/webhook/tr_7"].iter().enumerate()
    {
        hook.accept(&ppay(&format!("evt_{number}")).to(target));
    }
    wait_until("all to be observed", || hook.logged("would accept").len() == 4);
    let warnings = hook.logged("would deliver to another path");
    let seen: Vec<_> = warnings.iter().map(|line| [&line["path"], &line["target"]]).collect();
    assert_eq!(seen, [["/mollie/webhook/tr_7", "/mollie/webhook"]]);
}
