//! The fuzz target for request heads.

use std::net::Ipv4Addr;
use std::pin::pin;
use std::sync::{Arc, LazyLock};

use futures_util::FutureExt;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncWriteExt, duplex, join, sink};

use super::open::OpenConnections;
use super::tracked::TrackedStream;
use crate::budget::{Budget, Limits};

/// Shared by all inputs, since a budget is never freed.
static CONNECTIONS: LazyLock<Arc<OpenConnections>> =
    LazyLock::new(|| OpenConnections::unmetered(Budget::new(Limits::default())));

/// Every request that hyper parses has the header names that `HeadTracker` finds, however the bytes are split.
/// The input is a chunk size in one byte, and what the client sends.
pub fn heads(input: &[u8]) {
    let [size, wire @ ..] = input else { return };
    let state = CONNECTIONS.register(Ipv4Addr::LOCALHOST.into(), None);
    let service = service_fn(|mut request: Request<Incoming>| {
        let mut heads = state.heads.lock();
        heads.next_request(&mut request);
        let found = heads.names().map(<[u8]>::to_ascii_lowercase);
        assert_eq!(comparable(found), comparable(request.headers().iter().map(|(name, _)| name.as_str().into())));
        request.into_body().collect().map(|body| body.map(|_| Response::new(String::new())))
    });
    let (reader, mut client) = duplex(input.len());
    let stream = TokioIo::new(TrackedStream::new(join(reader, sink()), state.clone()));
    let mut connection = pin!(http1::Builder::new().serve_connection(stream, service));
    for chunk in wire.chunks(usize::from(*size) + 1) {
        client.write_all(chunk).now_or_never();
        if connection.as_mut().now_or_never().is_some() {
            break;
        }
    }
}

/// Sorted, and without `Content-Length`, which hyper drops when it is repeated or the body is chunked.
fn comparable(names: impl Iterator<Item = Vec<u8>>) -> Vec<Vec<u8>> {
    let mut names: Vec<_> = names.filter(|name| name != b"content-length").collect();
    names.sort();
    names
}
