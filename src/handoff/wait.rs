//! Waits for what comes of an event's delivery to the app, whichever replica makes it.

use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::Subscription;
use crate::event::{APP, Answer, Delivery, EventId, Outcome, State, Time};
use crate::store::{Admission, Queue, StoredEvent};

/// The bounds of the gap between two reads of the event. Only those tell of a failure, or of another replica's attempt.
const SHORTEST_GAP: Duration = Duration::from_millis(10);
const LONGEST_GAP: Duration = Duration::from_millis(200);

#[derive(Debug, PartialEq)]
pub enum WaitResult {
    Answered(Answer),
    /// The app needs the event no more, and there is no answer to give: it was skipped or discarded, or its answer
    /// was too long, has expired or was erased.
    Finished,
    /// The app has not taken the event yet.
    Unfinished,
}

/// The time that one request of the provider's may wait.
#[derive(Clone, Copy)]
struct Window {
    start: Time,
    end: Time,
}

impl Subscription {
    /// `received` is when the provider's request came. The wait ends before `deadline` once no success can come in time.
    pub async fn wait(mut self, store: &dyn Queue, received: Time, deadline: Instant) -> WaitResult {
        let admission = self.admission;
        let window = Window { start: received, end: received + deadline.duration_since(Instant::now()) };
        let result = async {
            tokio::select! {
                biased;
                Some(answer) = self.answer() => WaitResult::Answered(answer),
                result = poll(store, admission, window) => result,
            }
        };
        timeout_at(deadline, result).await.unwrap_or(WaitResult::Unfinished)
    }
}

async fn poll(store: &dyn Queue, admission: Admission, window: Window) -> WaitResult {
    let mut gap = SHORTEST_GAP;
    if let Admission::New(_) = admission {
        sleep(gap).await;
    }
    loop {
        if let Some(result) = read(store, admission.id(), window).await {
            return result;
        }
        gap = LONGEST_GAP.min(gap * 2);
        sleep(gap).await;
    }
}

/// None while a success may still come. A store that fails may be back in time, too.
async fn read(store: &dyn Queue, id: EventId, window: Window) -> Option<WaitResult> {
    let Some(StoredEvent { event, request }) = store.get(id).await.ok()? else { return Some(WaitResult::Finished) };
    if let Some(answer) = request.and_then(|request| request.answer) {
        return Some(WaitResult::Answered(*answer));
    }
    // An observed event has no delivery: the app took it directly.
    let Some(delivery) = event.progress.delivery(APP) else { return Some(WaitResult::Finished) };
    match delivery.state {
        State::Delivered | State::Discarded | State::Skipped => Some(WaitResult::Finished),
        State::Dead => Some(WaitResult::Unfinished),
        State::Delivering => None,
        State::Pending if has_missed(delivery, window) => Some(WaitResult::Unfinished),
        State::Pending => {
            store.overview().await.ok()?.catalog.is_paused(&event.route).then_some(WaitResult::Unfinished)
        }
    }
}

/// Whether a pending delivery has failed within the window, or is not due before its end.
fn has_missed(delivery: &Delivery, window: Window) -> bool {
    let failure = delivery.attempts.last().filter(|last| last.outcome != Outcome::Success);
    let ended = failure.map(|last| last.started + Duration::from_millis(last.duration_ms.into()));
    ended.is_some_and(|ended| ended >= window.start) || delivery.due > window.end
}
