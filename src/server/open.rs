//! All of a listener's open connections, and the checks that keep them within their limits.
//!
//! One periodic check applies all time limits, so that a request needs no timer. At a limit something old is closed,
//! not the newest refused, so that idle clients cannot keep a webhook out.

use std::net::IpAddr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio::time::Instant;
use tracing::warn;

use super::activity::{Activity, CloseMode, Excess, Phase, choose_evictions};
use super::state::ConnectionState;
use crate::budget::Budget;
use crate::proxy::Peer;
use crate::telemetry::log::Throttle;
use crate::telemetry::{LimitMeter, Registry};

/// Every connection is looked at after this many new ones, at most.
const LARGEST_BATCH: usize = 64;

static EVICTIONS: Throttle = Throttle::new(1, Duration::from_secs(10));

pub struct OpenConnections {
    pub(super) budget: &'static Budget,
    pub(super) meter: Arc<LimitMeter>,
    states: Mutex<Vec<Weak<ConnectionState>>>,
    load_rises: AtomicUsize,
}

impl OpenConnections {
    pub fn new(budget: &'static Budget, meter: Arc<LimitMeter>) -> Arc<Self> {
        meter.measured(budget, 0);
        Arc::new(Self { budget, meter, states: Mutex::default(), load_rises: AtomicUsize::new(0) })
    }

    /// For a listener that the metrics and alerts leave out.
    pub fn unmetered(budget: &'static Budget) -> Arc<Self> {
        Self::new(budget, LimitMeter::register(&Registry::default()).into())
    }

    pub fn register(self: &Arc<Self>, peer: IpAddr, tls: Option<Arc<ServerConfig>>) -> Arc<ConnectionState> {
        self.add(ConnectionState::new(Peer::new(peer), tls, self.clone()))
    }

    pub(super) fn add(&self, state: ConnectionState) -> Arc<ConnectionState> {
        self.note_load_rise();
        let state = Arc::new(state);
        self.states.lock().push(Arc::downgrade(&state));
        state
    }

    /// Closes the connections that are past a limit, and counts those that were open.
    pub fn close_expired(&self, phase: Phase) -> usize {
        let now = Instant::now();
        let (states, activities) = self.open();
        for (state, activity) in states.iter().zip(&activities) {
            activity.due(now, phase, &self.budget.limits).into_iter().for_each(|mode| state.close(mode));
        }
        self.make_room(0);
        states.len()
    }

    /// Whether any connection has no request in flight, and so may bring one.
    pub fn has_idle(&self) -> bool {
        let (states, activities) = self.open();
        states.iter().zip(activities).any(|(state, activity)| activity.requests == 0 && !state.is_http2_request())
    }

    /// Closes a few connections, for when the process has run out of files or memory below the limit.
    pub fn free_some(&self) {
        self.make_room(self.batch());
    }

    pub(super) fn note_load_rise(&self) {
        if self.load_rises.fetch_add(1, Relaxed).is_multiple_of(self.batch()) {
            self.make_room(0);
        }
    }

    /// Choosing which to close means sorting all connections, so room is made for this many at once.
    fn batch(&self) -> usize {
        self.budget.limits.connections.div_ceil(64).min(LARGEST_BATCH)
    }

    /// Measures the connections, and ends as many as the limits ask for, or `at_least` so many.
    fn make_room(&self, at_least: usize) {
        let (states, activities) = self.open();
        let mut bytes = activities.iter().map(Activity::bytes).sum();
        self.budget.set_connections(bytes);
        self.meter.measured(self.budget, states.len());
        let limits = &self.budget.limits;
        let excess = Excess {
            connections: (states.len() + self.batch()).saturating_sub(limits.connections).max(at_least),
            shortage: self.budget.shortage(),
            overdraft: self.budget.overdraft(),
        };
        if excess == Excess::default() {
            return;
        }
        let chosen = choose_evictions(&activities, excess, Instant::now());
        if !chosen.is_empty()
            && let Some(held) = EVICTIONS.allow()
        {
            if excess.connections > 0 {
                warn!(limit = limits.connections, held, "too many connections; closing idle and stalled ones");
            } else {
                warn!(limit = limits.memory, held, "short of memory; closing idle and stalled connections");
            }
        }
        for (index, reason) in chosen {
            if states[index].evict(&activities[index]) {
                bytes -= activities[index].bytes();
                self.meter.evicted(reason);
            }
        }
        self.budget.set_connections(bytes);
    }

    fn open(&self) -> (Vec<Arc<ConnectionState>>, Vec<Activity>) {
        let mut states = Vec::new();
        self.states.lock().retain(|state| {
            let state = state.upgrade().filter(|state| !state.is_closing(CloseMode::Immediate));
            state.map(|state| states.push(state)).is_some()
        });
        let activities = states.iter().map(|state| state.activity()).collect();
        (states, activities)
    }
}
