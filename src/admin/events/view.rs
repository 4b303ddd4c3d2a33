//! Events as people and scripts see them. Credentials are masked here, before anything is shown.

use std::borrow::Cow;
use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::read::GzDecoder;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{CheckView, OrderView};
use crate::admin::csv;
use crate::config::Config;
use crate::event::{
    Action, Attempt, Cause, Delivery, Event, EventId, OrderStatus, Origin, Outcome, Request, State, Time,
};
use crate::setting::mask::{self, Mask};
use crate::store::StoredEvent;

const LARGEST_UNZIPPED: u64 = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = EventSummary)]
pub struct Summary {
    pub id: EventId,
    pub route: String,
    /// The provider's id; the first of a batch's. Null on a route that does not dedupe.
    pub key: Option<String>,
    pub reference: Option<String>,
    /// Of the delivery that most needs attention, as are the next four fields.
    pub state: State,
    pub cause: Option<Cause>,
    pub attempts: u32,
    /// The status of the app's latest answer.
    pub last_status: Option<u16>,
    pub next_attempt: Option<Time>,
    #[serde(flatten)]
    pub order: OrderView,
    #[serde(rename = "type")]
    pub kind: Option<String>,
    pub origin: Origin,
    pub received: Time,
    /// When the provider says that it happened.
    pub created: Option<Time>,
    /// The variable or file of the secret that verified it.
    pub secret: Option<String>,
    pub secret_fingerprint: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = EventDetail)]
pub struct Detail {
    #[serde(flatten)]
    pub summary: Summary,
    pub keys: Vec<String>,
    pub body_size: u64,
    pub deliveries: Vec<DeliveryView>,
    /// The first duplicates that the provider sent after the original.
    pub resends: Vec<ResendView>,
    /// What people did to it.
    pub notes: Vec<NoteView>,
    /// Null once it has expired or been erased.
    pub request: Option<RequestView>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Delivery)]
pub struct DeliveryView {
    pub destination: String,
    pub state: State,
    pub cause: Option<Cause>,
    pub changed: Time,
    pub next_attempt: Option<Time>,
    pub attempts_made: u32,
    /// The latest attempts, oldest first.
    pub attempts: Vec<AttemptView>,
    #[serde(flatten)]
    pub check: CheckView,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Attempt)]
pub struct AttemptView {
    pub number: u32,
    pub started: Time,
    pub duration_ms: u32,
    pub outcome: Outcome,
    pub status: Option<u16>,
    /// tollhook's own words on what went wrong.
    pub detail: String,
    /// From the app's reply.
    pub excerpt: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Resend)]
pub struct ResendView {
    pub at: Time,
    pub label: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Note)]
pub struct NoteView {
    pub at: Time,
    pub action: Action,
    pub who: String,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Request)]
pub struct RequestView {
    pub method: String,
    /// The path at which it came, if that is known.
    pub path: Option<String>,
    pub query: Option<String>,
    pub headers: Vec<HeaderView>,
    /// The body, if it is UTF-8.
    pub body: Option<String>,
    /// The body, if it is not.
    pub body_base64: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Header)]
pub struct HeaderView {
    pub name: String,
    pub value: String,
}

