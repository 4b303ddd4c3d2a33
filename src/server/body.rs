//! A request's body on its way in: timed, and read by the guard if it is a form.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::HeaderMap;
use hyper::body::{Body, Frame, Incoming, SizeHint};
use tokio::time::{Sleep, sleep};

use super::decision::Decision;
use super::rejection::RequestRejection;
use crate::config::Config;
use crate::proxy;
use crate::route::guard::{FormScanner, Verdict};

const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// A form that names a route within this many bytes can be a webhook. One that does so later is rejected.
const READ_AHEAD: usize = 16 * 1024;

pub struct RequestBody {
    body: Incoming,
    stall: Option<Pin<Box<Sleep>>>,
    scan: Option<Box<FormScan>>,
}

struct FormScan {
    form: FormScanner,
    config: Arc<Config>,
    /// The verdict that the request was dispatched under. None while the start of the form is read ahead.
    dispatched: Option<Verdict>,
    /// Scanned, and not yet handed on.
    ready: Bytes,
    trailers: Option<HeaderMap>,
    has_ended: bool,
    /// Read from the sender, and not yet handed on.
    buffered: u64,
}

impl RequestBody {
    pub fn new(body: Incoming) -> Self {
        Self { body, stall: None, scan: None }
    }

    /// From here on, only bytes that the guard has scanned are handed on. Gives the verdict to dispatch under.
    pub async fn scan(&mut self, form: FormScanner, config: Arc<Config>) -> Result<Verdict, RequestRejection> {
        // Intake rejects what it can on the head alone, and hands on nothing until it has the whole body.
        let read_ahead = !matches!(Decision::of(&config, form.inspection.verdict())?, Decision::Enforce(_));
        let mut scan = Box::new(FormScan {
            form,
            config,
            dispatched: None,
            ready: Bytes::new(),
            trailers: None,
            has_ended: false,
            buffered: 0,
        });
        let mut start = BytesMut::new();
        while read_ahead && start.len() < READ_AHEAD && !scan.has_ended {
            start.extend_from_slice(&poll_fn(|cx| self.poll_scan(cx, &mut scan)).await?);
        }
        let verdict = scan.form.inspection.verdict();
        scan.ready = start.freeze();
        scan.dispatched = Some(verdict);
        self.scan = Some(scan);
        Ok(verdict)
    }

    fn poll_sender(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, RequestRejection>>> {
        let Poll::Ready(mut frame) = Pin::new(&mut self.body).poll_frame(cx) else {
            let stall = self.stall.get_or_insert_with(|| Box::pin(sleep(STALL_TIMEOUT)));
            return stall.as_mut().poll(cx).map(|()| Some(Err(RequestRejection::Stalled)));
        };
        self.stall = None;
        if let Some(Ok(frame)) = &mut frame {
            frame.trailers_mut().map(proxy::drop_reserved);
        }
        Poll::Ready(frame.map(|frame| frame.map_err(|_| RequestRejection::BrokenBody)))
    }

    fn poll_scan(&mut self, cx: &mut Context<'_>, scan: &mut FormScan) -> Poll<Result<Bytes, RequestRejection>> {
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
        let scanned = scan.form.read(&data, scan.has_ended)?;
        let verdict = scan.form.inspection.verdict();
        // The app may have the start of the body already, so it is too late to give the request to intake.
        if scan.dispatched.is_some_and(|dispatched| dispatched != verdict)
            && let Decision::Enforce(route) = Decision::of(&scan.config, verdict)?
        {
            return Poll::Ready(Err(RequestRejection::LateRoute(route.name.clone())));
        }
        Poll::Ready(Ok(scanned))
    }

    fn poll_scanned_frame(
        &mut self,
        cx: &mut Context<'_>,
        scan: &mut FormScan,
    ) -> Poll<Option<Result<Frame<Bytes>, RequestRejection>>> {
        while scan.ready.is_empty() {
            if scan.has_ended {
                return Poll::Ready(scan.trailers.take().map(|trailers| Ok(Frame::trailers(trailers))));
            }
            scan.ready = ready!(self.poll_scan(cx, scan))?;
        }
        scan.buffered -= scan.ready.len() as u64;
        Poll::Ready(Some(Ok(Frame::data(std::mem::take(&mut scan.ready)))))
    }
}

impl Body for RequestBody {
    type Data = Bytes;
    type Error = RequestRejection;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, RequestRejection>>> {
        let Some(mut scan) = self.scan.take() else { return self.poll_sender(cx) };
        let frame = self.poll_scanned_frame(cx, &mut scan);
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
