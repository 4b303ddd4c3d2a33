//! One lane's waiting deliveries, indexed so that the [`order`] rules are quick to apply. No IO happens here.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashSet};

use crate::event::Time;
use crate::store::policy::order::{self, EntryKey, Order, QueueEntry, Readiness, ReferenceHash, ReferenceState};

/// Each pending delivery is in one of `sleeping`, `ready` and `parked`.
#[derive(Default)]
pub struct LaneQueue {
    order: Order,
    /// Not due yet, by due time.
    sleeping: BinaryHeap<Reverse<(Time, EntryKey)>>,
    ready: BinaryHeap<Reverse<QueueEntry>>,
    /// Due, but behind another of their reference. Only a reference's first comes back to `ready`,
    /// so a reference with many deliveries costs the others nothing.
    parked: ByReference,
    /// Those of `sleeping` that block the later ones of their reference.
    blockers: ByReference,
    /// In flight: reference and serial.
    leased: BTreeSet<(Option<ReferenceHash>, u64)>,
    /// Removed, but still inside a heap, which can only give up its first.
    cancelled: HashSet<QueueEntry>,
}

#[derive(Default)]
struct ByReference(BTreeSet<(ReferenceHash, QueueEntry)>);

impl ByReference {
    fn insert(&mut self, entry: QueueEntry) {
        self.0.extend(entry.reference().map(|reference| (reference, entry)));
    }

    fn remove(&mut self, entry: QueueEntry) -> bool {
        entry.reference().is_some_and(|reference| self.0.remove(&(reference, entry)))
    }

    fn first(&self, reference: Option<ReferenceHash>) -> Option<QueueEntry> {
        let reference = reference?;
        let least = QueueEntry { key: EntryKey::default(), due: Time::MIN };
        let &(found, entry) = self.0.range((reference, least)..).next()?;
        (found == reference).then_some(entry)
    }
}

impl LaneQueue {
    /// `now` only saves work; it decides nothing.
    pub fn insert(&mut self, entry: QueueEntry, now: Time) {
        if self.cancelled.contains(&entry) {
            self.purge();
        }
        if entry.due <= now { self.ready.push(Reverse(entry)) } else { self.sleep(entry) }
    }

    pub fn remove(&mut self, entry: QueueEntry) {
        if self.ready.peek() == Some(&Reverse(entry)) {
            self.ready.pop();
            release_spare(&mut self.ready);
        } else if !self.parked.remove(entry) {
            self.blockers.remove(entry);
            self.cancelled.insert(entry);
            if self.cancelled.len() > 64 + (self.ready.len() + self.sleeping.len()) / 8 {
                self.purge();
            }
        }
        self.unpark(entry.reference());
    }

    pub fn lease(&mut self, entry: QueueEntry) {
        self.leased.insert((entry.reference(), entry.serial()));
    }

    pub fn release(&mut self, entry: QueueEntry) {
        self.leased.remove(&(entry.reference(), entry.serial()));
        self.unpark(entry.reference());
    }

    pub fn leased(&self) -> impl Iterator<Item = u64> {
        self.leased.iter().map(|&(_, serial)| serial)
    }

    /// May be early.
    pub fn next_due(&self) -> Option<Time> {
        self.sleeping.peek().map(|&Reverse((due, _))| due)
    }

    /// Wakes what has become due. Call before [`next`](Self::next) or [`trial`](Self::trial).
    pub fn advance(&mut self, order: Order, now: Time) {
        if order != self.order {
            self.reorder(order);
        }
        while let Some(&Reverse((due, key))) = self.sleeping.peek().filter(|Reverse((due, _))| *due <= now) {
            self.sleeping.pop();
            release_spare(&mut self.sleeping);
            self.blockers.remove(QueueEntry { key, due });
            self.ready.push(Reverse(QueueEntry { key, due }));
        }
    }

    /// The oldest delivery that may go. It stays in the queue until it is removed.
    pub fn next(&mut self, now: Time) -> Option<QueueEntry> {
        loop {
            let &Reverse(first) = self.ready.peek()?;
            if !self.cancelled.is_empty() && self.cancelled.remove(&first) {
                self.unpark_after_first();
                continue;
            }
            // Nothing in `ready` or `parked` comes before it, so only a sleeping one can block it.
            match order::readiness(first, self.reference_state(first, [], now), now) {
                Readiness::Ready => return Some(first),
                // The clock has stepped back.
                Readiness::NotDue => {
                    self.sleep(first);
                    self.unpark_after_first();
                }
                Readiness::Blocked => {
                    self.ready.pop();
                    self.parked.insert(first);
                }
            }
        }
    }

