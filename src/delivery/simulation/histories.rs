//! Seeded histories of outages, poison events, timeouts, duplicates, restarts, clock steps, a failing
//! store and reordering. After each, nothing may be lost, repeated without cause, or out of order.

use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fastrand::Rng;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use super::app::{ANSWER_TIME, AppCall};
use super::flaky_store::{ADMIT_AND_CLAIM, LONGEST_TRIP, WRITES};
use super::{Harness, seconds};
use crate::clock::SMALLEST_JUMP;
use crate::delivery::reply::ReplyKind;
use crate::event::{Cause, Delivery, EventId, State, Time};
use crate::handoff::WaitResult;
use crate::route::destination::AfterUnknown;
use crate::store::Order;

struct SeededRun {
    harness: Harness,
    rng: Rng,
    settings: String,
    events: Vec<Accepted>,
    /// The providers that wait for an answer, by key.
    waiting: Vec<(String, JoinHandle<WaitResult>)>,
    kills: Vec<Instant>,
    /// Each `concurrency`, with the time from which it held.
    limits: Vec<(Instant, usize)>,
}

struct Accepted {
    id: EventId,
    key: String,
    reference: Option<&'static str>,
    happened: Time,
    /// When it was first sent, which may be some failures of the store before it was acknowledged.
    sent: Instant,
    at: Instant,
    /// When a resend queued it again, as a dead letter.
    revived: Vec<Instant>,
}

#[tokio::test(start_paused = true)]
async fn serial_histories_keep_the_promises() {
    run("serial", 0..1000).await;
}

#[tokio::test(start_paused = true)]
async fn strict_histories_keep_the_promises() {
    run("strict", 1000..2000).await;
}

#[tokio::test(start_paused = true)]
async fn histories_with_answers_keep_the_promises() {
    let mut answered = 0;
    let mut lost_leases = 0;
    for seed in 2000..3000 {
        let mut history = SeededRun::new(if seed % 2 == 0 { "serial" } else { "strict" }, seed);
        history.harness = history.harness.with_answers();
        history.play().await;
        answered += history.check_answers().await;
        let late_failures = history.harness.store.late_failures.lock();
        lost_leases += late_failures.iter().filter(|(call, _)| *call == ADMIT_AND_CLAIM).count();
    }
    assert!(answered > 1000 && lost_leases > 10, "{answered} answers, {lost_leases} lost leases");
}

async fn run(order: &str, seeds: std::ops::Range<u64>) {
    let mut failed_late = HashSet::new();
    for seed in seeds {
        let mut history = SeededRun::new(order, seed);
        history.play().await;
        failed_late.extend(history.harness.store.late_failures.lock().iter().map(|&(call, _)| call));
    }
    assert_eq!(failed_late, WRITES.into());
}

impl SeededRun {
    fn new(order: &str, seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let after_unknown = rng.choice(["20s", "20s", "20s", "never"]).unwrap();
        let pace = rng.choice(["", "", "delay: 2s,", "rate: 5/s,"]).unwrap();
        let schedule = rng.choice(["[]", "[1s]", "[1s, 30s]", "[1s, 30s]"]).unwrap();
        let settings =
            format!("order: {order}, {pace} retry: {{schedule: {schedule}, after_unknown: {after_unknown}}}");
        let (harness, limits) = (Harness::new(&settings, seed), vec![(Instant::now(), 2)]);
        Self { harness, rng, settings, events: Vec::new(), waiting: Vec::new(), kills: Vec::new(), limits }
    }

    async fn play(&mut self) {
        for _ in 0..16 {
            self.step().await;
        }
        self.end_faults().await;
        self.check().await;
    }

    async fn step(&mut self) {
        match self.rng.u8(0..48) {
            0..18 => self.accept().await,
            18..21 | 45..48 => self.resend().await,
            21..25 => {
                self.harness.app.set_outage(self.rng.choice([
                    ReplyKind::NotSent,
                    ReplyKind::Unavailable,
                    ReplyKind::BadGateway,
                    ReplyKind::Unknown,
                ]));
            }
            25..30 => self.harness.app.set_outage(None),
            30..33 => {
                self.harness.kill().await;
                self.kills.push(Instant::now());
                self.harness.start();
            }
            33 => {
                self.harness.stop().await;
                self.harness.start();
            }
            34..36 => {
                let concurrency = self.rng.usize(1..5);
                self.harness.reload(&format!("concurrency: {concurrency}, {}", self.settings));
                self.limits.push((Instant::now(), concurrency));
            }
            36..39 => self.harness.store.failing.store(self.rng.bool(), Relaxed),
            39..43 => _ = self.harness.store.failing_late.fetch_not(Relaxed),
            _ => {
                let longest = self.rng.choice([30, 86_400]).unwrap();
                let seconds = SMALLEST_JUMP.as_secs().cast_signed() + self.rng.i64(1..longest);
                self.harness.wall.jump(if self.rng.bool() { -seconds } else { seconds });
            }
        }
        // Often short, so that things happen in the middle of an attempt or of a trip to the store.
        let longest = self.rng.choice([1, 8, 70, 70, 4000]).unwrap();
        sleep(Duration::from_millis(self.rng.u64(..longest))).await;
    }

