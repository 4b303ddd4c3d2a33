//! Turns what the provider's API gave into an event like the webhook that never came.

use bytes::Bytes;

use super::{Finding, Result, Run, Verdict};
use crate::event::{Cause, Delivery, Headers, Lane, Origin, Request, State, Time};
use crate::intake::new_event;
use crate::route::Route;
use crate::route::reconcile::{Reconcile, escaped};
use crate::store::{Admission, Filter, NewEvent, Query, Store};

/// What a provider's requests to one URL have in common, and an app may insist on.
const STEADY_HEADERS: [&str; 10] = [
    "host",
    "user-agent",
    "accept",
    "content-type",
    "authorization",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-port",
    "x-forwarded-proto",
    "x-real-ip",
];

/// A request without its body.
pub struct Envelope {
    query: Option<String>,
    headers: Vec<(String, Vec<u8>)>,
}

impl Envelope {
    /// Copies the route's latest real request. The config has the last word.
    pub async fn learn(store: &dyn Store, route: &Route, settings: &Reconcile) -> Result<Self> {
        let query = route.path.split_once('?').map(|(_, query)| query.to_owned());
        let mut envelope = Self { query, headers: Vec::new() };
        if let Some(host) = &route.host {
            envelope.set("Host", host.as_bytes());
        }
        envelope.set("Content-Type", b"application/json");
        if let Some(real) = latest_real_request(store, route).await? {
            let is_steady = |name: &str| STEADY_HEADERS.iter().any(|steady| steady.eq_ignore_ascii_case(name));
            real.headers.iter().filter(|(name, _)| is_steady(name)).for_each(|(name, value)| envelope.set(name, value));
            envelope.query = real.query.or(envelope.query);
        }
        settings.event_headers.iter().for_each(|(name, value)| envelope.set(name, value.trim().as_bytes()));
        Ok(envelope)
    }

    fn set(&mut self, name: &str, value: &[u8]) {
        self.headers.retain(|(old, _)| !old.eq_ignore_ascii_case(name));
        self.headers.push((name.into(), value.into()));
    }

    fn around(&self, id: &str, body: Bytes) -> Request {
        let filled = |value: &[u8]| {
            str::from_utf8(value).map_or(value.to_vec(), |text| text.replace("{id}", &escaped(id)).into())
        };
        let headers: Headers = self.headers.iter().map(|(name, value)| (name, filled(value))).collect();
        Request { method: "POST".into(), query: self.query.clone(), headers, body }
    }
}

/// Only a verified request will do: anyone can send to a route that checks no signature.
async fn latest_real_request(store: &dyn Store, route: &Route) -> Result<Option<Request>> {
    const PAGES: usize = 100;
    let mut pages = Query::new(Filter { route: Some(route.name.clone()), ..Filter::default() }, 200).pages(store);
    for _ in 0..PAGES {
        let Some(page) = pages.next().await? else { break };
        let mut events = page.iter().map(|found| &found.event);
        if let Some(event) = events.find(|event| event.metadata.origin == Origin::Verified && event.has_request) {
            return Ok(store.get(event.id).await?.and_then(|found| found.request));
        }
    }
    Ok(None)
}

impl Run {
    pub(super) fn stand_in(&self, id: &str, body: Bytes, now: Time) -> NewEvent {
        new_event(&self.route, self.envelope.around(id, body), Origin::Recovered, None, now)
    }

    /// Queues the event, or holds it if there is a `doubt`. None if its webhook has come meanwhile.
    pub(super) async fn admit(&self, id: &str, mut event: NewEvent, doubt: Option<String>) -> Result<Option<Finding>> {
        let (route, metadata) = (&self.route.name, &event.metadata);
        let is_too_old = metadata.received.since(metadata.happened()) > self.route.max_age;
        let doubt = doubt.or(is_too_old.then(|| "it is older than max_age".into()));
        let mut held = Vec::new();
        for delivery in event.deliveries.iter_mut().filter(|it| doubt.is_some() && it.state == State::Pending) {
            *delivery = Delivery::dead(delivery.destination.clone(), metadata.received, Cause::Recovered);
            held.push(Lane { route: route.clone(), destination: delivery.destination.clone() });
        }
        let mut finding = Finding {
            id: id.into(),
            reference: event.metadata.reference.clone(),
            status: event.metadata.kind.clone(),
            verdict: if held.is_empty() { Verdict::Recovered } else { Verdict::Held },
            event: None,
            detail: doubt.filter(|_| !held.is_empty()),
        };
        if self.ask.dry_run {
            return Ok(Some(finding));
        }
        let Admission::New(stored) = self.store().admit(event).await? else { return Ok(None) };
        finding.event = Some(stored);

        self.reconciler.meters.route(route).recovered();
        held.iter().for_each(|lane| self.reconciler.meters.lane(lane).dead(Cause::Recovered));
        tracing::info!(%route, event = %stored, key = id, reference = finding.reference, held = finding.detail, "event recovered");
        Ok(Some(finding))
    }
}
