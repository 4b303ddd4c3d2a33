//! Runs one lane: claims what is due, keeps attempts in flight, and settles them.

use std::sync::Arc;

use futures_util::future::OptionFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};

use super::STORE_PAUSE;
use super::attempt::{self, Ending, Judge, Plan, Sender};
use crate::clock::Clock;
use super::pacer::Pacer;
use super::round::{Returned, Round};
use super::sweep::LONG_WAIT;
use crate::event::{EventId, Time};
use crate::store::{Claim, Lease, Settlement, Store, StoreError};

/// A lane's plan, and whether the lane is in the config. One that has left it starts nothing new.
pub type Standing<S> = (Arc<Plan<S>>, bool);

/// Ends when `standing` has closed, and every attempt has ended and is recorded.
pub async fn run<S: Sender>(
    store: &dyn Store,
    clock: &Clock,
    mut standing: watch::Receiver<Standing<S>>,
    jitter: fastrand::Rng,
) {
    let mut lane = Scheduler::new(clock, standing.borrow_and_update().clone(), jitter);
    let mut bell = store.changed(&lane.plan.lane);
    let mut attempts = FuturesUnordered::new();
    let mut round = None;
    let mut stopping = false;
    while !stopping || round.is_some() || lane.open > 0 {
        let now = Instant::now();
        if round.is_none() && lane.next_round(now).is_some_and(|at| at <= now) {
            round = Some(Box::pin(lane.begin_round(now).run(store)));
        }
        let alarm = if round.is_none() { lane.next_round(now) } else { None };
        tokio::select! {
            biased;
            changed = standing.changed(), if !stopping => {
                stopping = changed.is_err();
                let (plan, configured) = standing.borrow_and_update().clone();
                bell = store.changed(&plan.lane);
                lane.follow(plan, configured && !stopping);
            }
            Some(returned) = OptionFuture::from(round.as_mut()) => {
                round = None;
                for lease in lane.end_round(returned) {
                    attempts.push(attempt::send(store, clock, lane.plan.clone(), lease));
                }
            }
            Some((lease, ending)) = attempts.next() => {
                lane.end_attempt(&lease, ending);
                while let Some((lease, ending)) = attempts.next().now_or_never().flatten() {
                    lane.end_attempt(&lease, ending);
                }
            }
            () = bell.notified(), if lane.look_at.is_none_or(|at| at > now) => lane.look_at = Some(now),
            Some(()) = OptionFuture::from(alarm.map(sleep_until)) => {}
        }
    }
}

struct Scheduler<'a, S> {
    clock: &'a Clock,
    plan: Arc<Plan<S>>,
    active: bool,
    judge: Judge,
    pacer: Pacer,
    in_flight: usize,
    /// Leases whose end is not yet recorded. A kill repeats these, so `concurrency` bounds them too.
    open: usize,
    unrecorded: Vec<Settlement>,
    /// The probe that is in flight.
    probe: Option<EventId>,
    /// When a claim may give something. None until the bell rings or a lease ends.
    look_at: Option<Instant>,
    /// When to try the store again, while it is failing.
    store_retry: Option<Instant>,
}

impl<'a, S: Sender> Scheduler<'a, S> {
    fn new(clock: &'a Clock, (plan, active): Standing<S>, jitter: fastrand::Rng) -> Self {
        Self {
            clock,
            plan,
            active,
            judge: Judge::new(jitter),
            pacer: Pacer::default(),
            in_flight: 0,
            open: 0,
            unrecorded: Vec::new(),
            probe: None,
            look_at: Some(Instant::now()),
            store_retry: None,
        }
    }

    fn follow(&mut self, plan: Arc<Plan<S>>, active: bool) {
        self.plan.meter.breaker(false);
        plan.meter.breaker(active && self.judge.breaker.is_open());
        (self.plan, self.active, self.look_at) = (plan, active, Some(Instant::now()));
    }

    /// How many attempts may join `busy` others.
    fn room(&self, busy: usize) -> usize {
        let free = if self.active { self.plan.destination.concurrency.saturating_sub(busy) } else { 0 };
        if self.judge.breaker.is_open() { free.min(self.probe.is_none().into()) } else { free }
    }

