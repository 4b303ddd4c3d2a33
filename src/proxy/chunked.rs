//! A request's body whose length is not declared.
//!
//! Apache gives PHP-FPM such a body only if all of it came at once, and an empty one otherwise. So it is
//! collected and sent with its length, as nginx does.

use std::time::Duration;

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderValue, Request};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::body::{Body as HttpBody, Frame};
use tokio::time::timeout;

use crate::budget::{Budget, holding};
use crate::client::{Body, BoxError, Error};

/// A page's own reservation covers this much.
const MAX_SHORT: usize = 64 << 10;
/// The largest body that nginx takes by default.
const MAX_COLLECTED: usize = 1 << 20;
/// With the piece that goes over, which is at most a connection's buffer.
const LONG_BUFFER: usize = MAX_COLLECTED + (64 << 10);
/// A sender that pauses for longer may be waiting for the app.
const MAX_PAUSE: Duration = Duration::from_millis(500);

/// Gives the request a length if its body ends in time, fits and has no trailers, and else has it sent in chunks.
pub async fn frame<B>(request: Request<B>, budget: &'static Budget) -> Result<Request<Body>, Error>
where
    B: HttpBody<Data = Bytes, Error: Into<BoxError> + 'static> + Send + 'static,
{
    let (mut head, body) = request.into_parts();
    let mut body = body.map_err(Into::<BoxError>::into).boxed_unsync();
    let mut start = Vec::new();
    let mut long_buffer = None;
    let mut trailers = None;
    let is_whole = loop {
        let Ok(frame) = timeout(MAX_PAUSE, body.frame()).await else { break false };
        match frame.transpose().map_err(Error::RequestBody)?.map(Frame::into_data) {
            Some(Ok(data)) => start.extend_from_slice(&data),
            Some(Err(frame)) => trailers = Some(frame),
            None => break true,
        }
        if trailers.is_some() || start.len() > MAX_COLLECTED {
            break false;
        }
        if start.len() > MAX_SHORT && long_buffer.is_none() {
            let Some(reservation) = budget.try_spare(LONG_BUFFER) else { break false };
            long_buffer = Some(reservation);
            start.reserve_exact(LONG_BUFFER - start.len());
        }
    };
    let start = holding(start.into(), long_buffer);
    if is_whole {
        head.headers.insert(CONTENT_LENGTH, start.len().into());
        return Ok(Request::from_parts(head, Body::stream(Full::new(start))));
    }
    head.headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    let collected = stream::iter([Frame::data(start)].into_iter().chain(trailers).map(Ok));
    Ok(Request::from_parts(head, Body::stream(StreamBody::new(collected.chain(BodyStream::new(body))))))
}
