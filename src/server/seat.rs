//! The open connections. One patrol applies their time limits, so that a request needs no timer; and
//! a full house makes room instead of refusing, so that idlers cannot keep a webhook out.

use std::future::poll_fn;
use std::net::IpAddr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicUsize};
use std::sync::{Arc, Weak};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use tokio::time::Instant;
use tracing::warn;

use super::heads::Heads;
use crate::proxy::Peer;
use crate::telemetry::log::Throttle;

/// From a head's first byte, or from the accept for the first head.
const HEAD_TIMEOUT: Duration = Duration::from_secs(15);
const HEAD_TIMEOUT_IN_SHUTDOWN: Duration = Duration::from_secs(1);
/// Above the 60 s of common load balancers, so that they are the ones to close.
const IDLE_TIMEOUT: Duration = Duration::from_secs(75);
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// How long a connection gets to close by itself.
const FAREWELL: Duration = Duration::from_secs(5);
/// An unfinished upload holds the buffers of about this many idle connections.
const UPLOAD_WEIGHT: usize = 3;

static EVICTIONS: Throttle = Throttle::new(1, Duration::from_secs(10));

/// What a connection is told to do. Each order overrides those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    /// Answer the requests in flight, and take no more.
    Finish = 1,
    /// Say that the head came too slowly.
    TimeOut,
    Close,
}

pub struct Seats {
    limit: usize,
    taken: Mutex<Vec<Weak<Seat>>>,
    growths: AtomicUsize,
}

/// One connection's share of the state.
pub struct Seat {
    pub peer: Peer,
    pub heads: Mutex<Heads>,
    activity: Mutex<Activity>,
    order: AtomicU8,
    waker: AtomicWaker,
    seats: Arc<Seats>,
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

    fn due(&self, now: Instant, is_shutdown: bool) -> Option<Order> {
        let head_timeout = if is_shutdown { HEAD_TIMEOUT_IN_SHUTDOWN } else { HEAD_TIMEOUT };
        let overdue = |since: Instant, limit, order| match now.saturating_duration_since(since) {
            waited if waited >= limit + FAREWELL.min(limit) => Some(Order::Close),
            waited => (waited >= limit).then_some(order),
        };
        let waiting = match self.head_began {
            _ if self.requests > 0 => None,
            Some(began) => overdue(began, head_timeout, Order::TimeOut),
            None => overdue(self.since, IDLE_TIMEOUT, Order::Finish),
        };
        let writing = self.write_blocked.and_then(|since| overdue(since, WRITE_TIMEOUT, Order::Close));
        waiting.max(writing).max(is_shutdown.then_some(Order::Finish))
    }
}

impl Seats {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, taken: Mutex::default(), growths: AtomicUsize::new(0) })
    }

    pub fn take(self: &Arc<Self>, peer: IpAddr) -> Arc<Seat> {
        self.grow();
        let now = Instant::now();
        let seat = Arc::new(Seat {
            peer: Peer::new(peer),
            heads: Mutex::default(),
            activity: Mutex::new(Activity {
                requests: 0,
                since: now,
                head_began: Some(now),
                write_blocked: None,
                is_uploading: false,
            }),
            order: AtomicU8::new(0),
            waker: AtomicWaker::new(),
            seats: self.clone(),
        });
        self.taken.lock().push(Arc::downgrade(&seat));
        seat
    }

    /// Gives the orders that are due, and counts the connections.
    pub fn patrol(&self, is_shutdown: bool) -> usize {
        let (now, open) = (Instant::now(), self.open());
        for (seat, activity) in &open {
            activity.due(now, is_shutdown).into_iter().for_each(|order| seat.give(order));
        }
        open.len()
    }

    /// For when the process has run out of something before the limit was reached.
    pub fn free_some(&self) {
        self.evict(|load| load.saturating_sub(self.batch()));
    }

    /// Called whenever the load rises.
    fn grow(&self) {
        if self.growths.fetch_add(1, Relaxed).is_multiple_of(self.batch()) {
            self.evict(|_| self.limit.saturating_sub(self.batch()));
        }
    }

    /// Finding whom to close means looking at everyone, so it is done for several at once.
    fn batch(&self) -> usize {
        self.limit.div_ceil(64)
    }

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
        // Idle ones go first, then uploads. The newest of each are spared, since a provider is among them.
        open.sort_by_key(|(_, activity)| activity.since);
        let oldest = |is_kind: fn(&Activity) -> bool| {
            let kind = open.iter().filter(move |(_, activity)| is_kind(activity));
            kind.clone().take(kind.count().saturating_sub(target / 8))
        };
        for (seat, activity) in oldest(|it| it.requests == 0).chain(oldest(|it| it.is_uploading)).chain(&open) {
            if load > target && !seat.is_told(Order::Close) {
                load -= activity.weight();
                seat.give(Order::Close);
            }
        }
    }

    fn open(&self) -> Vec<(Arc<Seat>, Activity)> {
        let mut open = Vec::new();
        self.taken.lock().retain(|seat| {
            let Some(seat) = seat.upgrade().filter(|seat| !seat.is_told(Order::Close)) else { return false };
            let activity = *seat.activity.lock();
            open.push((seat, activity));
            true
        });
        open
    }
}

impl Seat {
    pub fn begin_request(self: &Arc<Self>) -> Busy {
        let mut activity = self.activity.lock();
        activity.head_began = None;
        activity.requests += 1;
        let requests = activity.requests;
        if requests == 1 {
            activity.since = Instant::now();
        }
        drop(activity);
        if requests > 1 {
            self.seats.grow();
        }
        Busy(self.clone())
    }

    /// Part of a head has come, and the rest has not.
    pub fn await_head(&self) {
        self.activity.lock().head_began.get_or_insert_with(Instant::now);
    }

    pub fn set_uploading(&self, is_uploading: bool) {
        self.activity.lock().is_uploading = is_uploading;
        if is_uploading {
            self.seats.grow();
        }
    }

    pub fn set_write_blocked(&self, is_blocked: bool) {
        self.activity.lock().write_blocked = is_blocked.then(Instant::now);
    }

    pub fn is_told(&self, order: Order) -> bool {
        self.order.load(SeqCst) >= order as u8
    }

    /// Only one task at a time may wait for orders.
    pub fn poll_told(&self, cx: &Context<'_>, order: Order) -> Poll<()> {
        self.waker.register(cx.waker());
        if self.is_told(order) { Poll::Ready(()) } else { Poll::Pending }
    }

    pub async fn told(&self, order: Order) {
        poll_fn(|cx| self.poll_told(cx, order)).await;
    }

    fn give(&self, order: Order) {
        if self.order.fetch_max(order as u8, SeqCst) < order as u8 {
            self.waker.wake();
        }
    }
}

/// Held for as long as a request is being answered.
pub struct Busy(Arc<Seat>);

impl Drop for Busy {
    fn drop(&mut self) {
        let mut activity = self.0.activity.lock();
        activity.requests -= 1;
        if activity.requests == 0 {
            activity.since = Instant::now();
        }
    }
}
