//! Only what is signed, and signed lately, gets in; and it gets in exactly as it was sent.

use crate::support::*;

#[test]
fn a_refused_request_stores_nothing_and_does_not_use_up_its_id() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route("max_body: 4KiB"));
    let body = ppay_body("evt_1", "order_1");
    let signed = |secret, offset| signed_ppay(&body, secret, now() + offset);
    let genuine = signed(PPAY_SECRET, 0);
    for (what, request, status) in [
        ("forged", signed("another_secret", 0), 401),
        ("altered", genuine.clone().with_body(body.replace("order_1", "order_2")), 401),
        ("redated", genuine.clone().with("X-PPay-Timestamp", now() - 60), 401),
        ("unsigned", Request::post(PPAY_PATH, &body), 401),
        ("empty signature", genuine.clone().with("X-PPay-Signature", ""), 401),
        ("stale", signed(PPAY_SECRET, -3600), 401),
        ("future-dated", signed(PPAY_SECRET, 3600), 401),
        ("oversized", signed_ppay(format!("{body:4097}"), PPAY_SECRET, now()), 413),
    ] {
        assert_eq!(hook.send(&request).status, status, "{what}");
    }
    assert!(hook.events(&[]).is_empty());

    hook.accept(&genuine);
    hook.wait_for_state("evt_1", "delivered");
    assert_eq!(shop.requests().iter().map(Request::text).collect::<Vec<_>>(), [body]);
}

#[test]
fn clock_skew_is_tolerated_both_ways_and_told_apart_from_a_wrong_signature() {
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    let send = |id, secret, offset| hook.send(&signed_ppay(ppay_body(id, id), secret, now() + offset));
    let refusals = [send("a", PPAY_SECRET, -310), send("b", PPAY_SECRET, 310), send("c", "another_secret", 0)];
    for refusal in &refusals {
        assert_eq!((refusal.status, &refusal.body), (401, &refusals[0].body), "the reply tells no cause");
    }
    assert_eq!((send("a", PPAY_SECRET, -290).status, send("b", PPAY_SECRET, 290).status), (200, 200));
    shop.wait_for(2);

    hook.stop();
    let [behind, ahead, wrong] = &hook.logged("refused")[..] else { panic!("expected three refusals in the log") };
    let skew = |line: &serde_json::Value| line["skew_seconds"].as_i64();
    assert!(matches!((skew(behind), skew(ahead), skew(wrong)), (Some(-320..=-310), Some(301..=310), None)));
    assert!(behind["cause"] != wrong["cause"] && ahead["cause"] != wrong["cause"]);
}

#[test]
fn the_shop_gets_the_exact_bytes_on_every_attempt() {
    let body = "{\t\"z\": \"a\\/b\",\r\n\t\"id\": \"evt_1\", \"amount\": 10.50, \"name\": \"ร้าน\"}\n";
    let shop = Shop::answering(|_| 500);
    let hook = Tollhook::start(&shop, &ppay_route("delivery: {retry: {schedule: [10ms, 10ms]}}"));
    let genuine = signed_ppay(body, PPAY_SECRET, now());
    assert_eq!(hook.send(&genuine.clone().with_body(genuine.json().to_string())).status, 401);
    hook.accept(&genuine);
    for attempt in shop.wait_for(3) {
        assert_eq!(attempt.text(), body);
        assert!(attempt.ppay_signed_at(PPAY_SECRET).is_some());
    }
}

#[test]
fn a_header_verifies_in_any_case_and_reaches_the_shop_once_in_that_spelling() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    for (sent, spelling) in ["X-PPay-Signature", "x-ppay-signature", "X-PPAY-SIGNATURE"].into_iter().enumerate() {
        let event = ppay(&format!("evt_{sent}"));
        hook.accept(&event.clone().with(spelling, event.header(spelling).unwrap()));
        let delivery = shop.wait_for(sent + 1).remove(sent);
        let names = delivery.headers.iter().map(|(name, _)| name).filter(|name| name.eq_ignore_ascii_case(spelling));
        assert_eq!(names.collect::<Vec<_>>(), [spelling]);
        assert!(delivery.ppay_signed_at(PPAY_SECRET).is_some());
    }
}
