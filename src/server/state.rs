//! What a connection's task shares with the checks on its limits.

use std::future::poll_fn;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::task::AtomicWaker;
use parking_lot::Mutex;
use rustls::ServerConfig;
use tokio::time::{Instant, sleep};

use super::activity::{Activity, CloseMode, Stage};
use super::heads::HeadTracker;
use super::open::OpenConnections;
use super::proxy_protocol::ProxiedVisitor;
use crate::budget::{Budget, PagePermit};
use crate::proxy::{Peer, Relay};

/// Each request on HTTP/2 has a state of its own, so that it can be timed and ended alone.
pub struct ConnectionState {
    peer: Peer,
    proxied: OnceLock<ProxiedVisitor>,
    pub tls: Option<Arc<ServerConfig>>,
    pub heads: Mutex<HeadTracker>,
    /// For an HTTP/2 request, its connection.
    parent: Option<Arc<Self>>,
    activity: Mutex<Activity>,
    /// The stage is `Relay` or `Tunnel`. Reading this takes no lock.
    is_raw: AtomicBool,
    relay: Mutex<Option<Box<Relay>>>,
    /// A `CloseMode`, or 0 until one is asked for.
    close_mode: AtomicU8,
    waker: AtomicWaker,
    connections: Arc<OpenConnections>,
}

/// Keeps a connection from counting as idle for as long as a request is being answered.
pub struct InFlight(pub Arc<ConnectionState>);

/// A piece of an HTTP/2 reply, which counts as unsent until this is dropped.
pub struct Unsent(Arc<ConnectionState>);

impl ConnectionState {
    pub(super) fn new(peer: Peer, tls: Option<Arc<ServerConfig>>, connections: Arc<OpenConnections>) -> Self {
        Self {
            peer,
            proxied: OnceLock::new(),
            activity: Mutex::new(Activity::new(Instant::now(), tls.is_some())),
            tls,
            heads: Mutex::default(),
            parent: None,
            is_raw: false.into(),
            relay: Mutex::default(),
            close_mode: AtomicU8::new(0),
            waker: AtomicWaker::new(),
            connections,
        }
    }

    /// The state of a new request on this HTTP/2 connection.
    pub(super) fn open_http2_request(self: &Arc<Self>) -> Arc<Self> {
        let mut state = Self::new(self.peer.clone(), self.tls.clone(), self.connections.clone());
        state.parent = Some(self.clone());
        // The buffers of TLS are counted once, with the connection.
        state.activity.get_mut().is_tls = false;
        self.connections.add(state)
    }

    /// The other end of the connection, or the visitor that its PROXY header has named.
    pub(super) fn peer(&self) -> &Peer {
        self.proxied().map_or(&self.peer, |visitor| &visitor.peer)
    }

    /// Whether the peer speaks TLS, to tollhook or to a load balancer that passes its bytes on unread.
    pub(super) fn is_https(&self) -> bool {
        self.tls.is_some() || self.proxied().is_some_and(|visitor| visitor.is_https)
    }

    pub(super) fn set_proxied(&self, visitor: ProxiedVisitor) {
        _ = self.proxied.set(visitor);
    }

    fn proxied(&self) -> Option<&ProxiedVisitor> {
        self.parent.as_deref().unwrap_or(self).proxied.get()
    }

    pub(super) fn is_http2_request(&self) -> bool {
        self.parent.is_some()
    }

