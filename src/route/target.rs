//! Where on the app a route's event goes, when its `path` has wildcards.

use super::Route;
use super::guard::{AddressTemplate, as_sent};
use crate::event::Request;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("its URL has no plain segment for the `*` of the route's path")]
pub struct NoSegment;

impl Route {
    /// The path and query that a delivery of `request` starts from: `delivery.url` or else `path`, with each `*` filled in.
    pub fn target_for(&self, request: &Request) -> Result<String, NoSegment> {
        let address = self.app.target.as_ref().map_or_else(|| as_sent(&self.path).into_owned(), ToString::to_string);
        if !self.fills_target {
            return Ok(address);
        }
        Ok(AddressTemplate::new(&address).fill(&self.wildcard_values(request).ok_or(NoSegment)?))
    }

    /// The route's own `path`, with each `*` filled in, whatever `delivery.url` says.
    pub fn own_target(&self, request: &Request) -> Result<String, NoSegment> {
        let address = as_sent(&self.path);
        if self.urls.wildcard_count() == 0 {
            return Ok(address.into());
        }
        Ok(AddressTemplate::new(&address).fill(&self.wildcard_values(request).ok_or(NoSegment)?))
    }

    /// They are read again for each attempt, so that a corrected `path` applies to the events that came before it.
    pub(super) fn wildcard_values(&self, request: &Request) -> Option<Vec<String>> {
        let path = request.path.as_deref().unwrap_or_default();
        self.urls.wildcard_values(path, request.query.as_deref().unwrap_or_default())
    }
}
