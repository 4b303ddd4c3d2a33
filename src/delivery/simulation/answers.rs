//! Providers that wait for the app's answer.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::Instant;

use super::{Harness, seconds};
use crate::delivery::reply::ReplyKind;
use crate::event::{EventId, Request, State};
use crate::handoff::{Subscription, WaitResult};
use crate::store::{Administration, Admission, Queue};

pub const ANSWER_WAIT: Duration = Duration::from_secs(5);

impl Harness {
    /// Gives the lane `answer: app`.
    pub fn with_answers(mut self) -> Self {
        self.handoff = Some(Arc::default());
        self.process.as_ref().unwrap().0.send_replace(self.update());
        self
    }

    /// Sends the event until it is stored, and goes on to wait for its answer.
    pub async fn ask(&self, key: &str, reference: Option<&str>, age: Duration) -> (EventId, JoinHandle<WaitResult>) {
        let event = self.event(self.metadata(key, reference, age), Request::default(), None);
        loop {
            if let Ok(subscription) = self.handoff.as_ref().unwrap().admit(&*self.store, event.clone()).await {
                return (subscription.admission.id(), self.wait(subscription));
            }
        }
    }

    /// A resend under `ack: none`.
    pub async fn ask_again(&self, id: EventId, key: &str) -> JoinHandle<WaitResult> {
        self.store.steady().replace_request(id, Request::default(), self.wall.now()).await.unwrap();
        assert_eq!(self.accept(key).await, id);
        self.wait(self.handoff.as_ref().unwrap().subscribe(Admission::Duplicate(id)))
    }

    fn wait(&self, subscription: Subscription) -> JoinHandle<WaitResult> {
        let store = self.store.clone();
        let received = self.wall.now();
        let deadline = Instant::now() + ANSWER_WAIT;
        tokio::spawn(async move { subscription.wait(&*store, received, deadline).await })
    }
}

async fn idle(settings: &str) -> Harness {
    let harness = Harness::new(settings, 0).with_answers();
    seconds(1).await;
    harness
}

async fn is_answered(waiting: JoinHandle<WaitResult>) -> bool {
    matches!(waiting.await.unwrap(), WaitResult::Answered(_))
}

#[tokio::test(start_paused = true)]
async fn one_call_stores_and_leases_an_event_only_when_it_has_room_and_its_turn() {
    let harness = idle("concurrency: 2").await;
    let (first, waiting) = harness.ask("first", Some("a"), Duration::ZERO).await;
    assert_eq!(harness.delivery(first).await.state, State::Delivering);

    let mut waits = vec![waiting];
    for (key, reference, state) in
        [("behind", "a", State::Pending), ("beside", "b", State::Delivering), ("no room", "c", State::Pending)]
    {
        let (id, waiting) = harness.ask(key, Some(reference), Duration::ZERO).await;
        assert_eq!(harness.delivery(id).await.state, state, "{key}");
        waits.push(waiting);
    }
    for waiting in waits {
        assert!(is_answered(waiting).await);
    }
}

#[tokio::test(start_paused = true)]
async fn a_resend_skips_the_schedule_but_not_after_unknown_nor_a_pause() {
    let harness = idle("retry: {schedule: [1h, 1h, 1h], after_unknown: 1m}").await;
    harness.app.fail("evt", ReplyKind::Unknown, 1);
    let (id, waiting) = harness.ask("evt", None, Duration::ZERO).await;
    assert!(!is_answered(harness.ask_again(id, "evt").await).await && !is_answered(waiting).await);
    assert!(!is_answered(harness.ask_again(id, "evt").await).await);
    harness.store.steady().set_paused("shop", true).await.unwrap();
    seconds(120).await;
    assert!(!is_answered(harness.ask_again(id, "evt").await).await);
    assert_eq!(harness.app.calls().len(), 1);

    harness.app.fail("evt", ReplyKind::Failure, 1);
    harness.store.steady().set_paused("shop", false).await.unwrap();
    seconds(10).await;
    assert!(is_answered(harness.ask_again(id, "evt").await).await);
    assert_eq!(harness.app.calls().len(), 3);
}
