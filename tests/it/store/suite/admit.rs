//! New events, duplicates and pairs.

use tollhook::event::*;
use tollhook::store::*;

use crate::store::test_store::*;

pub async fn an_event_comes_back_as_it_went_in(mut store: TestStore) {
    let mut rng = fastrand::Rng::with_seed(1);
    let body: Vec<u8> = std::iter::repeat_with(|| rng.u8(..)).take(300_000).collect();
    let draft = event("a").about("คำสั่งซื้อ 5012", -5).alias("job").copied_to("erp").body(body).with(|event| {
        event.metadata.kind = Some("charge.complete".into());
        event.metadata.secret = Some(SecretId { source: "PPAY_SECRET".into(), fingerprint: u32::MAX });
    });
    let id = store.add(draft.clone()).await;
    let NewEvent { route, metadata, request, deliveries, .. } = draft.0;
    let stored = Event { id, route, metadata, progress: Progress::new(deliveries), has_request: true };
    let want = Some(StoredEvent { event: stored, request });

    assert_eq!(store.get(id).await.unwrap(), want);
    store.reopen().await;
    assert_eq!(store.get(id).await.unwrap(), want);
    assert_eq!(store.get(EventId { salt: !id.salt, ..id }).await.unwrap(), None);
    assert_eq!(store.get(EventId { serial: u64::MAX, ..id }).await.unwrap(), None);
    assert_eq!(store.offer(event("a")).await, Admission::Duplicate(id));
    assert!(store.add(event("b")).await.serial > id.serial);
}

pub async fn keys_are_per_route_and_an_event_without_one_is_always_new(store: TestStore) {
    for route in [ROUTE, "stripe", "undeclared"] {
        assert!(!store.knows(route, &["a".into()], None).await.unwrap());
        let id = store.add(event("a").route(route)).await;
        assert!(store.knows(route, &["a".into()], None).await.unwrap());
        assert_eq!(store.offer(event("a").route(route)).await, Admission::Duplicate(id));
    }
    assert_ne!(store.add(event("").keys(&[])).await, store.add(event("").keys(&[])).await);
    assert!(!store.knows(ROUTE, &[], None).await.unwrap());
}

pub async fn any_text_can_be_a_key(store: TestStore) {
    let mut rng = fastrand::Rng::with_seed(2);
    let long: String = std::iter::repeat_with(|| rng.alphanumeric()).take(50_000).collect();
    for text in ["a", "A", "a ", "a\0", "a\0b", "\0", "'; --", "%", "\\", "ก", &long, &format!("{long}x")] {
        let id = store.add(event(text).alias(text).about(text, 0)).await;
        assert_eq!(store.offer(event(text)).await, Admission::Duplicate(id));
        assert_eq!(
            store.matching(Filter { search: Some(Search::Exact(text.into())), ..Filter::default() }).await,
            [text]
        );
    }
    assert_eq!(store.take(0).await.len(), 12);
}

pub async fn a_batch_is_a_duplicate_only_when_all_its_keys_are_known(store: TestStore) {
    let batch = |keys: &[&str]| event("").keys(keys);
    let first = store.add(batch(&["a", "b"])).await;
    assert!(!store.knows(ROUTE, &["b".into(), "c".into()], None).await.unwrap());
    let second = store.add(batch(&["b", "c", "c"])).await;

    assert!(store.knows(ROUTE, &["a".into(), "c".into(), "a".into()], None).await.unwrap());
    assert_eq!(store.offer(batch(&["a", "c"])).await, Admission::Duplicate(first));
    assert_eq!(store.offer(batch(&["b", "a"])).await, Admission::Duplicate(second));
}

pub async fn racing_duplicates_make_one_event(store: TestStore) {
    let peer = store.peer().await;
    let copies = || (0..200).map(|number| event(&format!("evt_{}", number % 40)));
    let (here, there) = tokio::join!(store.offer_all(copies()), peer.offer_all(copies().rev()));

    let stored = store.all(Query::new(Filter::default(), 100)).await;
    assert_eq!(stored.len(), 40);
    for StoredEvent { event, .. } in stored {
        let count = |admission| here.iter().chain(&there).filter(|&&other| other == admission).count();
        assert_eq!((count(Admission::New(event.id)), count(Admission::Duplicate(event.id))), (1, 9));
        assert_eq!(event.progress.resends.len(), 9);
    }
}

