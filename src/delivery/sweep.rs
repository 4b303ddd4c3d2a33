//! Changes to many waiting events, a page at a time: the early retry, and following a clock that jumped back.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::try_join_all;
use tokio::time::sleep;

use super::STORE_RETRY_DELAY;
use crate::clock::{Clock, SMALLEST_JUMP};
use crate::event::{CHECK, Command, EventId, Lane, OrderStatus, State, Time};
use crate::store::{Filter, LaneOverview, Query, Queue, Result};

const PAGE: usize = 500;

/// A lane that is about to wait longer asks for a look at the queue for times from the future, at most this often.
pub const LONG_WAIT: Duration = Duration::from_mins(1);

/// The early retry of the events that failed from `since` until the success that ended the run.
#[derive(Clone, Copy, Debug)]
pub struct EarlyRetry {
    pub since: Time,
    pub until: Time,
    pub cursor: Option<u64>,
}

impl EarlyRetry {
    /// Also covers an earlier one that is not done yet.
    pub fn merge(self, earlier: Option<Self>) -> Self {
        Self { since: earlier.map_or(self.since, |earlier| earlier.since.min(self.since)), ..self }
    }

    /// Does one page, and gives what is left to do.
    pub async fn advance(self, store: &dyn Queue, lane: &Lane) -> Result<Option<Self>> {
        let filter = Filter {
            route: Some(lane.route.clone()),
            destination: Some(lane.destination.clone()),
            ..Filter::default()
        };
        let page = store.find(pending_since(self.since, filter, self.cursor)).await?;
        let failed = page.events.iter().map(|found| &found.event).filter(|event| {
            let delivery = event.progress.delivery(&lane.destination);
            delivery.is_some_and(|delivery| delivery.earliest.is_some() && delivery.changed <= self.until)
        });
        let ids: Vec<_> = failed.map(|event| event.id).collect();
        if !ids.is_empty() {
            store.apply(ids, Command::RetryEarly { destination: lane.destination.clone(), now: self.until }).await?;
        }
        Ok(page.next.map(|cursor| Self { cursor: Some(cursor), ..self }))
    }
}

/// Moves back what was scheduled by a clock that was ahead, before this process started or since.
pub async fn follow_clock(store: &dyn Queue, clock: &Clock) -> Infallible {
    let mut jumps = clock.jumps_back();
    let mut jump = Duration::ZERO;
    loop {
        rebase(store, clock, jump).await;
        jump = tokio::select! {
            biased;
            _ = jumps.changed() => *jumps.borrow(),
            () = sleep(LONG_WAIT).then(|()| clock.recheck.notified()) => Duration::ZERO,
        };
    }
}

/// `jump` is zero where its size is not known. Waits then start again, and are never cut short.
async fn rebase(store: &dyn Queue, clock: &Clock, jump: Duration) {
    rebase_all(store, clock, jump, Filter::default()).await;
    let orders = vec![OrderStatus::Checking, OrderStatus::NotPaid];
    let has_looks = |lane: &LaneOverview| orders.iter().any(|&status| lane.orders(status) > 0);
    if !store.overview().await.is_ok_and(|overview| !overview.lanes.values().any(has_looks)) {
        rebase_all(store, clock, jump, Filter { destination: Some(CHECK.into()), orders, ..Filter::default() }).await;
    }
}

async fn rebase_all(store: &dyn Queue, clock: &Clock, jump: Duration, filter: Filter) {
    let mut cursor = None;
    loop {
        let now = clock.now();
        match rebase_page(store, pending_since(now + SMALLEST_JUMP, filter.clone(), cursor), now, jump).await {
            Ok(None) => return,
            Ok(next) => cursor = next,
            Err(_) => sleep(STORE_RETRY_DELAY).await,
        }
    }
}

async fn rebase_page(store: &dyn Queue, query: Query, now: Time, jump: Duration) -> Result<Option<u64>> {
    let page = store.find(query).await?;
    let mut batches = BTreeMap::<Time, Vec<EventId>>::new();
    for found in &page.events {
        // Rounded up to the second, so that many events share a command.
        let changed = Time::from_seconds(found.event.progress.last_change().seconds() + 1);
        batches.entry((changed - jump).min(now)).or_default().push(found.event.id);
    }
    try_join_all(batches.into_iter().map(|(now, ids)| store.apply(ids, Command::Rebase { now }))).await?;
    Ok(page.next)
}

fn pending_since(since: Time, filter: Filter, cursor: Option<u64>) -> Query {
    let filter = Filter { states: vec![State::Pending], changed_since: Some(since), ..filter };
    Query { cursor, oldest_first: true, ..Query::new(filter, PAGE) }
}
