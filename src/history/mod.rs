//! Each route's counts over time, added up in the store over restarts and replicas.
//!
//! Requests only touch the meters. What those have counted is written every few minutes, and reads
//! add what this replica has not written yet.

mod activity;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

pub use activity::RouteActivity;

use crate::event::{Name, Time};
use crate::store::json::{decode, decode_all, encode};
use crate::store::jumps::Jumps;
use crate::store::{Result, Store, StoreError, Swap, within};
use crate::telemetry::{Counts, Meters};

const SLOTS: &str = "history/slot/";
/// With a route's name, the named value that holds its [`RouteActivity`].
const ACTIVITIES: &str = "history/pulse/";
const PAGE: usize = 512;
/// A limit that reads every route's value in one call.
pub const ALL_ROUTES: usize = 100_000;

const TICK: Duration = Duration::from_secs(5);
const FLUSH_EVERY: Duration = Duration::from_mins(3);
const STORE_TIMEOUT: Duration = Duration::from_secs(10);
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(1500);

/// A route's longest silence is known once it has had events in this many slots, over a span that has a weekend.
const SILENCE_SLOTS: usize = 20;
const SILENCE_SPAN: Duration = Duration::from_hours(7 * 24);
const FIND_SILENCES_EVERY: Duration = Duration::from_hours(1);

type ByRoute = BTreeMap<Name, Counts>;

pub struct History {
    store: Arc<dyn Store>,
    meters: Arc<Meters>,
    /// Held across reads and writes of the store, so that no count is seen in both places or in neither.
    unwritten: tokio::sync::Mutex<Unwritten>,
    upkeep: Mutex<HistoryUpkeep>,
}

struct HistoryUpkeep {
    flush_due: Instant,
    silences_due: Instant,
    silences: BTreeMap<Name, Duration>,
    error: Option<StoreError>,
}

#[derive(Default)]
struct Unwritten {
    slots: BTreeMap<Time, ByRoute>,
    activities: BTreeMap<Name, RouteActivity>,
}

impl History {
    /// The length of a slot. Zones' offsets are multiples of it, so a day is whole slots anywhere.
    pub const SLOT: Duration = Duration::from_mins(15);
    pub const KEPT: Duration = Duration::from_hours(40 * 24);

    pub fn new(store: Arc<dyn Store>, meters: Arc<Meters>) -> Self {
        let now = Instant::now();
        let upkeep =
            HistoryUpkeep { flush_due: now + FLUSH_EVERY, silences_due: now, silences: BTreeMap::new(), error: None };
        Self { store, meters, unwritten: Default::default(), upkeep: upkeep.into() }
    }

