//! Observe mode, and the switch from it.

use crate::support::*;

#[test]
fn everything_passes_as_it_came_and_the_app_answers() {
    let shop = Shop::answering(|_| Response::new(202).with_body("the app"));
    let hook = Tollhook::start(&shop, &ppay_route("mode: observe, max_body: 1KiB"));
    let genuine = signed_ppay(ppay_body("evt_1", "5012"), PPAY_SECRET, now() - 100);
    let cases = [
        (genuine.clone(), "would accept"),
        (genuine.clone().to("//webhooks/ppay?x=1"), "would absorb"),
        (genuine.clone().with_body("{}"), "wrong_signature"),
        (genuine.with_body([b' '; 2000]), "too_large"),
        (Request::get("/index.php/webhooks/ppay"), "missing_signature"),
    ];
    for (request, verdict) in cases {
        let reply = hook.send(&request);
        assert_eq!((reply.status, reply.text().as_str()), (202, "the app"));
        let passed = shop.requests().pop().unwrap();
        assert_eq!((&passed.target, &passed.body), (&request.target, &request.body));
        assert_eq!(passed.header("X-PPay-Timestamp"), request.header("X-PPay-Timestamp"));
        hook.wait_for_log(verdict);
    }
    let urls: Vec<_> = hook.logged("would capture").into_iter().map(|line| line["url"].clone()).collect();
    assert_eq!(urls, [PPAY_PATH, "//webhooks/ppay?x=[masked]", "/index.php/webhooks/ppay"]);
    assert_eq!(
        ["events", "refused"].map(|what| hook.metric(&format!("tollhook_observed_{what}_total"), &[])),
        [2.0, 3.0]
    );
    assert!(hook.events(&[]).is_empty());
}

#[test]
fn only_verified_events_that_the_app_handled_are_absorbed_after_the_switch() {
    let shop = Shop::answering(|request| match request.id().unwrap().as_str() {
        "failed" => Response::new(500),
        "crashed" => Response::new(200).with_body("<b>Fatal error</b>: Uncaught"),
        _ => Response::new(200).with_body("ok"),
    });
    let mut hook = Tollhook::start(&shop, &ppay_route("mode: observe"));
    hook.send(&signed_ppay(ppay_body("forged", "5012"), "guessed", now()));
    for id in ["handled", "failed", "crashed"] {
        hook.send(&ppay(id));
    }
    wait_until("all three are judged", || hook.logged("would accept").len() == 3);

    shop.answer(|_| 200);
    hook.configure(&ppay_route(""));
    hook.restart();
    ["handled", "failed", "crashed", "forged"].into_iter().for_each(|id| hook.accept(&ppay(id)));
    let mut keys: Vec<_> = hook.events(&[]).iter().map(|event| event["key"].as_str().unwrap().to_owned()).collect();
    keys.sort();
    assert_eq!(keys, ["crashed", "failed", "forged"]);
}

#[test]
fn a_backlog_is_still_delivered() {
    let shop = Shop::down();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    hook.accept(&ppay("evt_1"));
    hook.reload(&ppay_route("mode: observe"));
    shop.resume();
    wait_until("the delivery", || shop.requests().iter().any(|sent| sent.ppay_signed_at(PPAY_SECRET).is_some()));
}
