//! Takes a request to a route: verifies it, stores it once, and answers.

mod admit;
mod body;
mod budget;
mod examine;
mod loops;
mod observe;
mod refusals;
mod sightings;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Method, Response, StatusCode, Uri};
use http_body_util::Full;
use hyper::body::Body;
use tracing::field::display;
use tracing::{error, info};

use admit::Admitter;
use budget::Budget;
pub use examine::new_event;
use examine::{Examined, examine};
pub use loops::DeliveryMarks;
use refusals::Refusals;
pub use refusals::Refused;
use sightings::Sightings;

use crate::event::{Headers, Request, Time};
use crate::rekey::Rekeyer;
use crate::route::Route;
use crate::route::guard::BadToken;
use crate::signature::{NoSecret, Rejection};
use crate::store::{Admission, NewEvent, Store, StoreError, within};
use crate::telemetry::log::Throttle;
use crate::telemetry::{Meters, Refusal, RouteMeter, Unavailable};

/// How long a webhook waits for the store. It leaves time for a 503 to reach the providers that wait
/// only five seconds. The event may still be stored later, and its resend is then a duplicate.
const STORE_TIMEOUT: Duration = Duration::from_millis(4500);

type Reply = Response<Full<Bytes>>;

/// A request, up to its body.
#[derive(Clone)]
pub struct Head {
    pub method: Method,
    pub uri: Uri,
    /// In the sender's spelling, and prepared for the app.
    pub headers: Headers,
    /// As far as trusted proxies tell.
    pub client: IpAddr,
    /// The route's `log_headers`, masked.
    pub label: String,
    pub marks: DeliveryMarks,
}

pub struct Intake {
    store: Arc<dyn Store>,
    admitter: Admitter,
    rekeyer: Arc<Rekeyer>,
    meters: Arc<Meters>,
    budget: Arc<Budget>,
    refusals: Refusals,
    outages: Throttle,
    sightings: Sightings,
}

