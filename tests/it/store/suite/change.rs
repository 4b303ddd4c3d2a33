//! Commands, erasure, expiry, imports and renames.

use std::time::Duration;

use tollhook::event::*;
use tollhook::store::*;

use crate::store::test_store::*;

const DAY: i64 = 86_400;

async fn expire(store: &TestStore, day: i64) {
    let days = |days: u64| Duration::from_hours(24 * days);
    let retention = Retention { bodies: days(14), keys: [(ROUTE.into(), days(35))].into() };
    store.expire(retention, at(day * DAY)).await.unwrap();
}

async fn bodies(store: &TestStore) -> Vec<(String, bool)> {
    let found = store.all(Query { oldest_first: true, with_requests: true, ..Query::new(Filter::default(), 99) }).await;
    assert!(found.iter().all(|found| found.event.has_request == found.request.is_some()));
    found.into_iter().map(|found| (found.event.metadata.keys[0].clone(), found.request.is_some())).collect()
}

pub async fn replay_and_discard_record_who_and_why(store: TestStore) {
    let (flying, delivered) = (store.add(event("flying")).await, store.add(event("delivered")).await);
    store.end(&store.take(0).await[1], Next::Delivered, 0).await;
    let (dead, pending) = (store.add(event("dead").dead()).await, store.add(event("pending").due(99)).await);
    let (mistyped, unknown) = (EventId { salt: !dead.salt, ..dead }, EventId { serial: 999, salt: 0 });

    let discard = Command::Discard { scope: Scope::default(), note: note(Action::Discard, 1) };
    assert_eq!(store.apply(vec![flying, delivered, pending, pending, mistyped, unknown], discard).await.unwrap(), 1);
    assert_eq!(store.state(pending).await, (State::Discarded, None));
    assert_eq!(store.event(pending).await.progress.notes, [note(Action::Discard, 1)]);
    assert!(store.take(99).await.is_empty());

    let replay = Command::Replay { scope: Scope::default(), note: note(Action::Replay, 100) };
    assert_eq!(store.apply(vec![pending, dead, delivered, flying], replay).await.unwrap(), 3);
    assert_eq!(keys(&store.take(100).await), ["delivered", "dead", "pending"]);
    assert_eq!(store.event(flying).await.progress.notes, []);
}

pub async fn hasten_and_rebase_move_what_is_due(store: TestStore) {
    let failed = store.add(event("failed")).await;
    store.end(&store.take(0).await[0], retry(900), 1).await;
    let future = store.add(event("future").received(5000).due(5010)).await;

    let retry_early = Command::RetryEarly { destination: APP.into(), now: at(2) };
    assert_eq!(store.apply(vec![failed, future], retry_early).await.unwrap(), 1);
    assert_eq!(store.apply(vec![failed, future], Command::Rebase { now: at(2) }).await.unwrap(), 1);
    assert_eq!(keys(&store.take(11).await), ["failed"]);
    assert_eq!(keys(&store.take(12).await), ["future"]);
}

pub async fn erasing_keeps_the_key_and_spares_what_is_unfinished(mut store: TestStore) {
    let done = store.add(event("done")).await;
    store.end(&store.take(0).await[0], Next::Delivered, 1).await;
    let ids = vec![done, store.add(event("pending")).await, store.add(event("dead").dead()).await];
    assert_eq!(store.erase(ids, note(Action::Erase, 2)).await.unwrap(), 1);
    store.reopen().await;

    assert_eq!(bodies(&store).await, [("done".into(), false), ("pending".into(), true), ("dead".into(), true)]);
    let progress = store.event(done).await.progress;
    assert_eq!((&*progress.deliveries[0].attempts[0].excerpt, progress.notes), ("", vec![note(Action::Erase, 2)]));
    assert_eq!(store.offer(event("done")).await, Admission::Duplicate(done));
    let replay = Command::Replay { scope: Scope::default(), note: note(Action::Replay, 3) };
    assert_eq!(store.apply(vec![done], replay).await.unwrap(), 0);
}

