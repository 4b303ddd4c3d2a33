//! The state of the open connections, and their limits.
//!
//! One periodic check applies all time limits, so that a request needs no timer. At the limit on connections the
//! oldest are closed, not the newest refused, so that idle clients cannot keep a webhook out.

use std::future::poll_fn;
use std::net::IpAddr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio::time::Instant;
use tracing::warn;

use super::heads::HeadTracker;
use crate::proxy::Peer;
use crate::telemetry::log::Throttle;

/// From a head's first byte, or from the accept for the first head.
const HEAD_TIMEOUT: Duration = Duration::from_secs(15);
const HEAD_TIMEOUT_IN_SHUTDOWN: Duration = Duration::from_secs(1);
/// Above the 60 s of common load balancers, so that they are the ones to close.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a connection gets to close by itself.
const CLOSE_GRACE: Duration = Duration::from_secs(5);
/// An unfinished upload holds the buffers of about this many idle connections.
const UPLOAD_WEIGHT: usize = 3;

static EVICTIONS: Throttle = Throttle::new(1, Duration::from_secs(10));

/// How a connection is to close. Each mode overrides those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CloseMode {
    /// Answer the requests in flight, and take no more.
    Graceful = 1,
    /// Answer 408, since the head came too slowly.
    TimedOut,
    Immediate,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    Serving,
    /// The listener has closed for a shutdown.
    Draining,
}

pub struct OpenConnections {
    limit: usize,
    states: Mutex<Vec<Weak<ConnectionState>>>,
    load_rises: AtomicUsize,
}

/// What a connection's task shares with the accept loop.
pub struct ConnectionState {
    pub peer: Peer,
    pub tls: Option<Arc<ServerConfig>>,
    pub heads: Mutex<HeadTracker>,
    activity: Mutex<Activity>,
    /// A `CloseMode`, or 0 until one is asked for.
    close_mode: AtomicU8,
    waker: AtomicWaker,
    connections: Arc<OpenConnections>,
}

#[derive(Clone, Copy)]
struct Activity {
    requests: usize,
    /// When `requests` last rose from zero or fell to it.
    since: Instant,
    head_began: Option<Instant>,
    write_blocked: Option<Instant>,
    is_uploading: bool,
}

impl Activity {
    /// How much of the limit the connection takes. Each request on HTTP/2 counts.
    fn weight(&self) -> usize {
        if self.is_uploading { UPLOAD_WEIGHT } else { self.requests.max(1) }
    }

    /// The close that its time limits call for, if any.
    fn due(&self, now: Instant, phase: Phase) -> Option<CloseMode> {
        let head_timeout = if phase == Phase::Draining { HEAD_TIMEOUT_IN_SHUTDOWN } else { HEAD_TIMEOUT };
        let overdue = |since: Instant, limit, mode| match now.saturating_duration_since(since) {
            waited if waited >= limit + CLOSE_GRACE.min(limit) => Some(CloseMode::Immediate),
            waited => (waited >= limit).then_some(mode),
        };
        let waiting = match self.head_began {
            _ if self.requests > 0 => None,
            Some(began) => overdue(began, head_timeout, CloseMode::TimedOut),
            None => overdue(self.since, IDLE_TIMEOUT, CloseMode::Graceful),
        };
        let writing = self.write_blocked.and_then(|since| overdue(since, WRITE_TIMEOUT, CloseMode::Immediate));
        waiting.max(writing).max((phase == Phase::Draining).then_some(CloseMode::Graceful))
    }
}

