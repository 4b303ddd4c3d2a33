//! One allowance of memory for all the bodies that are being read.
//!
//! Nobody knows whose a body is until it is whole, so nobody may be kept waiting for room. When
//! the allowance runs out, the body that has cost the most, in bytes times age, is dropped instead.
//! A real webhook is small and quick, and so is the last to go.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::IntakeError;

const ALLOWANCE: usize = 24 << 20;
/// Blocks of one size can always be used again, where growing buffers would leave holes in the heap.
const BLOCK: usize = 4 << 10;
/// A request's task and head.
const REQUEST_COST: usize = 4 << 10;
/// A connection's own buffer grows with what it is sent, up to this.
const LARGEST_READ_BUFFER: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Budget(Mutex<BudgetState>);

/// The bytes are kept here, so that dropping a body frees them at once, and not when its task next runs.
#[derive(Default)]
struct BudgetState {
    reading: HashMap<u64, PartialBody>,
    /// The bytes charged for `reading`, and for whole bodies that wait for the store.
    used: usize,
    last_id: u64,
}

struct PartialBody {
    blocks: Vec<Vec<u8>>,
    charge: usize,
    since: Instant,
    /// Dropping it tells the reader that the body has been evicted.
    _alive: oneshot::Sender<()>,
}

/// One body's part of the budget, which is given back on drop.
pub(super) struct Reservation {
    budget: Arc<Budget>,
    id: u64,
    limit: usize,
    length: usize,
    /// The charge for the finished body.
    kept: usize,
    alive: oneshot::Receiver<()>,
}

impl Budget {
    pub fn is_half_used(&self) -> bool {
        self.0.lock().used > ALLOWANCE / 2
    }

    pub fn reserve(self: &Arc<Self>, limit: usize) -> Reservation {
        let (_alive, alive) = oneshot::channel();
        let mut state = self.0.lock();
        state.last_id += 1;
        let id = state.last_id;
        state.reading.insert(id, PartialBody { blocks: Vec::new(), charge: 0, since: Instant::now(), _alive });
        state.charge(id, REQUEST_COST, limit);
        Reservation { budget: self.clone(), id, limit, length: 0, kept: 0, alive }
    }
}

impl Reservation {
    pub fn length(&self) -> usize {
        self.length
    }

    pub fn add(&mut self, piece: &[u8]) -> Result<(), IntakeError> {
        self.length += piece.len();
        if self.length > self.limit {
            return Err(IntakeError::TooLarge);
        }
        let charge = REQUEST_COST + self.length.next_multiple_of(BLOCK) + LARGEST_READ_BUFFER.min(2 * self.length);
        let mut state = self.budget.0.lock();
        let blocks = &mut state.charge(self.id, charge, self.limit).ok_or(IntakeError::Busy)?.blocks;
        let mut rest = piece;
        while !rest.is_empty() {
            let mut block = blocks.pop_if(|last| last.len() < BLOCK).unwrap_or_else(|| Vec::with_capacity(BLOCK));
            let (fitting, later) = rest.split_at(rest.len().min(BLOCK - block.len()));
            block.extend_from_slice(fitting);
            blocks.push(block);
            rest = later;
        }
        Ok(())
    }

    /// Waits until the body is dropped to make room for others.
    pub async fn evicted(&mut self) {
        _ = (&mut self.alive).await;
    }

    /// The whole body, which still counts until the reservation is dropped.
    pub fn finish(&mut self) -> Result<Bytes, IntakeError> {
        let whole = self.budget.0.lock().reading.remove(&self.id).ok_or(IntakeError::Busy)?;
        self.kept = whole.charge;
        Ok(whole.blocks.concat().into())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        let mut state = self.budget.0.lock();
        state.remove(self.id);
        state.used -= self.kept;
    }
}

impl BudgetState {
    /// Raises a body's charge, and makes room for that. None if the body itself has had to go.
    fn charge(&mut self, id: u64, charge: usize, limit: usize) -> Option<&mut PartialBody> {
        self.used += charge - std::mem::replace(&mut self.reading.get_mut(&id)?.charge, charge);
        // A route that allows bodies larger than the allowance gets room for them.
        while self.used > ALLOWANCE.max(2 * limit) && self.reading.contains_key(&id) {
            let now = Instant::now();
            let cost = |partial: &PartialBody| partial.charge as u128 * ((now - partial.since).as_millis() + 1);
            let (&costliest, _) = self.reading.iter().max_by_key(|(_, partial)| cost(partial))?;
            self.remove(costliest);
        }
        self.reading.get_mut(&id)
    }

    fn remove(&mut self, id: u64) {
        self.used -= self.reading.remove(&id).map_or(0, |partial| partial.charge);
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const MIB: usize = 1 << 20;

    fn holding(budget: &Arc<Budget>, size: usize) -> Reservation {
        let mut reservation = budget.reserve(5 * MIB);
        reservation.add(&vec![0; size]).unwrap();
        reservation
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_body_pushes_out_stalled_ones_whether_they_are_few_and_large_or_many_and_small() {
        for (count, size) in [(5, 4 * MIB), (600, 12 << 10)] {
            let budget = Arc::<Budget>::default();
            let stalled: Vec<_> = (0..count).map(|_| holding(&budget, size)).collect();
            tokio::time::advance(Duration::from_secs(1)).await;

            let (body, mut real) = (Vec::from_iter((0..5 * MIB).map(|at| (at % 251) as u8)), budget.reserve(5 * MIB));
            for piece in body.chunks(50_000) {
                real.add(piece).unwrap();
                assert!(budget.0.lock().used <= ALLOWANCE);
            }
            assert!(real.finish().unwrap() == body);
            assert!(budget.0.lock().used > ALLOWANCE - 3 * size.max(LARGEST_READ_BUFFER) / 2, "no more go than must");

            drop((real, stalled));
            assert_eq!(budget.0.lock().used, 0);
        }
    }

    #[test]
    fn bodies_that_wait_for_the_store_count_and_are_never_dropped() {
        let budget = Arc::<Budget>::default();
        let mut whole: Vec<_> = (0..5).map(|_| holding(&budget, 4 * MIB)).collect();
        whole.iter_mut().for_each(|reservation| drop(reservation.finish().unwrap()));
        assert_eq!(budget.reserve(5 * MIB).add(&vec![0; 4 * MIB]), Err(IntakeError::Busy));
        whole.pop();
        assert_eq!(budget.reserve(5 * MIB).add(&vec![0; 4 * MIB]), Ok(()));
    }

    #[test]
    fn a_route_may_allow_a_body_larger_than_the_allowance() {
        assert_eq!(Arc::<Budget>::default().reserve(32 * MIB).add(&vec![0; 32 * MIB]), Ok(()));
    }
}
