//! The HTTP/1.1 client behind pass-through, deliveries, alerts and the CLI.
//!
//! It never follows a redirect, and never repeats a request that the server may have read unless
//! the caller asks for that.

mod body;
mod checked;
mod connection;
mod dial;
mod error;
mod headers;
mod pool;
mod spelling;
mod tls;
mod url;

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::HOST;
use http::{Request, Response, Version};

pub use body::{Body, BoxError, Reply};
pub use checked::checked_by;
pub use dial::Stream;
pub use error::Error;
pub use headers::{AGENT, retry_after};
pub use spelling::spelled_request;
pub use tls::{Trust, crypto, read_certificates};
pub use url::Url;

use connection::{Connection, Failed};
use dial::Dialer;
use pool::Pool;

/// How long a request may take. Either kind also covers the reply's body.
#[derive(Clone, Copy, Debug)]
pub enum Timeout {
    Total(Duration),
    /// Starts again whenever the server reads or writes.
    Silence(Duration),
}

/// Talks to one origin. Clones share their connections.
#[derive(Clone)]
pub struct Client {
    dialer: Arc<Dialer>,
    pool: Arc<Pool>,
}

impl Client {
    /// A client for the scheme, host and port of `url`.
    pub fn new(url: &Url) -> Self {
        Self::trusting(url, &Trust::default())
    }

    pub fn trusting(url: &Url, trust: &Trust) -> Self {
        Self { dialer: Arc::new(Dialer::new(url, trust)), pool: Arc::default() }
    }

    /// Like `new`, for traffic that comes from outside: an app on loopback is reached from another
    /// of the host's addresses, so that it does not take the sender for localhost.
    pub fn for_app(url: &Url, trust: &Trust) -> Self {
        Self { dialer: Arc::new(Dialer::new(url, trust).posing_as_outsider()), pool: Arc::default() }
    }

    /// Sends the request at most once. Only the path and query of its URI are used, and `Host` is
    /// filled in when it is missing.
    pub async fn send(&self, mut request: Request<Body>, timeout: Timeout) -> Result<Response<Reply>, Error> {
        self.address(&mut request);
        while let Some(connection) = self.pool.take() {
            match connection.exchange(request, timeout, &self.pool).await {
                Ok(response) => return Ok(response),
                Err(Failed::Unsent(unsent)) => request = *unsent,
                Err(Failed::Sent(error)) => return Err(error),
            }
        }
        self.send_on_new_connection(request, timeout).await
    }

    /// Like `send`, for a request that is harmless to repeat: if a kept connection breaks before the
    /// reply begins, it goes out once more on a new one.
    pub async fn send_repeatable(&self, mut request: Request<()>, timeout: Timeout) -> Result<Response<Reply>, Error> {
        self.address(&mut request);
        if let Some(connection) = self.pool.take() {
            match connection.exchange(request.clone().map(|()| Body::default()), timeout, &self.pool).await {
                Ok(response) => return Ok(response),
                Err(Failed::Unsent(_) | Failed::Sent(Error::Broken(_))) => {}
                Err(Failed::Sent(error)) => return Err(error),
            }
        }
        self.send_on_new_connection(request.map(|()| Body::default()), timeout).await
    }

    /// Sends the request and reads the whole reply, which may have `limit` bytes at most.
    pub async fn fetch(
        &self,
        request: Request<Bytes>,
        timeout: Duration,
        limit: usize,
    ) -> Result<Response<Bytes>, Error> {
        let (head, mut reply) = self.send(request.map(Body::from), Timeout::Total(timeout)).await?.into_parts();
        let mut body = Vec::new();
        while let Some(chunk) = reply.chunk().await? {
            if body.len() + chunk.len() > limit {
                return Err(Error::TooLarge(limit));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Response::from_parts(head, body.into()))
    }

    async fn send_on_new_connection(&self, request: Request<Body>, timeout: Timeout) -> Result<Response<Reply>, Error> {
        // Boxed, or a TLS handshake's state would be part of every request's future.
        let connection = Box::pin(Connection::open(&self.dialer, timeout)).await?;
        connection.exchange(request, timeout, &self.pool).await.map_err(|failed| match failed {
            Failed::Unsent(_) => Error::Connect("the server closed the connection at once".into()),
            Failed::Sent(error) => error,
        })
    }

    fn address<B>(&self, request: &mut Request<B>) {
        *request.version_mut() = Version::HTTP_11;
        if request.uri().authority().is_some() {
            *request.uri_mut() = url::origin_form(request.uri());
        }
        request.headers_mut().entry(HOST).or_insert_with(|| self.dialer.url().host_header().clone());
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "client for {}", self.dialer.url().origin())
    }
}

/// One `Client::fetch` to the request's own URL.
pub async fn fetch(request: Request<Bytes>, timeout: Duration, limit: usize) -> Result<Response<Bytes>, Error> {
    let url = Url::try_from(request.uri().clone()).map_err(|error| Error::Connect(error.to_string()))?;
    Client::new(&url).fetch(request, timeout, limit).await
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::TcpListener;

    use super::*;

    /// Fetches from a server whose reply never ends.
    async fn fetch_endless(timeout: Duration, limit: usize) -> Error {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let request = Request::get(format!("http://{}/", listener.local_addr().unwrap())).body(Bytes::new()).unwrap();
        tokio::spawn(async move {
            let (mut stream, _) = listener.accept().await.unwrap();
            stream.read_u8().await.unwrap();
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            while stream.write_all(b"more").await.is_ok() {}
        });
        fetch(request, timeout, limit).await.unwrap_err()
    }

    #[tokio::test]
    async fn an_endless_reply_meets_the_size_limit_or_the_timeout() {
        assert!(matches!(fetch_endless(Duration::from_secs(60), 1000).await, Error::TooLarge(1000)));
        assert!(matches!(fetch_endless(Duration::from_millis(500), usize::MAX).await, Error::Timeout(_)));
    }
}
