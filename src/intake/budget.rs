//! One allowance of memory for all the bodies that are being read.
//!
//! Nobody knows whose a body is until it is whole, so nobody may be kept waiting for room. When
//! the allowance runs out, the body that has cost the most, in bytes times age, is dropped instead.
//! A real webhook is small and quick, and so is the last to go.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Denial;

const ALLOWANCE: usize = 24 << 20;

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
    bytes: Vec<u8>,
    since: Instant,
}

/// One body's part of the budget, which is given back on drop.
pub(super) struct Share {
    budget: Arc<Budget>,
    id: u64,
    limit: usize,
    /// What the finished body takes.
    kept: usize,
}

impl Budget {
    pub fn share(self: &Arc<Self>, limit: usize) -> Share {
        let mut ledger = self.0.lock();
        ledger.last_id += 1;
        let id = ledger.last_id;
        ledger.reading.insert(id, Partial { bytes: Vec::new(), since: Instant::now() });
        Share { budget: self.clone(), id, limit, kept: 0 }
    }
}

impl Share {
    /// Tells how long the body is now.
    pub fn add(&mut self, piece: &[u8]) -> Result<usize, Denial> {
        let mut ledger = self.budget.0.lock();
        let bytes = &ledger.reading.get(&self.id).ok_or(Denial::Busy)?.bytes;
        let (length, capacity) = (bytes.len() + piece.len(), bytes.capacity());
        if length > self.limit {
            return Err(Denial::TooLarge);
        }
        let wanted = if length > capacity { (capacity * 2).clamp(length, self.limit) } else { capacity };
        // A route that allows bodies larger than the allowance gets room for them.
        while wanted > capacity && ledger.used + wanted - capacity > ALLOWANCE.max(2 * self.limit) {
            if ledger.drop_costliest() == Some(self.id) {
                return Err(Denial::Busy);
            }
        }
        let bytes = &mut ledger.reading.get_mut(&self.id).ok_or(Denial::Busy)?.bytes;
        bytes.reserve_exact(wanted - bytes.len());
        bytes.extend_from_slice(piece);
        ledger.used += bytes.capacity() - capacity;
        Ok(length)
    }

    /// The whole body, which still counts until the share is dropped.
    pub fn finish(&mut self) -> Result<Bytes, Denial> {
        let Partial { bytes, .. } = self.budget.0.lock().reading.remove(&self.id).ok_or(Denial::Busy)?;
        self.kept = bytes.capacity();
        Ok(bytes.into())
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
    fn drop_costliest(&mut self) -> Option<u64> {
        let now = Instant::now();
        let cost = |partial: &Partial| partial.bytes.capacity() as u128 * ((now - partial.since).as_millis() + 1);
        let (&id, _) = self.reading.iter().max_by_key(|(_, partial)| cost(partial))?;
        self.remove(id);
        Some(id)
    }

    fn remove(&mut self, id: u64) {
        self.used -= self.reading.remove(&id).map_or(0, |partial| partial.bytes.capacity());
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
        for size in [4 * MIB, 12 << 10] {
            let budget = Arc::<Budget>::default();
            let mut stalled: Vec<_> = (0..ALLOWANCE / size).map(|_| holding(&budget, size)).collect();
            tokio::time::advance(Duration::from_secs(1)).await;

            let mut real = budget.share(5 * MIB);
            for _ in 0..16 {
                real.add(&[7; 64 << 10]).unwrap();
                assert!(budget.0.lock().used <= ALLOWANCE);
            }
            assert_eq!(real.finish().unwrap(), vec![7; MIB]);
            let dropped = stalled.iter_mut().filter_map(|share| share.finish().err()).count();
            assert_eq!(dropped, MIB.div_ceil(size), "no more go than must");

            drop((real, stalled));
            assert_eq!(budget.0.lock().used, 0);
        }
    }

    #[test]
    fn bodies_that_wait_for_the_store_count_and_are_never_dropped() {
        let budget = Arc::<Budget>::default();
        let mut whole: Vec<_> = (0..6).map(|_| holding(&budget, 4 * MIB)).collect();
        whole.iter_mut().for_each(|share| drop(share.finish().unwrap()));
        assert_eq!(budget.share(5 * MIB).add(b"x"), Err(Denial::Busy));
        whole.pop();
        assert_eq!(budget.share(5 * MIB).add(b"x"), Ok(1));
    }

    #[test]
    fn a_route_may_allow_a_body_larger_than_the_allowance() {
        assert_eq!(Arc::<Budget>::default().share(32 * MIB).add(&vec![0; 32 * MIB]), Ok(32 * MIB));
    }
}
