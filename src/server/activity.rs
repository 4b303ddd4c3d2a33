//! What one connection is doing, and what its limits make of that. No IO happens here.

use std::time::Duration;

use tokio::time::Instant;

use crate::budget::Limits;
use crate::telemetry::Evictable;

/// From a head's first byte, or from the accept for the first head.
const HEAD_TIMEOUT: Duration = Duration::from_secs(15);
const HEAD_TIMEOUT_IN_SHUTDOWN: Duration = Duration::from_secs(1);
/// How long a connection gets to close by itself.
const CLOSE_GRACE: Duration = Duration::from_secs(5);
/// A WebSocket has no end to wait for. After a hand-over it is closed in a pause this long, when that costs no message.
const TUNNEL_PAUSE: Duration = Duration::from_secs(10);
/// A shorter pause is usual on a mobile network, and before a new connection's first request.
const PATIENCE: Duration = Duration::from_secs(2);

/// A connection's task, before its first byte.
const SILENT_BYTES: usize = 2 << 10;
/// What the buffers grow by while a body comes.
const UPLOAD_BYTES: usize = 48 << 10;
/// What TLS, or the end of a reply that the app has finished, may keep while the visitor does not read.
const UNSENT_BYTES: usize = 64 << 10;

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
    /// A successor has had the listener since this time.
    HandedOver(Instant),
}

/// Where a connection's request is.
#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// Nothing has been looked for yet. On a busy thread a whole webhook may wait in the socket, so this is not idle.
    Accepted,
    /// With tollhook, if there is one.
    Own,
    /// Waiting for room to be passed to the app.
    Queued,
    /// It was queued, and is to get 503.
    TurnedAway,
    AtApp,
    Relay,
    Tunnel,
}

#[derive(Clone, Copy)]
pub struct Activity {
    pub requests: usize,
    pub stage: Stage,
    /// When `requests` last rose from zero or fell to it, or a tunnel last carried something.
    pub since: Instant,
    pub head_began: Option<Instant>,
    /// Set while a body is waited for: when it last made headway.
    pub read_blocked: Option<Instant>,
    pub write_blocked: Option<Instant>,
    /// The pieces of its reply that an HTTP/2 request has handed to its connection, and that are not yet sent.
    pub unsent: usize,
    pub is_tls: bool,
    /// The memory of its protocol's buffers at rest.
    pub buffer_bytes: usize,
    /// What its page has reserved.
    pub page_bytes: usize,
}

/// By how much the connections are over their limits.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Excess {
    pub connections: usize,
    /// See [`Budget::shortage`](crate::budget::Budget::shortage).
    pub shortage: usize,
    /// See [`Budget::overdraft`](crate::budget::Budget::overdraft).
    pub overdraft: usize,
}

impl Activity {
    pub fn new(now: Instant, is_tls: bool) -> Self {
        Self {
            requests: 0,
            stage: Stage::Accepted,
            since: now,
            head_began: Some(now),
            read_blocked: None,
            write_blocked: None,
            unsent: 0,
            is_tls,
            buffer_bytes: SILENT_BYTES,
            page_bytes: 0,
        }
    }

    /// An estimate of the memory that it holds, apart from its page's.
    pub fn bytes(&self) -> usize {
        let keeps_unsent =
            self.write_blocked.is_some() && (self.requests == 0 || self.is_tls && self.stage != Stage::Relay);
        self.buffer_bytes + self.read_blocked.map_or(0, |_| UPLOAD_BYTES) + if keeps_unsent { UNSENT_BYTES } else { 0 }
    }

    /// The close that its time limits call for, if any.
    pub fn due(&self, now: Instant, phase: Phase, limits: &Limits) -> Option<CloseMode> {
        let head_timeout = if phase == Phase::Serving { HEAD_TIMEOUT } else { HEAD_TIMEOUT_IN_SHUTDOWN };
        let overdue = |since: Instant, limit, mode| match now.saturating_duration_since(since) {
            waited if waited >= limit + CLOSE_GRACE.min(limit) => Some(CloseMode::Immediate),
            waited => (waited >= limit).then_some(mode),
        };
        let due = match (self.write_blocked, self.head_began) {
            (Some(since), _) => overdue(since, limits.stall_timeout, CloseMode::Immediate),
            _ if self.requests > 0 => None,
            (None, Some(began)) => overdue(began, head_timeout, CloseMode::TimedOut),
            (None, None) => overdue(self.since, limits.idle_timeout, CloseMode::Graceful),
        };
        let is_ending = match phase {
            Phase::Serving => false,
            Phase::HandedOver(at) if self.stage == Stage::Tunnel => self.since.max(at) + TUNNEL_PAUSE <= now,
            Phase::HandedOver(_) | Phase::Draining => true,
        };
        due.max(is_ending.then_some(CloseMode::Graceful))
    }

