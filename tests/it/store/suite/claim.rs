//! The queue: order, trials, leases, pauses and notifications.

use tollhook::event::*;
use tollhook::store::*;

use crate::store::test_store::*;

async fn strictly(store: &TestStore, seconds: i64) -> Vec<Lease> {
    store.lease(claim(Order::Strict, 10, seconds)).await
}

async fn trial(store: &TestStore, seconds: i64) -> Vec<Lease> {
    store.lease(Claim { mode: ClaimMode::Trial, ..claim(Order::Serial, 1, seconds) }).await
}

/// `early` has failed and is due again at 100.
async fn with_a_failing_event(store: &TestStore) -> EventId {
    let early = store.add(event("early").about("order", -9)).await;
    store.add(event("late").about("order", -5)).await;
    store.add(event("last").about("order", -1)).await;
    store.end(&store.take(0).await[0], retry(100), 1).await;
    early
}

pub async fn what_is_due_goes_oldest_first(store: TestStore) {
    for (key, received) in [("a", 1), ("b", 2), ("c", 3)] {
        store.add(event(key).received(received)).await;
    }
    store.add(event("delayed").due(50)).await;
    store.offer_all([event("dead").dead(), event("skipped").skipped()]).await;

    let leases = store.lease(claim(Order::Serial, 2, 10)).await;
    assert_eq!(keys(&leases), ["a", "b"]);
    let Lease { id, request, delivery, abandoned, .. } = &leases[0];
    assert_eq!((delivery.state, delivery.changed, *abandoned), (State::Delivering, at(10), false));
    assert_eq!(Some(request), event("a").0.request.as_ref());
    assert_eq!(store.event(id.event).await.progress.deliveries, std::slice::from_ref(delivery));
    assert!(store.holds(id).await.unwrap());

    let rest = store.claim(claim(Order::Serial, 2, 10)).await.unwrap();
    assert_eq!(keys(&rest.leases), ["c"]);
    assert!(rest.next_due.is_some_and(|due| at(10) < due && due <= at(50)), "{:?}", rest.next_due);
    store.end(&leases[0], retry(60), 11).await;
    assert!(store.take(49).await.is_empty());
    assert_eq!(keys(&store.take(50).await), ["delayed"]);
    let again = store.take(60).await;
    assert_eq!((keys(&again), again[0].delivery.steps, again[0].delivery.attempts.len()), (vec!["a"], 1, 1));
}

pub async fn lanes_have_their_own_queues(store: TestStore) {
    let id = store.add(event("a").about("order", 0).copied_to("erp")).await;
    store.add(event("b").about("order", 0).route("stripe")).await;
    let from = |route, destination| store.lease(Claim { lane: lane(route, destination), ..claim(Order::Strict, 9, 0) });
    let (app, erp, stripe) = (from(ROUTE, APP).await, from(ROUTE, "erp").await, from("stripe", APP).await);
    assert_eq!([keys(&app), keys(&erp), keys(&stripe)], [["a"], ["a"], ["b"]]);
    assert!(from("unknown", APP).await.is_empty() && from("stripe", "erp").await.is_empty());

    tokio::join!(store.end(&app[0], Next::Delivered, 1), store.end(&erp[0], Next::Dead(Cause::Exhausted), 1));
    let states: Vec<_> = store.event(id).await.progress.deliveries.iter().map(|delivery| delivery.state).collect();
    assert_eq!(states, [State::Delivered, State::Dead]);
}

pub async fn a_reference_goes_one_at_a_time_in_the_order_it_happened(store: TestStore) {
    let peer = store.peer().await;
    for (key, created) in [("third", -1), ("first", -9), ("second", -5), ("fourth", -1)] {
        store.add(event(key).about("order", created)).await;
    }
    for key in ["first", "second", "third", "fourth"] {
        let leases = store.take(0).await;
        assert_eq!(keys(&leases), [key]);
        assert!(peer.take(0).await.is_empty());
        store.end(&leases[0], Next::Delivered, 0).await;
    }
}

pub async fn serial_order_passes_a_failing_event(store: TestStore) {
    with_a_failing_event(&store).await;
    let late = store.take(2).await;
    assert_eq!(keys(&late), ["late"]);
    assert!(store.take(100).await.is_empty());
    store.end(&late[0], Next::Delivered, 100).await;
    assert_eq!(keys(&store.take(100).await), ["early"]);
}

pub async fn strict_order_waits_for_a_failing_event(store: TestStore) {
    with_a_failing_event(&store).await;
    assert!(strictly(&store, 99).await.is_empty());
    let early = strictly(&store, 100).await;
    assert_eq!(keys(&early), ["early"]);
    store.end(&early[0], Next::Dead(Cause::Exhausted), 100).await;

    let late = strictly(&store, 100).await;
    assert_eq!(keys(&late), ["late"]);
    store.end(&late[0], retry(200), 100).await;
    assert!(strictly(&store, 101).await.is_empty());
    let discard = Command::Discard { scope: Scope::default(), note: note(Action::Discard, 101) };
    store.notifies(ROUTE, store.apply(vec![late[0].id.event], discard)).await.unwrap();
    assert_eq!(keys(&strictly(&store, 101).await), ["last"]);
}

pub async fn giving_up_strict_order_frees_what_waited(store: TestStore) {
    with_a_failing_event(&store).await;
    assert!(strictly(&store, 2).await.is_empty());
    assert_eq!(keys(&store.take(2).await), ["late"]);
}

