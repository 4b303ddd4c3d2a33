//! Single stories, with their timing.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::time::Instant;

use super::app::{ANSWER_TIME, Call};
use super::shaky::LONGEST_TRIP;
use super::{MAX_AGE, Rig, seconds};
use crate::delivery::reply::Verdict;
use crate::event::{Action, Cause, Command, Metadata, Note, Origin, Request, Scope, State};
use crate::store::{NewEvent, Store};

const DAY: i64 = 86_400;

/// From the start of each call to the start of the next, in whole seconds.
fn gaps(calls: &[Call]) -> Vec<u64> {
    calls.array_windows().map(|[call, next]| (next.started - call.started).as_secs()).collect()
}

#[tokio::test(start_paused = true)]
async fn a_backlog_drains_at_once_when_the_app_is_back() {
    for (outage, waiting) in [(Verdict::NotSent, 10_000), (Verdict::Unavailable, 500)] {
        let rig = Rig::new("concurrency: 4", 0);
        rig.app.set_outage(Some(outage));
        for number in 0..waiting {
            rig.accept(&format!("evt_{number}")).await;
        }
        seconds(120).await;
        let probes = rig.app.calls().split_off(8);
        assert!(probes.len() > 12 && gaps(&probes).iter().all(|&gap| gap < 10));
        assert_eq!(rig.app.loads()[8..].iter().max(), Some(&1));

        rig.app.set_outage(None);
        let (back, earlier) = (Instant::now(), rig.app.calls().len());
        seconds(200).await;
        let calls = rig.app.calls().split_off(earlier);
        assert_eq!((calls.len(), rig.count(State::Delivered).await), (waiting, waiting as u64), "{outage:?}");
        assert!(calls[0].started - back < Duration::from_secs(10));
        let busy = (ANSWER_TIME + LONGEST_TRIP * 3) * (waiting as u32 / 4 + 3);
        assert!(calls[waiting - 1].ended - calls[0].started < busy, "the lane was idle in between");
        assert_eq!(rig.app.loads().into_iter().max(), Some(4));
    }
}

#[tokio::test(start_paused = true)]
async fn a_crowded_reference_does_not_slow_the_others() {
    let rig = Rig::new("", 0);
    for number in 0..10_000 {
        rig.admit(&format!("crowd_{number}"), Some("crowd"), Duration::from_hours(1)).await;
    }
    for number in 0..100 {
        rig.admit(&format!("other_{number}"), Some(&format!("order_{number}")), Duration::ZERO).await;
    }
    tokio::time::sleep((ANSWER_TIME + LONGEST_TRIP * 3) * 100).await;
    assert_eq!(rig.app.handled().iter().filter(|key| key.starts_with("other")).count(), 100);
}