/// One entry of an event's timeline.
pub enum Moment<'a> {
    Received,
    Resent(&'a ResendView),
    Attempted(&'a str, &'a AttemptView),
    Noted(&'a NoteView),
    /// An answer of the shop about one order. The latest has the order's status, and the rounds of redelivery so far.
    Checked(u8, &'a OrderView),
    PaidTwice,
}

impl Detail {
    pub fn of(StoredEvent { event, mut request }: StoredEvent, config: &Config) -> Self {
        let mask = &config.mask;
        let credentials = request.as_ref().map(|sent| mask.credentials(sent.query.as_deref(), sent.headers.iter()));
        let credentials = credentials.unwrap_or_default();
        if let (None, Some(Request { query, headers, .. })) = (config.route(&event.route), &mut request) {
            // Nothing says any more which values were the route's tokens, and a header may repeat the URL.
            *query = query.as_ref().map(|query| mask::addresses(&format!("?{query}")).split_off(1));
            let lines = headers.iter().map(|(name, value)| (name, mask::addresses(&String::from_utf8_lossy(value))));
            *headers = lines.collect();
        }
        let summary = Summary::of(&event);
        let request = request.map(|request| RequestView::of(&request, mask));
        let Event { metadata, progress, .. } = event;
        let notes = progress.notes.into_iter().map(|note| NoteView {
            at: note.at,
            action: note.action,
            who: note.who,
            reason: note.reason,
        });
        Self {
            summary,
            keys: metadata.keys,
            body_size: metadata.body_size,
            deliveries: progress
                .deliveries
                .iter()
                .map(|delivery| DeliveryView::of(delivery, mask, &credentials))
                .collect(),
            resends: progress
                .resends
                .into_iter()
                .map(|sent| ResendView { at: sent.at, label: mask.text(sent.label) })
                .collect(),
            notes: notes.collect(),
            request,
        }
    }

    /// The provider's sends, our attempts, the shop's answers and people's actions, oldest first.
    pub fn timeline(&self) -> Vec<(Time, Moment<'_>)> {
        let mut moments = vec![(self.summary.received, Moment::Received)];
        moments.extend(self.resends.iter().map(|resend| (resend.at, Moment::Resent(resend))));
        moments.extend(self.notes.iter().map(|note| (note.at, Moment::Noted(note))));
        for DeliveryView { destination, attempts, check, changed, .. } in &self.deliveries {
            moments.extend(attempts.iter().map(|attempt| (attempt.started, Moment::Attempted(destination, attempt))));
            moments.extend(check.answers.iter().map(|answer| (answer.at, Moment::Checked(0, &answer.order))));
            let asked = check.orders.iter().filter(|order| order.status.is_some() || order.state.is_some());
            moments.extend(
                asked.map(|order| (check.checked.unwrap_or(*changed), Moment::Checked(check.redeliveries, order))),
            );
            moments.extend(check.order.paid_twice.map(|at| (at, Moment::PaidTwice)));
        }
        moments.sort_by_key(|(at, _)| *at);
        moments
    }

    pub fn is_erased(&self) -> bool {
        self.notes.iter().any(|note| note.action == Action::Erase)
    }
}

impl Summary {
    pub fn of(Event { id, route, metadata, progress, .. }: &Event) -> Self {
        let delivery = progress.deliveries.iter().min_by_key(|delivery| delivery.state);
        Self {
            id: *id,
            route: route.to_string(),
            key: metadata.keys.first().cloned(),
            reference: metadata.reference.clone(),
            state: progress.state().unwrap_or(State::Skipped),
            cause: delivery.and_then(|delivery| delivery.cause),
            attempts: delivery.map_or(0, |delivery| delivery.attempts_made),
            last_status: delivery.and_then(|delivery| delivery.attempts.last()?.status),
            next_attempt: delivery.and_then(next_attempt),
            order: progress.check().map(OrderView::of).unwrap_or_default(),
            kind: metadata.kind.clone(),
            origin: metadata.origin,
            received: metadata.received,
            created: metadata.created,
            secret: metadata.secret.as_ref().map(|mark| mark.source.to_string()),
            secret_fingerprint: metadata.secret.as_ref().map(|mark| mark.fingerprint_text()),
        }
    }

    /// Whether a list of these needs a column for orders.
    pub fn any_has_order(events: &[Self]) -> bool {
        events.iter().any(|event| event.order.status.is_some() || event.order.state.is_some())
    }

    /// One piece of a CSV file.
    pub fn csv(events: &[Self], is_first: bool) -> Vec<u8> {
        let header = [
            "id",
            "received",
            "route",
            "key",
            "reference",
            "type",
            "state",
            "cause",
            "attempts",
            "last_status",
            "order",
            "order_id",
            "order_state",
            "paid_twice",
        ];
        let mut piece = if is_first { csv::header(&header) } else { Vec::new() };
        piece.extend(events.iter().flat_map(|event| csv::row(&event.csv_row())));
        piece
    }

    fn csv_row(&self) -> [String; 14] {
        [
            self.id.to_string(),
            self.received.to_string(),
            self.route.clone(),
            self.key.clone().unwrap_or_default(),
            self.reference.clone().unwrap_or_default(),
            self.kind.clone().unwrap_or_default(),
            self.state.as_str().into(),
            self.cause.map_or("", Cause::as_str).into(),
            self.attempts.to_string(),
            self.last_status.map(|status| status.to_string()).unwrap_or_default(),
            self.order.status.map_or("", OrderStatus::as_str).into(),
            self.order.id.clone().unwrap_or_default(),
            self.order.state.clone().unwrap_or_default(),
            self.order.paid_twice.map(|at| at.to_string()).unwrap_or_default(),
        ]
    }
}

fn next_attempt(delivery: &Delivery) -> Option<Time> {
    (delivery.state == State::Pending).then_some(delivery.due)
}

impl DeliveryView {
    fn of(delivery: &Delivery, mask: &Mask, credentials: &[Vec<u8>]) -> Self {
        // Masked again, since the config may have gained a secret after the attempt was stored.
        let masked = |text: &str| mask.reply(text.as_bytes(), usize::MAX, credentials);
        let view = |attempt: &Attempt| AttemptView {
            number: attempt.number,
            started: attempt.started,
            duration_ms: attempt.duration_ms,
            outcome: attempt.outcome,
            status: attempt.status,
            detail: masked(&attempt.detail),
            excerpt: masked(&attempt.excerpt),
        };
        Self {
            destination: delivery.destination.to_string(),
            state: delivery.state,
            cause: delivery.cause,
            changed: delivery.changed,
            next_attempt: next_attempt(delivery),
            attempts_made: delivery.attempts_made,
            attempts: delivery.attempts.iter().map(view).collect(),
            check: delivery.check.as_deref().map(CheckView::of).unwrap_or_default(),
        }
    }
}

impl RequestView {
    fn of(request: &Request, mask: &Mask) -> Self {
        let body = str::from_utf8(&request.body).ok();
        let query = request.query.as_ref().map(|query| mask.text(query));
        let header = |(name, value): (&str, &[u8])| HeaderView { name: name.into(), value: mask.header(name, value) };
        Self {
            method: request.method.clone(),
            // A part of a path may be all that keeps the URL secret, whether or not the config still has it.
            path: request.path.as_ref().map(|path| mask.text(mask::addresses(path))),
            query,
            headers: request.headers.iter().map(header).collect(),
            body: body.map(Into::into),
            body_base64: body.is_none().then(|| STANDARD.encode(&request.body)),
        }
    }

    /// The body as text, with any gzip undone and any other bytes replaced.
    pub fn readable_body(&self) -> Cow<'_, str> {
        let Some(encoded) = &self.body_base64 else { return self.body.as_deref().unwrap_or_default().into() };
        let bytes = STANDARD.decode(encoded).unwrap_or_default();
        let mut unzipped = Vec::new();
        let was_zipped = GzDecoder::new(&bytes[..]).take(LARGEST_UNZIPPED).read_to_end(&mut unzipped).is_ok();
        String::from_utf8_lossy(if was_zipped { &unzipped } else { &bytes }).into_owned().into()
    }
}
