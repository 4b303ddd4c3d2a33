//! Long runs, checked against the rules.

use std::collections::HashSet;
use std::time::Duration;

use parking_lot::Mutex;
use tollhook::event::*;
use tollhook::store::*;

use crate::store::test_store::*;
use crate::support::PATIENCE;

/// What a claim for one delivery must give: the order rules, written the slow and obvious way.
fn next<'a>(events: &'a [Event], claim: &Claim) -> Option<&'a Event> {
    let delivery = |event: &'a Event| &event.progress.deliveries[0];
    let rank = |event: &Event| (event.metadata.happened(), event.id);
    let related = |a: &Event, b: &Event| a.metadata.reference.is_some() && a.metadata.reference == b.metadata.reference;
    let holds_up = |other: &'a Event, event: &Event| {
        let &Delivery { state, changed, due, attempts_made, .. } = delivery(other);
        let gives_way = claim.order == Order::Serial && attempts_made > 0 && due > changed && due > claim.now;
        related(other, event) && (state == State::Delivering || rank(other) < rank(event) && !gives_way)
    };
    let is_due = |event: &&'a Event| delivery(event).state == State::Pending && delivery(event).due <= claim.now;
    let mut due: Vec<_> = events.iter().filter(is_due).collect();
    let allowed =
        Vec::from_iter(due.iter().copied().filter(|event| !events.iter().any(|other| holds_up(other, event))));

    due.sort_by_key(|event| (delivery(event).due, event.id));
    let untried = due.iter().rev().filter(|event| delivery(event).attempts_made == 0).take(4);
    let tried = due.iter().filter(|event| delivery(event).attempts_made > 0).take(4);
    let mut in_trial = untried.chain(tried).filter(|_| claim.mode == ClaimMode::Trial);
    let in_trial = in_trial.find_map(|event| allowed.iter().find(|head| head.id == event.id || related(head, event)));
    in_trial.or(allowed.iter().min_by_key(|event| rank(event))).copied()
}

/// What the whole claim must give, in order.
fn expected(mut events: Vec<Event>, claim: &Claim) -> Vec<EventId> {
    let mut ids = Vec::new();
    while let Some(id) = next(&events, claim).map(|event| event.id).filter(|_| ids.len() < claim.max) {
        events.iter_mut().find(|event| event.id == id).unwrap().progress.deliveries[0].lease(claim.now);
        ids.push(id);
    }
    ids
}

/// The seed and the rules leave a store no choice, so both give the same deliveries in the same order.
pub async fn random_histories_keep_the_order_rules(store: TestStore) {
    let peer = store.peer().await;
    let mut rng = fastrand::Rng::with_seed(4);
    let (mut now, mut order, mut ids, mut in_flight) =
        (0, Order::Serial, Vec::new(), Vec::<(Lease, &TestStore)>::new());
    let waiting = Filter { states: vec![State::Pending, State::Delivering], ..Filter::default() };
    for step in 0..1200 {
        // Replicas' clocks differ, and any clock can step back.
        now += rng.i64(-1..3);
        let replica = if rng.bool() { &store } else { &peer };
        match rng.u8(..20) {
            0..4 => {
                let draft = event(&step.to_string()).received(now).due(now + rng.i64(0..15));
                let reference = rng.u8(..9).checked_sub(2).map(|reference| reference.to_string());
                let draft = draft.about("", now - rng.i64(0..60)).with(|event| event.metadata.reference = reference);
                ids.push(replica.add(draft).await);
            }
            4..11 if !in_flight.is_empty() => {
                let (lease, holder) = in_flight.swap_remove(rng.usize(..in_flight.len()));
                let ends = [Next::Delivered, Next::Dead(Cause::Exhausted), retry(now), retry(now + rng.i64(0..60))];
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
                let mode = if kind >= 18 { ClaimMode::Trial } else { ClaimMode::OldestFirst };
                let claim = Claim { mode, ..claim(order, rng.choice([1, 1, 2, 99]).unwrap(), now) };
                let leases = replica.lease(claim.clone()).await;
                let given: Vec<_> = leases.iter().map(|lease| lease.id.event).collect();
                assert_eq!(given, expected(events.collect(), &claim), "step {step}: {claim:?}");
                in_flight.extend(leases.into_iter().map(|lease| (lease, replica)));
            }
        }
    }
    let events = store.all(Query::new(Filter::default(), 999)).await;
    for (state, count) in store.counts(&lane(ROUTE, APP)).await {
        assert_eq!(events.iter().filter(|found| found.event.progress.state() == Some(state)).count() as u64, count);
    }
}

pub async fn racing_schedulers_never_share_a_reference(store: TestStore) {
    const EVENTS: usize = 300;
    let (busy, delivered) = (Mutex::new(HashSet::new()), Mutex::new(Vec::new()));
    let schedule = async |replica: TestStore| {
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
