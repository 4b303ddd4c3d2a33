//! Everything that the rules look at.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::history::{History, Pulse};
use crate::config::Config;
use crate::event::{Lane, Name, State, Time};
use crate::route::Route;
use crate::store::embedded::repair::Damage;
use crate::store::{DiskSpace, Overview, Result};
use crate::telemetry::Counts;

/// A week shows a route's weekend, and this many slots with events show that it has a habit at all.
const HABIT_SPAN: Duration = Duration::from_hours(7 * 24);
const HABIT_SLOTS: usize = 20;

pub(super) struct Snapshot {
    pub now: Time,
    /// Those in the config.
    pub routes: Vec<RouteState>,
    /// Those in the config or in the store.
    pub lanes: Vec<LaneState>,
    pub disk: Option<DiskSpace>,
    pub damage: Vec<Damage>,
    pub reload_failed: bool,
}

pub(super) struct RouteState {
    pub name: Name,
    pub pulse: Pulse,
    /// None until it is known.
    pub longest_silence: Option<Duration>,
    pub lacks_secret: bool,
    pub paused: bool,
    pub reconcile_error: Option<String>,
}

pub(super) struct LaneState {
    pub lane: Lane,
    pub in_config: bool,
    pub waiting: u64,
    pub dead: u64,
    /// How long the oldest event has waited beyond its destination's `delay`.
    pub waited: Duration,
}

/// What is kept about each route, by its name.
pub(super) struct Stored {
    pub overview: Overview,
    pub pulses: BTreeMap<Name, Pulse>,
    pub silences: BTreeMap<Name, Duration>,
    pub reconcile_errors: BTreeMap<Name, String>,
}

impl Snapshot {
    pub(super) fn new(config: &Config, mut stored: Stored, reload_failed: bool, now: Time) -> Self {
        let routes = config.routes.iter().map(|route| RouteState {
            name: route.name.clone(),
            pulse: stored.pulses.remove(&route.name).unwrap_or_default(),
            longest_silence: stored.silences.get(&route.name).copied(),
            lacks_secret: lacks_secret(route),
            paused: stored.overview.catalog.is_paused(&route.name),
            reconcile_error: stored.reconcile_errors.remove(&route.name).filter(|_| route.reconcile.is_some()),
        });
        let routes = routes.collect();

        let delays: BTreeMap<_, _> = configured_lanes(config).collect();
        for lane in delays.keys() {
            stored.overview.lanes.entry(lane.clone()).or_default();
        }
        let lanes = stored.overview.lanes.into_iter().map(|(lane, queue)| {
            let delay = delays.get(&lane).copied();
            LaneState {
                lane,
                in_config: delay.is_some(),
                waiting: queue.waiting(),
                dead: queue.count(State::Dead),
                waited: queue.oldest_waiting.map_or(Duration::ZERO, |at| now.since(at + delay.unwrap_or_default())),
            }
        });
        Self {
            now,
            routes,
            lanes: lanes.collect(),
            disk: stored.overview.disk,
            damage: stored.overview.damage,
            reload_failed,
        }
    }

    pub(super) fn route(&self, name: &str) -> Option<&RouteState> {
        self.routes.iter().find(|route| *route.name == *name)
    }
}

impl LaneState {
    pub(super) fn last_delivered(&self, route: &RouteState) -> Option<Time> {
        route.pulse.last_delivered.get(&self.lane.destination).copied()
    }
}

/// Each with its `delay`.
pub(super) fn configured_lanes(config: &Config) -> impl Iterator<Item = (Lane, Duration)> {
    config.routes.iter().flat_map(|route| {
        let lane = |name: &Name| Lane { route: route.name.clone(), destination: name.clone() };
        route.destinations().map(move |destination| (lane(&destination.name), destination.delay))
    })
}

/// The longest gap between two events, for each route that has shown enough of its habit.
pub(super) async fn longest_silences(history: &History, now: Time) -> Result<BTreeMap<Name, Duration>> {
    let mut active: BTreeMap<Name, BTreeSet<Time>> = BTreeMap::new();
    let note_active = |start, routes: &BTreeMap<Name, Counts>| {
        for (route, _) in routes.iter().filter(|(_, counts)| counts.verified() > 0) {
            active.entry(route.clone()).or_default().insert(start);
        }
    };
    history.visit(now - History::KEPT, now, note_active).await?;
    Ok(active.into_iter().filter_map(|(route, starts)| Some((route, longest_gap(&starts)?))).collect())
}

fn longest_gap(starts: &BTreeSet<Time>) -> Option<Duration> {
    let known = starts.len() >= HABIT_SLOTS && starts.last()?.since(*starts.first()?) >= HABIT_SPAN;
    starts.iter().zip(starts.iter().skip(1)).map(|(&earlier, later)| later.since(earlier)).max().filter(|_| known)
}

pub(super) fn lacks_secret(route: &Route) -> bool {
    route.verifier.as_ref().is_some_and(|verifier| verifier.keys().is_empty())
}
