//! Observe mode: a request and its reply stream through untouched, and are judged from copies.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::{HeaderMap, Response, StatusCode};
use hyper::body::{Body, Frame, SizeHint};
use tokio::sync::oneshot::{self, Receiver, Sender};
use tracing::info;

use super::budget::{Budget, Share};
use super::examine::{self, Examined, examine};
use super::{Denial, Head, Intake, Visit};
use crate::event::{Metadata, Origin, Request, Time};
use crate::route::Route;
use crate::store::{Admission, NewEvent, StoreError};

/// A longer reply is not taken for a success, which at worst lets its event through once more.
const LONGEST_REPLY: usize = 1 << 20;

type Copied = Result<(Bytes, Share), Denial>;

/// Waits for the app's answer to an observed request.
pub struct Observation {
    budget: Arc<Budget>,
    answer: Sender<Answer>,
}

struct Answer {
    status: StatusCode,
    headers: HeaderMap,
    body: Receiver<Copied>,
}

/// A body that is copied as it passes.
pub struct Tapped<B> {
    body: B,
    /// None once the copy is whole or given up.
    tap: Option<(Share, Sender<Copied>)>,
}

impl Intake {
    /// Gives back the body to pass through, and a way to report the app's answer.
    pub fn observe<B: Body>(self: &Arc<Self>, route: &Arc<Route>, head: Head, body: B) -> (Tapped<B>, Observation) {
        let length = body.size_hint().lower();
        let (body, copy) = Tapped::new(body, self.budget.share(route.max_body));
        let (answer, answered) = oneshot::channel();
        let (intake, route) = (self.clone(), route.clone());
        tokio::spawn(async move { intake.judge(&route, head, length, copy, answered).await });
        (body, Observation { budget: self.budget.clone(), answer })
    }

    async fn judge(&self, route: &Route, head: Head, length: u64, copy: Receiver<Copied>, answered: Receiver<Answer>) {
        let (visit, now) = (self.visit(route, &head), Time::now());
        let name = &*route.name;
        self.sightings.list(route, &head);
        let mut request = examine::request(head);
        if let Err(denial) = examine::head(route, visit.client, &request, length) {
            return self.would_deny(&visit, &denial, None);
        }
        let metadata = match copy.await {
            // The app or the sender went away before the body's end.
            Err(_) => return,
            Ok(Err(denial)) => return self.would_deny(&visit, &denial, None),
            Ok(Ok((body, _share))) => {
                request.body = body;
                match examine(route, &request, now) {
                    Ok(Examined::Event(metadata)) => metadata,
                    Ok(Examined::Handshake(_)) => return,
                    Err(denial) => return self.would_deny(&visit, &denial, Some(request)),
                }
            }
        };
        drop(request);
        if let Some(mark) = &metadata.secret {
            visit.meter.secret_matched(mark, now);
        }
        let (key, handled) = (metadata.keys.first().cloned(), was_handled(route, answered).await.unwrap_or(false));
        match self.is_repeat(route, metadata, handled).await {
            Ok(true) => {
                visit.meter.would_absorb();
                info!(route = name, key, handled, label = visit.label(), "would absorb a duplicate");
            }
            Ok(false) => {
                visit.meter.would_accept();
                info!(route = name, key, handled, label = visit.label(), "would accept");
            }
            Err(error) => self.would_deny(&visit, &error.into(), None),
        }
    }

    /// Remembers a verified event that the app has handled, so that enforce mode does not deliver it again.
    async fn is_repeat(&self, route: &Route, metadata: Metadata, handled: bool) -> Result<bool, StoreError> {
        if !handled || metadata.origin != Origin::Verified || metadata.keys.is_empty() {
            return self.store.knows(&route.name, &metadata.keys, None).await;
        }
        let metadata = Metadata { origin: Origin::Observed, ..metadata };
        let event =
            NewEvent { route: route.name.clone(), metadata, request: None, deliveries: vec![], label: String::new() };
        let _waiting = self.store.burst().join();
        Ok(matches!(self.store.admit(event).await?, Admission::Duplicate(_)))
    }

    fn would_deny(&self, visit: &Visit, denial: &Denial, request: Option<Request>) {
        match denial.cause() {
            Ok(cause) => {
                visit.meter.would_refuse(cause);
                self.refusals.record(visit, cause, denial, request);
            }
            Err(cause) => self.log_outage(visit, cause, denial, "would answer 503"),
        }
    }
}

/// None if no whole answer came.
async fn was_handled(route: &Route, answered: Receiver<Answer>) -> Option<bool> {
    let Answer { status, headers, body } = answered.await.ok()?;
    let (body, _share) = body.await.ok()?.ok()?;
    Some(route.app.success.accepts(status, &headers, &body))
}

impl Observation {
    pub fn answered<B: Body>(self, response: Response<B>) -> Response<Tapped<B>> {
        let (parts, body) = response.into_parts();
        let (body, copy) = Tapped::new(body, self.budget.share(LONGEST_REPLY));
        // Nobody listens if the request would have been refused.
        _ = self.answer.send(Answer { status: parts.status, headers: parts.headers.clone(), body: copy });
        Response::from_parts(parts, body)
    }
}

impl<B: Body> Tapped<B> {
    fn new(body: B, share: Share) -> (Self, Receiver<Copied>) {
        let (sender, copy) = oneshot::channel();
        let mut tapped = Self { body, tap: Some((share, sender)) };
        if tapped.body.is_end_stream() {
            tapped.close(Ok(()));
        }
        (tapped, copy)
    }

    fn close(&mut self, outcome: Result<(), Denial>) {
        if let Some((mut share, sender)) = self.tap.take() {
            _ = sender.send(outcome.and_then(|()| share.finish()).map(|body| (body, share)));
        }
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for Tapped<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        let copied = match (&frame, &mut self.tap) {
            (Some(Ok(frame)), Some((share, _))) => frame.data_ref().map_or(Ok(()), |piece| share.add(piece)),
            (Some(Err(_)), _) => Err(Denial::Broken),
            _ => Ok(()),
        };
        // hyper asks no further once it has the stated length, or the trailers.
        let is_last = frame.as_ref().is_none_or(|frame| frame.as_ref().is_ok_and(Frame::is_trailers));
        if copied.is_err() || is_last || self.body.is_end_stream() {
            self.close(copied);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}
