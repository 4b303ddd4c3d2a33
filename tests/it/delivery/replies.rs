//! What counts as success, and what is kept of a reply.

use std::process::{Command, Stdio};

use super::*;

const ONE_ATTEMPT: &str = "delivery: {retry: {schedule: []}}";

#[test]
fn a_redirect_is_recorded_and_not_followed() {
    let shop = Shop::answering(|request| match &*request.target {
        PPAY_PATH => Response::new(301).with("Location", "/login"),
        _ => Response::new(200),
    });
    let hook = Tollhook::start(&shop, &ppay_route(ONE_ATTEMPT));
    hook.accept(&ppay("evt_1"));
    let attempt = &delivery(&hook, "evt_1", "dead")["attempts"][0];
    assert_eq!(attempt["status"], 301);
    assert!(attempt["detail"].as_str().unwrap().ends_with(" /login"), "{attempt}");
    assert_eq!(shop.count(), 1);
}

#[test]
fn a_wrong_signing_secret_shows_as_failures_until_it_is_corrected() {
    let shop = Shop::answering(|request| if request.ppay_signed_at("the_shops_own").is_some() { 200 } else { 204 });
    let settings = "delivery: {sign_with: {file: secret}, success: {status: [200]}, retry: {schedule: [1h]}}";
    let mut hook = Tollhook::new(&shop.url(), &ppay_route(settings));
    hook.write("secret", "a_wrong_one");
    hook.serve();
    accept_all(&hook, &events(5));
    wait_until("five failures", || hook.logged(r#""status":204"#).len() == 5);
    assert_eq!(of_attempts(&delivery(&hook, "evt_0", "pending"), "outcome"), ["failure"]);

    hook.reload_after(|| hook.write("secret", "the_shops_own"));
    hook.accept(&ppay("evt_next"));
    wait_until("all to be delivered", || hook.events(&["--state", "delivered"]).len() == 6);
}

#[test]
fn an_answer_that_may_hide_a_running_handler_is_unknown() {
    let shop = Shop::answering(|request| match &*request.id().unwrap_or_default() {
        "" => 200.into(),
        "timeout" => Reply::Hang,
        "reset" => Reply::Raw(Vec::new()),
        "cut" => Reply::Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf".into()),
        status => status["status_".len()..].parse::<u16>().unwrap().into(),
    });
    let hook = Tollhook::start(&shop, &ppay_route("delivery: {timeout: 1s, retry: {after_unknown: never}}"));
    let keys = ["timeout", "reset", "cut", "status_502", "status_504"];
    keys.iter().for_each(|key| hook.accept(&ppay(key)));
    for key in keys {
        assert_eq!(delivery(&hook, key, "dead")["cause"], "outcome_unknown", "{key}");
    }
    assert_eq!(shop.ids().len(), keys.len());
}

#[test]
fn woocommerce_needs_no_settings() {
    let shop = Shop::answering(|request| match &*request.id().unwrap() {
        "dropped" => Response::new(204),
        "plugin_off" => Response::new(200).with_body("<!doctype html>\n<html lang=\"th\"><title>Shop</title>"),
        _ => Response::new(200),
    });
    let path = "/?wc-api=wc_stripe";
    let settings = stripe_route("delivery: {delay: 0s, retry: {schedule: []}}");
    let hook = Tollhook::start(&shop, &settings.replace(STRIPE_PATH, &format!("'{path}'")));
    for (key, state) in [("dropped", "dead"), ("plugin_off", "dead"), ("handled", "delivered")] {
        hook.accept(&stripe(key).to(path));
        hook.wait_for_state(key, state);
    }
}

#[test]
fn excerpts_are_short_and_hold_no_secret() {
    let shop = Shop::answering(|request| {
        let echo = format!("{PPAY_SECRET} {:?} {:?}", request.header("x-key"), request.header("authorization"));
        Response::new(if request.id().unwrap() == "good" { 200 } else { 500 }).with_body(echo + &".".repeat(1 << 20))
    });
    let settings = "delivery: {headers: {X-Key: {env: KEY}}, retry: {schedule: []}}";
    let mut hook = Tollhook::new(&shop.url(), &ppay_route(settings));
    hook.env("KEY", "open_sesame").serve();
    for (key, state, length) in [("good", "delivered", 80), ("bad", "dead", 512)] {
        hook.accept(&ppay(key).with("Authorization", "Basic c2hvcDpwdw=="));
        let delivery = delivery(&hook, key, state);
        let excerpt = delivery["attempts"][0]["excerpt"].as_str().unwrap();
        assert_eq!(excerpt.trim_end_matches('.'), r#"[masked] Some("[masked]") Some("[masked]")"#);
        let unmasked = format!(r#"{PPAY_SECRET} Some("open_sesame") Some("Basic c2hvcDpwdw==")"#);
        assert_eq!(excerpt.matches('.').count(), length - unmasked.len());
    }
}

#[test]
#[ignore = "needs php"]
fn a_fatal_error_of_real_php_is_a_failure_despite_its_200() {
    let handler = r#"<?php
        $how = json_decode(file_get_contents('php://input'))->id;
        ini_set('html_errors', str_contains($how, 'html'));
        if (str_contains($how, 'gzip')) ini_set('zlib.output_compression', '1');
        echo str_repeat('Checking the order. ', 20000);
        if (str_contains($how, 'call')) mark_paid();
        if (str_contains($how, 'parse')) eval('if (');
        if (str_contains($how, 'memory')) str_repeat('x', 1 << 30);
        if (str_contains($how, 'warning')) echo $undefined;
    "#;
    let port = Port::reserve();
    let mut hook = Tollhook::new(&port.url(), &ppay_route(ONE_ATTEMPT));
    hook.write("handler.php", handler);
    let mut php = Command::new("php");
    php.args(["-n", "-d", "display_errors=1", "-S", &port.address().to_string()]).arg(hook.path("handler.php"));
    let _php = Process::spawn(php.stderr(Stdio::null()));
    hook.serve();

    for fault in ["call", "parse", "memory", "warning"] {
        for style in ["plain", "html", "plain_gzip", "html_gzip"] {
            let key = format!("{fault}-{style}-event");
            hook.accept(&ppay(&key).with("Accept-Encoding", "gzip"));
            let delivery = delivery(&hook, &key, if fault == "warning" { "delivered" } else { "dead" });
            let attempt = delivery["attempts"].as_array().unwrap().last().unwrap();
            assert_eq!(attempt["status"], 200, "{key}");
            assert_eq!(attempt["excerpt"].as_str().unwrap().contains(" error"), fault != "warning", "{key}: {attempt}");
        }
    }
}

#[test]
fn a_page_that_no_handler_made_is_a_failure_that_says_what_to_do() {
    let home = r#"<!DOCTYPE html><html><head><link rel="stylesheet" href="/theme.css"></head><body><ul>"#.to_owned()
        + &r#"<li><a href="/product/tea">Thai tea</a></li>"#.repeat(500);
    let little = "<html><head><title>Payment</title></head><body>OK</body></html>";
    for (path, body, advice) in [
        ("/wp-json/omise/webhooks", &*home, Some("permalinks")),
        ("/wp-json/omise/webhooks", little, Some("permalinks")),
        ("/wp-json/omise/webhooks", "null", None),
        ("/pay/notify", &*home, Some("success.body_contains")),
        ("/pay/notify", little, None),
    ] {
        let reply = Response::new(200).with("Content-Type", "text/html").with_body(body);
        let shop = Shop::answering(move |_| reply.clone());
        let route = ppay_route("delivery: {delay: 0s, retry: {schedule: [0s]}}");
        let hook = Tollhook::start(&shop, &route.replace(PPAY_PATH, path));
        hook.accept(&ppay("evt_1").to(path));
        let delivery = delivery(&hook, "evt_1", if advice.is_some() { "dead" } else { "delivered" });
        let detail = delivery["attempts"][0]["detail"].as_str().unwrap_or_default();
        assert!(advice.is_none_or(|advice| detail.contains(advice)), "{path}: {detail}");
        assert_eq!(shop.count(), if advice.is_some() { 2 } else { 1 }, "{path}");
    }
}
