//! An event whose request is written again, in a later segment than the first time.

use super::*;
use crate::event::Answer;

/// These events never finish, so their segments stay needed.
fn fill_segment(store: &MemoryStore, round: u32) {
    for number in 0..40 {
        let mut filler = event(&format!("filler {round} {number}"), Time::MIN);
        filler.route = "other".into();
        now(store.admit(filler)).unwrap();
    }
}

#[test]
fn only_the_newest_request_counts_and_none_outlasts_its_event() {
    let disk = MemoryDisk::new(8 * SMALL_DISK);
    let store = MemoryStore::on(disk.clone());
    let id = now(store.admit(event("first", Time::MIN))).unwrap().id();
    fill_segment(&store, 1);
    let resend = Request { body: "the resend".into(), ..Request::default() };
    now(store.replace_request(id, resend.clone(), Time::MIN)).unwrap();
    fill_segment(&store, 2);
    let lease = now(store.claim(claim(Time::MIN))).unwrap().leases.remove(0);
    assert_eq!(lease.request, resend);
    let answer = Answer { status: 200, headers: Default::default(), body: "the answer".into() };
    let answered = Request { answer: Some(answer.into()), ..resend };
    let settlement = Settlement {
        lease: lease.id,
        attempt: None,
        next: Next::Delivered,
        now: Time::MIN,
        answered: Some(answered.clone().into()),
    };
    now(store.settle(settlement)).unwrap();

    let rebuilt = |store: MemoryStore| {
        now(store.close());
        disk.lose_index();
        MemoryStore::on(disk.clone())
    };
    let store = rebuilt(store);
    assert_eq!(everything(&store).unwrap()["first"].request, Some(answered));
    now(store.expire(retention(), Time::MAX)).unwrap();
    assert!(["body of first", "the resend", "the answer"].iter().all(|text| !disk.contains(text)));
    assert!(!everything(&rebuilt(store)).unwrap().contains_key("first"));
}