    async fn accept(&mut self) {
        let key = format!("evt_{}", self.events.len());
        match self.rng.u8(0..12) {
            0 => self.harness.app.fail(&key, ReplyKind::Failure, usize::MAX),
            1 => self.harness.app.fail(&key, ReplyKind::Failure, 1),
            2 => self.harness.app.fail(&key, ReplyKind::Unknown, self.rng.usize(1..4)),
            3 => self.harness.app.fail(&key, ReplyKind::Unavailable, self.rng.usize(1..8)),
            4 => self.harness.app.fail(&key, ReplyKind::BadGateway, self.rng.usize(1..4)),
            _ => {}
        }
        let reference = self.rng.choice([None, Some("a"), Some("a"), Some("b")]).unwrap();
        let age = Duration::from_secs(self.rng.u64(..20));
        let happened = self.harness.wall.now() - age;
        let sent = Instant::now();
        let id = if self.harness.handoff.is_some() {
            let (id, waiting) = self.harness.ask(&key, reference, age).await;
            self.waiting.push((key.clone(), waiting));
            id
        } else {
            self.harness.admit(&key, reference, age).await
        };
        self.events.push(Accepted { id, key, reference, happened, sent, at: Instant::now(), revived: Vec::new() });
    }

    async fn resend(&mut self) {
        let Some(event) = self.rng.choice(&mut self.events) else { return };
        if self.harness.delivery(event.id).await.cause == Some(Cause::Exhausted) {
            event.revived.push(Instant::now());
        }
        if self.harness.handoff.is_some() {
            self.waiting.push((event.key.clone(), self.harness.ask_again(event.id, &event.key).await));
        } else {
            assert_eq!(self.harness.accept(&event.key).await, event.id);
        }
    }

    /// When leases may have been left with no holder: by a kill, or by a claim whose answer was lost.
    fn interruptions(&self) -> Vec<Instant> {
        let late_failures = self.harness.store.late_failures.lock();
        let lost_claims =
            late_failures.iter().filter(|(call, _)| ["claim", ADMIT_AND_CLAIM].contains(call)).map(|&(_, at)| at);
        lost_claims.chain(self.kills.iter().copied()).collect()
    }

    async fn end_faults(&mut self) {
        self.harness.app.set_outage(None);
        self.harness.store.failing.store(false, Relaxed);
        self.harness.store.failing_late.store(false, Relaxed);
        seconds(3600).await;
        self.harness.stop().await;
    }

    async fn check(&self) {
        let calls = self.harness.app.calls();
        for event in &self.events {
            let (delivery, own) = (self.harness.delivery(event.id).await, self.harness.app.calls_for(&event.key));
            self.check_end(event, &delivery, &own);
            self.check_waits(event, &own);
            self.check_nothing_overtook(event, &delivery, &own, &calls);
        }
        self.check_repeats(&calls);
        self.check_load(&calls);
    }

    /// A provider gets only what the app answered to its own event, and a delivered event has kept its answer. Tells
    /// how many providers got one.
    async fn check_answers(&mut self) -> usize {
        let mut answered = 0;
        for (key, waiting) in std::mem::take(&mut self.waiting) {
            let result = waiting.await.unwrap();
            self.expect(result != WaitResult::Finished, "it was delivered and had no answer", &key);
            if let WaitResult::Answered(answer) = result {
                let is_its_own =
                    self.harness.app.calls_for(&key).iter().any(|call| call.answer().as_ref() == Some(&answer));
                self.expect(is_its_own, "the app never gave its answer", &key);
                answered += 1;
            }
        }
        for Accepted { id, key, .. } in &self.events {
            if self.harness.delivery(*id).await.state == State::Delivered {
                let last = self.harness.app.calls_for(key).last().and_then(AppCall::answer);
                let result = self.harness.ask_again(*id, key).await.await.unwrap();
                self.expect(Some(result) == last.map(WaitResult::Answered), "a duplicate missed the answer", key);
            }
        }
        answered
    }

    #[track_caller]
    fn expect(&self, holds: bool, rule: &str, key: &str) {
        assert!(holds, "seed {}, {key}: {rule}\n{:#?}", self.harness.seed, self.harness.app.calls());
    }

