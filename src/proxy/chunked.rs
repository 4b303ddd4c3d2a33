//! A request's body whose length is not declared.
//!
//! Apache gives PHP-FPM such a body only if all of it came at once, and an empty one otherwise. Passing it on piece by
//! piece would lose what arrives whole with no proxy, so a short one is collected and sent with its length.

use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, stream};
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderValue, Request};
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::body::{Body as HttpBody, Frame};
use tokio::time::timeout;

use crate::client::{Body, BoxError, Error};

/// As much as Apache reads ahead.
const MAX_SHORT: usize = 16 * 1024;
/// A sender that pauses for longer may be waiting for the app.
const MAX_WAIT: Duration = Duration::from_millis(500);

/// Gives the request a length if its body soon ends and has no trailers, and else has it sent in chunks.
pub async fn frame<B>(request: Request<B>) -> Result<Request<Body>, Error>
where
    B: HttpBody<Data = Bytes, Error: Into<BoxError> + 'static> + Send + 'static,
{
    let (mut head, body) = request.into_parts();
    let mut body = body.map_err(Into::<BoxError>::into).boxed_unsync();
    let mut start = BytesMut::new();
    let mut trailers = None;
    let collect = async {
        while start.len() <= MAX_SHORT && trailers.is_none() {
            match body.frame().await.transpose()?.map(Frame::into_data) {
                Some(Ok(data)) => start.extend_from_slice(&data),
                Some(Err(frame)) => trailers = Some(frame),
                None => return Ok(true),
            }
        }
        Ok(false)
    };
    let is_whole = timeout(MAX_WAIT, collect).await.unwrap_or(Ok(false)).map_err(Error::RequestBody)?;
    let start = start.freeze();
    if is_whole {
        head.headers.insert(CONTENT_LENGTH, start.len().into());
        return Ok(Request::from_parts(head, Body::stream(Full::new(start))));
    }
    head.headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    let collected = stream::iter([Frame::data(start)].into_iter().chain(trailers).map(Ok));
    Ok(Request::from_parts(head, Body::stream(StreamBody::new(collected.chain(BodyStream::new(body))))))
}