    /// Like [`next`](Self::next), for a [`trial`](order::trial).
    pub fn trial(&mut self, now: Time) -> Option<QueueEntry> {
        self.purge();
        let awake = || self.ready.iter().map(|entry| entry.0).chain(self.parked.0.iter().map(|&(_, entry)| entry));
        let reference_of = |entry: QueueEntry| {
            self.reference_state(entry, awake().filter(|other| other.reference() == entry.reference()), now)
        };
        order::trial(awake, reference_of, now).or_else(|| self.next(now))
    }

    /// `awake` are the deliveries of the entry's reference to consider beside the sleeping ones.
    fn reference_state(
        &self,
        entry: QueueEntry,
        awake: impl IntoIterator<Item = QueueEntry>,
        now: Time,
    ) -> ReferenceState {
        match entry.reference() {
            None => ReferenceState::Free,
            reference if self.is_in_flight(reference) => ReferenceState::InFlight,
            reference => ReferenceState::of(awake.into_iter().chain(self.blockers.first(reference)), self.order, now),
        }
    }

    fn is_in_flight(&self, reference: Option<ReferenceHash>) -> bool {
        self.leased.range((reference, 0)..=(reference, u64::MAX)).next().is_some()
    }

    fn sleep(&mut self, entry: QueueEntry) {
        self.sleeping.push(Reverse((entry.due, entry.key)));
        // It is asked at a time when it is not due, as it is for as long as it sleeps.
        if entry.blocks_later(self.order, Time::MIN) {
            self.blockers.insert(entry);
        }
    }

    /// Takes the first entry out of `ready`, and lets the next of its reference take its place.
    fn unpark_after_first(&mut self) {
        let reference = self.ready.pop().and_then(|Reverse(first)| first.reference());
        self.unpark(reference);
    }

    fn unpark(&mut self, reference: Option<ReferenceHash>) {
        if let Some(first) = self.parked.first(reference).filter(|_| !self.is_in_flight(reference)) {
            self.parked.remove(first);
            self.ready.push(Reverse(first));
        }
    }

    fn reorder(&mut self, order: Order) {
        self.purge();
        self.order = order;
        self.blockers = ByReference::default();
        for Reverse((due, key)) in std::mem::take(&mut self.sleeping) {
            self.sleep(QueueEntry { key, due });
        }
        self.ready.extend(std::mem::take(&mut self.parked).0.into_iter().map(|(_, entry)| Reverse(entry)));
    }

    fn purge(&mut self) {
        let cancelled = std::mem::take(&mut self.cancelled);
        if !cancelled.is_empty() {
            self.ready.retain(|Reverse(entry)| !cancelled.contains(entry));
            self.sleeping.retain(|&Reverse((due, key))| !cancelled.contains(&QueueEntry { key, due }));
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
    use std::num::NonZeroU32;

    use super::*;
    use crate::store::policy::order::Wait;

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
                        let given = if step == 13 { queue.trial(time) } else { queue.next(time) };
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
    fn trials_take_the_newest_untried_and_then_the_longest_due() {
        let (mut queue, now) = (LaneQueue::default(), Time::from_millis(9));
        let entries = [
            due_at(3, 5, Wait::FirstAttempt),
            due_at(2, 4, Wait::FirstAttempt),
            due_at(4, 1, Wait::ScheduledRetry),
            due_at(1, 2, Wait::ImmediateRetry),
        ];
        entries.into_iter().for_each(|waiting| queue.insert(waiting, now));
        for waiting in entries {
            assert_eq!(queue.trial(now), Some(waiting));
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
    fn a_trial_after_a_step_back_of_the_clock_sets_the_next_due() {
        let (mut queue, due) = (LaneQueue::default(), Time::from_millis(20));
        queue.insert(due_at(1, 20, Wait::ImmediateRetry), due);
        assert_eq!((queue.trial(Time::from_millis(9)), queue.next_due()), (None, Some(due)));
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