#[tokio::test(start_paused = true)]
async fn an_outage_keeps_the_order_and_spends_no_step() {
    let rig = Rig::new("retry: {schedule: []}", 0);
    rig.app.set_outage(Some(Verdict::NotSent));
    for key in ["first", "second", "third"] {
        rig.admit(key, Some("order"), Duration::ZERO).await;
        seconds(60).await;
    }
    rig.app.set_outage(None);
    seconds(10).await;
    assert_eq!(rig.app.handled(), ["first", "second", "third"]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_keeps_the_order_when_the_clock_steps_back() {
    for (seed, step) in (0..40).zip([-1, -30, -DAY].into_iter().cycle()) {
        let mut rig = Rig::new("", seed);
        rig.app.set_outage(Some(Verdict::NotSent));
        for key in ["first", "second"] {
            rig.admit(key, Some("order"), Duration::ZERO).await;
        }
        seconds(60 + seed).await;
        rig.wall.step(step);
        rig.app.set_outage(None);
        if seed % 2 == 0 {
            rig.stop().await;
            rig.start();
        }
        seconds(10).await;
        assert_eq!(rig.app.handled(), ["first", "second"], "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_outage_shows_in_the_meter_and_its_probes_are_numbered() {
    let rig = Rig::new("", 0);
    rig.app.set_outage(Some(Verdict::NotSent));
    let id = rig.accept("evt").await;
    seconds(3).await;
    assert!(rig.meter.is_breaker_open());
    rig.app.set_outage(None);
    seconds(10).await;
    assert!(!rig.meter.is_breaker_open());
    let numbers: Vec<_> = rig.delivery(id).await.attempts.iter().map(|attempt| attempt.number as usize).collect();
    assert_eq!(numbers, Vec::from_iter(1..=rig.app.calls().len()));
}

#[tokio::test(start_paused = true)]
async fn events_that_always_get_503_hold_up_no_other() {
    let rig = Rig::new("retry: {schedule: [1s, 1s, 1s, 1s, 1s]}", 0);
    for key in ["bad", "worse"] {
        rig.app.fail(key, Verdict::Unavailable, usize::MAX);
        rig.admit(key, Some("order"), Duration::ZERO).await;
    }
    seconds(300).await;
    assert!(gaps(&rig.app.calls()).iter().all(|&gap| gap < 10));
    rig.admit("good", Some("order"), Duration::ZERO).await;
    seconds(10).await;
    assert_eq!(rig.app.handled(), ["good"]);
}

#[tokio::test(start_paused = true)]
async fn a_success_after_five_failures_retries_them_early_and_once() {
    for (failures, early) in [(4, 0), (5, 1)] {
        let rig = Rig::new("retry: {schedule: [1h, 1h, 1h]}", 0);
        for number in 0..failures {
            rig.app.fail(&format!("bad_{number}"), Verdict::Failure, usize::MAX);
            rig.accept(&format!("bad_{number}")).await;
        }
        for key in ["good", "better"] {
            seconds(10).await;
            rig.accept(key).await;
        }
        seconds(10).await;
        assert_eq!(rig.app.calls().len(), failures * (1 + early) + 2);
    }
}

#[tokio::test(start_paused = true)]
async fn a_rate_holds_from_the_start_and_after_a_lull() {
    for (rate, count, millis) in [("2/s", 11, 5000), ("500/s", 1001, 2000)] {
        let rig = Rig::new(&format!("concurrency: 64, rate: {rate}"), 0);
        for burst in 0..2 {
            for number in 0..count {
                rig.accept(&format!("evt_{burst}_{number}")).await;
            }
            seconds(60).await;
            let calls = rig.app.calls().split_off(burst * count);
            let took = (calls[count - 1].started - calls[0].started).as_millis();
            assert!(took.abs_diff(millis) < 60, "{count} at {rate} took {took} ms");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_old_event_waits_for_a_person() {
    let rig = Rig::new("retry: {schedule: [1h]}", 0);
    rig.app.fail("ageing", Verdict::Failure, 1);
    let ageing = rig.admit("ageing", None, MAX_AGE - Duration::from_mins(1)).await;
    let old = rig.admit("old", None, MAX_AGE + Duration::from_mins(1)).await;
    seconds(7200).await;
    assert_eq!([rig.delivery(ageing).await.cause, rig.delivery(old).await.cause], [Some(Cause::TooOld); 2]);
    assert_eq!(rig.app.calls().len(), 1);

    let note = Note { at: rig.wall.now(), action: Action::Replay, who: "ops".into(), reason: "checked".into() };
    rig.store.apply(vec![old], Command::Replay { scope: Scope::default(), note }).await.unwrap();
    seconds(1).await;
    assert_eq!(rig.app.handled(), ["old"]);
}

#[tokio::test(start_paused = true)]
async fn a_step_of_the_clock_leaves_the_schedule_as_it_was() {
    for step in [-400 * DAY, 400 * DAY] {
        let rig = Rig::new("retry: {schedule: [100s, 100s]}", 0);
        rig.app.fail("evt", Verdict::Failure, 2);
        rig.accept("evt").await;
        seconds(50).await;
        rig.wall.step(step);
        rig.accept("later").await;
        seconds(250).await;
        assert_eq!(rig.app.handled(), ["later", "evt"], "step {step}");
        let gaps = gaps(&rig.app.calls_for("evt"));
        assert!(gaps.iter().all(|gap| (100..=122).contains(gap)), "step {step}: {gaps:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_leap_of_the_clock_does_not_shorten_the_wait_after_an_unknown_outcome() {
    let rig = Rig::new("retry: {schedule: [1s], after_unknown: 10m}", 0);
    rig.app.fail("evt", Verdict::Unknown, 1);
    rig.accept("evt").await;
    seconds(50).await;
    rig.wall.step(DAY);
    rig.accept("later").await;
    seconds(550).await;
    assert_eq!(rig.app.handled(), ["later"]);
    seconds(200).await;
    assert_eq!(rig.app.handled(), ["later", "evt"]);
}

#[tokio::test(start_paused = true)]
async fn the_real_event_waits_while_the_handler_may_be_running_on_its_recovered_twin() {
    for (retry, handled) in [("schedule: [1h]", 1), ("schedule: []", 1), ("after_unknown: never", 0)] {
        let rig = Rig::new(&format!("retry: {{{retry}}}"), 0);
        seconds(600).await;
        rig.app.fail("recovered", Verdict::Unknown, 1);
        for (key, origin) in [("recovered", Origin::Recovered), ("real", Origin::Verified)] {
            let (received, keys, alias) = (rig.wall.now(), vec![key.into()], Some("job".into()));
            let event = NewEvent {
                route: "shop".into(),
                metadata: Metadata { received, origin, keys, alias, ..Metadata::default() },
                request: Some(Request::default()),
                deliveries: vec![rig.destination.enqueue(None, received)],
                label: String::new(),
            };
            rig.store.admit(event).await.unwrap();
            seconds(10).await;
        }
        seconds(60).await;
        assert_eq!(gaps(&rig.app.calls()), vec![63; handled], "{retry}");
        assert_eq!(rig.count(State::Dead).await, 1 - handled as u64, "{retry}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_clock_that_went_back_before_a_restart_strands_nothing() {
    let mut rig = Rig::new("delay: 30s", 0);
    rig.accept("evt").await;
    rig.stop().await;
    rig.wall.step(-DAY);
    rig.start();
    seconds(29).await;
    assert!(rig.app.calls().is_empty());
    seconds(2).await;
    assert_eq!(rig.app.handled(), ["evt"]);
}

#[tokio::test(start_paused = true)]
async fn a_failing_store_repeats_nothing_and_bounds_what_a_kill_would() {
    let rig = Rig::new("", 0);
    rig.store.failing.store(true, Relaxed);
    for number in 0..50 {
        rig.accept(&format!("evt_{number}")).await;
    }
    for _ in 0..10_000 {
        tokio::time::sleep(ANSWER_TIME).await;
        assert!(rig.app.calls().len() as u64 <= rig.count(State::Delivered).await + 2);
    }
    assert_eq!((rig.app.calls().len(), rig.count(State::Delivered).await), (50, 50));
}

#[tokio::test(start_paused = true)]
async fn a_lane_with_nothing_due_leaves_the_store_alone() {
    let rig = Rig::new("delay: 2h", 0);
    rig.accept("evt").await;
    seconds(100).await;
    let calls = rig.store.calls.load(Relaxed);
    seconds(600).await;
    assert_eq!(rig.store.calls.load(Relaxed), calls);
}
