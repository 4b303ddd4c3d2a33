//! Taking deliveries from the queue and giving them back.

use schemars::JsonSchema;
use strum::{Display, EnumMessage, VariantArray};

use crate::event::{Attempt, Delivery, EventId, Lane, Metadata, Next, Request, Time};
use crate::setting::parse_as_keyword;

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

/// What a pending delivery waits for. Only a wait for a retry gives up its place under serial order,
/// so the others keep theirs when a step back of the clock makes them look not yet due.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    FirstAttempt,
    /// It was tried and was due again at once, as after a refused connection.
    ImmediateRetry,
    ScheduledRetry,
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

#[derive(Clone, Debug)]
pub struct Claim {
    pub lane: Lane,
    pub order: Order,
    pub max: usize,
    pub now: Time,
    pub mode: ClaimMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimMode {
    /// The events that happened first go first.
    OldestFirst,
    /// For a destination that is down. Successive probes try different deliveries, so that one which
    /// always fails cannot hide that the destination is back.
    Probe,
}

#[derive(Debug, Default)]
pub struct Claimed {
    pub leases: Vec<Lease>,
    /// When to claim again if the lane is not notified and no lease ends. It only counts when
    /// there are fewer leases than were asked for, and it may be early.
    pub next_due: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LeaseId {
    pub lane: Lane,
    pub event: EventId,
    pub generation: u32,
}

#[derive(Debug)]
pub struct Lease {
    pub id: LeaseId,
    pub metadata: Metadata,
    pub request: Request,
    pub delivery: Delivery,
    /// Its last holder was killed or cut off in an attempt that began at `delivery.changed`. Settle
    /// that attempt as unknown, without sending.
    pub abandoned: bool,
}

#[derive(Clone, Debug)]
pub struct Settlement {
    pub lease: LeaseId,
    /// None if nothing was sent.
    pub attempt: Option<Attempt>,
    pub next: Next,
    pub now: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settled {
    Recorded,
    /// The lease had ended, and nothing changed.
    Stale,
}
