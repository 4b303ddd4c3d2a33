//! `answer: app`, `answer_wait` and `ack: none`.

use std::thread;

use super::{Held, delivery, of_attempts, replay};
use crate::support::*;

/// A wait that a loaded machine cannot use up, so that only an outcome ends it.
const PATIENT: &str = "answer: app, answer_wait: 50s, ack: {body: stored}";
const RESENT: &str = "answer: app, answer_wait: 50s, ack: none";

on_both_stores!(
    the_apps_answer_reaches_the_provider_and_its_duplicates,
    a_slow_or_failing_app_leaves_the_provider_its_ack,
    racing_duplicates_share_one_attempt_and_a_reference_has_one_in_flight,
    neither_a_kill_nor_a_provider_that_hangs_up_loses_an_event,
    a_long_answer_is_passed_on_and_not_kept,
    an_answer_is_backed_up_and_erased_with_the_body,
    with_no_ack_a_resend_replaces_the_request_and_is_attempted_at_once,
    a_resend_waits_for_an_attempt_after_unknown_and_a_pause,
);

fn start(postgres: Option<&Postgres>, shop: &Shop, settings: &str) -> Tollhook {
    let mut hook = Tollhook::on(postgres, &shop.url(), &ppay_route(settings));
    hook.serve();
    hook
}

/// Tells events and attempts apart.
fn answer(request: &Request) -> Response {
    let body =
        format!("<Answer of={} attempt={}/>", request.id().unwrap(), request.header("Tollhook-Attempt").unwrap());
    Response::new(201).with("Content-Type", "text/xml").with("X-Shop", "7").with_body(body)
}

#[track_caller]
fn assert_answer(response: &Response, id: &str, attempt: u32) {
    assert_eq!((response.status, response.text()), (201, format!("<Answer of={id} attempt={attempt}/>")));
    assert_eq!([response.header("Content-Type"), response.header("X-Shop")], [Some("text/xml"), Some("7")]);
}

#[track_caller]
fn assert_ack(response: &Response) {
    assert_eq!((response.status, &*response.text()), (200, "stored"));
}

fn gated_shop() -> (Shop, Gate) {
    let gate = Gate::default();
    let held = gate.clone();
    let shop = Shop::answering(move |request| {
        held.wait();
        answer(request)
    });
    (shop, gate)
}

fn the_apps_answer_reaches_the_provider_and_its_duplicates(postgres: Option<&Postgres>) {
    let shop = Shop::answering(answer);
    let mut hook = start(postgres, &shop, &format!("{PATIENT}, delivery: {{delay: 1h}}"));
    for _ in 0..3 {
        assert_answer(&hook.send(&ppay("evt_1")), "evt_1", 1);
    }
    hook.wait_for_state("evt_1", "delivered");
    hook.kill();
    hook.serve();
    assert_answer(&hook.send(&ppay("evt_1")), "evt_1", 1);
    assert_eq!(shop.ids(), ["evt_1"]);

    replay(&hook, "evt_1");
    shop.wait_for(2);
    hook.wait_for_state("evt_1", "delivered");
    assert_answer(&hook.send(&ppay("evt_1")), "evt_1", 1);
    // Another site's event has the same key, and an answer of its own.
    assert_answer(&hook.send(&ppay("evt_2").with("Host", "a.example")), "evt_2", 1);
    shop.answer(|_| 204);
    assert_eq!(hook.send(&ppay("evt_2").with("Host", "b.example")).status, 204);
}

fn a_slow_or_failing_app_leaves_the_provider_its_ack(postgres: Option<&Postgres>) {
    let (shop, gate) = gated_shop();
    let hook = start(postgres, &shop, "answer: app, answer_wait: 1s, ack: {body: stored}");
    assert_ack(&hook.send(&ppay("slow")));
    gate.open();
    hook.wait_for_state("slow", "delivered");

    hook.reload(&ppay_route(&format!("{PATIENT}, delivery: {{retry: {{schedule: [1h]}}}}")));
    assert_answer(&hook.send(&ppay("slow")), "slow", 1);
    shop.answer(|_| Response::new(500).with_body("a trace"));
    assert_ack(&hook.send(&ppay("failing")));
    assert_ack(&hook.send(&ppay("failing")));
    assert_eq!(shop.ids(), ["slow", "failing"]);

    shop.stop();
    assert_ack(&hook.send(&ppay("down")));
    shop.answer(|_| 200);
    shop.resume();
    hook.wait_for_state("down", "delivered");
}

