//! Runs one lane: claims what is due, keeps attempts in flight, and settles them.

use std::sync::Arc;

use futures_util::future::OptionFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until};

use super::STORE_RETRY_DELAY;
use super::attempt::{self, AttemptPolicy, LaneConfig, SendResult, Sender};
use super::batch::{BatchResult, StoreBatch};
use super::pacer::Pacer;
use super::sweep::LONG_WAIT;
use crate::clock::{Clock, Reading};
use crate::event::EventId;
use crate::handoff::Offer;
use crate::store::{Claim, ClaimMode, Lease, Queue, Settlement, StoreError};

/// What a scheduler is told at the start and after each reload.
pub struct LaneUpdate<S> {
    pub config: Arc<LaneConfig<S>>,
    /// A lane that has left the config starts no new attempt.
    pub is_configured: bool,
}

/// Ends when `updates` has closed, and every attempt has ended and is recorded.
pub async fn run<S: Sender>(
    store: &dyn Queue,
    clock: &Clock,
    mut updates: watch::Receiver<LaneUpdate<S>>,
    jitter: fastrand::Rng,
) {
    let mut lane = Scheduler::new(clock, &updates.borrow_and_update(), jitter);
    let mut waker = store.changed(&lane.config.lane);
    let mut offers = lane.listen();
    let mut attempts = FuturesUnordered::new();
    let mut batch = None;
    let mut stopping = false;
    while !stopping || batch.is_some() || lane.unsettled > 0 {
        let now = Instant::now();
        if batch.is_none() && lane.next_batch(now).is_some_and(|at| at <= now) {
            batch = Some(Box::pin(lane.begin_batch(now).run(store)));
        }
        let wake_at = if batch.is_none() { lane.next_batch(now) } else { None };
        tokio::select! {
            biased;
            changed = updates.changed(), if !stopping => {
                stopping = changed.is_err();
                lane.follow(&updates.borrow_and_update());
                lane.active &= !stopping;
                waker = store.changed(&lane.config.lane);
                offers = lane.listen();
            }
            Some(result) = OptionFuture::from(batch.as_mut()) => {
                batch = None;
                for lease in lane.end_batch(result) {
                    attempts.push(attempt::send(store, clock, lane.config.clone(), lease));
                }
            }
            Some((lease, result)) = attempts.next() => {
                lane.end_attempt(&lease, result);
                while let Some((lease, result)) = attempts.next().now_or_never().flatten() {
                    lane.end_attempt(&lease, result);
                }
            }
            Some(Some(offer)) = OptionFuture::from(offers.as_mut().map(|offers| offers.recv())) => lane.consider(offer),
            () = waker.notified(), if lane.claim_at.is_none_or(|at| at > now) => lane.claim_at = Some(now),
            Some(()) = OptionFuture::from(wake_at.map(sleep_until)) => {}
        }
    }
}

struct Scheduler<'a, S> {
    clock: &'a Clock,
    config: Arc<LaneConfig<S>>,
    /// False once the lane has left the config or tollhook is stopping.
    active: bool,
    policy: AttemptPolicy,
    pacer: Pacer,
    in_flight: usize,
    /// Leases whose end is not yet stored. A kill would repeat these, so `concurrency` bounds them too.
    unsettled: usize,
    unrecorded: Vec<Settlement>,
    /// Events to store with the next claim. Their providers wait, so that claim is made at once or they are declined.
    offers: Vec<Offer>,
    /// The probe that is in flight.
    probe: Option<EventId>,
    /// When a claim may give something. None until the store wakes the lane or a lease ends.
    claim_at: Option<Instant>,
    /// When to try the store again, while it is failing.
    store_retry: Option<Instant>,
}

impl<'a, S: Sender> Scheduler<'a, S> {
    fn new(clock: &'a Clock, update: &LaneUpdate<S>, jitter: fastrand::Rng) -> Self {
        Self {
            clock,
            config: update.config.clone(),
            active: update.is_configured,
            policy: AttemptPolicy::new(jitter),
            pacer: Pacer::default(),
            in_flight: 0,
            unsettled: 0,
            unrecorded: Vec::new(),
            offers: Vec::new(),
            probe: None,
            claim_at: Some(Instant::now()),
            store_retry: None,
        }
    }

    fn follow(&mut self, update: &LaneUpdate<S>) {
        // A renamed lane has a new meter, and the old one must not go on showing an outage.
        self.config.meter.breaker(false);
        self.config = update.config.clone();
        self.active = update.is_configured;
        self.claim_at = Some(Instant::now());
        self.config.meter.breaker(self.active && self.policy.breaker.is_open());
    }

    /// Declines the offers that were made under an earlier config, and takes new ones if the lane has `answer: app`.
    fn listen(&mut self) -> Option<mpsc::UnboundedReceiver<Offer>> {
        self.offers.clear();
        Some(self.config.handoff.as_ref().filter(|_| self.active)?.offers(&self.config.lane.route))
    }

