//! `answer: app`: the provider waits while its event is attempted, and gets the app's own answer.

use http::{HeaderName, HeaderValue, StatusCode};
use tokio::time::Instant;

use super::{Intake, IntakeError, IntakeResponse, Result};
use crate::event::{APP, Answer, Time};
use crate::handoff::{Subscription, WaitResult};
use crate::route::{AnswerPlan, Fallback, Route};
use crate::store::{Filter, NewEvent, Query, Search, StoreError, StoredEvent};

impl Intake {
    /// Call before admission. The provider waits, so the delivery to the app has no `delay`.
    pub(super) async fn prepare_for_answer(
        &self,
        route: &Route,
        plan: AnswerPlan,
        event: &mut NewEvent,
    ) -> Result<(), StoreError> {
        if let Some(delivery) = event.deliveries.iter_mut().find(|delivery| &*delivery.destination == APP) {
            delivery.due = event.metadata.received;
        }
        match plan.fallback {
            Fallback::Ack => Ok(()),
            Fallback::Resend => self.replace_request(route, event).await,
        }
    }

    /// With `ack: none`, puts a resend's request in the place of the stored one, whose signature may be too old for
    /// the app. This comes before admission, which may revive a dead letter and lease it in the same commit.
    async fn replace_request(&self, route: &Route, event: &NewEvent) -> Result<(), StoreError> {
        let Some(request) = &event.request else { return Ok(()) };
        let variant = route.variant(request, &event.metadata);
        let mut qualified = event.metadata.keys.clone();
        variant.qualify(&mut qualified);
        for keys in [&event.metadata.keys, &qualified] {
            let Some(StoredEvent { event: first, request: Some(stored) }) = self.with_keys(route, keys).await? else {
                break;
            };
            let is_one_message = || route.is_one_shoppers_message(request, &stored);
            if variant.difference(&route.variant(&stored, &first.metadata), is_one_message).is_some() {
                continue;
            }
            // A request that nobody vouches for must not be signed as the stored one would be.
            if first.metadata.origin == event.metadata.origin && stored.answer.is_none() {
                self.store.replace_request(first.id, request.clone(), event.metadata.received).await?;
            }
            break;
        }
        Ok(())
    }

    /// The newest event with just these keys. A batch that has more holds events that the resend lacks.
    async fn with_keys(&self, route: &Route, keys: &[String]) -> Result<Option<StoredEvent>, StoreError> {
        let Some(key) = keys.first() else { return Ok(None) };
        let filter =
            Filter { route: Some(route.name.clone()), search: Some(Search::Exact(key.clone())), ..Filter::default() };
        let mut pages = Query { with_requests: true, ..Query::new(filter, 1) }.pages(&*self.store);
        while let Some(page) = pages.next().await? {
            if let Some(found) = page.into_iter().find(|found| found.event.metadata.keys == keys) {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    /// None leaves the answer to the route's `ack`. `started` is when the request began.
    pub(super) async fn app_answer(
        &self,
        plan: AnswerPlan,
        subscription: Subscription,
        received: Time,
        started: Instant,
    ) -> Result<Option<IntakeResponse>> {
        match (subscription.wait(&*self.store, received, started + plan.wait).await, plan.fallback) {
            (WaitResult::Answered(answer), _) => Ok(Some(response(answer))),
            (WaitResult::Finished, _) | (WaitResult::Unfinished, Fallback::Ack) => Ok(None),
            (WaitResult::Unfinished, Fallback::Resend) => Err(IntakeError::NoAnswer),
        }
    }
}

fn response(answer: Answer) -> IntakeResponse {
    let mut response = IntakeResponse::new(answer.body.into());
    *response.status_mut() = StatusCode::from_u16(answer.status).unwrap_or_default();
    let header = |(name, value): (&str, &[u8])| HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
    response.headers_mut().extend(answer.headers.iter().filter_map(header));
    response
}
