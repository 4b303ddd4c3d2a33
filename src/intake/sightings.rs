//! Lists, in the log, the URLs that a route in observe mode would capture.

use std::collections::HashSet;
use std::hash::BuildHasher;

use parking_lot::Mutex;
use tracing::info;

use super::{Head, refusals};
use crate::route::Route;
use crate::setting::mask;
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
        let (route, method) = (&*route.name, head.method.as_str());
        let url = mask::addresses(head.uri.path_and_query().map_or("/", |target| target.as_str()));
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
