//! The bodies of requests and replies.

use std::error::Error as _;
use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::FutureExt;
use http::Response;
use http::header::TRANSFER_ENCODING;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Either, Full};
use hyper::body::{Body as HttpBody, Frame, Incoming, SizeHint};
use parking_lot::Mutex;
use tokio::task::coop;

use super::connection::Connection;
use super::framing::{Framing, after_heads};
use super::pool::Pool;
use super::{Error, Stream};
use crate::budget::Reservation;

pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// A request's body. The default is empty.
pub struct Body {
    source: Either<Full<Bytes>, UnsyncBoxBody<Bytes, BoxError>>,
    /// Only a streamed body has one.
    pub(super) upload: Option<Arc<Upload>>,
}

/// How a streamed body is doing, so that the sender's faults are not blamed on the server.
#[derive(Default)]
pub struct Upload {
    pub stalled: AtomicBool,
    pub error: Mutex<Option<BoxError>>,
}

impl Body {
    /// A body that is sent as it arrives. It must end or fail by itself if it stalls.
    pub fn stream(body: impl HttpBody<Data = Bytes, Error: Into<BoxError> + 'static> + Send + 'static) -> Self {
        Self { source: Either::Right(body.map_err(Into::into).boxed_unsync()), upload: Some(Arc::default()) }
    }
}

impl Default for Body {
    fn default() -> Self {
        Bytes::new().into()
    }
}

impl From<Bytes> for Body {
    fn from(bytes: Bytes) -> Self {
        Self { source: Either::Left(Full::new(bytes)), upload: None }
    }
}

impl HttpBody for Body {
    type Data = Bytes;
    type Error = &'static str;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Self::Error>>> {
        let frame = Pin::new(&mut self.source).poll_frame(cx);
        if let Some(upload) = &self.upload {
            upload.stalled.store(frame.is_pending(), Relaxed);
        }
        frame.map_err(|error| {
            self.upload.as_ref().map(|upload| upload.error.lock().replace(error));
            "the request's body failed"
        })
    }

    fn is_end_stream(&self) -> bool {
        self.source.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.source.size_hint()
    }
}

/// A response's body. Read to its end, it frees the connection for another request; dropped before
/// that, it closes the connection.
pub struct ReplyBody {
    body: Incoming,
    connection: Option<(Connection, Arc<Pool>)>,
    upload: Option<Arc<Upload>>,
    /// The body lasts until the server closes, and a close that leaves an upload unread arrives as a reset.
    ends_with_reset: bool,
    /// Only a recorded body of unknown length has one, and only if more of it is to come.
    start: Option<Box<BodyStart>>,
}

/// What came of a body with its head.
pub struct BodyStart {
    pub bytes: Vec<u8>,
    /// Of what follows.
    pub framing: Framing,
}

/// A body that has been taken out of hyper's hands.
pub struct RawBody {
    pub start: BodyStart,
    pub rest: Box<dyn Stream>,
}

impl BodyStart {
    fn of(response: &Response<Incoming>, recording: &[u8]) -> Option<Box<Self>> {
        let mut framing = Framing::of(response.headers()).filter(|_| response.body().size_hint().exact().is_none())?;
        let mut bytes = after_heads(recording)?.to_vec();
        let length = framing.decode(&mut bytes).ok()?;
        bytes.truncate(length);
        (framing != Framing::Ended).then(|| Box::new(Self { bytes, framing }))
    }
}

impl ReplyBody {
    pub(super) fn wrap(
        response: Response<Incoming>,
        connection: Connection,
        upload: Option<Arc<Upload>>,
        pool: &Arc<Pool>,
        recording: Option<Vec<u8>>,
    ) -> Response<Self> {
        let start = recording.and_then(|recording| BodyStart::of(&response, &recording));
        let ends_with_reset = upload.is_some()
            && response.body().size_hint().exact().is_none()
            && !response.headers().contains_key(TRANSFER_ENCODING);
        response.map(|body| {
            let mut reply = Self { body, connection: Some((connection, pool.clone())), upload, ends_with_reset, start };
            if reply.body.is_end_stream() {
                reply.release();
            }
            reply
        })
    }

    /// The next piece of the body, or None at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        while let Some(frame) = self.frame().await {
            if let Ok(data) = frame?.into_data() {
                return Ok(Some(data));
            }
        }
        Ok(None)
    }

    /// Has the body read in wide pieces, if its connection has the memory for that or `reserve` gives it.
    pub fn widen(&mut self, reserve: impl FnOnce() -> Option<Reservation>) -> bool {
        self.connection.as_mut().is_some_and(|(connection, _)| connection.widen(reserve))
    }

    /// For a body of unknown length whose request had [`Record`](super::Record), and which has not come whole.
    pub fn take_start(&mut self) -> Option<BodyStart> {
        self.start.take().map(|start| *start)
    }

    /// Only for a long body of known length, or with what [`take_start`](Self::take_start) gave. None may have been read.
    pub fn into_raw(mut self, start: Option<BodyStart>) -> Result<RawBody, Error> {
        let cap = self.connection.as_ref().map(|(connection, _)| connection.stop());
        let start = start.map_or_else(|| self.drain(), Ok)?;
        drop(self);
        let rest = cap.and_then(|cap| cap.take_stream());
        Ok(RawBody { start, rest: rest.ok_or_else(|| Error::Broken("the reply ended early".into()))? })
    }

    /// What hyper has of a body of known length, once its reads have been stopped.
    fn drain(&mut self) -> Result<BodyStart, Error> {
        let mut bytes = Vec::new();
        // Unconstrained, so that it waits only once hyper's buffer is empty.
        while let Some(piece) = coop::unconstrained(self.chunk()).now_or_never().transpose()?.flatten() {
            bytes.extend_from_slice(&piece);
        }
        Ok(BodyStart { bytes, framing: Framing::Length(self.size_hint().lower()) })
    }

    fn release(&mut self) {
        if let Some((mut connection, pool)) = self.connection.take()
            && connection.is_reusable()
        {
            pool.keep(connection);
        }
    }
}

impl HttpBody for ReplyBody {
    type Data = Bytes;
    type Error = Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Error>>> {
        let reply = self.get_mut();
        let Some((connection, _)) = &mut reply.connection else { return Poll::Ready(None) };
        connection.check_deadline()?;
        let body = &mut reply.body;
        let frame = ready!(connection.drive(cx, reply.upload.as_deref(), |cx| Pin::new(&mut *body).poll_frame(cx)))?;
        let frame = match frame {
            Some(Err(error)) if reply.ends_with_reset && is_reset(&error) => None,
            frame => frame.transpose()?,
        };
        if frame.as_ref().is_none_or(Frame::is_trailers) || reply.body.is_end_stream() {
            reply.release();
        }
        Poll::Ready(frame.map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        self.connection.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

fn is_reset(error: &hyper::Error) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<io::Error>());
    cause.is_some_and(|cause| cause.kind() == io::ErrorKind::ConnectionReset)
}
