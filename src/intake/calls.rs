//! Calls to providers before an acknowledgement: for a certificate, and for `ask`.
//!
//! Anyone may be able to cause them, so each route has its own few turns, and every call a deadline.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::{Response, StatusCode};
use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::{IntakeError, Result};
use crate::client::{self, Fetcher, Timeout, Url};
use crate::event::{Name, Request, Time};
use crate::route::Route;
use crate::route::ask::{AskOutcome, CertificateSource, DEFAULT_CALL_TIMEOUT, LONGEST_CALL_TIMEOUT, Question};
use crate::signature::certificate_expiry;

const MOST_IN_FLIGHT: usize = 8;
/// With those in flight. Each holds a connection and a body, which pages must not run short of.
const MOST_WAITING: usize = 128;
const LONGEST_REPLY: usize = 256 << 10;
const CERTIFICATES_KEPT: usize = 8;
/// A provider may withdraw a certificate before it expires.
const CERTIFICATE_KEPT_FOR: Duration = Duration::from_hours(24);

#[derive(Default)]
pub(super) struct ProviderCalls(Mutex<HashMap<Name, Arc<RouteCalls>>>);

struct RouteCalls {
    waiting: Semaphore,
    in_flight: Semaphore,
    /// By origin.
    fetchers: Mutex<HashMap<String, Arc<OnceCell<Fetcher>>>>,
    /// The newest first.
    certificates: Mutex<VecDeque<FetchedCertificate>>,
}

struct FetchedCertificate {
    url: Url,
    text: String,
    at: Instant,
}

impl ProviderCalls {
    /// The route with the key of the certificate that a signed request names.
    pub async fn with_certificate(
        &self,
        route: &Route,
        source: &CertificateSource,
        request: &Request,
    ) -> Result<Route> {
        let url = source.location(request).ok_or(IntakeError::Certificate("is not one of the provider's"))?;
        let text = self.of(route).certificate(url).await?;
        route.with_certificate(&text).ok_or(IntakeError::Certificate("has a key of another kind"))
    }

    pub async fn confirm(&self, route: &Route, question: Question<'_>) -> Result<()> {
        let calls = self.of(route);
        let asking = async {
            let mut failure = IntakeError::Denied;
            for (server, call) in &question.calls {
                let reply = calls.fetch(server, call.clone()).await?;
                match question.outcome(&reply) {
                    AskOutcome::Confirmed => return Ok(()),
                    AskOutcome::Denied => {}
                    AskOutcome::Unclear => failure = unclear(server, &reply),
                }
            }
            Err(failure)
        };
        calls.in_turn(question.ask.timeout, asking).await
    }

    fn of(&self, route: &Route) -> Arc<RouteCalls> {
        let new = || RouteCalls {
            waiting: Semaphore::new(MOST_WAITING),
            in_flight: Semaphore::new(MOST_IN_FLIGHT),
            fetchers: Mutex::default(),
            certificates: Mutex::default(),
        };
        self.0.lock().entry(route.name.clone()).or_insert_with(|| new().into()).clone()
    }
}

impl RouteCalls {
    async fn certificate(&self, url: Url) -> Result<String> {
        let text = match self.known_certificate(&url) {
            Some(text) => text,
            None => self.in_turn(DEFAULT_CALL_TIMEOUT, self.fetch_certificate(url)).await?,
        };
        let is_valid = certificate_expiry(&text).is_some_and(|expiry| Time::now() <= expiry);
        if is_valid { Ok(text) } else { Err(IntakeError::Certificate("has expired")) }
    }

    fn known_certificate(&self, url: &Url) -> Option<String> {
        let known = self.certificates.lock();
        known.iter().find(|it| it.url == *url && it.at.elapsed() < CERTIFICATE_KEPT_FOR).map(|it| it.text.clone())
    }

    async fn fetch_certificate(&self, url: Url) -> Result<String> {
        // Another request may have fetched it while this one waited for its turn.
        if let Some(text) = self.known_certificate(&url) {
            return Ok(text);
        }
        let mut call = http::Request::new(Bytes::new());
        *call.uri_mut() = url.target();
        let reply = self.fetch(&url, call).await?;
        let text = String::from_utf8_lossy(reply.body()).into_owned();
        match reply.status() {
            StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND => Err(IntakeError::Certificate("does not exist")),
            StatusCode::OK if certificate_expiry(&text).is_some() => {
                let mut known = self.certificates.lock();
                known.retain(|it| it.url != url);
                known.truncate(CERTIFICATES_KEPT - 1);
                known.push_front(FetchedCertificate { url, text: text.clone(), at: Instant::now() });
                Ok(text)
            }
            _ => Err(unclear(&url, &reply)),
        }
    }

    /// The `limit` includes the wait for a turn.
    async fn in_turn<T>(&self, limit: Duration, calls: impl Future<Output = Result<T>>) -> Result<T> {
        let too_many = |_| IntakeError::Unanswered("too many requests are waiting for it".into());
        let _waiting = self.waiting.try_acquire().map_err(too_many)?;
        let calling = async {
            let _in_flight = self.in_flight.acquire().await;
            calls.await
        };
        let late = |_| Err(IntakeError::Unanswered(client::Error::Timeout(limit).to_string()));
        timeout(limit, calling).await.unwrap_or_else(late)
    }

    async fn fetch(&self, server: &Url, call: http::Request<Bytes>) -> Result<Response<Bytes>> {
        let cell = self.fetchers.lock().entry(server.origin()).or_default().clone();
        let failed = |error: &dyn std::fmt::Display| IntakeError::Unanswered(format!("{}: {error}", server.origin()));
        // Making one reads the system's authorities from disk, and this thread serves pages too.
        let url = server.clone();
        let new = || spawn_blocking(move || Fetcher::new(&url, Timeout::Total(LONGEST_CALL_TIMEOUT)));
        let fetcher = cell.get_or_try_init(new).await.map_err(|error| failed(&error))?;
        fetcher.fetch(call, LONGEST_REPLY).await.map_err(|error| failed(&error))
    }
}

/// The reply's body may hold a customer's details, so only its status is told.
fn unclear(server: &Url, reply: &Response<Bytes>) -> IntakeError {
    let origin = server.origin();
    IntakeError::Unanswered(format!("{origin} sent a {} that says neither yes nor no", reply.status().as_u16()))
}