    pub(super) fn budget(&self) -> &'static Budget {
        self.connections.budget
    }

    pub(super) fn activity(&self) -> Activity {
        *self.activity.lock()
    }

    pub(super) fn set_buffer_bytes(&self, bytes: usize) {
        self.activity.lock().buffer_bytes = bytes;
    }

    /// Its task has looked for a request, so from now on it may count as idle.
    pub(super) fn begin_reading(&self) {
        let mut activity = self.activity.lock();
        activity.stage = Stage::Own;
        activity.since = Instant::now();
    }

    pub(super) fn begin_request(self: &Arc<Self>) -> InFlight {
        let mut activity = self.activity.lock();
        activity.head_began = None;
        activity.requests += 1;
        if activity.requests == 1 {
            activity.stage = Stage::Own;
            activity.since = Instant::now();
        }
        InFlight(self.clone())
    }

    /// Waits for room to pass the request to the app. None if it is turned away, or none comes within `patience`.
    pub(super) async fn admit_page(&self, bytes: usize, patience: Duration) -> Option<PagePermit> {
        let permit = match self.budget().try_page(bytes) {
            Some(permit) => permit,
            None => Box::pin(self.queue(bytes, patience)).await?,
        };
        self.enter(Stage::AtApp, bytes);
        // It may have been evicted as idle while its head was being read. Then the app must not begin on it.
        (!self.is_closing(CloseMode::Immediate)).then_some(permit)
    }

    async fn queue(&self, bytes: usize, patience: Duration) -> Option<PagePermit> {
        self.enter(Stage::Queued, 0);
        self.connections.meter.queued();
        self.connections.note_load_rise();
        let turned_away = poll_fn(|cx| {
            self.waker.register(cx.waker());
            if self.activity().stage == Stage::TurnedAway { Poll::Ready(()) } else { Poll::Pending }
        });
        tokio::select! {
            permit = self.budget().page(bytes) => Some(permit),
            () = turned_away => None,
            () = sleep(patience) => None,
        }
    }

    fn enter(&self, stage: Stage, page_bytes: usize) {
        let mut activity = self.activity.lock();
        activity.stage = stage;
        activity.page_bytes = page_bytes;
    }

    pub(super) fn begin_tunnel(self: &Arc<Self>, page_bytes: usize) -> InFlight {
        self.enter(Stage::Tunnel, page_bytes);
        self.is_raw.store(true, Relaxed);
        self.begin_request()
    }

    /// Leaves the reply's body for the connection to send, once hyper has sent the head.
    pub(super) fn begin_relay(&self, relay: Relay) {
        self.enter(Stage::Relay, Relay::BYTES);
        *self.relay.lock() = Some(Box::new(relay));
        self.is_raw.store(true, Relaxed);
    }

    /// Call just after hyper has been polled. It has then written all that it had, unless the stream is blocked.
    pub(super) fn take_relay(&self) -> Option<Box<Relay>> {
        (self.is_raw.load(Relaxed) && self.activity().write_blocked.is_none()).then(|| self.relay.lock().take())?
    }

    /// Bytes have come or gone, which keeps a tunnel from counting as silent.
    pub(super) fn note_traffic(&self) {
        if self.is_raw.load(Relaxed) {
            self.activity.lock().since = Instant::now();
        }
    }

    /// Part of a head has come, and the rest has not.
    pub(super) fn await_head(&self) {
        self.activity.lock().head_began.get_or_insert_with(Instant::now);
    }

    /// A body has to be waited for, for the first time.
    pub(super) fn note_upload(&self) {
        self.connections.note_load_rise();
    }

    pub(super) fn set_read_blocked(&self, since: Option<Instant>) {
        self.activity.lock().read_blocked = since;
    }

    pub(super) fn set_write_blocked(&self, is_blocked: bool) {
        self.activity.lock().write_blocked = is_blocked.then(Instant::now);
    }

    pub(super) fn begin_send(self: &Arc<Self>) -> Unsent {
        let mut activity = self.activity.lock();
        activity.unsent += 1;
        activity.write_blocked.get_or_insert_with(Instant::now);
        Unsent(self.clone())
    }

    /// Waits until nothing is unsent. Only the task that waits for [`closing`](Self::closing) may wait for this.
    pub(super) async fn sent(&self) {
        poll_fn(|cx| {
            self.waker.register(cx.waker());
            if self.activity.lock().unsent == 0 { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    pub(super) fn is_closing(&self, mode: CloseMode) -> bool {
        self.close_mode.load(SeqCst) >= mode as u8
    }

    /// Only one task at a time may wait for this.
    pub(super) fn poll_closing(&self, cx: &Context<'_>, mode: CloseMode) -> Poll<()> {
        self.waker.register(cx.waker());
        if self.is_closing(mode) { Poll::Ready(()) } else { Poll::Pending }
    }

    pub(super) async fn closing(&self, mode: CloseMode) {
        poll_fn(|cx| self.poll_closing(cx, mode)).await;
    }

    /// An HTTP/2 request passes a graceful close on to its connection.
    pub(super) fn close(&self, mode: CloseMode) {
        if let Some(parent) = self.parent.as_ref().filter(|_| mode == CloseMode::Graceful) {
            parent.close(mode);
        }
        if self.close_mode.fetch_max(mode as u8, SeqCst) < mode as u8 {
            self.waker.wake();
        }
    }

    /// Ends it to make room, and says whether it did: its request may have moved on since it was `seen`.
    pub(super) fn evict(&self, seen: &Activity) -> bool {
        let mut activity = self.activity.lock();
        if (activity.stage, activity.since) != (seen.stage, seen.since) {
            return false;
        }
        if activity.stage == Stage::Queued {
            activity.stage = Stage::TurnedAway;
            self.close(CloseMode::Graceful);
            // In a shutdown it is closing already, and so was not woken.
            self.waker.wake();
            return true;
        }
        let is_first = !self.is_closing(CloseMode::Immediate);
        self.close(CloseMode::Immediate);
        is_first
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        let mut activity = self.0.activity.lock();
        activity.requests -= 1;
        if activity.requests == 0 {
            activity.since = Instant::now();
            activity.stage = Stage::Own;
            activity.page_bytes = 0;
        }
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        let mut activity = self.0.activity.lock();
        activity.unsent -= 1;
        activity.write_blocked = (activity.unsent > 0).then(Instant::now);
        if activity.unsent == 0 && activity.requests == 0 {
            self.0.waker.wake();
        }
    }
}