    fn next_claim(&self) -> Option<Instant> {
        let look_at = self.look_at.filter(|_| self.room(self.in_flight) > 0)?;
        Some(look_at).max(self.judge.breaker.next_probe()).max(self.pacer.next_start(self.plan.destination.rate))
    }

    fn next_round(&self, now: Instant) -> Option<Instant> {
        let has_work = !self.unrecorded.is_empty() || self.judge.early_retry.is_some();
        let wanted = if has_work { now } else { self.next_claim()? };
        Some(wanted).max(self.store_retry)
    }

    fn begin_round(&mut self, now: Instant) -> Round {
        let (lane, destination) = (&self.plan.lane, &self.plan.destination);
        // Leases that a failing store cannot take back would only pile up.
        let settles_again = self.store_retry.is_some() && !self.unrecorded.is_empty();
        let claim = self.next_claim().filter(|&at| at <= now && !settles_again).map(|_| Claim {
            lane: lane.clone(),
            order: destination.order,
            max: self.room(self.in_flight).min(self.pacer.allowance(destination.rate, now)),
            now: self.clock.now(),
            probe: self.judge.breaker.is_open(),
        });
        self.look_at.take_if(|_| claim.is_some());
        let settlements = std::mem::take(&mut self.unrecorded);
        Round { lane: lane.clone(), settlements, early_retry: self.judge.early_retry.take(), claim }
    }

    /// Gives the leases to send.
    fn end_round(&mut self, mut returned: Returned) -> Vec<Lease> {
        self.open -= returned.recorded;
        self.unrecorded.append(&mut returned.unrecorded);
        self.look_at = self.look_at.into_iter().chain(returned.look_at).min();
        if let Some(rest) = returned.early_retry {
            self.judge.early_retry = Some(self.judge.early_retry.map_or(rest, |newer| newer.with(Some(rest))));
        }
        match returned.error {
            Some(error) => self.store_failed(&error),
            None => self.store_retry = None,
        }
        let (time, now) = (self.clock.now(), Instant::now());
        if returned.look_at > Some(now + LONG_WAIT) {
            self.clock.recheck.notify_one();
        }
        returned.leases.retain(|lease| self.start(lease, time, now));
        returned.leases
    }

    /// Tells whether to send the lease. If not, it is settled.
    fn start(&mut self, lease: &Lease, time: Time, now: Instant) -> bool {
        // The config, the breaker or a failed settlement may have taken its place since the claim.
        let has_room = self.room(self.open) > 0 && self.judge.breaker.next_probe().is_none_or(|at| at <= now);
        self.open += 1;
        let withheld = self.plan.withhold(lease, self.clock, time);
        if let Some(settlement) = withheld.or_else(|| (!has_room).then(|| self.plan.give_back(lease, time))) {
            self.settle(settlement);
            return false;
        }
        self.in_flight += 1;
        self.pacer.started(self.plan.destination.rate, now);
        if self.judge.breaker.is_open() {
            self.probe = Some(lease.id.event);
        }
        true
    }

    fn end_attempt(&mut self, lease: &Lease, ending: Ending) {
        self.in_flight -= 1;
        self.probe.take_if(|probe| *probe == lease.id.event);
        let now = self.clock.now();
        match ending {
            Ending::Sent(sent) => {
                let settlement = self.judge.conclude(&self.plan, lease, sent, now);
                self.settle(settlement);
            }
            Ending::Unconfirmed(error) => {
                self.store_failed(&error);
                self.settle(self.plan.give_back(lease, now));
            }
            Ending::Lost => {
                self.open -= 1;
                self.look_at = Some(Instant::now());
            }
        }
    }

    fn settle(&mut self, settlement: Settlement) {
        self.unrecorded.push(settlement);
        self.look_at = Some(Instant::now());
    }

    fn store_failed(&mut self, error: &StoreError) {
        let was_working = self.store_retry.replace(Instant::now() + STORE_PAUSE).is_none();
        if was_working && *error != StoreError::Opening {
            let lane = &self.plan.lane;
            tracing::warn!(route = &*lane.route, destination = &*lane.destination, %error, "delivery waits for the store");
        }
    }
}
