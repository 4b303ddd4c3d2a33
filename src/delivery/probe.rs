//! Asks a destination for a page, to tell whether it is down or only refuses one event.

use std::time::Duration;

use http::{Method, Uri};
use serde::{Deserialize, Serialize};

use super::http_sender::{pin_host, set};
use crate::client::{AGENT, Body, Client, Timeout, Url, spelled_request};
use crate::config::Config;
use crate::event::Request;
use crate::route::Route;
use crate::route::destination::Destination;

/// Long enough for a home page on cold caches, and short enough that one which hangs hides no return for long.
const TIMEOUT: Duration = Duration::from_secs(10);

/// A web server picks the site by `Host`. Without the others it may redirect to HTTPS by itself, and ask no PHP.
const SITE_HEADERS: [&str; 3] = ["Host", "X-Forwarded-Host", "X-Forwarded-Proto"];

/// The header lines by which a delivery names one of its server's sites. The default names none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Site(Vec<(String, String)>);

/// What came of asking for the page.
#[derive(Clone, Debug, PartialEq, derive_more::Display)]
pub enum ProbeResult {
    #[display("status {_0}")]
    Status(u16),
    #[display("{_0}")]
    NoConnection(String),
    /// A timeout or a broken connection.
    #[display("{_0}")]
    NoAnswer(String),
}

impl Site {
    /// The site that a delivery of this request is for.
    pub fn of(route: &Route, destination: &Destination, request: &Request) -> Self {
        if destination.is_copy() {
            return Self::default();
        }
        let mut lines = SITE_HEADERS.into_iter().filter_map(|name| Some((name, request.headers.get(name)?))).collect();
        pin_host(&mut lines, route, request);
        Self(lines.into_iter().map(|(name, value)| (name.into(), String::from_utf8_lossy(value).into())).collect())
    }
}

impl ProbeResult {
    /// Whether it failed as deliveries do in an outage.
    pub fn is_down(&self) -> bool {
        matches!(self, Self::Status(502 | 503) | Self::NoConnection(_))
    }

    /// Whether the app itself has answered: a healthy one may redirect, give 404 or 412, or not know HEAD (501).
    /// Some results show neither this nor [`is_down`](Self::is_down), such as the 500 of a shop that has started
    /// before its database. They begin no outage and end none.
    pub fn is_up(&self) -> bool {
        matches!(self, Self::Status(..=499 | 501))
    }
}

/// Sends one HEAD request for `health`, or else for `/`.
pub async fn probe(config: &Config, destination: &Destination, site: &Site) -> ProbeResult {
    let request = match page_request(config, destination, site) {
        Ok(request) => request,
        Err(error) => return ProbeResult::NoAnswer(error.to_string()),
    };
    // A client of its own, since a kept connection would not show whether new ones are refused.
    let client = Client::for_app(server(config, destination), &config.trust);
    match client.send(request, Timeout::Total(TIMEOUT.min(destination.timeout))).await {
        Ok(response) => ProbeResult::Status(response.status().as_u16()),
        Err(error) if error.never_sent() => ProbeResult::NoConnection(error.to_string()),
        Err(error) => ProbeResult::NoAnswer(error.to_string()),
    }
}

/// The server that has the page.
pub fn server<'a>(config: &'a Config, destination: &'a Destination) -> &'a Url {
    destination.health.server.as_ref().or(destination.server.as_ref()).unwrap_or(&config.upstream)
}

pub fn page_request(
    config: &Config,
    destination: &Destination,
    site: &Site,
) -> Result<http::Request<Body>, http::Error> {
    let own_server = destination.server.as_ref().unwrap_or(&config.upstream);
    let site = (server(config, destination).origin() == own_server.origin()).then_some(site);
    let page = destination.health.target.clone().unwrap_or_else(|| Uri::from_static("/"));
    // nginx's cache and Varnish ignore a request's `Cache-Control`, but have never stored this URL.
    let separator = if page.query().is_some() { '&' } else { '?' };
    let target = format!("{page}{separator}tollhook_probe={:016x}", fastrand::u64(..));
    request(destination, site, Method::HEAD, target.parse()?)
}

/// One with no body. `site` is None for another server, which must not get the destination's `headers`.
pub fn request(
    destination: &Destination,
    site: Option<&Site>,
    method: Method,
    target: Uri,
) -> Result<http::Request<Body>, http::Error> {
    let mut lines = vec![
        ("User-Agent", AGENT.as_bytes()),
        ("Cache-Control", "no-cache".as_bytes()),
        ("Pragma", "no-cache".as_bytes()),
        ("Connection", "close".as_bytes()),
    ];
    if let Some(Site(site)) = site {
        lines.extend(site.iter().map(|(name, value)| (name.as_str(), value.as_bytes())));
        for header in &destination.headers {
            set(&mut lines, &header.name, header.value.as_bytes());
        }
    }
    if method == Method::POST {
        lines.push(("Content-Length", b"0"));
    } else {
        // nginx would store PHP's empty answer to a HEAD, and give it to visitors if its cache's key has neither query
        // nor method. No page has this tag, so it turns a 200 into a 412, which it does not store. A failure stays one.
        lines.push(("If-Match", br#""tollhook""#));
    }
    spelled_request(method, target, lines, Default::default())
}
