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
use crate::event::{Delivery, EventId, Headers, Name, State, VIA};
use crate::route::Route;
use crate::route::destination::Destination;
use crate::store::{Result, StoredEvent, within};

const EVENT_ID: HeaderName = HeaderName::from_static("tollhook-event-id");
const ATTEMPT: HeaderName = HeaderName::from_static("tollhook-attempt");
const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// Each id costs a look in the store. A loop through more tollhooks than this is not noticed.
const LONGEST_CHAIN: usize = 8;

/// An observed request must reach the app even while the store is away.
const OBSERVE_STORE_TIMEOUT: Duration = Duration::from_secs(2);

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
        let (event, sender) = within(OBSERVE_STORE_TIMEOUT, self.returned(&marks, None)).await.ok()??;
        Some(rejection(route, event, &sender))
    }

    /// The event whose delivery this request is, and the name of its route.
    pub(super) async fn returned(&self, marks: &DeliveryMarks, body: Option<&[u8]>) -> Result<Option<(EventId, Name)>> {
        for id in marks.ids() {
            if let Some(found) = self.store.get(id).await?.filter(|found| marks.fit(found, body)) {
                return Ok(Some((id, found.event.route)));
            }
        }
        Ok(None)
    }
}

/// `route` has got the request, and the route named `sender` has sent it.
pub(super) fn rejection(route: &Route, event: EventId, sender: &Name) -> IntakeResponse {
    let suspects = if *sender == route.name {
        route.destinations().map(|destination| setting_of(destination)).collect::<Vec<_>>().join(" or ")
    } else {
        format!("a `url` of the route {sender}")
    };
    // The attempt records this as the reply's excerpt.
    let explanation = format!(
        "a delivery came back to tollhook: {suspects} leads to tollhook, or to a web server that sends webhooks to it; \
         give an address that goes straight to the handler"
    );
    error!(route = &*route.name, %event, "{explanation}");
    let mut reply = Response::new(Full::from(explanation));
    *reply.status_mut() = StatusCode::LOOP_DETECTED;
    reply
}

/// The setting that names the destination's server.
fn setting_of(destination: &Destination) -> String {
    match &destination.server {
        None => "`upstream`".into(),
        Some(_) if destination.is_copy() => format!("the `url` of the copy {}", destination.name),
        Some(_) => "`delivery.url`".into(),
    }
}
