//! tollhook's own requests, through reqwest: commands, alerts and calls to providers.
//!
//! They carry credentials, so they go to the configured server and nowhere else: no redirect is
//! followed, and no proxy is taken from the environment.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::BodyExt;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{redirect, retry};
use rustls::RootCertStore;

use super::connection::OPEN_TIMEOUT;
use super::pool::MAX_IDLE;
use super::url::origin_form;
use super::{AGENT, Error, Timeout, Trust, Url, resolve, tls};

/// Talks to one origin.
pub struct Fetcher {
    client: reqwest::Client,
    origin: String,
    timeout: Duration,
}

/// A reply's body, to be read piece by piece.
pub struct Download {
    body: reqwest::Body,
    timeout: Duration,
}

struct Resolver;

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            // reqwest fills in the port.
            let addresses = resolve(name.as_str()).await?.into_iter().map(|address| SocketAddr::new(address, 0));
            Ok(Box::new(addresses) as Addrs)
        })
    }
}

impl Fetcher {
    /// For the scheme, host and port of `url`.
    pub fn new(url: &Url, timeout: Timeout) -> Self {
        // Reading the system's authorities takes longer than most requests over plain HTTP do.
        let tls = if url.is_https() {
            Trust::default().config().as_ref().clone()
        } else {
            tls::builder().with_root_certificates(RootCertStore::empty()).with_no_client_auth()
        };
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .dns_resolver(Resolver)
            .no_proxy()
            .redirect(redirect::Policy::none())
            .retry(retry::never())
            .user_agent(AGENT)
            .http1_title_case_headers()
            .http1_allow_obsolete_multiline_headers_in_responses(true)
            .http1_allow_spaces_after_header_name_in_responses(true)
            .http1_ignore_invalid_headers_in_responses(true)
            .connect_timeout(OPEN_TIMEOUT)
            .pool_idle_timeout(MAX_IDLE);
        let (builder, timeout) = match timeout {
            Timeout::Total(limit) => (builder.timeout(limit), limit),
            Timeout::Silence(limit) => (builder.read_timeout(limit), limit),
        };
        let client = builder.build().expect("reqwest uses our version of rustls");
        Self { client, origin: url.origin(), timeout }
    }

    /// Only the path and query of the request's URI are used.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Download>, Error> {
        let (head, body) = request.into_parts();
        let url = format!("{}{}", self.origin, origin_form(&head.uri));
        let sent = self.client.request(head.method, url).headers(head.headers).body(body).send().await;
        let response = Response::from(sent.map_err(|error| Error::of_reqwest(error, self.timeout))?);
        Ok(response.map(|body| Download { body, timeout: self.timeout }))
    }

    /// Sends the request and reads the whole reply, which may have `limit` bytes at most.
    pub async fn fetch(&self, request: Request<Bytes>, limit: usize) -> Result<Response<Bytes>, Error> {
        let (head, download) = self.send(request).await?.into_parts();
        Ok(Response::from_parts(head, download.read_all(limit).await?))
    }
}

impl Download {
    /// The next piece of the body, or None at its end.
    pub async fn chunk(&mut self) -> Result<Option<Bytes>, Error> {
        let frame = self.body.frame().await.transpose().map_err(|error| Error::of_reqwest(error, self.timeout))?;
        // Only trailers are no data, and they come last.
        Ok(frame.and_then(|frame| frame.into_data().ok()))
    }

    pub async fn read_all(mut self, limit: usize) -> Result<Bytes, Error> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            if body.len() + chunk.len() > limit {
                return Err(Error::TooLarge(limit));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body.into())
    }
}

/// One `Fetcher::fetch` to the request's own URL.
pub async fn fetch(request: Request<Bytes>, timeout: Duration, limit: usize) -> Result<Response<Bytes>, Error> {
    let url = Url::try_from(request.uri().clone()).map_err(|error| Error::Connect(error.to_string()))?;
    Fetcher::new(&url, Timeout::Total(timeout)).fetch(request, limit).await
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
