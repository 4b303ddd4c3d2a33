//! One accepted connection: TLS, the choice of protocol, and an orderly end.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use http::{Request, Response, StatusCode, Version};
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ServerConfig;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::rejection::log_rejection;
use super::state::{CloseMode, ConnectionState};
use super::tracked::TrackedStream;
use crate::client::{BoxError, Stream};

const MAX_HEAD: u32 = 32 * 1024;
/// For each direction of an HTTP/1 connection, and for what an HTTP/2 stream has yet to send.
const MAX_BUFFER: usize = 64 * 1024;
const MAX_STREAMS: u32 = 100;
const STREAM_WINDOW: u32 = 128 * 1024;
const CONNECTION_WINDOW: u32 = 512 * 1024;
/// How long the rest of an answered request is read, in all and without a byte. Many clients read only once they have sent.
const MAX_LINGER: Duration = Duration::from_secs(30);
const LINGER_SILENCE: Duration = Duration::from_secs(5);
const TOO_SLOW: &[u8] = b"HTTP/1.1 408 Request Timeout\r\nConnection: close\r\nContent-Length: 0\r\n\r\n";

/// What a listener serves.
pub trait Handler: Send + Sync + 'static {
    type Body: Body<Data = Bytes, Error: Into<BoxError>> + Send + Unpin;

    /// Asked for each connection, so that a renewed certificate is used at once.
    fn tls(&self) -> Option<Arc<ServerConfig>> {
        None
    }

    fn handle(
        &self,
        request: Request<Incoming>,
        connection: &Arc<ConnectionState>,
    ) -> impl Future<Output = Response<Self::Body>> + Send;
}

struct ServerConnection<H> {
    handler: Arc<H>,
    state: Arc<ConnectionState>,
}

pub async fn serve<H: Handler>(stream: std::net::TcpStream, state: Arc<ConnectionState>, handler: Arc<H>) {
    let Ok(stream) = TcpStream::from_std(stream) else { return };
    let connection = Arc::new(ServerConnection { handler, state: state.clone() });
    tokio::select! {
        biased;
        () = state.closing(CloseMode::Immediate) => {}
        // A failure concerns this sender alone, and anyone can cause one.
        _ = connection.run(stream) => {}
    }
}

impl<H: Handler> ServerConnection<H> {
    /// Each stage is boxed when it is reached, so that a silent connection holds no buffers.
    async fn run(self: Arc<Self>, stream: TcpStream) -> io::Result<()> {
        let (stream, version) = tokio::select! {
            biased;
            () = self.state.closing(CloseMode::TimedOut) => return Ok(()),
            negotiated = negotiate(stream, self.state.tls.clone()) => negotiated?,
        };
        if version == Version::HTTP_2 { Box::pin(self.http2(stream)).await } else { Box::pin(self.http1(stream)).await }
    }

    async fn http1(self: Arc<Self>, stream: Box<dyn Stream>) -> io::Result<()> {
        let state = &self.state;
        let service = service_fn(|mut request: Request<Incoming>| {
            state.heads.lock().next_request(&mut request);
            self.answer(request)
        });
        let mut connection = http1::Builder::new()
            .preserve_header_case(true)
            .title_case_headers(true)
            .allow_multiple_spaces_in_request_line_delimiters(true)
            .half_close(true)
            .header_read_timeout(None)
            .max_header_size(MAX_HEAD as usize)
            .max_buf_size(MAX_BUFFER)
            .serve_connection(TokioIo::new(TrackedStream::new(stream, state.clone())), service)
            .with_upgrades();
        let is_too_slow = tokio::select! {
            biased;
            () = state.closing(CloseMode::TimedOut) => true,
            outcome = drive(Pin::new(&mut connection), state, |connection| connection.graceful_shutdown()) => {
                // hyper has answered such a request itself.
                if let Some(error) = outcome.err().filter(hyper::Error::is_parse) {
                    log_rejection(&error, &state.peer);
                }
                false
            }
        };
        // After an upgrade, the tunnel has the stream.
        let Some(mut stream) = connection.into_parts().map(|parts| parts.io.into_inner().stream) else { return Ok(()) };
        if is_too_slow {
            log_rejection(&"the request's head took too long", &state.peer);
            stream.write_all(TOO_SLOW).await?;
            stream.shutdown().await?;
        } else if state.heads.lock().expects_more() {
            // Closing with unread bytes sends a reset, which can destroy the rejection before it is read.
            stream.shutdown().await?;
            timeout(MAX_LINGER, discard(stream)).await??;
        }
        Ok(())
    }

    async fn http2(self: Arc<Self>, stream: Box<dyn Stream>) -> io::Result<()> {
        let connection = http2::Builder::new(TokioExecutor::new())
            .max_header_list_size(MAX_HEAD)
            .max_concurrent_streams(MAX_STREAMS)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .max_send_buf_size(MAX_BUFFER)
            .serve_connection(TokioIo::new(stream), service_fn(|request| self.answer(request)));
        _ = drive(pin!(connection), &self.state, |connection| connection.graceful_shutdown()).await;
        Ok(())
    }

    fn answer(
        self: &Arc<Self>,
        request: Request<Incoming>,
    ) -> impl Future<
        Output = Result<Response<impl Body<Data = Bytes, Error = BoxError> + Send + Unpin + use<H>>, Infallible>,
    > + Send
    + use<H> {
        let connection = self.clone();
        let in_flight = self.state.begin_request();
        async move {
            let response = connection.handler.handle(request, &connection.state).await;
            if response.status() == StatusCode::SWITCHING_PROTOCOLS {
                connection.state.heads.lock().stop();
            }
            // The body owns this closure, so the request is in flight until the body has been sent.
            let into_error = move |error: <H::Body as Body>::Error| -> BoxError {
                let _owned = &in_flight;
                error.into()
            };
            Ok(response.map(|body| body.map_err(into_error)))
        }
    }
}

/// Waits for the first bytes and any TLS handshake, and says which version of HTTP follows.
async fn negotiate(stream: TcpStream, tls: Option<Arc<ServerConfig>>) -> io::Result<(Box<dyn Stream>, Version)> {
    stream.set_nodelay(true)?;
    let mut first = [0; 4];
    stream.peek(&mut first).await?;
    let version = |is_http2| if is_http2 { Version::HTTP_2 } else { Version::HTTP_11 };
    let Some(config) = tls else { return Ok((Box::new(stream), version(first == *b"PRI "))) };
    let stream = Box::pin(TlsAcceptor::from(config).accept(stream)).await?;
    let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
    Ok((Box::new(stream), version(is_http2)))
}

/// Reads until the sender closes or falls silent.
async fn discard(mut stream: Box<dyn Stream>) -> io::Result<()> {
    let mut buffer = vec![0; 8 * 1024];
    while timeout(LINGER_SILENCE, stream.read(&mut buffer)).await?? > 0 {}
    Ok(())
}

/// Runs a connection to its end, and has it `finish` when it is asked to close.
async fn drive<C: Future<Output = hyper::Result<()>>>(
    mut connection: Pin<&mut C>,
    state: &ConnectionState,
    finish: impl FnOnce(Pin<&mut C>),
) -> C::Output {
    // The connection comes first, so that a request that has already arrived is taken.
    let ended = poll_fn(|cx| match connection.poll_unpin(cx) {
        Poll::Ready(outcome) => Poll::Ready(Some(outcome)),
        Poll::Pending => state.poll_closing(cx, CloseMode::Graceful).map(|()| None),
    });
    if let Some(outcome) = ended.await {
        return outcome;
    }
    finish(connection.as_mut());
    connection.await
}