    /// Keeps the history until `stop`, and then writes what is unwritten.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        while !stop.is_cancelled() {
            // Not cancelled with `stop`: after a write that was cut off, the last one might add its counts twice.
            self.tick(Time::now()).await;
            stop.run_until_cancelled(sleep(TICK)).await;
        }
        if let Err(error) = within(SHUTDOWN_TIMEOUT, self.flush(Time::now())).await {
            tracing::warn!(%error, "the last minutes' counts could not be stored");
        }
    }

    /// Samples the meters, and does the work that is due.
    pub async fn tick(&self, now: Time) {
        let work = async {
            self.sample(now).await;
            if Instant::now() >= self.upkeep.lock().silences_due {
                self.find_silences(now).await?;
            }
            if Instant::now() >= self.upkeep.lock().flush_due {
                self.flush(now).await?;
                self.upkeep.lock().flush_due = Instant::now() + FLUSH_EVERY;
            }
            Ok(())
        };
        let result = within(STORE_TIMEOUT, work).await;
        self.upkeep.lock().error = result.err();
    }

    /// Why the last tick failed.
    pub fn error(&self) -> Option<StoreError> {
        self.upkeep.lock().error.clone()
    }

    /// The longest gap between two of the route's events, if enough of its traffic is known.
    pub fn longest_silence(&self, route: &str) -> Option<Duration> {
        self.upkeep.lock().silences.get(route).copied()
    }

    /// The start and the counts of each slot that overlaps `from..until`, with all routes added up.
    pub async fn slots(&self, from: Time, until: Time) -> Result<BTreeMap<Time, Counts>> {
        self.sample(Time::now()).await;
        let mut slots = BTreeMap::new();
        self.visit(from, until, |start, routes| *slots.entry(start).or_default() += routes.values().copied().sum())
            .await?;
        Ok(slots)
    }

    /// Each route's sum over the slots that overlap `from..until`.
    pub async fn totals(&self, from: Time, until: Time) -> Result<ByRoute> {
        self.sample(Time::now()).await;
        let mut totals = ByRoute::new();
        self.visit(from, until, |_, routes| add(&mut totals, routes)).await?;
        Ok(totals)
    }

    pub async fn activities(&self, now: Time) -> Result<BTreeMap<Name, RouteActivity>> {
        self.sample(now).await;
        let unwritten = self.unwritten.lock().await;
        let mut activities = unwritten.activities.clone();
        for (name, text) in self.store.values(ACTIVITIES, None, ALL_ROUTES).await? {
            let stored = decode(&*self.store, &name, Some(&text)).await?;
            activities.entry(name[ACTIVITIES.len()..].into()).or_default().merge(&stored);
        }
        Ok(activities)
    }

    async fn find_silences(&self, now: Time) -> Result<()> {
        let mut active: BTreeMap<Name, BTreeSet<Time>> = BTreeMap::new();
        let note_active = |start, routes: &ByRoute| {
            for (route, _) in routes.iter().filter(|(_, counts)| counts.verified() > 0) {
                active.entry(route.clone()).or_default().insert(start);
            }
        };
        self.visit(now - Self::KEPT, now, note_active).await?;
        let mut upkeep = self.upkeep.lock();
        upkeep.silences =
            active.into_iter().filter_map(|(route, starts)| Some((route, longest_gap(&starts)?))).collect();
        upkeep.silences_due = Instant::now() + FIND_SILENCES_EVERY;
        Ok(())
    }

    /// Puts what the meters have counted since the last call into the slot of `now`.
    async fn sample(&self, now: Time) {
        let unwritten = &mut *self.unwritten.lock().await;
        let mut counted = self.meters.take_route_counts();
        for (lane, new) in self.meters.take_lane_counts() {
            *counted.entry(lane.route.clone()).or_default() += new;
            if new.delivered > 0 {
                unwritten.activities.entry(lane.route).or_default().last_delivered.insert(lane.destination, now);
            }
        }
        for (route, new) in counted.into_iter().filter(|(_, new)| *new != Counts::default()) {
            *unwritten.slots.entry(floor(now, Self::SLOT)).or_default().entry(route.clone()).or_default() += new;
            let activity = unwritten.activities.entry(route.clone()).or_default();
            activity.record(new, now);
            activity.secrets = self.meters.route(&route).secret_matches();
            activity.coarsen(now);
        }
        unwritten.slots.retain(|&start, _| now.since(start) <= Self::KEPT);
    }

    /// Calls `visit` with each part of the slots that overlap `from..until`: a slot may be part stored, part
    /// unwritten. Only a page is in memory at a time.
    async fn visit(&self, from: Time, until: Time, mut visit: impl FnMut(Time, &ByRoute)) -> Result<()> {
        let unwritten = self.unwritten.lock().await;
        let wanted = floor(from, Self::SLOT)..until;
        let mut after = slot_name(wanted.start - Duration::from_secs(1));
        while after < slot_name(until) {
            let page = self.store.values(SLOTS, Some(&after), PAGE).await?;
            let Some((last, _)) = page.last() else { break };
            after = last.clone();
            let slots = page.iter().map(|(name, _)| slot_start(name)).zip(decode_all(&*self.store, &page).await?);
            for (start, routes) in slots.filter(|(start, _)| wanted.contains(start)) {
                visit(start, &routes);
            }
        }
        for (&start, routes) in unwritten.slots.iter().filter(|(start, _)| wanted.contains(start)) {
            visit(start, routes);
        }
        Ok(())
    }

    /// Writes what has been counted, if anything has, and drops slots that are too old.
    pub async fn flush(&self, now: Time) -> Result<()> {
        self.sample(now).await;
        let mut unwritten = self.unwritten.lock().await;
        if unwritten.activities.is_empty() {
            return Ok(());
        }
        // A swap fails when another replica has just added its own counts.
        while !self.store.swap(self.swaps(&unwritten, now).await?).await?.is_swapped() {}
        unwritten.slots.clear();
        unwritten.activities.clear();
        Ok(())
    }

    async fn swaps(&self, unwritten: &Unwritten, now: Time) -> Result<Vec<Swap>> {
        let kept = Jumps::read(&*self.store).await?.stretch(Self::KEPT + Self::SLOT, now);
        // A few at a time, so that a jump of the clock that is not recorded yet does little harm.
        let oldest = self.store.values(SLOTS, None, 4).await?.into_iter();
        let expired = oldest.filter(|(name, _)| now.since(slot_start(name)) > kept);
        let mut swaps: Vec<_> = expired.map(|(name, text)| Swap { name, old: Some(text), new: None }).collect();
        for (&start, routes) in &unwritten.slots {
            swaps.push(self.update(slot_name(start), |slot| add(slot, routes)).await?);
        }
        for (route, activity) in &unwritten.activities {
            let merge = |stored: &mut RouteActivity| {
                stored.merge(activity);
                stored.coarsen(now);
            };
            swaps.push(self.update(format!("{ACTIVITIES}{route}"), merge).await?);
        }
        Ok(swaps)
    }

    async fn update<T>(&self, name: String, change: impl FnOnce(&mut T)) -> Result<Swap>
    where
        T: Default + Serialize + DeserializeOwned,
    {
        let old = self.store.value(&name).await?;
        let mut value = decode(&*self.store, &name, old.as_deref()).await?;
        change(&mut value);
        Ok(Swap { name, old, new: Some(encode(&value)) })
    }
}

fn add(totals: &mut ByRoute, more: &ByRoute) {
    for (route, &counts) in more {
        *totals.entry(route.clone()).or_default() += counts;
    }
}

fn longest_gap(starts: &BTreeSet<Time>) -> Option<Duration> {
    let known = starts.len() >= SILENCE_SLOTS && starts.last()?.since(*starts.first()?) >= SILENCE_SPAN;
    starts.iter().zip(starts.iter().skip(1)).map(|(&earlier, later)| later.since(earlier)).max().filter(|_| known)
}

fn floor(time: Time, step: Duration) -> Time {
    Time::from_seconds(time.seconds() - time.seconds() % step.as_secs().cast_signed())
}

fn slot_name(start: Time) -> String {
    format!("{SLOTS}{:012}", start.seconds())
}

fn slot_start(name: &str) -> Time {
    Time::from_seconds(name[SLOTS.len()..].parse().unwrap_or(0))
}