fn racing_duplicates_share_one_attempt_and_a_reference_has_one_in_flight(postgres: Option<&Postgres>) {
    let Held { shop, gate, peak } = Held::answering(answer);
    let replicas = 1 + usize::from(postgres.is_some());
    let settings = format!("{PATIENT}, delivery: {{concurrency: 8}}");
    let hooks = Vec::from_iter((0..replicas).map(|_| start(postgres, &shop, &settings)));
    let ids = ["evt_1", "evt_2", "evt_3"];
    thread::scope(|scope| {
        for number in 0..24 {
            let id = ids[number % ids.len()];
            let address = hooks[number % replicas].address();
            let request = signed_ppay(ppay_body(id, "order_1"), PPAY_SECRET, now());
            scope.spawn(move || assert_answer(&request.send(address).unwrap(), id, 1));
        }
        let duplicates = || hooks.iter().map(|hook| hook.logged("duplicate").len()).sum::<usize>();
        wait_until("every request to be stored", || duplicates() == 21);
        gate.open();
    });
    assert_eq!((shop.count(), peak.load(super::SeqCst)), (3, 1));
}

fn neither_a_kill_nor_a_provider_that_hangs_up_loses_an_event(postgres: Option<&Postgres>) {
    let (shop, gate) = gated_shop();
    let mut hook = start(postgres, &shop, &format!("{PATIENT}, delivery: {{retry: {{after_unknown: 1s}}}}"));
    let mut provider = Connection::open(hook.address()).unwrap();
    provider.write(ppay("killed").bytes()).unwrap();
    shop.wait_for(1);
    hook.kill();
    assert!(provider.read_response().is_err());

    hook.serve();
    let mut provider = Connection::open(hook.address()).unwrap();
    provider.write(ppay("left").bytes()).unwrap();
    wait_until("its attempt", || shop.ids().contains(&"left".into()));
    drop(provider);
    gate.open();
    assert_eq!(of_attempts(&delivery(&hook, "killed", "delivered"), "outcome"), ["unknown", "success"]);
    assert_eq!(of_attempts(&delivery(&hook, "left", "delivered"), "outcome"), ["success"]);
    assert_answer(&hook.send(&ppay("killed")), "killed", 2);
    assert_answer(&hook.send(&ppay("left")), "left", 1);
}

fn a_long_answer_is_passed_on_and_not_kept(postgres: Option<&Postgres>) {
    let body = |length| Vec::from_iter((0..=255).cycle().take(length));
    let shop =
        Shop::answering(move |request| Response::new(200).with_body(body(request.id().unwrap().parse().unwrap())));
    let hook = start(postgres, &shop, PATIENT);
    for (length, is_passed_on, is_kept) in [(65_536, true, true), (65_537, true, false), (1_048_577, false, false)] {
        let id = length.to_string();
        let expected = |is_given| if is_given { body(length) } else { b"stored".to_vec() };
        assert!(hook.send(&ppay(&id)).body == expected(is_passed_on), "{length}");
        hook.wait_for_state(&id, "delivered");
        assert!(hook.send(&ppay(&id)).body == expected(is_kept), "{length}");
    }
}

