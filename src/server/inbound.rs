//! A request's body on its way in: timed, and read by the guard if it is a form.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::time::{Sleep, sleep};

use super::refusal::Refusal;
use crate::proxy;
use crate::route::guard::{Form, Verdict};

const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// A form that names a route within this many bytes can be a webhook. One that does so later is refused.
const READ_AHEAD: usize = 16 * 1024;

/// Says whether a form may go on after its verdict has changed to this one.
pub type Review = Box<dyn Fn(Verdict) -> Result<(), Refusal> + Send>;

pub struct Inbound {
    body: Incoming,
    stall: Option<Pin<Box<Sleep>>>,
    scan: Option<Box<Scan>>,
}

struct Scan {
    form: Form,
    /// The verdict that the request was dispatched under, and what to do about another.
    settled: Option<(Verdict, Review)>,
    /// Judged, and not yet handed on.
    ready: Bytes,
    trailers: Option<HeaderMap>,
    has_ended: bool,
    /// Read from the sender, and not yet handed on.
    buffered: u64,
}

impl Inbound {
    pub fn new(body: Incoming) -> Self {
        Self { body, stall: None, scan: None }
    }

    /// From here on, only bytes that the guard has judged are handed on. With `read_ahead`, the start
    /// of the form counts towards the verdict that is returned; a later change goes to `review`.
    pub async fn scan(&mut self, form: Form, read_ahead: bool, review: Review) -> Result<Verdict, Refusal> {
        let mut scan =
            Box::new(Scan { form, settled: None, ready: Bytes::new(), trailers: None, has_ended: false, buffered: 0 });
        let mut start = BytesMut::new();
        while read_ahead && start.len() < READ_AHEAD && !scan.has_ended {
            start.extend_from_slice(&poll_fn(|cx| self.poll_judged(cx, &mut scan)).await?);
        }
        let verdict = scan.form.verdict();
        (scan.ready, scan.settled) = (start.freeze(), Some((verdict, review)));
        self.scan = Some(scan);
        Ok(verdict)
    }

    fn poll_sender(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Refusal>>> {
        let Poll::Ready(mut frame) = Pin::new(&mut self.body).poll_frame(cx) else {
            let stall = self.stall.get_or_insert_with(|| Box::pin(sleep(STALL_TIMEOUT)));
            return stall.as_mut().poll(cx).map(|()| Some(Err(Refusal::Stalled)));
        };
        self.stall = None;
        if let Some(Ok(frame)) = &mut frame {
            frame.trailers_mut().map(proxy::drop_reserved);
        }
        Poll::Ready(frame.map(|frame| frame.map_err(|_| Refusal::BrokenBody)))
    }

    fn poll_judged(&mut self, cx: &mut Context<'_>, scan: &mut Scan) -> Poll<Result<Bytes, Refusal>> {
        let data = match ready!(self.poll_sender(cx)).transpose()?.map(Frame::into_data) {
            Some(Ok(data)) => Some(data),
            Some(Err(frame)) => {
                scan.trailers = frame.into_trailers().ok();
                None
            }
            None => None,
        };
        scan.has_ended = data.is_none() || self.body.is_end_stream();
        let data = data.unwrap_or_default();
        scan.buffered += data.len() as u64;
        let judged = scan.form.read(&data, scan.has_ended)?;
        if let Some((settled, review)) = &scan.settled
            && scan.form.verdict() != *settled
        {
            review(scan.form.verdict())?;
        }
        Poll::Ready(Ok(judged))
    }

    fn poll_scanned(&mut self, cx: &mut Context<'_>, scan: &mut Scan) -> Poll<Option<Result<Frame<Bytes>, Refusal>>> {
        while scan.ready.is_empty() {
            if scan.has_ended {
                return Poll::Ready(scan.trailers.take().map(|trailers| Ok(Frame::trailers(trailers))));
            }
            scan.ready = ready!(self.poll_judged(cx, scan))?;
        }
        scan.buffered -= scan.ready.len() as u64;
        Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut scan.ready)))))
    }
}

impl Body for Inbound {
    type Data = Bytes;
    type Error = Refusal;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Refusal>>> {
        let Some(mut scan) = self.scan.take() else { return self.poll_sender(cx) };
        let frame = self.poll_scanned(cx, &mut scan);
        self.scan = Some(scan);
        frame
    }

    fn is_end_stream(&self) -> bool {
        match &self.scan {
            Some(scan) => scan.has_ended && scan.buffered == 0 && scan.trailers.is_none(),
            None => self.body.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        let buffered = self.scan.as_ref().map_or(0, |scan| scan.buffered);
        self.body.size_hint().exact().map(|unread| SizeHint::with_exact(unread + buffered)).unwrap_or_default()
    }
}
