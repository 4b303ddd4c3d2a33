//! Handing deliveries out and taking their results.

use super::Engine;
use crate::event::{EventId, LeaseStart};
use crate::store::embedded::fault::{Fault, Result};
use crate::store::embedded::index::row::LaneNumber;
use crate::store::{Claim, ClaimMode, Claimed, Lease, LeaseId, Settled, Settlement};

/// One claim reads no more bodies than this, since acknowledgements wait behind it.
const CLAIM_BYTES: usize = 4 << 20;

impl Engine {
    pub fn claim(&mut self, claim: &Claim) -> Result<Claimed> {
        let mut claimed = Claimed::default();
        let Some(number) = self.index.head.lane_number(&claim.lane) else { return Ok(claimed) };
        let Some(lane) = self.index.lanes.all.get_mut(&number) else { return Ok(claimed) };
        lane.queue.advance(claim.order, claim.now);
        if self.index.head.catalog.route(number.0).is_some_and(|route| route.paused) {
            return Ok(claimed);
        }
        claimed.next_due = lane.queue.next_due();
        let (mut bytes, mut unreadable) = (0, None);
        while claimed.leases.len() < claim.max {
            if bytes > CLAIM_BYTES {
                claimed.next_due = Some(claim.now);
                break;
            }
            let queue = &mut self.index.lanes.all.entry(number).or_default().queue;
            let serial = self.abandoned.get_mut(&number).and_then(Vec::pop).or_else(|| {
                if claim.mode == ClaimMode::Probe { queue.probe(claim.now) } else { queue.next(claim.now) }
                    .map(|next| next.serial())
            });
            claimed.next_due = queue.next_due();
            let Some(serial) = serial else { break };
            let lease = match self.lease(claim, number, serial) {
                // Setting it aside may take the delivery out of the queue, so the queue is asked again.
                Err(Fault::Unreadable { at, .. }) if unreadable.replace(at) != Some(at) => {
                    self.set_aside(at.segment)?;
                    continue;
                }
                lease => lease?,
            };
            bytes += lease.request.body.len();
            claimed.leases.push(lease);
        }
        Ok(claimed)
    }

    fn lease(&mut self, claim: &Claim, (route, _): LaneNumber, serial: u64) -> Result<Lease> {
        let astray = || Fault::Index("queues a delivery that does not exist".into());
        let row = self.index.pages.row(serial)?.cloned().ok_or_else(astray)?;
        let event = EventId { serial, salt: row.salt };
        let metadata = self.read_metadata(event, &row)?;
        let request = self.read_request(event, &row)?.unwrap_or_default();
        let mut tracked = self.read_progress(event, row.progress)?;
        let delivery = tracked.progress.delivery_mut(&claim.lane.destination).ok_or_else(astray)?;
        let abandoned = delivery.lease(claim.now) == LeaseStart::TakenOver;
        let delivery = delivery.clone();
        self.write_progress(tracked)?;
        self.leased.push((route, claim.lane.destination.clone(), serial));
        let id = LeaseId { lane: claim.lane.clone(), event, generation: delivery.lease_generation };
        Ok(Lease { id, metadata, request, delivery, abandoned })
    }

    pub fn settle(&mut self, Settlement { lease, attempt, next, now }: Settlement) -> Result<Settled> {
        let route = self.index.row(lease.event)?.map(|row| row.route);
        let Some((route, mut tracked)) = route.zip(self.progress(lease.event)?) else { return Ok(Settled::Stale) };
        match tracked.progress.delivery_mut(&lease.lane.destination) {
            Some(delivery) if delivery.is_leased(lease.generation) => delivery.settle(attempt, next, now),
            _ => return Ok(Settled::Stale),
        }
        self.write_progress(tracked)?;
        if let Some(abandoned) = self.index.head.lane_number(&lease.lane).and_then(|lane| self.abandoned.get_mut(&lane))
        {
            abandoned.retain(|&serial| serial != lease.event.serial);
        }
        self.settled.push((route, lease.lane.destination, lease.event.serial));
        Ok(Settled::Recorded)
    }

    /// Call between batches.
    pub(super) fn find_abandoned(&mut self) {
        for (&number, lane) in &self.index.lanes.all {
            let destination = self.index.head.lane(number).destination;
            let is_held = |&serial: &u64| self.held.contains(&(number.0, destination.clone(), serial));
            self.abandoned.insert(number, lane.queue.leased().filter(|serial| !is_held(serial)).collect());
        }
    }
}