pub async fn expiry_takes_bodies_then_keys_and_nothing_unfinished(mut store: TestStore) {
    for draft in [event("old").alias("job").about("order", 0), event("slow"), event("copy waits").copied_to("erp")] {
        store.add(draft).await;
    }
    for (lease, day) in store.take(0).await.iter().zip([0, 30, 0]) {
        store.end(lease, Next::Delivered, day * DAY).await;
    }
    for draft in [event("pending"), event("dead").dead(), event("route left").route("stripe").skipped()] {
        store.add(draft).await;
    }
    store.add(event("observed").observed()).await;
    let with_body = |keys: &[(&str, bool)]| Vec::from_iter(keys.iter().map(|&(key, has)| (key.to_owned(), has)));
    let lasting = [("copy waits", true), ("pending", true), ("dead", true), ("route left", false)];

    expire(&store, 13).await;
    assert!(bodies(&store).await.iter().all(|&(_, has_body)| has_body));
    expire(&store, 34).await;
    assert_eq!(bodies(&store).await, with_body(&[&[("old", false), ("slow", true)], &lasting[..]].concat()));
    assert!(store.knows(ROUTE, &["old".into(), "observed".into()], None).await.unwrap());
    expire(&store, 40).await;
    store.reopen().await;
    assert_eq!(bodies(&store).await, with_body(&[&[("slow", true)], &lasting[..]].concat()));
    expire(&store, 4000).await;
    assert_eq!(bodies(&store).await, with_body(&lasting));

    assert_eq!(store.counts(&lane(ROUTE, APP)).await, [(State::Dead, 1), (State::Pending, 1), (State::Delivered, 1)]);
    assert_eq!(keys(&store.take(0).await), ["pending"]);
    store.add(event("old").alias("job").recovered()).await;
    store.add(event("observed")).await;
}

pub async fn a_key_lasts_as_long_as_any_event_that_has_it(store: TestStore) {
    let waiting = store.add(event("").keys(&["a", "b"])).await;
    store.add(event("").keys(&["b", "c"]).skipped()).await;
    expire(&store, 4000).await;
    assert_eq!(store.offer(event("b")).await, Admission::Duplicate(waiting));
    store.add(event("c")).await;
}

fn rekey(id: EventId, keys: &[&str], alias: Option<&str>) -> Rekey {
    Rekey { id, keys: keys.iter().map(ToString::to_string).collect(), alias: alias.map(Into::into) }
}

pub async fn new_keys_replace_the_old_and_change_nothing_else(mut store: TestStore) {
    let flying = store.add(event("a").about("order", 0)).await;
    let lease = store.take(0).await.remove(0);
    let waiting = store.add(event("b").about("order", 1).alias("job")).await;
    let taken = store.add(event("taken").dead()).await;
    let mut want = store.get(waiting).await.unwrap().unwrap();

    let unknown = rekey(EventId { serial: 999, salt: 0 }, &["unknown"], None);
    let changes = vec![rekey(waiting, &["a", "c"], Some("other job")), rekey(flying, &["taken"], None), unknown];
    store.rekey(changes).await.unwrap();
    (want.event.metadata.keys, want.event.metadata.alias) = (vec!["a".into(), "c".into()], Some("other job".into()));
    assert_eq!(store.get(waiting).await.unwrap(), Some(want));
    assert!(store.take(0).await.is_empty(), "the reference still has its attempt in flight");
    store.end(&lease, Next::Delivered, 0).await;
    store.reopen().await;

    assert_eq!(keys(&store.take(0).await), ["a"]);
    assert_eq!(store.offer(event("a")).await, Admission::Duplicate(waiting));
    assert!(matches!(store.offer(event("taken")).await, Admission::Duplicate(id) if id == taken || id == flying));
    assert_eq!(store.offer(event("d").alias("other job").recovered()).await, Admission::Duplicate(waiting));
    store.add(event("b")).await;
    store.add(event("unknown").alias("job").recovered()).await;
}

pub async fn an_event_with_new_keys_still_expires_for_good(mut store: TestStore) {
    let id = store.add(event("old").skipped()).await;
    store.rekey(vec![rekey(id, &["new"], None)]).await.unwrap();
    expire(&store, 40).await;
    store.reopen().await;
    assert_eq!(bodies(&store).await, []);
    store.add(event("old")).await;
    store.add(event("new")).await;
}

