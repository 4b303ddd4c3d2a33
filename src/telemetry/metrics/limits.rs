//! How near the public listener is to its limits, and what they have cost.

use std::time::Duration;

use metrics::{Counter, Gauge};
use parking_lot::Mutex;
use strum::{IntoStaticStr, VariantArray};
use tokio::time::Instant;

use super::registry::{Metric, Registry};
use crate::budget::{Budget, Share};

const MEMORY: Metric = Metric("tollhook_memory_used_bytes", "What traffic has drawn on `limits.memory`.");
const MEMORY_LIMIT: Metric = Metric("tollhook_memory_limit_bytes", "The setting `limits.memory`.");
const CONNECTIONS: Metric = Metric("tollhook_connections", "Open connections and HTTP/2 requests.");
const CONNECTION_LIMIT: Metric = Metric("tollhook_connections_limit", "The limit on connections that is in force.");
const EVICTED: Metric = Metric("tollhook_evicted_total", "Connections and requests that were ended to make room.");
const QUEUED: Metric = Metric("tollhook_pages_queued_total", "Pages that had to wait for room.");

/// What a connection was doing when it was ended to make room. They go in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Evictable {
    Idle,
    /// Its visitor has stopped sending or reading, or it is a silent WebSocket.
    Stalled,
    /// Its body is still coming, and the app has had nothing of it.
    Uploading,
    /// Its page waits for room.
    Queued,
}

pub struct LimitMeter {
    /// In the order of `Share`.
    memory: Vec<Gauge>,
    memory_limit: Gauge,
    connections: Gauge,
    connection_limit: Gauge,
    /// In the order of `Evictable`.
    evicted: Vec<Counter>,
    queued: Counter,
    /// When a visitor last felt a limit. One whose idle connection is closed does not.
    last_reached: Mutex<Option<Instant>>,
}

impl LimitMeter {
    pub fn register(registry: &Registry) -> Self {
        let memory = |share: &Share| registry.lasting_gauge(MEMORY, &[("share", share.into())]);
        let states: Vec<&str> = Evictable::VARIANTS.iter().map(Into::into).collect();
        Self {
            memory: Share::VARIANTS.iter().map(memory).collect(),
            memory_limit: registry.lasting_gauge(MEMORY_LIMIT, &[]),
            connections: registry.lasting_gauge(CONNECTIONS, &[]),
            connection_limit: registry.lasting_gauge(CONNECTION_LIMIT, &[]),
            evicted: registry.counters(EVICTED, &[], "state", &states),
            queued: registry.counter(QUEUED, &[]),
            last_reached: Mutex::default(),
        }
    }

    pub fn measured(&self, budget: &Budget, connections: usize) {
        for (gauge, &share) in self.memory.iter().zip(Share::VARIANTS) {
            gauge.set(budget.used(share) as f64);
        }
        self.memory_limit.set(budget.limits.memory as f64);
        self.connections.set(connections as f64);
        self.connection_limit.set(budget.limits.connections as f64);
    }

    pub fn evicted(&self, state: Evictable) {
        self.evicted[state as usize].increment(1);
        if state != Evictable::Idle {
            *self.last_reached.lock() = Some(Instant::now());
        }
    }

    pub fn queued(&self) {
        self.queued.increment(1);
        *self.last_reached.lock() = Some(Instant::now());
    }

    pub fn was_reached_within(&self, window: Duration) -> bool {
        self.last_reached.lock().is_some_and(|at| at.elapsed() < window)
    }
}
