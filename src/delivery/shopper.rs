//! A shopper's verified request, as the app gets it.

use anyhow::{Result, ensure};

use super::http_sender::{is_override, merge_query, names_another_route, pin_host};
use crate::client::{Body, spelled_request};
use crate::config::Config;
use crate::event::{Metadata, Request};
use crate::route::Route;

/// A signature vouches for the message and not for its URL. So, as with a delivery, the request goes to the route's own
/// path, without whatever could turn the app to another handler. Unlike one, it gets none of the config's tokens and
/// headers, since a shopper sees the answer.
pub fn shopper_request(
    config: &Config,
    route: &Route,
    mut request: Request,
    metadata: &Metadata,
) -> Result<http::Request<Body>> {
    let address = route.own_target(&request)?;
    let is_filled = route.urls.wildcard_count() > 0;
    ensure!(!(is_filled && names_another_route(config, route, &address, &request)), "its path names another route");
    let (path, own) = address.split_once('?').unwrap_or((&address, ""));
    let sent = request.query.as_deref();
    let is_missing = |pair: &str| route.urls.tokens.is_missing(pair, sent.unwrap_or_default());
    let query = merge_query(own, sent, is_missing, |pair| config.guard.can_reroute(pair, own));
    request.query = (!query.is_empty()).then_some(query);
    // The app may have a secret of its own.
    let request = route.sign(request, metadata, metadata.received)?;
    let target = request.query.as_ref().map_or_else(|| path.parse(), |query| format!("{path}?{query}").parse())?;

    let mut lines = request.headers.iter().filter(|(name, _)| !is_override(name)).collect();
    pin_host(&mut lines, route, &request);
    Ok(spelled_request(request.method.parse()?, target, lines, request.body.clone())?)
}
