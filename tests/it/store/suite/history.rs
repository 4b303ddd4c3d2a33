//! Long runs, checked against the rules.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use parking_lot::Mutex;
use tollhook::event::*;
use tollhook::store::*;

use crate::store::rig::*;
use crate::support::PATIENCE;

/// The order rules, written the slow and obvious way.
fn may_go(events: &[Event], order: Order, now: Time) -> BTreeSet<EventId> {
    let rank = |event: &Event| (event.metadata.happened(), event.id);
    let holds_up = |other: &Event, event: &Event| {
        let Delivery { state, due, attempts_made, .. } = other.progress.deliveries[0];
        let comes_first = rank(other) < rank(event) && (order == Order::Strict || due <= now || attempts_made == 0);
        other.metadata.reference.is_some()
            && other.metadata.reference == event.metadata.reference
            && (state == State::Delivering || (state == State::Pending && comes_first))
    };
    let is_due = |delivery: &Delivery| delivery.state == State::Pending && delivery.due <= now;
    let due = events.iter().filter(|event| is_due(&event.progress.deliveries[0]));
    due.filter(|event| !events.iter().any(|other| holds_up(other, event))).map(|event| event.id).collect()
}

pub async fn random_histories_keep_the_order_rules(store: Rig) {
    let peer = store.peer().await;
    let mut rng = fastrand::Rng::with_seed(4);
    let (mut now, mut order, mut ids, mut flying) = (0, Order::Serial, Vec::new(), Vec::<(Lease, &Rig)>::new());
    let waiting = Filter { states: vec![State::Pending, State::Delivering], ..Filter::default() };
    for step in 0..1200 {
        // Replicas' clocks differ, and any clock can step back.
        now += rng.i64(-1..3);
        let replica = if rng.bool() { &store } else { &peer };
        match rng.u8(..20) {
            0..4 => {
                let draft = event(&step.to_string()).received(now).due(now + rng.i64(0..15));
                let reference = rng.u8(..5).checked_sub(1).map(|reference| reference.to_string());
                let draft = draft.about("", now - rng.i64(0..60)).with(|event| event.metadata.reference = reference);
                ids.push(replica.add(draft).await);
            }
            4..11 if !flying.is_empty() => {
                let (lease, holder) = flying.swap_remove(rng.usize(..flying.len()));
                let ends = [Next::Delivered, Next::Dead(Cause::Exhausted), retry(now + rng.i64(0..60))];
                holder.end(&lease, rng.choice(ends).unwrap(), now).await;
            }
            11..13 => {
                let command = match rng.u8(..3) {
                    0 => Command::Replay { scope: Scope::default(), note: note(Action::Replay, now) },
                    1 => Command::Discard { scope: Scope::default(), note: note(Action::Discard, now) },
                    _ => Command::RetryEarly { destination: APP.into(), now: at(now) },
                };
                replica
                    .apply(ids.iter().rev().take(12).copied().filter(|_| rng.u8(..6) == 0).collect(), command)
                    .await
                    .unwrap();
            }
            13 if rng.bool() => order = if rng.bool() { Order::Serial } else { Order::Strict },
            kind => {
                let events = store.all(Query::new(waiting.clone(), 999)).await.into_iter().map(|found| found.event);
                let allowed = may_go(&Vec::from_iter(events), order, at(now));
                let max = rng.choice([1, 2, 99]).unwrap();
                let mode = if kind == 19 { ClaimMode::Probe } else { ClaimMode::OldestFirst };
                let leases = replica.lease(Claim { mode, ..claim(order, max, now) }).await;
                let given: BTreeSet<_> = leases.iter().map(|lease| lease.id.event).collect();
                assert!(
                    given.is_subset(&allowed) && leases.len() == max.min(allowed.len()),
                    "{step}: {given:?} of {allowed:?}"
                );
                flying.extend(leases.into_iter().map(|lease| (lease, replica)));
            }
        }
    }
    let events = store.all(Query::new(Filter::default(), 999)).await;
    for (state, count) in store.counts(&lane(ROUTE, APP)).await {
        assert_eq!(events.iter().filter(|found| found.event.progress.state() == Some(state)).count() as u64, count);
    }
}

pub async fn racing_schedulers_never_share_a_reference(store: Rig) {
    const EVENTS: usize = 300;
    let (busy, delivered) = (Mutex::new(HashSet::new()), Mutex::new(Vec::new()));
    let schedule = async |replica: Rig| {
        while delivered.lock().len() < EVENTS {
            let leases = replica.lease(claim(Order::Strict, 3, 0)).await;
            assert!(leases.iter().all(|lease| busy.lock().insert(lease.metadata.reference.clone())));
            tokio::time::sleep(Duration::from_millis(1)).await;
            for lease in leases {
                busy.lock().remove(&lease.metadata.reference);
                delivered.lock().push((lease.metadata.reference.clone(), lease.metadata.created));
                replica.end(&lease, Next::Delivered, 0).await;
            }
        }
    };
    let arrive = async {
        for number in 0..EVENTS {
            let draft = event(&number.to_string()).about(&(number % 7).to_string(), number as i64);
            store.offer_all([draft.clone(), draft]).await;
        }
    };
    let (a, b, c) = (store.peer().await, store.peer().await, store.peer().await);
    let race = async { tokio::join!(arrive, schedule(a), schedule(b), schedule(c)) };
    tokio::time::timeout(PATIENCE, race).await.expect("every event is delivered");

    let mut delivered = delivered.into_inner();
    delivered.sort_by_key(|(reference, _)| reference.clone());
    assert!(delivered.is_sorted_by(|a, b| a < b) && delivered.len() == EVENTS);
}
