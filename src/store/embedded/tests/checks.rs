//! A check's place in the queue, which the index derives from the journal.

use super::damage::{flip_byte, losses};
use super::*;
use crate::event::{Check, OrderStatus, Payment, PaymentRole};
use crate::store::Search;
use crate::store::embedded::repair::Lost;

const LATER: Time = Time::MAX;

/// With one delivered event, whose order is being checked.
fn closed_store() -> MemoryDisk {
    let disk = MemoryDisk::new(SMALL_DISK);
    let store = MemoryStore::on(disk.clone());
    let mut paying = event("key", Time::MIN);
    paying.deliveries[0].check = Check::of(vec![Payment::new(PaymentRole::Pays, Some("5012".into()), Vec::new())]);
    now(store.admit(paying)).unwrap();
    deliver(&store, Time::MIN, Next::Delivered).unwrap();
    now(store.admit(event("another", Time::MIN))).unwrap();
    now(store.close());
    disk
}

fn looks_due(store: &MemoryStore) -> usize {
    now(store.claim(Claim { lane: claim(LATER).lane.of_checks(), ..claim(LATER) })).unwrap().leases.len()
}

#[test]
fn a_check_outlasts_its_index_and_its_retention() {
    let disk = closed_store();
    disk.lose_index();
    let store = MemoryStore::on(disk);
    now(store.expire(retention(), LATER)).unwrap();
    let filter = Filter { search: Some(Search::Exact("5012".into())), ..Filter::default() };
    assert!(now(Query::new(filter, 1).fill(&store)).unwrap()[0].has_request);
    let lanes = now(store.overview()).unwrap().lanes;
    assert_eq!(Vec::from_iter(lanes.values().map(|lane| lane.orders(OrderStatus::Checking))), [1]);
    assert_eq!([looks_due(&store), looks_due(&store), looks_due(&store.kill())], [1, 0, 1]);
}

#[test]
fn a_check_outlasts_damage_to_its_record() {
    let disk = closed_store();
    let store = MemoryStore::on(disk.clone());
    now(store.opened()).unwrap();
    flip_byte(&disk, "reply to key;");
    assert_eq!((looks_due(&store), losses(&store)), (1, vec![Lost::History]));
    assert_eq!(everything(&store).unwrap()["key"].event.progress.state(), Some(State::Delivered));
}
