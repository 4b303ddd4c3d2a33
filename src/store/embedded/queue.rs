//! One lane's waiting deliveries, and the order rules among them. No IO happens here.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashSet};
use std::num::NonZeroU32;

use crate::event::Time;
use crate::store::{Order, Wait};

/// A reference's hash. Two references that share one only wait for each other needlessly.
pub type ReferenceHash = NonZeroU32;

/// A probe looks through the whole queue for each reference that it tries.
const PROBE_TRIES: usize = 4;

/// A waiting delivery, in 24 bytes. Sorts by when its event happened, then by arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct QueueEntry {
    /// When it happened (48 bits), serial (46), what it waits for (2) and reference (32).
    packed: [u64; 2],
    due: Time,
}

impl QueueEntry {
    const FIRST: Self = Self { packed: [0, 0], due: Time::MIN };
    pub const MAX_SERIAL: u64 = (1 << 36) - 1;

    pub fn new(serial: u64, happened: Time, reference: Option<ReferenceHash>, due: Time, wait: Wait) -> Self {
        let high = (happened.millis() as u64) << 16 | serial >> 30;
        let low = serial << 34 | (wait as u64) << 32 | u64::from(reference.map_or(0, NonZeroU32::get));
        Self { packed: [high, low], due }
    }

    pub fn serial(self) -> u64 {
        (self.packed[0] & 0xFFFF) << 30 | self.packed[1] >> 34
    }

    fn wait(self) -> Wait {
        match self.packed[1] >> 32 & 3 {
            0 => Wait::FirstAttempt,
            1 => Wait::ImmediateRetry,
            _ => Wait::ScheduledRetry,
        }
    }

    fn reference(self) -> Option<ReferenceHash> {
        NonZeroU32::new(self.packed[1] as u32)
    }
}

/// Each delivery is in one of `sleeping`, `ready` and `parked`.
#[derive(Default)]
pub struct LaneQueue {
    order: Order,
    sleeping: BinaryHeap<Reverse<Sleeper>>,
    ready: BinaryHeap<Reverse<QueueEntry>>,
    /// Due, but behind another of their reference. Only a reference's first comes back to `ready`,
    /// so a crowded reference costs the others nothing.
    parked: ByReference,
    /// Those of `sleeping` that later events of their reference must wait for.
    holders: ByReference,
    /// In flight: reference and serial.
    leased: BTreeSet<(Option<ReferenceHash>, u64)>,
    /// Removed, but still somewhere inside a heap.
    cancelled: HashSet<QueueEntry>,
}

/// Sorts by due time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Sleeper(Time, [u64; 2]);

impl Sleeper {
    fn waiting(self) -> QueueEntry {
        QueueEntry { due: self.0, packed: self.1 }
    }
}

#[derive(Default)]
struct ByReference(BTreeSet<(ReferenceHash, QueueEntry)>);

impl ByReference {
    fn insert(&mut self, waiting: QueueEntry) {
        self.0.extend(waiting.reference().map(|reference| (reference, waiting)));
    }

    fn remove(&mut self, waiting: QueueEntry) -> bool {
        waiting.reference().is_some_and(|reference| self.0.remove(&(reference, waiting)))
    }

    fn first(&self, reference: Option<ReferenceHash>) -> Option<QueueEntry> {
        let reference = reference?;
        let &(found, waiting) = self.0.range((reference, QueueEntry::FIRST)..).next()?;
        (found == reference).then_some(waiting)
    }
}

impl LaneQueue {
    /// `now` only saves work; it decides nothing.
    pub fn insert(&mut self, waiting: QueueEntry, now: Time) {
        if self.cancelled.contains(&waiting) {
            self.purge();
        }
        if waiting.due <= now { self.ready.push(Reverse(waiting)) } else { self.sleep(waiting) }
    }

    pub fn remove(&mut self, waiting: QueueEntry) {
        if self.ready.peek() == Some(&Reverse(waiting)) {
            self.ready.pop();
            release_spare(&mut self.ready);
        } else if !self.parked.remove(waiting) {
            self.holders.remove(waiting);
            self.cancelled.insert(waiting);
            if self.cancelled.len() > 64 + (self.ready.len() + self.sleeping.len()) / 8 {
                self.purge();
            }
        }
        self.unpark(waiting.reference());
    }

