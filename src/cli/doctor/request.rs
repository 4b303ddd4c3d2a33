//! The checks' requests and connections.

use std::net::SocketAddr;

use http::header::{AGE, DATE, LOCATION};
use http::{HeaderMap, Request, StatusCode};
use tokio::net::TcpStream;

use super::{STEP_TIMEOUT, step};
use crate::client::{Body, Client, Timeout};
use crate::event::Time;
use crate::setting::mask;

/// Enough to know a server's own error page.
const KEPT_BYTES: usize = 1024;

pub struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// The start of the body.
    pub excerpt: String,
    received: Time,
}

/// An error is safe to show.
pub async fn send(client: &Client, request: Result<Request<Body>, http::Error>) -> Result<Answer, String> {
    let request = request.map_err(|error| error.to_string())?;
    let response = client.send(request, Timeout::Total(STEP_TIMEOUT)).await.map_err(|error| error.to_string())?;
    let received = Time::now();
    let (head, mut body) = response.into_parts();
    let mut start = Vec::new();
    // Read to its end, since a cache may store only a page that its client has taken whole.
    while let Ok(Some(chunk)) = body.chunk().await {
        start.extend(chunk.iter().take(KEPT_BYTES - start.len()));
    }
    Ok(Answer { status: head.status, headers: head.headers, excerpt: String::from_utf8_lossy(&start).into(), received })
}

/// Connects, and sends nothing.
pub async fn connect(address: SocketAddr) -> Result<(), String> {
    step(TcpStream::connect(address)).await.map(drop)
}

impl Answer {
    /// Empty if it is missing.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
    }

    /// For how many seconds a cache has held it.
    pub fn age(&self) -> u32 {
        self.header(AGE.as_str()).parse().unwrap_or(0)
    }

    /// The status, and where a redirect leads. The query is left out, since it may repeat a token in any encoding.
    pub fn describe(&self) -> String {
        let status = self.status.as_u16();
        match self.header(LOCATION.as_str()).split('?').next().filter(|place| !place.is_empty()) {
            Some(place) => format!("{status}, a redirect to {}", mask::addresses(&without_login(place))),
            None => status.to_string(),
        }
    }

    /// By how many milliseconds the server's clock is ahead of this host's. A cache may keep a page's first date.
    pub fn clock_offset(&self) -> Option<i64> {
        let date = jiff::fmt::rfc2822::parse(self.header(DATE.as_str())).ok().filter(|_| self.age() == 0)?;
        Some(Time::from(date.timestamp()).millis() - self.received.millis())
    }
}

/// The URL without its `user:password@`.
fn without_login(url: &str) -> String {
    let authority = url.split('/').nth(2).unwrap_or_default();
    authority.rfind('@').map_or_else(|| url.into(), |at| url.replacen(&authority[..=at], "", 1))
}