    /// Why it could be ended to make room, and since when. None while the app or intake is handling its request, or
    /// its visitor keeps up.
    fn evictable(&self, now: Instant) -> Option<(Evictable, Instant)> {
        let silent = (self.stage == Stage::Tunnel).then_some(self.since);
        let blocked = [self.read_blocked, self.write_blocked, silent].into_iter().flatten().min();
        match (self.stage, blocked) {
            (Stage::Queued, _) => Some((Evictable::Queued, self.since)),
            (_, Some(since)) if since + PATIENCE <= now => Some((Evictable::Stalled, since)),
            (Stage::Own, None) if self.requests == 0 => Some((Evictable::Idle, self.since)),
            (Stage::Own, _) if self.read_blocked.is_some() => Some((Evictable::Uploading, self.since)),
            _ => None,
        }
    }
}

/// The indexes of the connections to end, each with its reason. Of each kind the oldest go first.
///
/// A shortage ends only what has been idle or stalled for a while. Too many connections, or an overdraft, end the
/// others too, but for the newest of each kind, since a webhook would be among those.
pub fn choose_evictions(open: &[Activity], mut excess: Excess, now: Instant) -> Vec<(usize, Evictable)> {
    let spared = (open.len() / 8).max(2);
    let candidate = |(index, activity): (usize, &Activity)| Some((activity.evictable(now)?, index));
    let mut candidates: Vec<_> = open.iter().enumerate().filter_map(candidate).collect();
    candidates.sort_unstable();
    let mut chosen = Vec::new();
    for kind in candidates.chunk_by(|((one, _), _), ((other, _), _)| one == other) {
        for (rank, &((state, since), index)) in kind.iter().enumerate() {
            let is_dormant = state <= Evictable::Stalled && since + PATIENCE <= now;
            let is_urgent = excess.connections > 0 || excess.overdraft > 0;
            if is_dormant && excess.shortage > 0 || is_urgent && (is_dormant || rank + spared < kind.len()) {
                let freed = open[index].bytes() + open[index].page_bytes;
                excess = Excess {
                    connections: excess.connections.saturating_sub(1),
                    shortage: excess.shortage.saturating_sub(freed),
                    overdraft: excess.overdraft.saturating_sub(freed),
                };
                chosen.push((index, state));
            }
        }
    }
    chosen
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_is_made_from_the_idle_and_the_stalled_and_never_from_what_is_being_handled() {
        let start = Instant::now();
        let now = start + Duration::from_secs(10);
        let ago = |seconds| now - Duration::from_secs(seconds);
        let accepted = |seconds| Activity::new(ago(seconds), false);
        let idle = |seconds| Activity { stage: Stage::Own, ..accepted(seconds) };
        let busy = |stage, seconds| Activity { requests: 1, stage, ..idle(seconds) };
        let open = [
            ("not yet read", accepted(9)),
            ("checkout", busy(Stage::AtApp, 9)),
            ("webhook being stored", busy(Stage::Own, 9)),
            ("steady upload", Activity { read_blocked: Some(ago(1)), ..busy(Stage::AtApp, 9) }),
            ("steady reader", Activity { write_blocked: Some(ago(1)), ..busy(Stage::Relay, 9) }),
            ("end of a reply", Activity { write_blocked: Some(ago(1)), ..idle(9) }),
            ("lively tunnel", busy(Stage::Tunnel, 1)),
            ("silent tunnel", busy(Stage::Tunnel, 8)),
            ("stalled reader", Activity { write_blocked: Some(ago(9)), ..busy(Stage::AtApp, 9) }),
            ("idle", idle(3)),
            ("newer", idle(1)),
            ("newest", idle(0)),
            ("newest", idle(0)),
            ("first in the queue", busy(Stage::Queued, 9)),
            ("last in the queue", busy(Stage::Queued, 8)),
            ("last in the queue", busy(Stage::Queued, 8)),
        ];
        let none = Excess::default();
        let all = ["idle", "newer", "stalled reader", "silent tunnel", "first in the queue"];
        for (excess, want) in [
            (none, &[][..]),
            (Excess { shortage: 1, ..none }, &["idle"]),
            (Excess { shortage: usize::MAX, ..none }, &["idle", "stalled reader", "silent tunnel"]),
            (Excess { connections: 3, ..none }, &all[..3]),
            (Excess { connections: 99, ..none }, &all),
            (Excess { overdraft: usize::MAX, ..none }, &all),
        ] {
            let chosen = choose_evictions(&open.map(|(_, activity)| activity), excess, now);
            assert_eq!(Vec::from_iter(chosen.into_iter().map(|(index, _)| open[index].0)), want);
        }
    }
}
