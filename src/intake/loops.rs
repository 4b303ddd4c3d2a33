//! Knows tollhook's own deliveries and copies when they come back to it, on any route or replica.
//!
//! An acknowledgement would pass for the app's, and the event would be lost. The id that an attempt
//! carries is no proof, since another tollhook sends such ids and anyone can forge one. So the store
//! must have that event, and the request must be its attempt in flight or have its body.

use std::str::FromStr;
use std::time::Duration;

use http::{HeaderMap, HeaderName, Response, StatusCode};
use http_body_util::Full;
use tracing::error;

use super::{Intake, Reply};
use crate::event::{Delivery, EventId, State};
use crate::route::Route;
use crate::store::{Found, Result, within};

const EVENT_ID: HeaderName = HeaderName::from_static("tollhook-event-id");
const ATTEMPT: HeaderName = HeaderName::from_static("tollhook-attempt");
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// An observed request must reach the app even while the store is away.
const OBSERVE_PATIENCE: Duration = Duration::from_secs(2);

/// The attempt records it as the reply's excerpt.
const EXPLANATION: &str = "This delivery came back to tollhook. Its `url`, or else `upstream`, must lead to the \
                           handler without passing tollhook.";

/// What a request carries that one of tollhook's attempts would.
#[derive(Clone, Copy, Default)]
pub struct DeliveryMarks {
    event: Option<EventId>,
    attempt: Option<u32>,
    /// This one outlasts a proxy that drops `Tollhook-` headers, as another tollhook does.
    idempotency_key: Option<EventId>,
}

impl DeliveryMarks {
    pub fn of(headers: &HeaderMap) -> Self {
        fn parse<T: FromStr>(headers: &HeaderMap, name: HeaderName) -> Option<T> {
            headers.get(name)?.to_str().ok()?.parse().ok()
        }
        let event = parse(headers, EVENT_ID);
        let attempt = event.and_then(|_| parse(headers, ATTEMPT));
        Self { event, attempt, idempotency_key: parse(headers, IDEMPOTENCY_KEY) }
    }

    pub(super) fn ids(self) -> impl Iterator<Item = EventId> {
        self.event.into_iter().chain(self.idempotency_key.filter(|&key| Some(key) != self.event))
    }

    fn fit(self, Found { event, request }: &Found, body: Option<&[u8]>) -> bool {
        // The body may differ then: it is signed afresh, and a proxy may have changed it.
        let is_this_attempt = |delivery: &Delivery| {
            delivery.state == State::Delivering
                && (self.idempotency_key == Some(event.id) || self.attempt == delivery.attempts_made.checked_add(1))
        };
        event.progress.deliveries.iter().any(is_this_attempt)
            || request.as_ref().is_some_and(|request| Some(&*request.body) == body)
    }
}

impl Intake {
    /// The refusal of a request to a route in observe mode, if it is an attempt that has come back.
    pub async fn refuse_returned(&self, route: &Route, marks: DeliveryMarks) -> Option<Reply> {
        marks.ids().next()?;
        let returned = within(OBSERVE_PATIENCE, self.returned(marks, None)).await.ok()??;
        Some(refusal(route, returned))
    }

    /// The event whose delivery this request is.
    pub(super) async fn returned(&self, marks: DeliveryMarks, body: Option<&[u8]>) -> Result<Option<EventId>> {
        for id in marks.ids() {
            if self.store.get(id).await?.is_some_and(|found| marks.fit(&found, body)) {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }
}

pub(super) fn refusal(route: &Route, event: EventId) -> Reply {
    error!(route = &*route.name, %event, "a delivery came back to tollhook; correct its `url`, or else `upstream`");
    let mut reply = Response::new(Full::from(EXPLANATION));
    *reply.status_mut() = StatusCode::LOOP_DETECTED;
    reply
}