pub async fn an_untried_event_in_its_delay_holds_back_later_ones(store: TestStore) {
    store.add(event("updated").about("sub", -1).due(5)).await;
    store.add(event("created").about("sub", -2).due(6)).await;

    let held = store.claim(claim(Order::Serial, 9, 5)).await.unwrap();
    assert!(held.leases.is_empty() && held.next_due.is_some_and(|due| due <= at(6)), "{held:?}");
    let created = store.take(6).await;
    assert_eq!(keys(&created), ["created"]);
    store.end(&created[0], Next::Delivered, 6).await;
    assert_eq!(keys(&store.take(6).await), ["updated"]);
}

pub async fn an_event_that_is_due_again_at_once_keeps_its_place_when_the_clock_steps_back(store: TestStore) {
    let early = store.add(event("early").about("order", -9)).await;
    store.add(event("late").about("order", -5)).await;
    store.end(&store.take(100).await[0], retry(100), 100).await;

    assert!(store.take(50).await.is_empty() && trial(&store, 50).await.is_empty());
    store.apply(vec![early], Command::Rebase { now: at(50) }).await.unwrap();
    assert_eq!(keys(&store.take(50).await), ["early"]);
}

pub async fn a_crowded_reference_holds_up_no_other(store: TestStore) {
    store.offer_all((0..10_000).map(|number| event(&number.to_string()).about("crowded", number - 20_000))).await;
    store.add(event("other").about("quiet", 0).received(1)).await;
    let leases = store.take(1).await;
    assert_eq!(keys(&leases), ["0", "other"]);

    // The crowd is not gone through again.
    store.add(event("later").received(2)).await;
    assert_eq!(keys(&store.claim(claim(Order::Serial, 1, 2)).await.unwrap().leases), ["later"]);
    store.end(&leases[0], Next::Delivered, 2).await;
    assert_eq!(keys(&store.take(2).await), ["1"]);
}

pub async fn trials_try_each_delivery_in_rotation(store: TestStore) {
    for (key, received) in [("a", 1), ("b", 2), ("c", 3), ("not due", 500)] {
        store.add(event(key).received(received)).await;
    }
    for (key, now) in ["c", "b", "a", "c", "b", "a"].into_iter().zip(10..) {
        let leases = trial(&store, now).await;
        assert_eq!(keys(&leases), [key]);
        store.end(&leases[0], retry(now), now).await;
    }
    store.add(event("new").received(20)).await;
    assert_eq!(keys(&trial(&store, 20).await), ["new"]);
}

pub async fn a_trial_keeps_the_order_of_a_reference(store: TestStore) {
    store.add(event("alone").received(1)).await;
    store.add(event("early").about("order", 2).received(2)).await;
    store.add(event("late").about("order", 3).received(3)).await;
    assert_eq!(keys(&trial(&store, 5).await), ["early"]);
    assert_eq!(keys(&trial(&store, 5).await), ["alone"]);
    assert!(trial(&store, 5).await.is_empty());
}

pub async fn an_abandoned_lease_comes_back_and_its_late_result_is_stale(mut store: TestStore) {
    let id = store.add(event("a").about("order", -2)).await;
    store.add(event("b").about("order", -1)).await;
    let old = store.take(3).await.remove(0);
    store.reopen().await;

    let new = store.take(9).await;
    assert_eq!((keys(&new), new[0].abandoned, new[0].delivery.changed), (vec!["a"], true, at(3)));
    assert_eq!(store.settle(settlement(&old, Next::Delivered, 9)).await.unwrap(), Settled::Stale);
    assert!(store.take(9).await.is_empty());
    store.end(&new[0], retry(70), 9).await;
    assert_eq!(store.settle(settlement(&new[0], Next::Delivered, 9)).await.unwrap(), Settled::Stale);
    assert_eq!(store.state(id).await, (State::Pending, None));
    assert_eq!(keys(&store.take(9).await), ["b"]);
}

pub async fn a_pause_holds_across_a_restart(mut store: TestStore) {
    store.peer().await.set_paused(ROUTE, true).await.unwrap();
    store.offer_all([event("a"), event("b").route("stripe")]).await;
    assert!(store.take(0).await.is_empty());
    store.reopen().await;

    assert!(store.take(0).await.is_empty() && store.overview().await.unwrap().catalog.is_paused(ROUTE));
    assert_eq!(keys(&store.lease(Claim { lane: lane("stripe", APP), ..claim(Order::Serial, 9, 0) }).await), ["b"]);
    store.set_paused(ROUTE, false).await.unwrap();
    assert_eq!(keys(&store.take(0).await), ["a"]);
}

pub async fn whatever_makes_work_notifies_the_lane(store: TestStore) {
    let peer = store.peer().await;
    let id = store.notifies(ROUTE, peer.add(event("a"))).await;
    peer.end(&peer.take(0).await[0], Next::Dead(Cause::Exhausted), 0).await;
    store.notifies(ROUTE, peer.offer(event("a"))).await;
    peer.end(&peer.take(0).await[0], retry(100), 0).await;
    store
        .notifies(ROUTE, peer.apply(vec![id], Command::RetryEarly { destination: APP.into(), now: at(1) }))
        .await
        .unwrap();
    peer.end(&peer.take(1).await[0], Next::Delivered, 1).await;
    let replay = Command::Replay { scope: Scope::default(), note: note(Action::Replay, 2) };
    store.notifies(ROUTE, peer.apply(vec![id], replay)).await.unwrap();
    peer.set_paused(ROUTE, true).await.unwrap();
    store.notifies(ROUTE, peer.set_paused(ROUTE, false)).await.unwrap();
}
