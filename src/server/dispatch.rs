//! Where a request goes: to intake, to the app, or nowhere.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body, Incoming};
use rustls::ServerConfig;
use smallvec::SmallVec;
use tracing::warn;

use super::connection::{Handler, Visit};
use super::inbound::Inbound;
use super::refusal::Refusal;
use super::seat::Order;
use crate::client::{self, BoxError, Reply};
use crate::config::{Config, Live};
use crate::event::Headers;
use crate::intake::{DeliveryMarks, Head, Intake};
use crate::proxy::{self, Malformed};
use crate::route::guard::{Form, Verdict};
use crate::route::{Mode, Route};
use crate::telemetry::log::Throttle;
use crate::telemetry::{self, Meters};

static REFUSALS: Throttle = Throttle::new(10, Duration::from_secs(10));
static APP_FAILURES: Throttle = Throttle::new(10, Duration::from_secs(10));

/// The app's body, or one of tollhook's own.
type Plain = Either<Reply, Full<Bytes>>;

pub struct Dispatcher {
    pub live: Live,
    pub intake: Arc<Intake>,
    pub meters: Arc<Meters>,
}

impl Handler for Dispatcher {
    type Body = Either<Plain, UnsyncBoxBody<Bytes, BoxError>>;

    fn tls(&self) -> Option<Arc<ServerConfig>> {
        self.live.current().tls.clone()
    }

    async fn handle(&self, request: Request<Incoming>, visit: &Visit) -> Response<Self::Body> {
        let config = self.live.current();
        // The app never sees `Tollhook-` headers from outside, so they are read before they are dropped.
        let marks = DeliveryMarks::of(request.headers());
        let mut request = request.map(Inbound::new);
        match self.admit(&config, &mut request, visit).await {
            Ok(None) => self.pass(&config, request, visit).await.map(Either::Left),
            Ok(Some(route)) if route.mode == Mode::Enforce => {
                let head = Head { marks, ..head(&config, route, &request, visit) };
                self.intake.accept(route, head, request.into_body()).await.map(|body| Either::Left(Either::Right(body)))
            }
            Ok(Some(route)) => match Box::pin(self.intake.refuse_returned(route, marks)).await {
                Some(refusal) => refusal.map(|body| Either::Left(Either::Right(body))),
                None => Box::pin(self.observe(&config, route, request, visit)).await.map(Either::Right),
            },
            Err(refusal) => self.refuse(&refusal, visit).map(Either::Left),
        }
    }
}

