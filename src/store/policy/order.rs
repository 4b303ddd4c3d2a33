//! Which pending delivery of a lane goes next.
//!
//! Of those that are [ready](readiness), it is the one whose event happened first, or else arrived
//! first. That is how [`QueueEntry`] sorts. A [`trial`] chooses otherwise among the same ones.

use std::num::NonZeroU32;

use schemars::JsonSchema;
use strum::{Display, EnumMessage, FromRepr, VariantArray};

use crate::event::Time;
use crate::setting::parse_as_keyword;

/// How many untried deliveries a trial considers, and then how many tried ones. Each may cost the
/// embedded store a pass through its whole queue.
pub const TRIAL_CANDIDATES: usize = 4;

/// A reference's hash. Two references that share one only wait for each other needlessly.
pub type ReferenceHash = NonZeroU32;

/// How events that share a reference wait for each other. Two are never in flight together, and
/// the one that happened first goes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, JsonSchema, Display, EnumMessage, VariantArray)]
#[schemars(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Order {
    /// An earlier event that waits for a retry holds nothing up.
    #[default]
    Serial,
    /// A later event waits for as long as an earlier one is pending.
    Strict,
}

parse_as_keyword!(Order);

/// What a pending delivery waits for. PostgreSQL stores these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
#[repr(i16)]
pub enum Wait {
    FirstAttempt = 0,
    /// It was tried and was due again at once, as after a refused connection.
    ImmediateRetry = 1,
    ScheduledRetry = 2,
}

impl Wait {
    pub fn of(tried: bool, changed: Time, due: Time) -> Self {
        match tried {
            false => Self::FirstAttempt,
            true if due <= changed => Self::ImmediateRetry,
            true => Self::ScheduledRetry,
        }
    }
}

/// What stands for `happened` in the [`QueueEntry`] of a check's look. When more are due than the shop may be asked
/// about, first looks go first, and the others in turn.
pub fn rank_of_look(tried: bool, due: Time) -> Time {
    if tried { due } else { Time::MIN }
}

/// A waiting delivery. It is packed into 24 bytes, since the embedded store keeps all of them in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct QueueEntry {
    pub key: EntryKey,
    pub due: Time,
}

/// When the event happened (48 bits), its serial (46), the [`Wait`] (2) and the reference (32).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EntryKey([u64; 2]);

impl QueueEntry {
    pub const MAX_SERIAL: u64 = (1 << 36) - 1;

    pub fn new(serial: u64, happened: Time, reference: Option<ReferenceHash>, due: Time, wait: Wait) -> Self {
        let high = (happened.millis() as u64) << 16 | serial >> 30;
        let low = serial << 34 | (wait as u64) << 32 | u64::from(reference.map_or(0, NonZeroU32::get));
        Self { key: EntryKey([high, low]), due }
    }

    pub fn serial(self) -> u64 {
        (self.key.0[0] & 0xFFFF) << 30 | self.key.0[1] >> 34
    }

    pub fn wait(self) -> Wait {
        Wait::from_repr((self.key.0[1] >> 32 & 3) as i16).unwrap_or(Wait::ScheduledRetry)
    }

    pub fn reference(self) -> Option<ReferenceHash> {
        NonZeroU32::new(self.key.0[1] as u32)
    }

    /// Whether the later deliveries of its reference wait for it. Under serial order only a scheduled
    /// retry lets them pass, so no other loses its place when a step back of the clock makes it not due.
    pub fn blocks_later(self, order: Order, now: Time) -> bool {
        self.due <= now || order == Order::Strict || self.wait() != Wait::ScheduledRetry
    }
}

/// What the deliveries of one reference in one lane are doing.
#[derive(Clone, Copy)]
pub enum ReferenceState {
    InFlight,
    /// The first that [blocks later ones](QueueEntry::blocks_later).
    Head(QueueEntry),
    /// None blocks another, as when there is no reference.
    Free,
}

impl ReferenceState {
    /// For a reference that has nothing in flight.
    pub fn of(pending: impl IntoIterator<Item = QueueEntry>, order: Order, now: Time) -> Self {
        pending.into_iter().filter(|entry| entry.blocks_later(order, now)).min().map_or(Self::Free, Self::Head)
    }
}

pub enum Readiness {
    Ready,
    NotDue,
    /// By another delivery of its reference.
    Blocked,
}

pub fn readiness(entry: QueueEntry, reference: ReferenceState, now: Time) -> Readiness {
    match reference {
        _ if entry.due > now => Readiness::NotDue,
        ReferenceState::InFlight => Readiness::Blocked,
        ReferenceState::Head(head) if head < entry => Readiness::Blocked,
        ReferenceState::Head(_) | ReferenceState::Free => Readiness::Ready,
    }
}

/// Chooses the untried delivery that became due last, else the tried one that has been due longest,
/// and gives the head of its reference. None if every candidate's reference must wait; the claim then
/// goes oldest first.
pub fn trial<I: Iterator<Item = QueueEntry>>(
    pending: impl Fn() -> I,
    reference_of: impl Fn(QueueEntry) -> ReferenceState,
    now: Time,
) -> Option<QueueEntry> {
    for untried in [true, false] {
        let is_candidate = |entry: &QueueEntry| entry.due <= now && (entry.wait() == Wait::FirstAttempt) == untried;
        let direction = if untried { -1 } else { 1 };
        let rank = |entry: &QueueEntry| (direction * entry.due.millis(), direction * entry.serial().cast_signed());
        let mut last = None;
        for _ in 0..TRIAL_CANDIDATES {
            let rest = pending().filter(is_candidate).filter(|entry| Some(rank(entry)) > last);
            let Some(candidate) = rest.min_by_key(rank) else { break };
            match reference_of(candidate) {
                ReferenceState::Free => return Some(candidate),
                ReferenceState::Head(head) if head.due <= now => return Some(head),
                ReferenceState::Head(_) | ReferenceState::InFlight => last = Some(rank(&candidate)),
            }
        }
    }
    None
}