pub async fn imported_events_carry_on_where_they_were(store: TestStore) {
    let source = TestStore::embedded().ready().await;
    source.offer_all([event("delivered").alias("job").recovered(), event("flying"), event("erased")]).await;
    let leases = source.take(1).await;
    source.end(&leases[0], Next::Delivered, 2).await;
    source.end(&leases[2], Next::Delivered, 2).await;
    source.erase(vec![leases[2].id.event], note(Action::Erase, 3)).await.unwrap();
    source.offer_all([event("pending"), event("seen").observed(), event("dead").route("gone").dead()]).await;
    let filter = Filter { with_observed: true, ..Filter::default() };
    let everything = Query { oldest_first: true, with_requests: true, ..Query::new(filter, 99) };
    let backup = source.all(everything.clone()).await;

    store.adopt(source.overview().await.unwrap().catalog).await.unwrap();
    // The parts overlap, as when a call is made again.
    for part in [&backup[..4], &backup[1..]] {
        store.import(part.to_vec()).await.unwrap();
    }
    assert_eq!(store.all(everything).await, backup);
    assert_eq!(store.overview().await.unwrap().lanes, source.overview().await.unwrap().lanes);
    let leases = store.take(5).await;
    assert_eq!((keys(&leases), leases[0].abandoned), (vec!["flying", "pending"], true));
    assert_eq!(store.offer(event("seen")).await, Admission::Duplicate(backup[4].event.id));
    let real = store.add(event("real").alias("job")).await;
    assert!(real.serial > backup[5].event.id.serial);
    assert_eq!(store.state(real).await, (State::Skipped, Some(Cause::AlreadyRecovered)));
}

pub async fn a_rename_carries_keys_queue_and_pause(mut store: TestStore) {
    let behind = store.peer().await;
    let id = store.add(event("flying")).await;
    let flying = behind.take(0).await.remove(0);
    store.add(event("pending")).await;
    store.set_paused(ROUTE, true).await.unwrap();
    store.declare(vec![declared("slips", "/ppay", Some(ROUTE))]).await.unwrap();

    // A request or a replica may still run on the old config.
    behind.end(&flying, Next::Delivered, 1).await;
    assert_eq!(behind.offer(event("flying")).await, Admission::Duplicate(id));
    store.notifies("slips", behind.set_paused(ROUTE, false)).await.unwrap();
    store.set_paused(ROUTE, true).await.unwrap();

    store.reopen_with(vec![declared("slips", "/ppay", None)]).await.unwrap();
    assert_eq!(store.offer(event("flying").route("slips")).await, Admission::Duplicate(id));
    assert_eq!(
        store.matching(Filter { route: Some("slips".into()), ..Filter::default() }).await,
        ["flying", "pending"]
    );
    let renamed = Claim { lane: lane("slips", APP), ..claim(Order::Serial, 9, 1) };
    assert!(store.lease(renamed.clone()).await.is_empty());
    store.set_paused("slips", false).await.unwrap();
    assert_eq!(keys(&store.lease(renamed).await), ["pending"]);
    assert_eq!(Vec::from_iter(store.overview().await.unwrap().lanes.into_keys()), [lane("slips", APP)]);
}

pub async fn a_route_cannot_take_over_a_path_unannounced(mut store: TestStore) {
    store.add(event("a").observed()).await;
    store.add(event("b").route("omise")).await;
    let taken = Err(StoreError::PathTaken { route: "slips".into(), stored: ROUTE.into() });
    assert_eq!(store.declare(vec![declared("slips", "/ppay", None)]).await, taken);
    let both = Err(StoreError::NameTaken { route: "omise".into(), stored: ROUTE.into() });
    assert_eq!(store.declare(vec![declared("omise", "/ppay", Some(ROUTE))]).await, both);
    // A route without events leaves nothing behind.
    store.declare(vec![declared("cards", "/stripe", None)]).await.unwrap();
    assert_eq!(store.reopen_with(vec![declared("slips", "/ppay", None)]).await, taken);
}