pub async fn a_resend_is_noted_and_revives_an_exhausted_event(store: TestStore) {
    let (exhausted, too_old) = (store.add(event("a")).await, store.add(event("b")).await);
    let leases = store.take(0).await;
    store.end(&leases[0], Next::Dead(Cause::Exhausted), 1).await;
    store.end(&leases[1], Next::Dead(Cause::TooOld), 1).await;

    store.offer_all([event("a").recovered(), event("a").observed()]).await;
    assert_eq!(store.state(exhausted).await, (State::Dead, Some(Cause::Exhausted)));
    store.offer_all([event("a").received(9), event("b").received(9)]).await;
    assert_eq!(keys(&store.take(9).await), ["a"]);
    for id in [exhausted, too_old] {
        assert_eq!(store.event(id).await.progress.resends, [Resend { at: at(9), label: "try 2".into() }]);
    }
}

pub async fn observed_keys_absorb_and_stay_out_of_sight(store: TestStore) {
    let id = store.add(event("a").alias("job").observed()).await;
    assert_eq!(store.offer(event("a")).await, Admission::Duplicate(id));
    assert_eq!(store.offer(event("b").alias("job").recovered()).await, Admission::Duplicate(id));
    assert!(store.take(0).await.is_empty() && store.matching(Filter::default()).await.is_empty());
    assert_eq!(store.matching(Filter { with_observed: true, ..Filter::default() }).await, ["a"]);
    assert_eq!(store.counts(&lane(ROUTE, APP)).await, []);

    let recovered = store.add(event("c").alias("other job").recovered()).await;
    store.add(event("d").alias("other job").observed()).await;
    assert_eq!(store.state(recovered).await, (State::Skipped, Some(Cause::Replaced)));
}

pub async fn a_real_event_replaces_a_recovered_one_that_waits(store: TestStore) {
    let pending = store.add(event("recovered 1").alias("job 1").about("order", 0).recovered()).await;
    let held = store.add(event("recovered 2").alias("job 2").recovered().dead()).await;
    store.add(event("real 1").alias("job 1").about("order", 0)).await;
    store.add(event("real 2").alias("job 2")).await;

    assert_eq!(keys(&store.take(0).await), ["real 1", "real 2"]);
    for id in [pending, held] {
        assert_eq!(store.state(id).await, (State::Skipped, Some(Cause::Replaced)));
    }
}

pub async fn a_recovered_event_that_was_sent_absorbs_one_real_one(mut store: TestStore) {
    store.add(event("delivered").alias("job 1").recovered()).await;
    store.add(event("in flight").alias("job 2").recovered()).await;
    let leases = store.take(0).await;
    store.end(&leases[0], Next::Delivered, 0).await;
    for job in ["job 1", "job 2"] {
        let real = store.add(event(job).alias(job)).await;
        assert_eq!(store.state(real).await, (State::Skipped, Some(Cause::AlreadyRecovered)));
    }
    store.end(&leases[1], Next::Delivered, 0).await;

    store.reopen().await;
    store.add(event("second real").alias("job 1")).await;
    assert_eq!(keys(&store.take(0).await), ["second real"]);
}

pub async fn a_recovered_event_yields_to_a_known_alias(store: TestStore) {
    let real = store.add(event("a").alias("job")).await;
    assert_eq!(store.offer(event("b").alias("job").recovered()).await, Admission::Duplicate(real));
    assert!(store.knows(ROUTE, &["b".into()], Some("job")).await.unwrap());
    // Keys and aliases never match each other.
    assert!(!store.knows(ROUTE, &["job".into()], Some("a")).await.unwrap());
    store.add(event("c").alias("job")).await;
    assert_eq!(keys(&store.take(0).await), ["a", "c"]);
}

pub async fn racing_real_and_recovered_events_make_one_delivery(store: TestStore) {
    let peer = store.peer().await;
    for job in (0..40).map(|number| format!("job {number}")) {
        let (real, recovered) = (event(&format!("real {job}")).alias(&job), event(&job).alias(&job).recovered());
        let (_, _, mut leases) = tokio::join!(peer.offer(recovered), store.offer(real), peer.take(0));
        leases.extend(store.take(0).await);
        assert_eq!(leases.len(), 1, "{:?}", keys(&leases));
    }
}
