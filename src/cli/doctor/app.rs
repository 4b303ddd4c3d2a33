//! The app answers, and the outage probe reaches its code.
//!
//! Only stopping the app could prove the latter, so this reads the signs that servers and caches leave on a page.

use std::sync::Arc;

use futures_util::future::join_all;
use http::header::IF_MATCH;
use http::{Method, StatusCode};

use super::report::Finding;
use super::request::{Answer, send};
use super::setup::{RouteSetup, Setup};
use crate::client::{Client, Url};
use crate::config::Config;
use crate::delivery::probe::{self, ProbeResult, Site};
use crate::route::destination::Destination;
use crate::setting::mask;

/// Where caches say whether they had the page.
const CACHE_HEADERS: [&str; 9] = [
    "cache-status",
    "cf-cache-status",
    "x-cache",
    "x-cache-status",
    "x-fastcgi-cache",
    "x-litespeed-cache",
    "x-magento-cache-debug",
    "x-nginx-cache",
    "x-proxy-cache",
];
/// Sent by PHP, WordPress and sessions, and seldom by a web server.
const CODE_HEADERS: [&str; 3] = ["x-powered-by", "x-redirect-by", "set-cookie"];

const SET_HEALTH: &str = "Set `delivery.health` to a page that the app's code makes each time, such as its login page.";

/// The page that the probes of some routes ask for.
pub struct Page {
    pub server: Url,
    /// Safe to show.
    name: String,
    destination: Arc<Destination>,
    site: Site,
    /// To a GET of the probe's URL.
    pub answer: Result<Answer, String>,
}

/// Whether a request keeps the probe's `If-Match`, whose 412 hides the page's own headers.
enum Condition {
    None,
    IfMatch,
}

impl Setup {
    pub async fn pages(&self) -> &[Page] {
        let fetch = async || {
            let mut pages: Vec<Page> = Vec::new();
            for page in self.routes.iter().map(|route| Page::of(&self.config, route)) {
                if !pages.iter().any(|other| other.name == page.name && other.site == page.site) {
                    pages.push(page);
                }
            }
            join_all(pages.into_iter().map(|page| page.fetch(&self.config))).await
        };
        self.pages.get_or_init(fetch).await
    }
}

impl Page {
    fn of(config: &Config, setup: &RouteSetup) -> Self {
        let destination = setup.route.app.clone();
        let server = probe::server(config, &destination).clone();
        let target = destination.health.target.as_ref().map_or("/".into(), ToString::to_string);
        Self {
            name: server.origin() + &mask::addresses(&target),
            site: Site::of(&setup.route, &destination, &setup.empty_request()),
            server,
            destination,
            answer: Err("it was not asked".into()),
        }
    }

    /// Asks twice, so that a cache which ignores the query has the page by the second time.
    async fn fetch(mut self, config: &Config) -> Self {
        self.answer = match self.ask(config, Condition::None).await {
            Ok(_) => self.ask(config, Condition::None).await,
            failed => failed,
        };
        self
    }

    async fn ask(&self, config: &Config, condition: Condition) -> Result<Answer, String> {
        let request = probe::page_request(config, &self.destination, &self.site).map(|mut request| {
            *request.method_mut() = Method::GET;
            if matches!(condition, Condition::None) {
                request.headers_mut().remove(IF_MATCH);
            }
            request
        });
        send(&Client::for_app(&self.server, &config.trust), request).await
    }

    /// The answer, if a probe would take it for a sign of life.
    fn up(&self) -> Option<&Answer> {
        self.answer.as_ref().ok().filter(|answer| ProbeResult::Status(answer.status.as_u16()).is_up())
    }

    /// nginx's cache adds no header. But nginx tests `If-Match` itself for a page that it may store, and for no other
    /// page of the app's.
    async fn is_stored_by_nginx(&self, config: &Config) -> bool {
        let answer = self.ask(config, Condition::IfMatch).await;
        answer.is_ok_and(|it| it.status == StatusCode::PRECONDITION_FAILED && it.excerpt.contains("<center>nginx"))
    }
}

pub async fn check_app(setup: &Setup) -> Vec<Finding> {
    let judge = |page: &Page| match &page.answer {
        Ok(answer) if page.up().is_some() => Finding::ok(format!("{} answers {}", page.name, answer.describe())),
        Ok(answer) => Finding::fault(
            format!("{} answers {}", page.name, answer.describe()),
            "See that PHP-FPM or Tomcat and the shop's database run. If only this page fails, name another in `delivery.health`.",
        ),
        Err(error) => Finding::fault(
            format!("{} does not answer: {error}", page.name),
            "Start the shop's web server, or correct its address in `upstream`.",
        ),
    };
    setup.pages().await.iter().map(judge).collect()
}

pub async fn check_probe(setup: &Setup) -> Vec<Finding> {
    join_all(setup.pages().await.iter().map(|page| judge_probe(&setup.config, page))).await
}

async fn judge_probe(config: &Config, page: &Page) -> Finding {
    let name = &page.name;
    let Some(answer) = page.up() else { return Finding::skipped(format!("{name} must answer first")) };
    let has = |header: &str| answer.headers.contains_key(header);
    let says_hit = |header: &str| {
        let value = answer.header(header).to_ascii_lowercase();
        ["hit", "stale", "updating"].into_iter().any(|word| value.contains(word))
    };
    let has_code_header = CODE_HEADERS.into_iter().any(has);
    let unnoticed = "an outage would go unnoticed and use up the retries";
    if answer.age() > 0 || CACHE_HEADERS.into_iter().any(says_hit) {
        Finding::fault(format!("{name} comes from a cache, whatever its query, so {unnoticed}"), SET_HEALTH)
    } else if !has_code_header && answer.header("accept-ranges") == "bytes" && (has("etag") || has("last-modified")) {
        Finding::fault(format!("{name} is a static file, so {unnoticed}"), SET_HEALTH)
    } else if !has_code_header && !answer.status.is_success() {
        let text =
            format!("{name} answers {}, perhaps without the app's code; then {unnoticed}", answer.status.as_u16());
        Finding::warning(text, format!("Name the site with --url. If that changes nothing: {SET_HEALTH}"))
    } else if answer.header("server").starts_with("nginx")
        && !CACHE_HEADERS.into_iter().any(has)
        && page.is_stored_by_nginx(config).await
    {
        let text = format!("nginx caches {name}; if the cache's key lacks the query, {unnoticed}");
        Finding::warning(
            text,
            "Put `add_header X-Cache-Status $upstream_cache_status;` beside the cache, and ask again.",
        )
    } else {
        Finding::ok(format!("{name} shows no sign of a cache or a static file"))
    }
}