/// Why a request gets no acknowledgement.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum Denial {
    #[error("its address is not in allow_from")]
    Address,
    #[error("its body is larger than max_body")]
    TooLarge,
    #[error("its body came too slowly")]
    TooSlow,
    #[error("its body broke off")]
    Broken,
    #[error(transparent)]
    Signature(#[from] Rejection),
    #[error(transparent)]
    Token(#[from] BadToken),
    #[error("too many large bodies are being read at once")]
    Busy,
    #[error(transparent)]
    NoSecret(#[from] NoSecret),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// What is known of a request however it ends.
struct Visit<'a> {
    route: &'a Route,
    meter: Arc<RouteMeter>,
    client: IpAddr,
    label: String,
}

impl Intake {
    pub fn new(store: Arc<dyn Store>, rekeyer: Arc<Rekeyer>, meters: Arc<Meters>) -> Arc<Self> {
        let outages = refusals::throttle();
        Arc::new(Self {
            admitter: Admitter::new(store.clone()),
            store,
            rekeyer,
            meters,
            budget: Arc::default(),
            refusals: Refusals::default(),
            outages,
            sightings: Sightings::default(),
        })
    }

    /// Answers a request to a route in enforce mode.
    pub async fn accept(&self, route: &Route, mut head: Head, body: impl Body<Data = Bytes> + Unpin) -> Reply {
        let started = Instant::now();
        let visit = self.visit(route, &head);
        let marks = std::mem::take(&mut head.marks);
        let mut request = examine::request(head);
        let read = match examine::head(route, visit.client, &request, body.size_hint().lower()) {
            Ok(()) => body::read(body, route.max_body, &self.budget).await,
            Err(denial) => Err(denial),
        };
        // The share is held until the store has the body.
        let (body, _share) = match read {
            Ok(read) => read,
            Err(denial) => return self.deny(&visit, &denial, None),
        };
        request.body = body;
        let examined = examine(route, &request, Time::now());
        // Only after the signature, so that strangers cannot make work for the store.
        if examined.is_ok() && marks.ids().next().is_some() {
            match Box::pin(within(STORE_TIMEOUT, self.returned(&marks, Some(&request.body)))).await {
                Ok(None) => {}
                Ok(Some(id)) => return loops::refusal(route, id),
                Err(error) => return self.deny(&visit, &error.into(), None),
            }
        }
        let event = match examined {
            Ok(Examined::Event(metadata)) => {
                marks.record_in(&mut request.headers);
                examine::event(route, request, metadata, visit.label.clone())
            }
            Ok(Examined::Handshake(reply)) => {
                info!(route = &*route.name, client = %visit.client, "answered the provider's check of the URL");
                return reply;
            }
            Err(denial) => return self.deny(&visit, &denial, Some(request)),
        };
        match self.admit(&visit, event).await {
            Ok(Admission::Duplicate(id)) if marks.ids().any(|marked| marked == id) => loops::refusal(route, id),
            Ok(_) => {
                visit.meter.acknowledged_in(started.elapsed());
                acknowledgement(route)
            }
            Err(error) => self.deny(&visit, &error.into(), None),
        }
    }

    /// The latest refusals of each route, newest first.
    pub fn refusals(&self) -> Vec<Refused> {
        self.refusals.recent()
    }

    /// The latest requests whose signature a route refused, newest first.
    pub fn captures(&self, route: &str) -> Vec<Request> {
        self.refusals.captures(route)
    }

    fn visit<'a>(&self, route: &'a Route, head: &Head) -> Visit<'a> {
        Visit { route, meter: self.meters.route(&route.name), client: head.client, label: head.label.clone() }
    }

    async fn admit(&self, visit: &Visit<'_>, event: NewEvent) -> Result<Admission, StoreError> {
        let metadata = &event.metadata;
        if let Some(mark) = &metadata.secret {
            visit.meter.secret_matched(mark, metadata.received);
        }
        let (key, kind, reference) =
            (metadata.keys.first().cloned(), metadata.kind.clone(), metadata.reference.clone());
        let admitting = async {
            self.rekeyer.wait_briefly(visit.route).await?;
            self.admitter.admit(visit.route, event).await
        };
        let admission = within(STORE_TIMEOUT, admitting).await?;
        let (id, outcome) = match admission {
            Admission::New(id) => {
                visit.meter.accepted();
                (id, "accepted")
            }
            Admission::Duplicate(id) => {
                visit.meter.duplicate();
                (id, "duplicate")
            }
        };
        let (route, client) = (&*visit.route.name, display(visit.client));
        info!(route, event = %id, key, "type" = kind, reference, client, label = visit.label(), "{outcome}");
        Ok(admission)
    }

    /// The reply tells the sender nothing of the cause.
    fn deny(&self, visit: &Visit, denial: &Denial, request: Option<Request>) -> Reply {
        match denial.cause() {
            Ok(cause) => {
                visit.meter.refused(cause);
                self.refusals.record(visit, cause, denial, request);
                empty(match cause {
                    Refusal::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
                    Refusal::TooSlow => StatusCode::REQUEST_TIMEOUT,
                    Refusal::Malformed => StatusCode::BAD_REQUEST,
                    _ => StatusCode::UNAUTHORIZED,
                })
            }
            Err(cause) => {
                visit.meter.unavailable(cause);
                self.log_outage(visit, cause, denial, "answered 503");
                let mut reply = empty(StatusCode::SERVICE_UNAVAILABLE);
                reply.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("30"));
                reply
            }
        }
    }

    fn log_outage(&self, visit: &Visit, cause: Unavailable, denial: &Denial, outcome: &str) {
        if let Some(held) = self.outages.allow() {
            let (route, client, held) = (&*visit.route.name, display(visit.client), (held > 0).then_some(held));
            error!(route, cause = cause.as_str(), client, label = visit.label(), held, "{outcome}: {denial}");
        }
    }
}

impl Visit<'_> {
    fn label(&self) -> Option<&str> {
        Some(self.label.as_str()).filter(|label| !label.is_empty())
    }
}

impl Denial {
    /// The sender's fault, or else tollhook's own.
    fn cause(&self) -> Result<Refusal, Unavailable> {
        match self {
            Self::Address => Ok(Refusal::Address),
            Self::TooLarge => Ok(Refusal::TooLarge),
            Self::TooSlow => Ok(Refusal::TooSlow),
            Self::Broken => Ok(Refusal::Malformed),
            Self::Signature(Rejection::Missing) | Self::Token(BadToken::Missing) => Ok(Refusal::MissingSignature),
            Self::Signature(Rejection::Stale(_)) => Ok(Refusal::Stale),
            Self::Signature(Rejection::FromTheFuture(_)) => Ok(Refusal::FromTheFuture),
            Self::Signature(_) | Self::Token(BadToken::Wrong) => Ok(Refusal::WrongSignature),
            Self::Busy => Err(Unavailable::Busy),
            Self::NoSecret(_) => Err(Unavailable::NoSecret),
            Self::Store(_) => Err(Unavailable::Store),
        }
    }
}

fn acknowledgement(route: &Route) -> Reply {
    let mut reply = Response::new(Full::new(route.ack.body.clone()));
    *reply.status_mut() = route.ack.status;
    if let Some(content_type) = &route.ack.content_type {
        reply.headers_mut().insert(CONTENT_TYPE, content_type.clone());
    }
    reply
}

fn empty(status: StatusCode) -> Reply {
    let mut reply = Reply::default();
    *reply.status_mut() = status;
    reply
}