impl OpenConnections {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, states: Mutex::default(), load_rises: AtomicUsize::new(0) })
    }

    pub fn register(self: &Arc<Self>, peer: IpAddr, tls: Option<Arc<ServerConfig>>) -> Arc<ConnectionState> {
        self.note_load_rise();
        let now = Instant::now();
        let state = Arc::new(ConnectionState {
            peer: Peer::new(peer),
            tls,
            heads: Mutex::default(),
            activity: Mutex::new(Activity {
                requests: 0,
                since: now,
                head_began: Some(now),
                write_blocked: None,
                is_uploading: false,
            }),
            close_mode: AtomicU8::new(0),
            waker: AtomicWaker::new(),
            connections: self.clone(),
        });
        self.states.lock().push(Arc::downgrade(&state));
        state
    }

    /// Closes the connections that are past a time limit, and counts those that were open.
    pub fn close_expired(&self, phase: Phase) -> usize {
        let now = Instant::now();
        let open = self.open();
        for (state, activity) in &open {
            activity.due(now, phase).into_iter().for_each(|mode| state.close(mode));
        }
        open.len()
    }

    /// Whether any connection has no request in flight, and so may bring one.
    pub fn has_idle(&self) -> bool {
        self.open().iter().any(|(_, activity)| activity.requests == 0)
    }

    /// Closes a few connections, for when the process has run out of files or memory below the limit.
    pub fn free_some(&self) {
        self.evict(|load| load.saturating_sub(self.batch()));
    }

    fn note_load_rise(&self) {
        if self.load_rises.fetch_add(1, Relaxed).is_multiple_of(self.batch()) {
            self.evict(|_| self.limit.saturating_sub(self.batch()));
        }
    }

    /// Choosing which to close means sorting all connections, so room is made for this many at once.
    fn batch(&self) -> usize {
        self.limit.div_ceil(64)
    }

    /// Closes connections until their weights add up to no more than `target` makes of the present sum.
    fn evict(&self, target: impl FnOnce(usize) -> usize) {
        let mut open = self.open();
        let mut load = open.iter().map(|(_, activity)| activity.weight()).sum();
        let target = target(load);
        if load <= target {
            return;
        }
        if let Some(held) = EVICTIONS.allow() {
            warn!(limit = self.limit, held, "too many connections; closing those that have waited longest");
        }
        // Idle ones go first, then uploads. The newest of each are spared, since a webhook would be among them.
        open.sort_by_key(|(_, activity)| activity.since);
        let oldest = |is_kind: fn(&Activity) -> bool| {
            let kind = open.iter().filter(move |(_, activity)| is_kind(activity));
            kind.clone().take(kind.count().saturating_sub(target / 8))
        };
        for (state, activity) in oldest(|it| it.requests == 0).chain(oldest(|it| it.is_uploading)).chain(&open) {
            if load > target && !state.is_closing(CloseMode::Immediate) {
                load -= activity.weight();
                state.close(CloseMode::Immediate);
            }
        }
    }

    fn open(&self) -> Vec<(Arc<ConnectionState>, Activity)> {
        let mut open = Vec::new();
        self.states.lock().retain(|state| {
            let Some(state) = state.upgrade().filter(|state| !state.is_closing(CloseMode::Immediate)) else {
                return false;
            };
            let activity = *state.activity.lock();
            open.push((state, activity));
            true
        });
        open
    }
}

impl ConnectionState {
    pub fn begin_request(self: &Arc<Self>) -> InFlight {
        let mut activity = self.activity.lock();
        activity.head_began = None;
        activity.requests += 1;
        let requests = activity.requests;
        if requests == 1 {
            activity.since = Instant::now();
        }
        drop(activity);
        if requests > 1 {
            self.connections.note_load_rise();
        }
        InFlight(self.clone())
    }

    /// Part of a head has come, and the rest has not.
    pub fn await_head(&self) {
        self.activity.lock().head_began.get_or_insert_with(Instant::now);
    }

    pub fn set_uploading(&self, is_uploading: bool) {
        self.activity.lock().is_uploading = is_uploading;
        if is_uploading {
            self.connections.note_load_rise();
        }
    }

    pub fn set_write_blocked(&self, is_blocked: bool) {
        self.activity.lock().write_blocked = is_blocked.then(Instant::now);
    }

    pub fn is_closing(&self, mode: CloseMode) -> bool {
        self.close_mode.load(SeqCst) >= mode as u8
    }

    /// Only one task at a time may wait for this.
    pub fn poll_closing(&self, cx: &Context<'_>, mode: CloseMode) -> Poll<()> {
        self.waker.register(cx.waker());
        if self.is_closing(mode) { Poll::Ready(()) } else { Poll::Pending }
    }

    pub async fn closing(&self, mode: CloseMode) {
        poll_fn(|cx| self.poll_closing(cx, mode)).await;
    }

    pub fn close(&self, mode: CloseMode) {
        if self.close_mode.fetch_max(mode as u8, SeqCst) < mode as u8 {
            self.waker.wake();
        }
    }
}

/// Keeps a connection from counting as idle for as long as a request is being answered.
pub struct InFlight(Arc<ConnectionState>);

impl Drop for InFlight {
    fn drop(&mut self) {
        let mut activity = self.0.activity.lock();
        activity.requests -= 1;
        if activity.requests == 0 {
            activity.since = Instant::now();
        }
    }
}
