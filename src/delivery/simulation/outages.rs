//! Outages, and failures that only look like one.

use std::collections::HashSet;
use std::time::Duration;

use fastrand::Rng;
use tokio::time::{Instant, sleep};

use super::app::{ANSWER_TIME, AppCall};
use super::scenarios::gaps;
use super::{Harness, seconds};
use crate::delivery::probe::ProbeResult;
use crate::delivery::reply::ReplyKind::{self, BadGateway, NotSent, Success, Unavailable};
use crate::event::{Cause, Outcome, State};

const KINDS: [ReplyKind; 3] = [NotSent, BadGateway, Unavailable];
const SOON: Duration = Duration::from_secs(15);

impl Harness {
    async fn with_replicas(mut self, replicas: usize) -> Self {
        self.replicas = replicas;
        self.restart().await;
        self
    }

    async fn restart(&mut self) {
        self.stop().await;
        self.start();
    }

    async fn steps(&self, key: &str) -> u32 {
        self.delivery(self.accept(key).await).await.steps
    }
}

/// The schedule is empty, so an event that spends one step is dead.
#[tokio::test(start_paused = true)]
async fn a_quiet_shop_has_its_payments_soon_after_any_outage() {
    for seed in 0..200 {
        let mut rng = Rng::with_seed(seed);
        let after_unknown = Duration::from_secs(rng.choice([5, 60, 240]).unwrap());
        let order = rng.choice(["serial", "strict"]).unwrap();
        let settings = format!("order: {order}, retry: {{schedule: [], after_unknown: {after_unknown:?}}}");
        let mut harness = Harness::new(&settings, seed).with_replicas(rng.usize(1..=2)).await;
        if rng.bool() {
            harness = harness.with_answers();
        }
        let payments = rng.usize(1..=5);
        let longest_pause = if seed % 20 == 0 { 3_000_000 } else { rng.choice([1000, 7000, 100_000]).unwrap() };
        let mut restarted = Instant::now();
        let mut kind = rng.choice(KINDS);
        for number in 0..payments {
            // A host that reboots goes through several kinds.
            if rng.u8(..4) == 0 {
                kind = rng.choice(KINDS);
            }
            harness.app.set_outage(kind);
            harness.admit(&format!("evt_{number}"), rng.choice([None, Some("order")]).unwrap(), Duration::ZERO).await;
            sleep(Duration::from_millis(rng.u64(500..longest_pause))).await;
            match rng.u8(..6) {
                0 => harness.stop().await,
                1 => harness.kill().await,
                _ => continue,
            }
            harness.start();
            restarted = Instant::now();
            seconds(1).await;
        }
        let trials = harness.app.calls().iter().filter(|call| call.started > restarted + SOON).count() as u64;
        let most = harness.replicas as u64 * (restarted.elapsed().as_secs() / 60 + 2);
        assert!(trials <= most, "seed {seed}: {trials} attempts during the outage");

        harness.app.set_outage(None);
        let back = Instant::now();
        sleep(after_unknown + SOON).await;
        assert_eq!(harness.count(State::Delivered).await, payments as u64, "seed {seed}");
        let calls = harness.app.calls();
        let mut unknown = HashSet::new();
        for call in calls.iter().filter(|call| call.kind == Success) {
            let attempts = harness.delivery(harness.accept(&call.key).await).await.attempts;
            if attempts.iter().any(|attempt| attempt.outcome == Outcome::Unknown) {
                unknown.insert(call.key.as_str());
            }
        }
        let was_unknown = |key: &str| unknown.contains(key);
        // An event may have to wait for an earlier one of its reference.
        let is_order_held = calls.iter().any(|call| call.reference.is_some() && was_unknown(&call.key));
        for call in calls.iter().filter(|call| call.kind == Success) {
            let may_wait = was_unknown(&call.key) || call.reference.is_some() && is_order_held;
            assert!(may_wait || call.ended <= back + SOON, "seed {seed}: {calls:#?}");
            let own = harness.app.calls_for(&call.key);
            let too_soon =
                |[call, next]: &[AppCall; 2]| call.kind == BadGateway && next.started < call.ended + after_unknown;
            assert!(!own.array_windows().any(too_soon), "seed {seed}: {own:#?}");
        }
        assert_eq!((harness.app.handled().len(), harness.meter.down_since()), (payments, None), "seed {seed}");
    }
}

#[tokio::test(start_paused = true)]
async fn the_page_is_asked_for_every_two_seconds_and_one_delivery_is_tried_a_minute() {
    for kind in KINDS {
        let harness = Harness::new("retry: {after_unknown: 1s}", 0);
        harness.app.set_outage(Some(kind));
        for key in ["a", "b", "c"] {
            harness.accept(key).await;
            seconds(1).await;
        }
        seconds(298).await;
        assert_eq!(gaps(&harness.app.calls()), [60; 5], "{kind:?}");
        assert!((150..=152).contains(&harness.app.probes()), "{kind:?}: {}", harness.app.probes());
    }
}

#[tokio::test(start_paused = true)]
async fn maintenance_that_ends_before_the_probe_does_not_get_the_hour_that_it_asked_for() {
    let harness = Harness::new("", 0);
    harness.app.set_outage(Some(Unavailable));
    harness.accept("evt").await;
    sleep(ANSWER_TIME / 2).await;
    harness.app.set_outage(None);
    sleep(SOON).await;
    assert_eq!((harness.app.calls().len(), harness.app.handled().len(), harness.steps("evt").await), (2, 1, 1));
}