    pub fn lease(&mut self, waiting: QueueEntry) {
        self.leased.insert((waiting.reference(), waiting.serial()));
    }

    pub fn release(&mut self, waiting: QueueEntry) {
        self.leased.remove(&(waiting.reference(), waiting.serial()));
        self.unpark(waiting.reference());
    }

    pub fn leased(&self) -> impl Iterator<Item = u64> {
        self.leased.iter().map(|&(_, serial)| serial)
    }

    /// May be early.
    pub fn next_due(&self) -> Option<Time> {
        self.sleeping.peek().map(|Reverse(sleeper)| sleeper.0)
    }

    /// Call before [`next`](Self::next) or [`probe`](Self::probe).
    pub fn advance(&mut self, order: Order, now: Time) {
        if order != self.order {
            self.reorder(order);
        }
        while let Some(&Reverse(sleeper)) = self.sleeping.peek().filter(|Reverse(sleeper)| sleeper.0 <= now) {
            self.sleeping.pop();
            release_spare(&mut self.sleeping);
            self.holders.remove(sleeper.waiting());
            self.ready.push(Reverse(sleeper.waiting()));
        }
    }

    /// The delivery whose turn it is. It stays in the queue until it is removed.
    pub fn next(&mut self, now: Time) -> Option<QueueEntry> {
        loop {
            let &Reverse(first) = self.ready.peek()?;
            let cancelled = !self.cancelled.is_empty() && self.cancelled.remove(&first);
            if !cancelled && first.due <= now && self.may_go(first) {
                return Some(first);
            }
            self.ready.pop();
            if cancelled {
                self.unpark(first.reference());
            } else if first.due > now {
                self.sleep(first);
                self.unpark(first.reference());
            } else {
                self.parked.insert(first);
            }
        }
    }

    /// Like [`next`](Self::next), but in turns: see [`ClaimMode::Probe`](crate::store::ClaimMode::Probe).
    pub fn probe(&mut self, now: Time) -> Option<QueueEntry> {
        self.purge();
        for _ in 0..PROBE_TRIES {
            let due = self.ready.iter().map(|&Reverse(waiting)| waiting).filter(|waiting| waiting.due <= now);
            let chosen = due.min_by_key(|waiting| match waiting.wait() {
                Wait::FirstAttempt => (None, u64::MAX - waiting.serial()),
                Wait::ImmediateRetry | Wait::ScheduledRetry => (Some(waiting.due), waiting.serial()),
            });
            // `next` then puts to sleep what a step back of the clock has left in `ready`, or nothing would wake it.
            let Some(chosen) = chosen else { break };
            let reference = chosen.reference();
            if reference.is_none() {
                return Some(chosen);
            }
            let mut fellows = Vec::new();
            self.ready.retain(|&Reverse(waiting)| {
                fellows.extend((waiting.reference() == reference).then_some(waiting));
                waiting.reference() != reference
            });
            fellows.into_iter().for_each(|fellow| self.parked.insert(fellow));
            while let Some(early) = self.parked.first(reference).filter(|first| first.due > now) {
                self.parked.remove(early);
                self.sleep(early);
            }
            if let Some(first) = self.parked.first(reference).filter(|&first| self.may_go(first)) {
                self.unpark(reference);
                return Some(first);
            }
        }
        self.next(now)
    }

    fn may_go(&self, waiting: QueueEntry) -> bool {
        let reference = waiting.reference();
        !self.is_busy(reference) && self.holders.first(reference).is_none_or(|holder| waiting < holder)
    }

    fn is_busy(&self, reference: Option<ReferenceHash>) -> bool {
        reference.is_some() && self.leased.range((reference, 0)..=(reference, u64::MAX)).next().is_some()
    }

    fn sleep(&mut self, waiting: QueueEntry) {
        self.sleeping.push(Reverse(Sleeper(waiting.due, waiting.packed)));
        if self.order == Order::Strict || waiting.wait() != Wait::ScheduledRetry {
            self.holders.insert(waiting);
        }
    }

