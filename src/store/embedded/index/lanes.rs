//! Each lane's queue and counts, which follow the rows as they change.

use std::collections::{BTreeMap, BTreeSet};

use super::row::{DeliveryRow, LaneNumber, Row};
use crate::event::{OrderStatus, State, Time};
use crate::store::embedded::queue::LaneQueue;

#[derive(Default)]
pub struct LaneState {
    pub queue: LaneQueue,
    counts: [u64; State::ALL.len()],
    orders: [u64; OrderStatus::ALL.len()],
}

impl LaneState {
    pub fn counts(&self) -> impl Iterator<Item = (State, u64)> {
        State::ALL.into_iter().map(|state| (state, self.counts[state as usize])).filter(|&(_, count)| count > 0)
    }

    pub fn orders(&self) -> impl Iterator<Item = (OrderStatus, u64)> {
        OrderStatus::ALL.into_iter().zip(self.orders).filter(|&(_, count)| count > 0)
    }
}

#[derive(Default)]
pub struct Lanes {
    pub all: BTreeMap<LaneNumber, LaneState>,
    /// Deliveries that are pending or in flight, over all lanes.
    pub waiting: u64,
    /// Lanes in which a claim may now give more.
    pub to_wake: BTreeSet<LaneNumber>,
    /// When the store opened. It stands for the present, so that what was due by then is queued as due.
    pub opened: Time,
}

impl Lanes {
    /// Follows one of the row's deliveries from `old` to `new`.
    pub fn change(&mut self, serial: u64, row: &Row, old: Option<&DeliveryRow>, new: Option<&DeliveryRow>) {
        let Some(delivery) = old.or(new).filter(|_| old != new) else { return };
        let number = (row.route, delivery.destination);
        let lane = self.all.entry(number).or_default();
        let state = |delivery: Option<&DeliveryRow>| delivery.map(|delivery| delivery.state);
        // The lease comes first, or leaving the queue would let the next of its reference forward.
        if state(new) == Some(State::Delivering) {
            lane.queue.lease(row.waiting(serial, delivery));
        } else if state(old) == Some(State::Delivering) {
            lane.queue.release(row.waiting(serial, delivery));
        } else {
            self.to_wake.insert(number);
        }
        if let Some(old) = old {
            lane.counts[old.state as usize] -= 1;
            old.orders.counted(old.state).for_each(|status| lane.orders[status as usize] -= 1);
            self.waiting -= u64::from(old.state.is_waiting());
            if old.state == State::Pending {
                lane.queue.remove(row.waiting(serial, old));
            }
        }
        if let Some(new) = new {
            lane.counts[new.state as usize] += 1;
            new.orders.counted(new.state).for_each(|status| lane.orders[status as usize] += 1);
            self.waiting += u64::from(new.state.is_waiting());
            if new.state == State::Pending {
                lane.queue.insert(row.waiting(serial, new), new.changed.max(self.opened));
            }
        }
    }
}