impl Dispatcher {
    /// Prepares the request, and finds its route if it has one.
    async fn admit<'a>(
        &self,
        config: &'a Arc<Config>,
        request: &mut Request<Inbound>,
        visit: &Visit,
    ) -> Result<Option<&'a Arc<Route>>, Refusal> {
        if visit.seat.heads.lock().has_fragment() {
            return Err(Malformed::Target.into());
        }
        proxy::prepare(request, &visit.seat.peer, visit.is_tls)?;
        let has_body = !request.body().is_end_stream();
        let Some(inquiry) = config.guard.inquire(request, has_body) else { return Ok(None) };
        let route = named_route(config, inquiry.verdict())?;
        let form = if has_body { Form::new(inquiry, request.headers())? } else { None };
        let Some(form) = form else { return Ok(route) };

        // Intake refuses what it can on the head alone, and hands on nothing until it has the whole body.
        let read_ahead = route.is_none_or(|route| route.mode == Mode::Observe);
        let snapshot = config.clone();
        let review = Box::new(move |verdict| match named_route(&snapshot, verdict)? {
            Some(route) if route.mode == Mode::Enforce => Err(Refusal::LateRoute(route.name.clone())),
            _ => Ok(()),
        });
        named_route(config, request.body_mut().scan(form, read_ahead, review).await?)
    }

    async fn pass<B>(&self, config: &Config, request: Request<B>, visit: &Visit) -> Response<Plain>
    where
        B: Body<Data = Bytes, Error: Into<BoxError> + 'static> + Send + 'static,
    {
        let (response, tunnel) = match proxy::pass(config, request).await {
            Ok(passed) => passed,
            Err(error) => return self.report_failure(error, visit),
        };
        if let Some(tunnel) = tunnel {
            let (seat, busy) = (visit.seat.clone(), visit.seat.begin_request());
            tokio::spawn(async move {
                tunnel.run(seat.told(Order::Finish)).await;
                drop(busy);
            });
        }
        self.meters.passed(response.status());
        response.map(Either::Left)
    }

    async fn observe(
        &self,
        config: &Config,
        route: &Arc<Route>,
        request: Request<Inbound>,
        visit: &Visit,
    ) -> Response<UnsyncBoxBody<Bytes, BoxError>> {
        let head = head(config, route, &request, visit);
        let (parts, body) = request.into_parts();
        let (body, observation) = self.intake.observe(route, head, body);
        let response = self.pass(config, Request::from_parts(parts, body), visit).await;
        observation.answered(response).map(BodyExt::boxed_unsync)
    }

    fn report_failure(&self, error: client::Error, visit: &Visit) -> Response<Plain> {
        if let client::Error::RequestBody(cause) = &error {
            return self.refuse(cause.downcast_ref().unwrap_or(&Refusal::BrokenBody), visit);
        }
        self.meters.pass_failed();
        if let Some(held) = APP_FAILURES.allow() {
            warn!(%error, held, "the app did not answer a passed-through request");
        }
        match error {
            client::Error::Timeout(_) => plain(StatusCode::GATEWAY_TIMEOUT, "the site took too long to answer"),
            _ => plain(StatusCode::BAD_GATEWAY, "the site is not answering"),
        }
    }

    fn refuse(&self, refusal: &Refusal, visit: &Visit) -> Response<Plain> {
        for route in refusal.routes() {
            self.meters.route(route).refused(telemetry::Refusal::Ambiguous);
        }
        if let Some(held) = REFUSALS.allow() {
            warn!(cause = %refusal, peer = %visit.seat.peer.address, held, "request refused");
        }
        plain(refusal.status(), &refusal.public_text())
    }
}

fn named_route(config: &Config, verdict: Verdict) -> Result<Option<&Arc<Route>>, Refusal> {
    let name = |route: usize| config.routes[route].name.clone();
    match verdict {
        Verdict::Pass => Ok(None),
        Verdict::Route(route) => Ok(Some(&config.routes[route])),
        Verdict::Several(first, second) => Err(Refusal::TwoRoutes([name(first), name(second)])),
    }
}

fn plain(status: StatusCode, text: &str) -> Response<Plain> {
    let mut response = Response::new(Either::Right(format!("{status}: {text}\n").into()));
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

/// Names are spelled as they were sent. HTTP/2 has no spelling, so there they are as the provider
/// documents them, or else in title case.
fn head(config: &Config, route: &Route, request: &Request<Inbound>, visit: &Visit) -> Head {
    let heads = visit.seat.heads.lock();
    let mut sent: SmallVec<[_; 32]> = heads.names().collect();
    let lines = request.headers().iter().map(|(name, value)| {
        let name = name.as_str();
        let as_sent = sent.iter().position(|sent| sent.eq_ignore_ascii_case(name.as_bytes())).map(|at| sent.remove(at));
        let documented = || {
            let mut known = ["X-Forwarded-For"].into_iter().chain(route.spellings());
            known.find(|known| known.eq_ignore_ascii_case(name)).map(str::as_bytes)
        };
        (as_sent.or_else(documented).map_or_else(|| title_case(name), Cow::Borrowed), value)
    });
    let headers = lines.collect::<Headers>();
    Head {
        method: request.method().clone(),
        uri: request.uri().clone(),
        label: route.label(&headers, &config.mask),
        headers,
        client: proxy::client_address(request.headers(), &visit.seat.peer, &config.trusted_proxies),
        marks: DeliveryMarks::default(),
    }
}

fn title_case<'a>(name: &str) -> Cow<'a, [u8]> {
    let before = [b'-'].into_iter().chain(name.bytes());
    name.bytes()
        .zip(before)
        .map(|(byte, before)| if before == b'-' { byte.to_ascii_uppercase() } else { byte })
        .collect()
}
