//! Kills, shutdowns and reloads in the middle of an attempt.

use std::time::{Duration, Instant};

use rustix::process::Signal;

use super::*;

#[test]
fn an_attempt_cut_off_by_a_kill_is_repeated_after_a_wait() {
    let shop = Shop::answering(|_| Reply::Hang);
    let mut hook = Tollhook::start(&shop, &ppay_route("delivery: {retry: {schedule: [], after_unknown: 1s}}"));
    hook.accept(&ppay("evt_d4"));
    shop.wait_for(1);
    hook.kill();
    let killed = Instant::now();
    shop.answer(|_| 200);
    hook.serve();
    assert_eq!(shop.wait_for(2)[1].header("tollhook-attempt"), Some("2"));
    assert!(killed.elapsed() >= Duration::from_secs(1));
    assert_eq!(of_attempts(&delivery(&hook, "evt_d4", "delivered"), "outcome"), ["unknown", "success"]);
}

#[test]
fn sigterm_lets_attempts_finish_and_starts_no_more() {
    let held = Held::start();
    let mut hook = Tollhook::start(&held.shop, &ppay_route(""));
    accept_all(&hook, &events(5));
    held.shop.wait_for(2);
    hook.signal(Signal::TERM);
    hook.wait_for_log("stopping");
    held.gate.open();
    assert_eq!(hook.wait_for_exit().code(), Some(0));
    assert_eq!(held.shop.count(), 2);

    hook.serve();
    wait_until("the rest to be delivered", || hook.events(&["--state", "delivered"]).len() == 5);
    assert_eq!(held.shop.count(), 5);
}

#[test]
fn reloads_lose_nothing_and_never_exceed_the_concurrency() {
    let held = Held::start();
    let hook = Tollhook::start(&held.shop, &ppay_route(""));
    accept_all(&hook, &events(30));
    held.shop.wait_for(2);
    hook.reload(&stripe_route(""));
    hook.reload(&ppay_route("delivery: {concurrency: 3}"));
    held.shop.wait_for(3);
    hook.reload(&ppay_route("renamed_from: ppay, delivery: {concurrency: 4}").replace("name: ppay", "name: slips"));
    held.shop.wait_for(4);
    held.gate.open();
    wait_until("all to be delivered", || hook.events(&["--route", "slips", "--state", "delivered"]).len() == 30);
    assert_eq!((held.shop.count(), held.peak()), (30, 4));
}
