//! Deliveries and copies that come back to tollhook.

use std::net::SocketAddr;

use super::*;

const ONE_ATTEMPT: &str = "retry: {schedule: []}";

/// A route at `/name` that takes every request for a new event.
fn route(name: &str, more: &str) -> String {
    format!("  - {{name: {name}, path: /{name}, provider: custom, signature: none, dedupe: off, {more}}}\n")
}

/// Makes `proxy` pass everything on to `to`, after `change`.
fn relay(proxy: &Shop, to: SocketAddr, change: fn(Request) -> Request) {
    proxy.answer(move |request| change(request.clone()).send(to).unwrap());
}

fn states(hook: &Tollhook) -> Vec<Value> {
    hook.events(&[]).iter().map(|event| event["state"].clone()).collect()
}

/// Sends an event to `/in`, whose delivery or copy must be refused when it comes back.
#[track_caller]
fn assert_refused(hook: &Tollhook, case: &str) {
    hook.accept(&ppay("evt_1").to("/in"));
    let is_settled = |states: &Vec<Value>| states != &["pending"] && states != &["delivering"];
    assert_eq!(wait_for("the attempt to end", || Some(states(hook)).filter(is_settled)), ["dead"], "{case}");
    let event = hook.run(&["events", "show", "--json", hook.events(&[])[0]["id"].as_str().unwrap()]).json();
    let attempt = &event["deliveries"].as_array().unwrap().last().unwrap()["attempts"][0];
    assert_eq!(attempt["status"], 508, "{case}");
    assert!(attempt["excerpt"].as_str().unwrap().contains("came back to tollhook"), "{case}");
}

#[test]
fn what_comes_back_is_neither_a_new_event_nor_delivered() {
    let as_it_is: fn(Request) -> Request = |request| request;
    let cases = [
        ("delivery: {url: 'PROXY/in', ONCE}", as_it_is),
        ("delivery: {url: 'PROXY/in', ONCE, success: {status: [2xx, 5xx]}}", as_it_is),
        ("delivery: {url: 'PROXY/other', ONCE}", as_it_is),
        ("delivery: {url: 'PROXY/observed', ONCE}", as_it_is),
        ("copies: [{name: erp, url: 'PROXY/in', ONCE}]", as_it_is),
        ("copies: [{name: erp, url: 'PROXY/observed', ONCE}]", as_it_is),
        ("delivery: {url: 'PROXY/in', ONCE}", |request| request.without("Tollhook-Event-Id")),
        ("delivery: {url: 'PROXY/in', ONCE}", |request| {
            request.without("Idempotency-Key").with("Content-Length", 2).with_body("{}")
        }),
    ];
    for (settings, change) in cases {
        let (shop, proxy) = (Shop::start(), Shop::start());
        let own = route("in", &settings.replace("PROXY", &proxy.url()).replace("ONCE", ONE_ATTEMPT));
        let others = route("other", "") + &route("observed", "mode: observe");
        let hook = Tollhook::start(&shop, &format!("routes:\n{own}{others}"));
        relay(&proxy, hook.address(), change);
        assert_refused(&hook, settings);
        assert_eq!(proxy.count(), 1, "{settings}");
    }
}

