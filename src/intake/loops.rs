//! Knows tollhook's own deliveries and copies when they come back to it, on any route or replica.
//!
//! An acknowledgement would pass for the app's, and the event would be lost. The id that an attempt
//! carries is no proof, since another tollhook sends such ids and anyone can forge one. So the store
//! must have that event, and the request must be its attempt in flight or have its body.
//!
//! Each tollhook gives an event an id of its own, so it keeps the ids that the event came with and
//! sends them on. A loop through several then ends at the first that sees the event again.

use std::str::FromStr;
use std::time::Duration;

use http::{HeaderMap, HeaderName, Response, StatusCode};
use http_body_util::Full;
use tracing::error;

use super::{Intake, IntakeResponse};
use crate::event::{Delivery, EventId, Headers, State, VIA};
use crate::route::Route;
use crate::store::{Result, StoredEvent, within};

const EVENT_ID: HeaderName = HeaderName::from_static("tollhook-event-id");
const ATTEMPT: HeaderName = HeaderName::from_static("tollhook-attempt");
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// Each id costs a look in the store. A loop through more tollhooks than this is not noticed.
const LONGEST_CHAIN: usize = 8;

/// An observed request must reach the app even while the store is away.
const OBSERVE_STORE_TIMEOUT: Duration = Duration::from_secs(2);

/// The attempt records it as the reply's excerpt.
const EXPLANATION: &str = "This delivery came back to tollhook. Its `url`, or else `upstream`, must lead to the \
                           handler without passing tollhook.";

/// What a request carries that one of tollhook's attempts would.
#[derive(Clone, Default)]
pub struct DeliveryMarks {
    event: Option<EventId>,
    attempt: Option<u32>,
    /// This one outlasts a proxy that drops `Tollhook-` headers, as another tollhook does.
    idempotency_key: Option<EventId>,
    /// Its ids in the tollhooks before the sender, latest first.
    via: Vec<EventId>,
}

impl DeliveryMarks {
    pub fn of(headers: &HeaderMap) -> Self {
        fn parse<T: FromStr>(headers: &HeaderMap, name: HeaderName) -> Option<T> {
            headers.get(name)?.to_str().ok()?.parse().ok()
        }
        let event = parse(headers, EVENT_ID);
        let attempt = event.and_then(|_| parse(headers, ATTEMPT));
        let via = attempt.and_then(|_| headers.get(VIA)?.to_str().ok()).unwrap_or_default();
        let via = via.split(',').take(LONGEST_CHAIN - 1).filter_map(|id| id.trim().parse().ok()).collect();
        Self { event, attempt, idempotency_key: parse(headers, IDEMPOTENCY_KEY), via }
    }

    pub(super) fn ids(&self) -> impl Iterator<Item = EventId> {
        self.chain().chain(self.idempotency_key.filter(|&key| self.chain().all(|id| id != key)))
    }

    /// Adds the ids to the headers of a request from another tollhook, to be stored and sent on.
    pub(super) fn record_in(&self, headers: &mut Headers) {
        if self.attempt.is_some() {
            let ids = self.chain().map(|id| id.to_string()).collect::<Vec<_>>().join(", ");
            *headers = headers.iter().chain([(VIA, ids.as_bytes())]).collect();
        }
    }

    fn chain(&self) -> impl Iterator<Item = EventId> {
        self.event.iter().chain(&self.via).copied()
    }

    fn fit(&self, StoredEvent { event, request }: &StoredEvent, body: Option<&[u8]>) -> bool {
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
    /// The rejection of a request to a route in observe mode, if it is an attempt that has come back.
    pub async fn reject_returned(&self, route: &Route, marks: DeliveryMarks) -> Option<IntakeResponse> {
        marks.ids().next()?;
        let returned = within(OBSERVE_STORE_TIMEOUT, self.returned(&marks, None)).await.ok()??;
        Some(rejection(route, returned))
    }

    /// The event whose delivery this request is.
    pub(super) async fn returned(&self, marks: &DeliveryMarks, body: Option<&[u8]>) -> Result<Option<EventId>> {
        for id in marks.ids() {
            if self.store.get(id).await?.is_some_and(|found| marks.fit(&found, body)) {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }
}

pub(super) fn rejection(route: &Route, event: EventId) -> IntakeResponse {
    error!(route = &*route.name, %event, "a delivery came back to tollhook; correct its `url`, or else `upstream`");
    let mut reply = Response::new(Full::from(EXPLANATION));
    *reply.status_mut() = StatusCode::LOOP_DETECTED;
    reply
}
