//! Each route's counts over time, added up in the store over restarts and replicas.
//!
//! Requests only touch the meters. What those have counted is written every few minutes, and reads
//! add what this replica has not written yet.

mod pulse;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use tokio::sync::Mutex;

pub use pulse::Pulse;

use super::ALL_VALUES;
use crate::event::{Lane, Name, Time};
use crate::store::json::{decode, decode_all, encode};
use crate::store::jumps::Jumps;
use crate::store::{Result, Store, Swap};
use crate::telemetry::{Counts, Meters};

const SLOTS: &str = "history/slot/";
const PULSES: &str = "history/pulse/";
const PAGE: usize = 512;

type ByRoute = BTreeMap<Name, Counts>;

#[derive(Clone, Debug, PartialEq)]
pub struct Slot {
    pub start: Time,
    pub routes: ByRoute,
}

pub struct History {
    store: Arc<dyn Store>,
    meters: Arc<Meters>,
    /// Held across reads and writes of the store, so that nothing is seen in both places or neither.
    unwritten: Mutex<Unwritten>,
}

#[derive(Default)]
struct Unwritten {
    slots: BTreeMap<Time, ByRoute>,
    pulses: BTreeMap<Name, Pulse>,
    /// The meters as they were last read.
    routes_read: ByRoute,
    successes_read: BTreeMap<Lane, u64>,
}

impl History {
    /// Every time zone's midnight is the start of a slot.
    pub const SLOT: Duration = Duration::from_mins(15);
    pub const KEPT: Duration = Duration::from_hours(40 * 24);

    pub fn new(store: Arc<dyn Store>, meters: Arc<Meters>) -> Self {
        Self { store, meters, unwritten: Mutex::default() }
    }

    /// The slots that overlap `from..until` and have any count, oldest first.
    pub async fn slots(&self, from: Time, until: Time) -> Result<Vec<Slot>> {
        self.sample(Time::now()).await;
        let mut slots = BTreeMap::new();
        self.visit(from, until, |start, routes| add(slots.entry(start).or_default(), routes)).await?;
        Ok(slots.into_iter().map(|(start, routes)| Slot { start, routes }).collect())
    }

    /// Each route's sum over [`Self::slots`].
    pub async fn totals(&self, from: Time, until: Time) -> Result<ByRoute> {
        self.sample(Time::now()).await;
        let mut totals = ByRoute::new();
        self.visit(from, until, |_, routes| add(&mut totals, routes)).await?;
        Ok(totals)
    }

    pub async fn pulses(&self) -> Result<BTreeMap<Name, Pulse>> {
        self.sample(Time::now()).await;
        self.sampled_pulses().await
    }

    /// Dates what the meters have counted since the last call.
    pub(super) async fn sample(&self, now: Time) {
        let unwritten = &mut *self.unwritten.lock().await;
        for (route, total) in self.meters.counts() {
            let new = total - unwritten.routes_read.insert(route.clone(), total).unwrap_or_default();
            if new.is_empty() {
                continue;
            }
            *unwritten.slots.entry(floor(now, Self::SLOT)).or_default().entry(route.clone()).or_default() += new;
            let pulse = unwritten.pulses.entry(route.clone()).or_default();
            pulse.record(new, now);
            pulse.secrets = self.meters.route(&route).secret_matches();
            pulse.coarsen(now);
        }
        for (lane, total) in self.meters.successes() {
            if total > unwritten.successes_read.insert(lane.clone(), total).unwrap_or(0) {
                unwritten.pulses.entry(lane.route).or_default().last_delivered.insert(lane.destination, now);
            }
        }
        unwritten.slots.retain(|&start, _| now.since(start) <= Self::KEPT);
    }

    /// Shows each part of the slots that overlap `from..until`: a slot may be part stored, part
    /// unwritten. Only a page is in memory at a time.
    pub(super) async fn visit(&self, from: Time, until: Time, mut visit: impl FnMut(Time, &ByRoute)) -> Result<()> {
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

    pub(super) async fn sampled_pulses(&self) -> Result<BTreeMap<Name, Pulse>> {
        let unwritten = self.unwritten.lock().await;
        let mut pulses = unwritten.pulses.clone();
        for (name, text) in self.store.values(PULSES, None, ALL_VALUES).await? {
            pulses
                .entry(name[PULSES.len()..].into())
                .or_default()
                .merge(&decode(&*self.store, &name, Some(&text)).await?);
        }
        Ok(pulses)
    }

    /// Writes what has been sampled, if anything has, and drops slots that are too old.
    pub(super) async fn flush(&self, now: Time) -> Result<()> {
        let mut unwritten = self.unwritten.lock().await;
        if unwritten.pulses.is_empty() {
            return Ok(());
        }
        // A swap fails when another replica has just added its own counts.
        while !self.store.swap(self.swaps(&unwritten, now).await?).await?.is_swapped() {}
        unwritten.slots.clear();
        unwritten.pulses.clear();
        Ok(())
    }

    async fn swaps(&self, unwritten: &Unwritten, now: Time) -> Result<Vec<Swap>> {
        let kept = Jumps::read(&*self.store).await?.stretch(Self::KEPT + Self::SLOT, now);
        // A few at a time, so that a jump of the clock that is not recorded yet does little harm.
        let oldest = self.store.values(SLOTS, None, 4).await?.into_iter();
        let expired = oldest.filter(|(name, _)| now.since(slot_start(name)) > kept);
        let mut swaps: Vec<_> = expired.map(|(name, text)| Swap { name, old: Some(text), new: None }).collect();
        for (&start, routes) in &unwritten.slots {
            swaps.push(self.update(slot_name(start), |slot: &mut StoredSlot| add(&mut slot.0, routes)).await?);
        }
        for (route, pulse) in &unwritten.pulses {
            let merge = |stored: &mut Pulse| {
                stored.merge(pulse);
                stored.coarsen(now);
            };
            swaps.push(self.update(format!("{PULSES}{route}"), merge).await?);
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

#[derive(Default, Serialize, Deserialize)]
struct StoredSlot(#[serde(serialize_with = "sparse")] ByRoute);

/// Leaves out the zeros, which are most of the counts.
fn sparse<K: Serialize, S: Serializer>(map: &BTreeMap<K, Counts>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(map.iter().map(|(key, counts)| {
        let mut fields = serde_json::json!(counts);
        if let Value::Object(fields) = &mut fields {
            fields.retain(|_, count| *count != 0);
        }
        (key, fields)
    }))
}

fn add(totals: &mut ByRoute, more: &ByRoute) {
    for (route, &counts) in more {
        *totals.entry(route.clone()).or_default() += counts;
    }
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