#[test]
fn the_log_blames_the_setting_that_leads_back() {
    for (url, blamed, spared) in [("", "`upstream`", "url`"), ("url: 'PROXY/in',", "`delivery.url`", "`upstream`")] {
        let proxy = Shop::start();
        let delivery = format!("delivery: {{{} {ONE_ATTEMPT}}}", url.replace("PROXY", &proxy.url()));
        let hook = Tollhook::start(&proxy, &format!("routes:\n{}", route("in", &delivery)));
        relay(&proxy, hook.address(), |request| request);
        assert_refused(&hook, url);
        let line = hook.wait_for_log("came back to tollhook").to_string();
        assert!(line.contains(blamed) && !line.contains(spared), "{line}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn what_comes_back_to_another_replica_is_refused() {
    let (postgres, proxy) = (Postgres::start(), Shop::start());
    let yaml = format!("routes:\n{}", route("in", &format!("delivery: {{{ONE_ATTEMPT}}}")));
    let mut sender = Tollhook::on(Some(&postgres), &proxy.url(), &yaml);
    // It has no route `in`, so it cannot be the one that delivers.
    let mut receiver = Tollhook::on(Some(&postgres), &proxy.url(), &format!("routes:\n{}", route("other", "")));
    sender.serve();
    receiver.serve();
    relay(&proxy, receiver.address(), |request| request.to("/other"));
    assert_refused(&sender, "another replica");
}

#[test]
fn another_tollhook_takes_a_delivery_and_cannot_send_it_back() {
    let shop = Shop::start();
    let yaml = format!("routes:\n{}", route("in", &format!("delivery: {{{ONE_ATTEMPT}}}")));
    let second = Tollhook::start(&shop, &yaml);
    let mut first = Tollhook::new(&second.url(), &yaml);
    first.serve();
    // The second one already has the same body under the same serial.
    let event = ppay("evt_1").to("/in");
    second.accept(&event);
    first.accept(&event);
    wait_until("both to deliver", || states(&first) == ["delivered"] && states(&second) == ["delivered"; 2]);

    relay(&shop, first.address(), |request| request);
    first.accept(&ppay("evt_2").to("/in"));
    wait_until("the loop to be cut", || states(&second) == ["dead", "delivered", "delivered"]);
    assert_eq!(states(&first).len(), 2);
}

#[test]
fn a_loop_through_other_tollhooks_ends_after_one_round() {
    let copy = "copies: [{name: next, url: 'NEXT/in', ONCE}]";
    let delivery = "delivery: {url: 'NEXT/in', ONCE}";
    // The settings of each tollhook, and the one to which the last sends.
    for (chain, back_to) in [([copy, copy, copy], 0), ([copy, delivery, copy], 1), ([delivery; 3], 0)] {
        let (shop, proxy) = (Shop::start(), Shop::start());
        let mut hooks: Vec<Tollhook> = Vec::new();
        for settings in chain.iter().rev() {
            let next = hooks.first().map_or(proxy.url(), Tollhook::url);
            let route = route("in", &settings.replace("NEXT", &next).replace("ONCE", ONE_ATTEMPT));
            hooks.insert(0, Tollhook::start(&shop, &format!("routes:\n{route}")));
        }
        relay(&proxy, hooks[back_to].address(), |request| request);
        // GitLab sends a key of its own, which tollhook keeps.
        hooks[0].accept(&ppay("evt_1").to("/in").with("Idempotency-Key", "f5e5f430"));
        wait_until("the loop to be cut or to go on", || states(&hooks[2]) == ["dead"] || proxy.count() > 1);
        assert_eq!(hooks.iter().map(|hook| states(hook).len()).collect::<Vec<_>>(), [1; 3], "{chain:?}");
    }
}

#[test]
fn a_forged_id_loses_nothing() {
    let held = Held::start();
    let hook = Tollhook::start(&held.shop, &ppay_route(""));
    hook.accept(&ppay("evt_0"));
    let in_flight = held.shop.wait_for(1)[0].header("Tollhook-Event-Id").unwrap().to_owned();
    for (key, id) in [("evt_1", &*in_flight), ("evt_2", "ev_1_00000000"), ("evt_3", "ev_99999999999_0")] {
        hook.accept(&ppay(key).with("Tollhook-Event-Id", id));
    }
    held.gate.open();
    wait_until("all to be delivered", || states(&hook) == ["delivered"; 4]);
    hook.accept(&ppay("evt_4").with("Tollhook-Event-Id", &in_flight).with("Idempotency-Key", &in_flight));
    hook.wait_for_state("evt_4", "delivered");
    assert_eq!(held.shop.count(), 5);
}