    fn consider(&mut self, offer: Offer) {
        if self.offers.len() < self.capacity(self.in_flight) && self.store_retry.is_none() {
            self.offers.push(offer);
            self.claim_at = Some(Instant::now());
        }
    }

    /// How many attempts may join `busy` others.
    fn capacity(&self, busy: usize) -> usize {
        let free = if self.active { self.config.destination.concurrency.saturating_sub(busy) } else { 0 };
        if self.policy.breaker.is_open() { free.min(self.probe.is_none().into()) } else { free }
    }

    fn next_claim(&self) -> Option<Instant> {
        let claim_at = self.claim_at.filter(|_| self.capacity(self.in_flight) > 0)?;
        Some(claim_at).max(self.policy.breaker.next_probe()).max(self.pacer.next_start(self.config.destination.rate))
    }

    fn next_batch(&self, now: Instant) -> Option<Instant> {
        if !self.offers.is_empty() {
            return Some(now);
        }
        let has_work = !self.unrecorded.is_empty() || self.policy.early_retry.is_some();
        let wanted = if has_work { now } else { self.next_claim()? };
        Some(wanted).max(self.store_retry)
    }

    fn begin_batch(&mut self, now: Instant) -> StoreBatch {
        let LaneConfig { lane, destination, .. } = &*self.config;
        // While settlements fail, nothing is claimed: the new leases could not be settled either.
        let settles_again = self.store_retry.is_some() && !self.unrecorded.is_empty();
        let claim = self.next_claim().filter(|&at| at <= now && !settles_again).map(|_| Claim {
            lane: lane.clone(),
            order: destination.order,
            max: self.capacity(self.in_flight).min(self.pacer.allowance(destination.rate, now)),
            now: self.clock.now(),
            mode: if self.policy.breaker.is_open() { ClaimMode::Probe } else { ClaimMode::OldestFirst },
        });
        self.claim_at.take_if(|_| claim.is_some());
        let settlements = std::mem::take(&mut self.unrecorded);
        let offers = std::mem::take(&mut self.offers);
        StoreBatch { lane: lane.clone(), settlements, early_retry: self.policy.early_retry.take(), claim, offers }
    }

    /// Gives the leases to send.
    fn end_batch(&mut self, mut result: BatchResult) -> Vec<Lease> {
        self.unsettled -= result.recorded;
        self.unrecorded.append(&mut result.unrecorded);
        self.claim_at = self.claim_at.into_iter().chain(result.claim_at).min();
        if let Some(rest) = result.early_retry {
            self.policy.early_retry = Some(self.policy.early_retry.map_or(rest, |newer| newer.merge(Some(rest))));
        }
        match result.error {
            Some(error) => self.store_failed(&error),
            None => self.store_retry = None,
        }
        let now = self.clock.reading();
        if result.claim_at > Some(now.instant + LONG_WAIT) {
            self.clock.recheck.notify_one();
        }
        result.leases.into_iter().filter_map(|lease| self.start(lease, now)).collect()
    }

    /// Gives the lease back to be sent, or settles it unsent.
    fn start(&mut self, lease: Lease, now: Reading) -> Option<Lease> {
        // A reload, an outage or a failed settlement since the claim may have left no capacity for it.
        let may_start =
            self.capacity(self.unsettled) > 0 && self.policy.breaker.next_probe().is_none_or(|at| at <= now.instant);
        self.unsettled += 1;
        let withheld = self.config.withhold(&lease, self.clock, now.wall);
        if let Some(settlement) = withheld.or_else(|| (!may_start).then(|| self.config.release(&lease, now.wall))) {
            self.settle(settlement);
            return None;
        }
        self.in_flight += 1;
        self.pacer.started(self.config.destination.rate, now.instant);
        if self.policy.breaker.is_open() {
            self.probe = Some(lease.id.event);
        }
        Some(lease)
    }

    fn end_attempt(&mut self, lease: &Lease, result: SendResult) {
        self.in_flight -= 1;
        self.probe.take_if(|probe| *probe == lease.id.event);
        let now = self.clock.now();
        match result {
            SendResult::Sent(sent) => {
                let settlement = self.policy.conclude(&self.config, lease, sent, now);
                self.settle(settlement);
            }
            SendResult::Unconfirmed(error) => {
                self.store_failed(&error);
                self.settle(self.config.release(lease, now));
            }
            SendResult::Withheld(next) => self.settle(self.config.settle(lease, None, next, now)),
            SendResult::Lost => {
                self.unsettled -= 1;
                self.claim_at = Some(Instant::now());
            }
        }
    }

    fn settle(&mut self, settlement: Settlement) {
        self.unrecorded.push(settlement);
        self.claim_at = Some(Instant::now());
    }

    fn store_failed(&mut self, error: &StoreError) {
        self.offers.clear();
        let was_working = self.store_retry.replace(Instant::now() + STORE_RETRY_DELAY).is_none();
        if was_working && *error != StoreError::Opening {
            let lane = &self.config.lane;
            tracing::warn!(route = &*lane.route, destination = &*lane.destination, %error, "delivery waits for the store");
        }
    }
}
