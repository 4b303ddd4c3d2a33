//! What one lane holds of the budget's share for delivery.
//!
//! An event's size is known only once it is claimed, so a claim may go over by one event. And a lane may always hold a
//! little, or a destination that hangs on large events would keep the others waiting.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use futures_util::FutureExt;

use crate::budget::{Budget, Reservation, Share};
use crate::store::Lease;

const LANE_MINIMUM: usize = 256 << 10;
/// Acknowledgements wait behind a claim, and PostgreSQL must answer it in time.
const LARGEST_CLAIM: usize = 2 << 20;

pub struct LaneMemory {
    budget: &'static Budget,
    /// The bodies of the leases that are being worked on.
    held: Arc<AtomicUsize>,
    claim: Reservation,
}

impl LaneMemory {
    pub fn new(budget: &'static Budget) -> Self {
        Self { budget, held: Arc::default(), claim: budget.reserve(Share::Delivery, 0) }
    }

    /// A lane that has no room has work in hand, and so looks again when that ends.
    pub fn has_room(&self) -> bool {
        self.room() > 0
    }

    /// Gives the claim's `max_bytes`, which stay reserved until `end_claim`.
    pub fn begin_claim(&mut self) -> usize {
        self.claim.resize(self.room().clamp(1, LARGEST_CLAIM));
        self.claim.bytes()
    }

    pub fn end_claim(&mut self) {
        self.claim.resize(0);
    }

    /// Counts the lease's body until the work on it has ended.
    pub fn hold<F: Future, W: FnOnce(Lease) -> F>(
        &self,
        lease: Lease,
        work: W,
    ) -> impl Future<Output = F::Output> + use<F, W> {
        let reservation = self.budget.reserve(Share::Delivery, lease.request.body.len());
        let held = self.held.clone();
        held.fetch_add(reservation.bytes(), Relaxed);
        work(lease).map(move |output| {
            held.fetch_sub(reservation.bytes(), Relaxed);
            output
        })
    }

    fn room(&self) -> usize {
        let free = self.budget.size(Share::Delivery).saturating_sub(self.budget.used(Share::Delivery));
        free.max(LANE_MINIMUM.saturating_sub(self.held.load(Relaxed)))
    }
}
