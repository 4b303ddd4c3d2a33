//! What this process has counted since it started.
//!
//! Counting is a relaxed atomic add. Labels are names from the config or from fixed lists, so no
//! request can add a series.

mod counts;
mod exposition;
mod instrument;
mod lane;
mod render;
mod route;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use http::StatusCode;
use parking_lot::RwLock;

pub use counts::Counts;
pub use exposition::Exposition;
use instrument::Counter;
pub use lane::LaneMeter;
pub use route::{Refusal, RouteMeter, SecretMatch, Unavailable};

use crate::event::{Lane, Name, Time};

pub struct Meters {
    started: Time,
    routes: RwLock<BTreeMap<Name, Arc<RouteMeter>>>,
    lanes: RwLock<BTreeMap<Lane, Arc<LaneMeter>>>,
    /// By the first digit of the status.
    passed: [Counter; 5],
    pass_failures: Counter,
    reload_failed: AtomicBool,
}

impl Default for Meters {
    fn default() -> Self {
        Self {
            started: Time::now(),
            routes: RwLock::default(),
            lanes: RwLock::default(),
            passed: Default::default(),
            pass_failures: Counter::default(),
            reload_failed: AtomicBool::new(false),
        }
    }
}

impl Meters {
    pub fn new() -> Arc<Self> {
        Arc::default()
    }

    pub fn started(&self) -> Time {
        self.started
    }

    pub fn route(&self, name: &str) -> Arc<RouteMeter> {
        let known = self.routes.read().get(name).cloned();
        known.unwrap_or_else(|| self.routes.write().entry(name.into()).or_default().clone())
    }

    pub fn lane(&self, lane: &Lane) -> Arc<LaneMeter> {
        let known = self.lanes.read().get(lane).cloned();
        known.unwrap_or_else(|| self.lanes.write().entry(lane.clone()).or_default().clone())
    }

    /// The app answered a request that belongs to no route.
    pub fn passed(&self, status: StatusCode) {
        self.passed[usize::from(status.as_u16() / 100).min(5) - 1].add();
    }

    /// Such a request got no answer from the app.
    pub fn pass_failed(&self) {
        self.pass_failures.add();
    }

    /// Whether the config on disk is now the one that runs.
    pub fn reloaded(&self, succeeded: bool) {
        self.reload_failed.store(!succeeded, Relaxed);
    }

    pub fn reload_failed(&self) -> bool {
        self.reload_failed.load(Relaxed)
    }

    /// Each route's totals, with those of its lanes.
    pub fn counts(&self) -> BTreeMap<Name, Counts> {
        let mut counts: BTreeMap<_, _> =
            self.routes.read().iter().map(|(name, meter)| (name.clone(), meter.counts())).collect();
        for (lane, meter) in self.lanes.read().iter() {
            *counts.entry(lane.route.clone()).or_default() += meter.counts();
        }
        counts
    }

    /// How many attempts have succeeded in each lane.
    pub fn successes(&self) -> Vec<(Lane, u64)> {
        self.lanes.read().iter().map(|(lane, meter)| (lane.clone(), meter.counts().delivered)).collect()
    }
}
