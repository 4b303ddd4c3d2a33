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

use super::Denial;

const ALLOWANCE: usize = 24 << 20;
/// Blocks of one size can always be used again, where growing buffers would leave holes in the heap.
const BLOCK: usize = 4 << 10;
/// A request's task and head.
const REQUEST_COST: usize = 4 << 10;
/// A connection's own buffer grows with what it is sent, up to this.
const LARGEST_READ_BUFFER: usize = 64 << 10;

#[derive(Default)]
pub(super) struct Budget(Mutex<Ledger>);

/// The bytes are kept here, so that dropping a body frees them at once, and not when its task next runs.
#[derive(Default)]
struct Ledger {
    reading: HashMap<u64, Partial>,
    /// By those, and by whole bodies that wait for the store.
    used: usize,
    last_id: u64,
}

struct Partial {
    blocks: Vec<Vec<u8>>,
    charge: usize,
    since: Instant,
    /// Its drop wakes the reader.
    _alive: oneshot::Sender<()>,
}

/// One body's part of the budget, which is given back on drop.
pub(super) struct Share {
    budget: Arc<Budget>,
    id: u64,
    limit: usize,
    length: usize,
    /// The charge for the finished body.
    kept: usize,
    alive: oneshot::Receiver<()>,
}

impl Budget {
    pub fn is_crowded(&self) -> bool {
        self.0.lock().used > ALLOWANCE / 2
    }

    pub fn share(self: &Arc<Self>, limit: usize) -> Share {
        let (_alive, alive) = oneshot::channel();
        let mut ledger = self.0.lock();
        ledger.last_id += 1;
        let id = ledger.last_id;
        ledger.reading.insert(id, Partial { blocks: Vec::new(), charge: 0, since: Instant::now(), _alive });
        ledger.charge(id, REQUEST_COST, limit);
        Share { budget: self.clone(), id, limit, length: 0, kept: 0, alive }
    }
}

impl Share {
    pub fn length(&self) -> usize {
        self.length
    }

    pub fn add(&mut self, piece: &[u8]) -> Result<(), Denial> {
        self.length += piece.len();
        if self.length > self.limit {
            return Err(Denial::TooLarge);
        }
        let charge = REQUEST_COST + self.length.next_multiple_of(BLOCK) + LARGEST_READ_BUFFER.min(2 * self.length);
        let mut ledger = self.budget.0.lock();
        let blocks = &mut ledger.charge(self.id, charge, self.limit).ok_or(Denial::Busy)?.blocks;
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
    pub async fn lost(&mut self) {
        _ = (&mut self.alive).await;
    }

    /// The whole body, which still counts until the share is dropped.
    pub fn finish(&mut self) -> Result<Bytes, Denial> {
        let whole = self.budget.0.lock().reading.remove(&self.id).ok_or(Denial::Busy)?;
        self.kept = whole.charge;
        Ok(whole.blocks.concat().into())
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut ledger = self.budget.0.lock();
        ledger.remove(self.id);
        ledger.used -= self.kept;
    }
}

impl Ledger {
    /// Raises a body's charge, and makes room for that. None if the body itself has had to go.
    fn charge(&mut self, id: u64, charge: usize, limit: usize) -> Option<&mut Partial> {
        self.used += charge - std::mem::replace(&mut self.reading.get_mut(&id)?.charge, charge);
        // A route that allows bodies larger than the allowance gets room for them.
        while self.used > ALLOWANCE.max(2 * limit) && self.reading.contains_key(&id) {
            let now = Instant::now();
            let cost = |partial: &Partial| partial.charge as u128 * ((now - partial.since).as_millis() + 1);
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

    fn holding(budget: &Arc<Budget>, size: usize) -> Share {
        let mut share = budget.share(5 * MIB);
        share.add(&vec![0; size]).unwrap();
        share
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_body_pushes_out_stalled_ones_whether_they_are_few_and_large_or_many_and_small() {
        for (count, size) in [(5, 4 * MIB), (600, 12 << 10)] {
            let budget = Arc::<Budget>::default();
            let stalled: Vec<_> = (0..count).map(|_| holding(&budget, size)).collect();
            tokio::time::advance(Duration::from_secs(1)).await;

            let (body, mut real) = (Vec::from_iter((0..5 * MIB).map(|at| (at % 251) as u8)), budget.share(5 * MIB));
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
        whole.iter_mut().for_each(|share| drop(share.finish().unwrap()));
        assert_eq!(budget.share(5 * MIB).add(&vec![0; 4 * MIB]), Err(Denial::Busy));
        whole.pop();
        assert_eq!(budget.share(5 * MIB).add(&vec![0; 4 * MIB]), Ok(()));
    }

    #[test]
    fn a_route_may_allow_a_body_larger_than_the_allowance() {
        assert_eq!(Arc::<Budget>::default().share(32 * MIB).add(&vec![0; 32 * MIB]), Ok(()));
    }
}
