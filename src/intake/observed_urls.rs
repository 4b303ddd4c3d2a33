//! Lists, in the log, the URLs that a route in observe mode would capture.

use std::collections::HashSet;
use std::hash::BuildHasher;

use parking_lot::Mutex;
use tracing::info;

use super::Head;
use crate::route::Route;
use crate::setting::mask;
use crate::telemetry::log::Throttle;

const MAX_REMEMBERED: usize = 1000;

#[derive(Default)]
pub(super) struct ObservedUrls {
    /// Hashes of what has been logged, so that each URL is logged once.
    listed: Mutex<HashSet<u64>>,
    /// For the URLs that there is no room to remember.
    overflow: Throttle,
}

impl ObservedUrls {
    pub fn list(&self, route: &Route, head: &Head) {
        let route = &*route.name;
        let method = head.method.as_str();
        let url = mask::addresses(head.uri.path_and_query().map_or("/", |target| target.as_str()));
        let mut listed = self.listed.lock();
        let hash = listed.hasher().hash_one((route, method, &url));
        let is_new = match listed.len() {
            ..MAX_REMEMBERED => listed.insert(hash),
            _ => !listed.contains(&hash) && self.overflow.allow().is_some(),
        };
        drop(listed);
        if is_new {
            info!(route, method, url, "would capture");
        }
    }
}
