//! The bodies that are being read, within the budget's share for intake.
//!
//! Nobody knows whose a body is until it is whole, so none may wait long for room. Large bodies take turns for a
//! moment. When the share runs out all the same, the body that has cost the most, in bytes times age, is dropped.
//! A real webhook is small and quick, and so is the last to go.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{Instant, timeout};

use super::IntakeError;
use crate::budget::{Budget, Reservation, Share};

/// A body that declares more than this waits for a turn.
const LARGE_BODY: u64 = 256 << 10;
/// It leaves time to answer the providers that wait only five seconds.
const TURN_WAIT: Duration = Duration::from_secs(3);
/// Blocks of one size can always be used again, where growing buffers would leave holes in the heap.
const BLOCK: usize = 4 << 10;
/// A request's task and head.
const REQUEST_COST: usize = 4 << 10;
/// A connection's own buffer grows with what it is sent, up to this.
const LARGEST_READ_BUFFER: usize = 64 << 10;

pub(super) struct Buffers {
    budget: &'static Budget,
    state: Mutex<BuffersState>,
    /// In KiB. They cover part of the share, which leaves room for small bodies and for unpacking.
    turns: Arc<Semaphore>,
    all_turns: u32,
}

/// The bytes are kept here, so that dropping a body frees them at once, and not when its task next runs.
#[derive(Default)]
struct BuffersState {
    reading: HashMap<u64, PartialBody>,
    last_id: u64,
}

struct PartialBody {
    blocks: Vec<Vec<u8>>,
    charge: Reservation,
    since: Instant,
    /// Dropping it tells the reader that the body has been evicted.
    _alive: oneshot::Sender<()>,
}

/// One body's part of the share, which is given back on drop.
pub(super) struct Buffer {
    buffers: Arc<Buffers>,
    id: u64,
    limit: usize,
    length: usize,
    /// The charge for the finished body.
    _kept: Option<Reservation>,
    alive: oneshot::Receiver<()>,
    pub turn: Option<OwnedSemaphorePermit>,
}

impl Buffers {
    pub fn new(budget: &'static Budget) -> Arc<Self> {
        let all_turns = u32::try_from(budget.size(Share::Intake) / 8 * 5 / 1024).unwrap_or(u32::MAX);
        Arc::new(Self { budget, state: Mutex::default(), turns: Semaphore::new(all_turns as usize).into(), all_turns })
    }

    pub fn is_half_used(&self) -> bool {
        self.budget.used(Share::Intake) > self.budget.size(Share::Intake) / 2
    }

    /// None for a small body, and for a large one that has waited long enough. Either is read without a turn.
    pub async fn turn(&self, length: u64) -> Option<OwnedSemaphorePermit> {
        if length <= LARGE_BODY {
            return None;
        }
        let wanted = (length / 1024).min(self.all_turns.into()) as u32;
        Box::pin(timeout(TURN_WAIT, self.turns.clone().acquire_many_owned(wanted))).await.ok()?.ok()
    }

    pub fn open(self: &Arc<Self>, limit: usize) -> Buffer {
        let (_alive, alive) = oneshot::channel();
        let mut state = self.state.lock();
        state.last_id += 1;
        let id = state.last_id;
        let charge = self.budget.reserve(Share::Intake, 0);
        state.reading.insert(id, PartialBody { blocks: Vec::new(), charge, since: Instant::now(), _alive });
        state.charge(self.budget, id, REQUEST_COST, limit);
        Buffer { buffers: self.clone(), id, limit, length: 0, _kept: None, alive, turn: None }
    }
}

impl Buffer {
    pub fn length(&self) -> usize {
        self.length
    }

    pub fn add(&mut self, piece: &[u8]) -> Result<(), IntakeError> {
        self.length += piece.len();
        if self.length > self.limit {
            return Err(IntakeError::TooLarge);
        }
        let charge = REQUEST_COST + self.length.next_multiple_of(BLOCK) + LARGEST_READ_BUFFER.min(2 * self.length);
        let mut state = self.buffers.state.lock();
        let partial = state.charge(self.buffers.budget, self.id, charge, self.limit).ok_or(IntakeError::Busy)?;
        let blocks = &mut partial.blocks;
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

    /// The whole body, which still counts until the buffer is dropped.
    pub fn finish(&mut self) -> Result<Bytes, IntakeError> {
        let whole = self.buffers.state.lock().reading.remove(&self.id).ok_or(IntakeError::Busy)?;
        self._kept = Some(whole.charge);
        Ok(whole.blocks.concat().into())
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.buffers.state.lock().reading.remove(&self.id);
    }
}

impl BuffersState {
    /// Raises a body's charge, and makes room for that. None if the body itself has had to go.
    fn charge(&mut self, budget: &Budget, id: u64, charge: usize, limit: usize) -> Option<&mut PartialBody> {
        self.reading.get_mut(&id)?.charge.resize(charge);
        // A route that allows bodies larger than the share gets room for them.
        while budget.used(Share::Intake) > budget.size(Share::Intake).max(2 * limit) && self.reading.contains_key(&id) {
            let now = Instant::now();
            let cost = |partial: &PartialBody| partial.charge.bytes() as u128 * ((now - partial.since).as_millis() + 1);
            let (&costliest, _) = self.reading.iter().max_by_key(|(_, partial)| cost(partial))?;
            self.reading.remove(&costliest);
        }
        self.reading.get_mut(&id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::budget::Limits;

    const MIB: usize = 1 << 20;
    const SHARE: usize = 24 * MIB;

    fn buffers() -> Arc<Buffers> {
        Buffers::new(Budget::new(Limits { memory: 4 * SHARE, ..Limits::default() }))
    }

    fn holding(buffers: &Arc<Buffers>, size: usize) -> Buffer {
        let mut buffer = buffers.open(5 * MIB);
        buffer.add(&vec![0; size]).unwrap();
        buffer
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_body_pushes_out_stalled_ones_whether_they_are_few_and_large_or_many_and_small() {
        for (count, size) in [(5, 4 * MIB), (600, 12 << 10)] {
            let buffers = buffers();
            let stalled: Vec<_> = (0..count).map(|_| holding(&buffers, size)).collect();
            tokio::time::advance(Duration::from_secs(1)).await;

            let (body, mut real) = (Vec::from_iter((0..5 * MIB).map(|at| (at % 251) as u8)), buffers.open(5 * MIB));
            for piece in body.chunks(50_000) {
                real.add(piece).unwrap();
                assert!(buffers.budget.used(Share::Intake) <= SHARE);
            }
            assert!(real.finish().unwrap() == body);
            assert!(
                buffers.budget.used(Share::Intake) > SHARE - 3 * size.max(LARGEST_READ_BUFFER) / 2,
                "no more go than must"
            );

            drop((real, stalled));
            assert_eq!(buffers.budget.used(Share::Intake), 0);
        }
    }

    #[test]
    fn bodies_that_wait_for_the_store_count_and_are_never_dropped() {
        let buffers = buffers();
        let mut whole: Vec<_> = (0..5).map(|_| holding(&buffers, 4 * MIB)).collect();
        whole.iter_mut().for_each(|buffer| drop(buffer.finish().unwrap()));
        assert_eq!(buffers.open(5 * MIB).add(&vec![0; 4 * MIB]), Err(IntakeError::Busy));
        whole.pop();
        assert_eq!(buffers.open(5 * MIB).add(&vec![0; 4 * MIB]), Ok(()));
    }

    #[test]
    fn a_route_may_allow_a_body_larger_than_the_share() {
        assert_eq!(buffers().open(32 * MIB).add(&vec![0; 32 * MIB]), Ok(()));
    }
}