fn an_answer_is_backed_up_and_erased_with_the_body(postgres: Option<&Postgres>) {
    let shop = Shop::answering(answer);
    let hook = start(postgres, &shop, PATIENT);
    for id in ["erased", "expired"] {
        assert_answer(&hook.send(&ppay(id)), id, 1);
        hook.wait_for_state(id, "delivered");
    }
    let backup = hook.path("backup");
    hook.run(&["backup", backup.to_str().unwrap()]).ok();
    let mut restored = Tollhook::new(&shop.url(), &ppay_route(PATIENT));
    restored.run(&["restore", backup.to_str().unwrap()]).ok();
    restored.serve();
    assert_answer(&restored.send(&ppay("erased")), "erased", 1);

    hook.run(&["events", "erase", "--search", "erased", "--reason", "asked", "--yes"]).ok();
    assert_ack(&hook.send(&ppay("erased")));
    assert_answer(&hook.send(&ppay("expired")), "expired", 1);
    hook.reload(&format!("store: {{keep_bodies: 1s}}\n{}", ppay_route(PATIENT)));
    wait_until("the answer to expire", || hook.send(&ppay("expired")).text() == "stored");
    assert_eq!(shop.count(), 2);
}

fn sent(id: &str, number: u32) -> Request {
    ppay(id).with("X-Send", number)
}

fn sends(shop: &Shop) -> Vec<String> {
    shop.requests().iter().map(|request| request.header("X-Send").unwrap().to_owned()).collect()
}

fn with_no_ack_a_resend_replaces_the_request_and_is_attempted_at_once(postgres: Option<&Postgres>) {
    let shop = Shop::answering(|_| 500);
    let hook = start(postgres, &shop, &format!("{RESENT}, delivery: {{retry: {{schedule: [1h]}}}}"));
    // The second send finds the event waiting for an hour, and the third finds it dead.
    for (number, state) in [(1, "pending"), (2, "dead"), (3, "pending")] {
        let response = hook.send(&sent("evt_1", number));
        assert_eq!((response.status, &*response.text()), (503, ""));
        hook.wait_for_state("evt_1", state);
    }
    shop.answer(answer);
    for number in [4, 5] {
        assert_answer(&hook.send(&sent("evt_1", number)), "evt_1", 4);
    }
    assert_eq!(sends(&shop), ["1", "2", "3", "4"]);
    assert_eq!(hook.metric("tollhook_unavailable_total", &[r#"cause="no_answer""#]), 3.0);
}

fn a_resend_waits_for_an_attempt_after_unknown_and_a_pause(postgres: Option<&Postgres>) {
    let gate = Gate::default();
    let held = gate.clone();
    let shop = Shop::answering(move |_| {
        held.wait();
        504
    });
    let settings =
        |wait| format!("answer: app, answer_wait: 1s, ack: none, delivery: {{retry: {{after_unknown: {wait}}}}}");
    let hook = start(postgres, &shop, &settings("1h"));
    assert_eq!(hook.send(&sent("evt_1", 1)).status, 503);
    shop.wait_for(1);
    assert_eq!(hook.send(&sent("evt_1", 2)).status, 503);
    gate.open();
    hook.wait_for_state("evt_1", "pending");
    assert_eq!(hook.send(&sent("evt_1", 3)).status, 503);

    hook.wait_for_state("evt_1", "pending");
    hook.run(&["pause", "ppay"]).ok();
    hook.reload(&ppay_route(&settings("1ms")));
    shop.answer(answer);
    assert_eq!(hook.send(&sent("evt_1", 4)).status, 503);
    assert_eq!(sends(&shop), ["1"]);
    hook.run(&["resume", "ppay"]).ok();
    hook.wait_for_state("evt_1", "delivered");
    assert_eq!(sends(&shop), ["1", "4"]);
}

#[test]
fn settings_that_cannot_work_are_refused() {
    for (settings, fault) in [
        ("ack: none", "add `answer: app`"),
        ("answer_wait: 3s", "nothing is waited for"),
        ("answer: app, answer_wait: 2m", "above zero and up to 1m"),
        ("answer: app, ack: none, dedupe: off", "each resend would be one more event"),
    ] {
        let said = Tollhook::new("http://127.0.0.1:1", &ppay_route(settings)).run(&["check"]).failed();
        assert!(said.contains(fault), "{settings}: {said}");
    }
}
