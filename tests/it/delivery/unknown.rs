//! A handler that may still be running is left alone, whatever makes its event due.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::*;

/// Stored times are whole milliseconds, so a wait of 3 s can be short by a few.
const WAIT: Duration = Duration::from_millis(2990);

fn retry(schedule: &str, after_unknown: &str) -> String {
    ppay_route(&format!("delivery: {{retry: {{schedule: {schedule}, after_unknown: {after_unknown}}}}}"))
}

/// A shop that answers 504 so many times and then 200, and the times of its answers.
fn timing_out(times: usize) -> (Shop, Arc<Mutex<Vec<Instant>>>) {
    let answers = Arc::new(Mutex::new(Vec::new()));
    let noted = answers.clone();
    let shop = Shop::answering(move |_| {
        let mut noted = noted.lock();
        noted.push(Instant::now());
        if noted.len() <= times { 504 } else { 200 }
    });
    (shop, answers)
}

on_both_stores!(a_resend_waits_after_an_unknown_outcome_that_spent_the_schedule);

fn a_resend_waits_after_an_unknown_outcome_that_spent_the_schedule(postgres: Option<&Postgres>) {
    let (shop, answers) = timing_out(3);
    let mut hook = Tollhook::on(postgres, &shop.url(), &retry("[]", "3s"));
    hook.serve();
    let die = |attempts| {
        shop.wait_for(attempts);
        assert_eq!(delivery(&hook, "evt_1", "dead")["cause"], "exhausted");
    };
    hook.accept(&ppay("evt_1"));
    die(1);
    hook.accept(&ppay("evt_1"));
    die(2);
    // A person's replay frees one attempt from the wait, and not the resend after it.
    replay(&hook, "evt_1");
    die(3);
    hook.accept(&ppay("evt_1"));
    hook.wait_for_state("evt_1", "delivered");
    let answers = answers.lock();
    assert!(answers[1] - answers[0] >= WAIT && answers[3] - answers[2] >= WAIT, "{answers:?}");
}

#[test]
fn under_never_only_a_person_sends_it_again() {
    let (shop, _) = timing_out(1);
    let hook = Tollhook::start(&shop, &retry("[]", "1h"));
    hook.accept(&ppay("evt_1"));
    assert_eq!(delivery(&hook, "evt_1", "dead")["cause"], "exhausted");
    hook.reload(&retry("[]", "never"));
    for _ in 0..2 {
        hook.accept(&ppay("evt_1"));
        wait_until("it to rest", || hook.events(&["--state", "pending,delivering"]).is_empty());
        assert_eq!(shop.count(), 1);
        assert_eq!(delivery(&hook, "evt_1", "dead")["cause"], "outcome_unknown");
    }
    hook.reload(&retry("[]", "1h"));
    replay(&hook, "evt_1");
    hook.wait_for_state("evt_1", "delivered");
}

#[test]
#[ignore = "needs faketime"]
fn a_clock_that_was_set_forward_during_a_restart_does_not_shorten_the_wait() {
    let (shop, answers) = timing_out(1);
    let mut hook = Tollhook::start(&shop, &retry("[1s]", "3s"));
    hook.accept(&ppay("evt_1"));
    shop.wait_for(1);
    hook.stop();
    hook.serve_with_clock("+1h");
    hook.wait_for_state("evt_1", "delivered");
    let answers = answers.lock();
    assert!(answers[1] - answers[0] >= WAIT, "{answers:?}");
}