#[tokio::test(start_paused = true)]
async fn a_trial_ends_an_outage_whose_page_never_works() {
    let harness = Harness::new("retry: {schedule: []}", 0);
    harness.app.set_page(Some(ProbeResult::Status(503)));
    harness.app.fail("first", Unavailable, 1);
    harness.accept("first").await;
    seconds(1).await;
    harness.accept("second").await;
    seconds(58).await;
    assert!(harness.app.handled().is_empty());
    seconds(3).await;
    assert_eq!((harness.app.handled(), harness.meter.down_since()), (vec!["second".into(), "first".into()], None));
}

#[tokio::test(start_paused = true)]
async fn a_page_that_shows_neither_up_nor_down_earns_one_trial_at_once() {
    for (outage, handled) in [(None, 1), (Some(Unavailable), 0)] {
        let harness = Harness::new("", 0);
        harness.app.set_outage(Some(NotSent));
        harness.accept("evt").await;
        seconds(10).await;
        harness.app.set_outage(outage);
        harness.app.set_page(Some(ProbeResult::Status(500)));
        seconds(45).await;
        assert_eq!((harness.app.calls().len(), harness.app.handled().len()), (2, handled));
    }
}

#[tokio::test(start_paused = true)]
async fn under_never_an_outage_costs_only_the_event_that_found_it() {
    for replicas in [1, 2] {
        let mut harness = Harness::new("retry: {after_unknown: never}", 0).with_replicas(replicas).await;
        harness.app.set_outage(Some(BadGateway));
        let first = harness.accept("evt_0").await;
        for number in 1..5 {
            seconds(900).await;
            harness.accept(&format!("evt_{number}")).await;
            seconds(900).await;
            harness.kill().await;
            harness.start();
        }
        seconds(1).await;
        assert_eq!((harness.app.calls().len(), harness.delivery(first).await.cause), (1, Some(Cause::OutcomeUnknown)));
        harness.app.set_outage(None);
        sleep(SOON).await;
        assert_eq!(harness.app.handled().len(), 4);
    }
}

#[tokio::test(start_paused = true)]
async fn an_event_that_a_healthy_app_always_refuses_keeps_to_its_schedule() {
    for (kind, count) in [(BadGateway, 1), (BadGateway, 7), (Unavailable, 3)] {
        let mut harness = Harness::new("retry: {schedule: [10s, 1m, 4m, 15m, 1h, 1h], after_unknown: 10s}", 0);
        for number in 0..count {
            harness.app.fail(&format!("bad_{number}"), kind, usize::MAX);
            harness.accept(&format!("bad_{number}")).await;
        }
        // A success after five failures would rightly give each 503 its one early retry.
        let sales = if kind == BadGateway { 30 } else { 0 };
        for number in 0..30 {
            seconds(400).await;
            assert_eq!(harness.meter.down_since(), None);
            if number < sales {
                harness.accept(&format!("good_{number}")).await;
                seconds(1).await;
                assert_eq!(harness.app.handled().len(), number + 1);
                harness.restart().await;
            }
        }
        let gaps = gaps(&harness.app.calls_for("bad_0"));
        let is_kept = gaps.iter().zip([10, 60, 240, 900, 3600, 3600]).all(|(&gap, step)| gap >= step);
        assert!(gaps.len() == 6 && is_kept, "{kind:?}: {gaps:?}");
        assert_eq!(harness.count(State::Dead).await, count);
    }
}

#[tokio::test(start_paused = true)]
async fn a_timeout_spends_a_step_even_in_an_outage() {
    let harness = Harness::new("", 0);
    harness.app.set_outage(Some(NotSent));
    harness.accept("evt").await;
    seconds(10).await;
    assert_eq!(harness.steps("evt").await, 0);
    harness.app.set_outage(Some(ReplyKind::Unknown));
    seconds(60).await;
    assert_eq!((harness.steps("evt").await, harness.meter.down_since().is_some()), (1, true));
}

#[tokio::test(start_paused = true)]
async fn a_restart_keeps_the_time_at_which_the_outage_began() {
    let mut harness = Harness::new("", 0);
    harness.app.set_outage(Some(Unavailable));
    harness.accept("evt").await;
    seconds(30).await;
    let since = harness.meter.set_down_since(None).unwrap();
    harness.kill().await;
    harness.start();
    seconds(30).await;
    assert_eq!((harness.meter.down_since(), harness.app.calls().len()), (Some(since), 1));
}

#[tokio::test(start_paused = true)]
async fn a_restart_keeps_the_run_of_failures_that_earns_an_early_retry() {
    for before in [3, 5] {
        let mut harness = Harness::new("retry: {schedule: [1h]}", 0);
        for number in 0..5 {
            harness.app.fail(&format!("evt_{number}"), ReplyKind::Failure, 1);
            harness.accept(&format!("evt_{number}")).await;
            seconds(1).await;
            if number + 1 == before {
                harness.kill().await;
                harness.start();
            }
        }
        harness.accept("after the deploy").await;
        seconds(1).await;
        assert_eq!(harness.app.handled().len(), 6);
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_skips_after_unknown_once_though_the_outage_spends_no_step() {
    let harness = Harness::new("retry: {after_unknown: 10m}", 0).with_answers();
    let id = harness.accept("evt").await;
    seconds(1).await;
    harness.app.set_outage(Some(BadGateway));
    harness.replay(id).await;
    seconds(1).await;
    harness.app.set_outage(None);
    harness.ask_again(id, "evt").await;
    seconds(610).await;
    assert_eq!(gaps(&harness.app.calls())[1..], [600]);
}
