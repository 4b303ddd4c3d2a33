//! Lists, in the log, the URLs that a route in observe mode would capture.

use std::collections::HashSet;
use std::hash::BuildHasher;

use http::Uri;
use parking_lot::Mutex;
use tracing::info;

use super::{Head, refusals};
use crate::route::Route;
use crate::telemetry::log::Throttle;

const MOST_REMEMBERED: usize = 1000;

pub(super) struct Sightings {
    listed: Mutex<HashSet<u64>>,
    /// For the URLs that there is no room to remember.
    overflow: Throttle,
}

impl Default for Sightings {
    fn default() -> Self {
        Self { listed: Mutex::default(), overflow: refusals::throttle() }
    }
}

impl Sightings {
    pub fn list(&self, route: &Route, head: &Head) {
        let (route, method, url) = (&*route.name, head.method.as_str(), shown(&head.uri, &route.path));
        let mut listed = self.listed.lock();
        let hash = listed.hasher().hash_one((route, method, &url));
        let is_news = match listed.len() {
            ..MOST_REMEMBERED => listed.insert(hash),
            _ => !listed.contains(&hash) && self.overflow.allow().is_some(),
        };
        drop(listed);
        if is_news {
            info!(route, method, url, "would capture");
        }
    }
}

/// A query's values may be tokens, so only those that pick a handler are shown: the route's own, and paths.
fn shown(uri: &Uri, route_path: &str) -> String {
    let Some(query) = uri.query() else { return uri.path().into() };
    let is_own = |key| route_path.split(['?', '&']).skip(1).any(|pair| pair.split('=').next() == Some(key));
    let is_path = |value: &str| ["/", "%2F", "%2f"].iter().any(|start| value.starts_with(start));
    let pairs = query.split('&').map(|pair| match pair.split_once('=') {
        Some((key, value)) if !is_own(key) && !is_path(value) => format!("{key}=…"),
        _ => pair.into(),
    });
    format!("{}?{}", uri.path(), Vec::from_iter(pairs).join("&"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_shows_what_picks_its_handler_and_no_other_value() {
        let cases = [
            ("/?wc-api=WC_Stripe&key=k3y&a", "/?wc-api=wc_stripe", "/?wc-api=WC_Stripe&key=…&a"),
            ("/?rest_route=/pay/hook&token=k3y", "/wp-json/pay/hook", "/?rest_route=/pay/hook&token=…"),
        ];
        for (target, route_path, want) in cases {
            assert_eq!(shown(&target.parse().unwrap(), route_path), want);
        }
    }
}
