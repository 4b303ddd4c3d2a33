//! Taking deliveries from the queue and giving them back.

use super::Order;
use crate::event::{Attempt, CHECK, Delivery, EventId, Lane, Metadata, Next, Progress, Request, State, Time};

#[derive(Clone, Debug)]
pub struct Claim {
    pub lane: Lane,
    pub order: Order,
    pub max: usize,
    /// No further lease is given once their bodies have this size.
    pub max_bytes: usize,
    pub now: Time,
    pub mode: ClaimMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClaimMode {
    /// The events that happened first go first.
    OldestFirst,
    /// For a destination that is down. Successive trials try different deliveries, so that one which
    /// always fails cannot hide that the destination is back.
    Trial,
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
    /// The lease's request with the app's answer, to be stored in its place.
    pub answered: Option<Box<Request>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Settled {
    Recorded,
    /// The lease had ended, and nothing changed.
    Stale,
}

impl Claim {
    /// Leases the event's delivery in this lane. The store must commit the changed delivery.
    pub(super) fn lease(
        &self,
        event: EventId,
        metadata: Metadata,
        request: Option<Request>,
        delivery: &mut Delivery,
    ) -> Lease {
        let abandoned = delivery.state == State::Delivering;
        delivery.lease(self.now);
        let id = LeaseId { lane: self.lane.clone(), event, generation: delivery.lease_generation };
        Lease { id, metadata, request: request.unwrap_or_default(), delivery: delivery.clone(), abandoned }
    }
}

impl Settlement {
    /// Ends the lease in its event's progress, if it still stands.
    pub(super) fn apply(self, progress: &mut Progress) -> Settled {
        let delivery = progress.queued_mut(&self.lease.lane.destination);
        let Some(delivery) = delivery.filter(|delivery| delivery.is_leased(self.lease.generation)) else {
            return Settled::Stale;
        };
        match self.next {
            Next::Retry { due, .. } if &*delivery.destination == CHECK => progress.settle_look(due, self.now),
            next => delivery.settle(self.attempt, next, self.now),
        }
        Settled::Recorded
    }
}