    fn check_end(&self, event: &Accepted, delivery: &Delivery, calls: &[AppCall]) {
        let got = |verdicts: &[ReplyKind]| calls.iter().filter(|call| verdicts.contains(&call.kind)).count();
        let failures = got(&[ReplyKind::Failure, ReplyKind::Unavailable, ReplyKind::BadGateway, ReplyKind::Unknown]);
        let justified = match (delivery.state, delivery.cause) {
            (State::Delivered, _) => calls.last().is_some_and(|call| call.kind == ReplyKind::Success),
            (State::Dead, Some(Cause::Exhausted)) => failures > self.harness.destination.retry.schedule.len(),
            (State::Dead, Some(Cause::OutcomeUnknown)) => {
                self.harness.destination.retry.after_unknown == AfterUnknown::Never
                    && got(&[ReplyKind::BadGateway, ReplyKind::Unknown]) + self.interruptions().len() > 0
            }
            _ => false,
        };
        self.expect(justified, &format!("it ended without cause as {delivery:?}"), &event.key);
        self.expect(delivery.steps as usize <= failures, "a step was spent without a failure", &event.key);
    }

    /// A handler that may still be running is left alone.
    fn check_waits(&self, event: &Accepted, calls: &[AppCall]) {
        for [call, next] in calls.array_windows() {
            let was_cut_off = call.ended < call.started + ANSWER_TIME;
            let unknown =
                was_cut_off || matches!(call.kind, ReplyKind::BadGateway | ReplyKind::Unknown | ReplyKind::Success);
            let waited = match self.harness.destination.retry.after_unknown {
                AfterUnknown::Wait(wait) => next.started >= call.ended + wait,
                AfterUnknown::Never => false,
            };
            self.expect(waited || !unknown, "it was sent again too soon after an unknown outcome", &event.key);
        }
    }

    /// Only a kill repeats a success, and one kill at most the attempts that may be in flight.
    fn check_repeats(&self, calls: &[AppCall]) {
        let mut repeats = vec![0; self.kills.len()];
        for (index, call) in calls.iter().enumerate().filter(|(_, call)| call.kind == ReplyKind::Success) {
            let Some(repeat) = calls[index + 1..].iter().find(|later| later.key == call.key) else { continue };
            let kill = self.kills.iter().position(|kill| (call.started..=repeat.started).contains(kill));
            self.expect(kill.is_some(), "a success was repeated", &call.key);
            repeats[kill.unwrap()] += 1;
        }
        let highest = self.limits.iter().map(|&(_, limit)| limit).max();
        self.expect(repeats.into_iter().max() <= highest, "a kill repeated more than `concurrency`", "all");
    }

    fn check_load(&self, calls: &[AppCall]) {
        for (index, (call, load)) in calls.iter().zip(self.harness.app.loads()).enumerate() {
            // A lease that is asking the store whether it stands has been let through already.
            let first = self.limits.iter().rposition(|&(since, _)| since + LONGEST_TRIP < call.started).unwrap_or(0);
            let limits = self.limits[first..].iter().filter(|&&(since, _)| since <= call.started);
            self.expect(Some(load) <= limits.map(|&(_, limit)| limit).max(), "`concurrency` was exceeded", &call.key);
            let overlaps = |other: &AppCall| other.reference == call.reference && other.ended > call.started;
            let alone = call.reference.is_none() || !calls[..index].iter().any(overlaps);
            self.expect(alone, "two of one reference were in flight", &call.key);
        }
    }

    /// No later event of its reference may start while it waits: in strict order until it is finished,
    /// and in serial order until an attempt may have reached the app.
    fn check_nothing_overtook(&self, event: &Accepted, delivery: &Delivery, own: &[AppCall], calls: &[AppCall]) {
        let waits: Vec<_> = match self.harness.destination.order {
            Order::Strict => {
                let queued = [event.at].into_iter().chain(event.revived.iter().copied());
                let requeued = event.revived.iter().copied().chain([Instant::now()]);
                let last_end = |before| own.iter().map(|call| call.ended).rfind(|&ended| ended <= before);
                queued.zip(requeued).filter_map(|(since, next)| Some((since, last_end(next)?))).collect()
            }
            Order::Serial => {
                let reached = own.iter().find(|call| call.kind != ReplyKind::NotSent).map(|call| call.ended);
                let was_abandoned =
                    delivery.attempts.iter().any(|attempt| attempt.detail.starts_with("tollhook stopped"));
                let interrupted = self.interruptions().into_iter().filter(|&at| was_abandoned && at >= event.sent);
                Vec::from_iter(interrupted.chain(reached).min().map(|until| (event.at, until)))
            }
        };
        let overtaker = calls.iter().find(|call| {
            event.reference.is_some()
                && call.reference.as_deref() == event.reference
                && call.happened > event.happened
                && waits.iter().any(|&(since, until)| (since + LONGEST_TRIP * 2..until).contains(&call.started))
        });
        self.expect(overtaker.is_none(), &format!("it was overtaken by {overtaker:?}"), &event.key);
    }
}