    fn unpark(&mut self, reference: Option<ReferenceHash>) {
        if let Some(first) = self.parked.first(reference).filter(|_| !self.is_busy(reference)) {
            self.parked.remove(first);
            self.ready.push(Reverse(first));
        }
    }

    fn reorder(&mut self, order: Order) {
        self.purge();
        self.order = order;
        self.holders = ByReference::default();
        std::mem::take(&mut self.sleeping).into_iter().for_each(|Reverse(sleeper)| self.sleep(sleeper.waiting()));
        self.ready.extend(std::mem::take(&mut self.parked).0.into_iter().map(|(_, waiting)| Reverse(waiting)));
    }

    fn purge(&mut self) {
        let cancelled = std::mem::take(&mut self.cancelled);
        if !cancelled.is_empty() {
            self.ready.retain(|Reverse(waiting)| !cancelled.contains(waiting));
            self.sleeping.retain(|Reverse(sleeper)| !cancelled.contains(&sleeper.waiting()));
            release_spare(&mut self.ready);
            release_spare(&mut self.sleeping);
        }
    }
}

fn release_spare<T>(heap: &mut BinaryHeap<T>) {
    if heap.capacity() > 1024 + heap.len() * 2 {
        heap.shrink_to(heap.len() * 5 / 4);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Copy)]
    struct Modelled {
        waiting: QueueEntry,
        happened: Time,
    }

    /// The order rules, written the slow and obvious way.
    fn allowed(pending: &[Modelled], leased: &[Modelled], order: Order, now: Time) -> Vec<QueueEntry> {
        let rank = |entry: &Modelled| (entry.happened, entry.waiting.serial());
        let mut allowed: Vec<_> = pending
            .iter()
            .filter(|entry| {
                let related = |other: &&Modelled| {
                    other.waiting.reference().is_some() && other.waiting.reference() == entry.waiting.reference()
                };
                let blocks = |other: &Modelled| {
                    rank(other) < rank(entry)
                        && (order == Order::Strict
                            || other.waiting.due <= now
                            || other.waiting.wait() != Wait::ScheduledRetry)
                };
                entry.waiting.due <= now
                    && !leased.iter().any(|other| related(&other))
                    && !pending.iter().filter(related).any(blocks)
            })
            .collect();
        allowed.sort_by_key(|entry| rank(entry));
        allowed.into_iter().map(|entry| entry.waiting).collect()
    }

    #[test]
    fn agrees_with_the_rules_through_random_histories() {
        for seed in 0..400 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut queue, mut pending, mut leased) =
                (LaneQueue::default(), Vec::<Modelled>::new(), Vec::<Modelled>::new());
            let (mut now, mut order) = (1000, Order::Serial);
            for serial in 0..400 {
                now += rng.i64(0..3);
                let (time, due) = (Time::from_millis(now), Time::from_millis(now + rng.i64(-20..20)));
                let hint = Time::from_millis(now + rng.i64(-30..30));
                let mut entering = None;
                match rng.u8(0..20) {
                    0..6 => {
                        let happened = Time::from_millis(rng.i64(0..50));
                        entering = Some((serial, happened, NonZeroU32::new(rng.u32(0..4)), due, Wait::FirstAttempt));
                    }
                    6..10 if !leased.is_empty() => {
                        let Modelled { waiting, happened } = leased.swap_remove(rng.usize(..leased.len()));
                        queue.release(waiting);
                        let wait = if rng.bool() { Wait::ImmediateRetry } else { Wait::ScheduledRetry };
                        entering = rng.bool().then_some((waiting.serial(), happened, waiting.reference(), due, wait));
                    }
                    10..12 if !pending.is_empty() => {
                        let Modelled { waiting, happened } = pending.swap_remove(rng.usize(..pending.len()));
                        queue.remove(waiting);
                        let due = if rng.bool() { due } else { waiting.due };
                        entering = rng.bool().then_some((
                            waiting.serial(),
                            happened,
                            waiting.reference(),
                            due,
                            waiting.wait(),
                        ));
                    }
                    12 if rng.u8(0..4) == 0 => order = if rng.bool() { Order::Serial } else { Order::Strict },
                    step => {
                        queue.advance(order, time);
                        let allowed = allowed(&pending, &leased, order, time);
                        let given = if step == 13 { queue.probe(time) } else { queue.next(time) };
                        if step == 13 {
                            assert!(given.map_or(allowed.is_empty(), |given| allowed.contains(&given)), "seed {seed}");
                        } else {
                            assert_eq!(given, allowed.first().copied(), "seed {seed}");
                        }
                        if let Some(index) = pending.iter().position(|entry| Some(entry.waiting) == given) {
                            let entry = pending.swap_remove(index);
                            queue.lease(entry.waiting);
                            queue.remove(entry.waiting);
                            leased.push(entry);
                        }
                    }
                }
                if let Some((serial, happened, reference, due, wait)) = entering {
                    let waiting = QueueEntry::new(serial, happened, reference, due, wait);
                    queue.insert(waiting, hint);
                    pending.push(Modelled { waiting, happened });
                }
            }
        }
    }

    fn due_at(serial: u64, millis: i64, wait: Wait) -> QueueEntry {
        QueueEntry::new(serial, Time::MIN, None, Time::from_millis(millis), wait)
    }

    #[test]
    fn probes_take_the_newest_untried_and_then_the_longest_due() {
        let (mut queue, now) = (LaneQueue::default(), Time::from_millis(9));
        let turns = [
            due_at(3, 5, Wait::FirstAttempt),
            due_at(2, 4, Wait::FirstAttempt),
            due_at(4, 1, Wait::ScheduledRetry),
            due_at(1, 2, Wait::ImmediateRetry),
        ];
        turns.into_iter().for_each(|waiting| queue.insert(waiting, now));
        for waiting in turns {
            assert_eq!(queue.probe(now), Some(waiting));
            queue.remove(waiting);
        }
    }

    #[test]
    fn only_a_delivery_that_waits_for_its_time_sets_the_next_due() {
        let (mut queue, now) = (LaneQueue::default(), Time::from_millis(9));
        let [leased, behind] =
            [7, 8].map(|serial| QueueEntry::new(serial, now, Some(NonZeroU32::MIN), now, Wait::FirstAttempt));
        queue.lease(leased);
        queue.insert(behind, now);
        queue.insert(due_at(9, 20, Wait::FirstAttempt), now);
        assert_eq!((queue.next(now), queue.next_due()), (None, Some(Time::from_millis(20))));
        assert!(queue.leased().eq([7]));
    }

    #[test]
    fn a_probe_after_a_step_back_of_the_clock_sets_the_next_due() {
        let (mut queue, due) = (LaneQueue::default(), Time::from_millis(20));
        queue.insert(due_at(1, 20, Wait::ImmediateRetry), due);
        assert_eq!((queue.probe(Time::from_millis(9)), queue.next_due()), (None, Some(due)));
    }

    #[test]
    fn memory_follows_a_shrinking_queue() {
        let mut queue = LaneQueue::default();
        (0..10_000).for_each(|serial| queue.insert(due_at(serial, 1, Wait::FirstAttempt), Time::MIN));
        for left in (0..10_000).rev() {
            queue.remove(due_at(left as u64, 1, Wait::FirstAttempt));
            assert!(
                queue.cancelled.len() <= 100 + left / 6 && queue.sleeping.capacity() <= 1200 + left * 5 / 2,
                "{left}"
            );
        }
    }

    #[test]
    fn a_waiting_delivery_takes_24_bytes_and_keeps_its_fields() {
        let waiting = QueueEntry::new(
            QueueEntry::MAX_SERIAL,
            Time::MAX,
            NonZeroU32::new(u32::MAX),
            Time::MAX,
            Wait::FirstAttempt,
        );
        assert_eq!(size_of::<QueueEntry>(), 24);
        assert_eq!(
            (waiting.serial(), waiting.wait(), waiting.reference()),
            (QueueEntry::MAX_SERIAL, Wait::FirstAttempt, Some(NonZeroU32::MAX))
        );
        for wait in [Wait::ImmediateRetry, Wait::ScheduledRetry] {
            assert_eq!(due_at(0, 0, wait).wait(), wait);
        }
    }
}
