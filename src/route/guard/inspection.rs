//! The verdict on one request.

use std::cell::OnceCell;
use std::sync::Arc;

use http::header::HOST;
use http::{HeaderMap, HeaderValue, Method, Request, Uri};
use smallvec::SmallVec;

use super::apps::METHOD_OVERRIDE_HEADERS;
use super::field::{Field, fold_key};
use super::index::{AddressId, Guard, HostFit};
use super::literal::Literal;
use super::matches::{FieldSource, Matches};
use super::urls::fold_host;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The request names no route, or only routes that have an `except` for it.
    Pass,
    Route(usize),
    /// The first two of the routes that the request names.
    Several(usize, usize),
}

/// A route that a request names.
#[derive(Debug)]
pub struct RouteMatch {
    pub route: usize,
    /// The route's `path` or `also` that the request could be taken for.
    pub address: String,
    /// Whether the request is spelled just like that.
    pub is_exact: bool,
    /// The `except` that lets the request pass all the same.
    pub exception: Option<String>,
}

/// A request that names a route, or whose form still could.
pub struct Inspection {
    guard: Arc<Guard>,
    matches: Matches,
    uri: Uri,
    host: Option<HeaderValue>,
    /// None when the app could take the request for one of another method.
    method: Option<Method>,
    /// Worked out when it is asked for, and forgotten when a field could change it.
    verdict: OnceCell<Verdict>,
}

impl Guard {
    /// Looks at a request's head; None means that it is no webhook, whatever its body holds. `has_body` is false
    /// when the request is known to have none.
    pub fn inspect<B>(self: &Arc<Self>, request: &Request<B>, has_body: bool) -> Option<Inspection> {
        let matches = Matches::of_head(self, request);
        if matches.is_empty() && !(has_body && self.reads_forms) {
            return None;
        }
        // A PHP handler reads the body of a GET as it does that of a POST.
        let is_method_uncertain =
            has_body && request.method().is_safe() || self.has_exceptions && overrides_method(request.headers());
        Some(Inspection {
            guard: self.clone(),
            matches,
            uri: request.uri().clone(),
            host: request.headers().get(HOST).cloned(),
            method: (!is_method_uncertain).then(|| request.method().clone()),
            verdict: OnceCell::new(),
        })
    }
}

impl Inspection {
    pub fn verdict(&self) -> Verdict {
        *self.verdict.get_or_init(|| {
            let mut routes = SmallVec::<[_; 4]>::new();
            self.each_named_route(|route, _| routes.extend(self.exception(route).is_none().then_some(route)));
            routes.sort_unstable();
            routes.dedup();
            match routes[..] {
                [] => Verdict::Pass,
                [route] => Verdict::Route(route),
                [first, second, ..] => Verdict::Several(first, second),
            }
        })
    }

    /// The reasons for the verdict: each route that the request names, with its closest address.
    pub fn route_matches(&self) -> Vec<RouteMatch> {
        let mut route_matches = Vec::new();
        self.each_named_route(|route, id| {
            route_matches.push(RouteMatch {
                route,
                address: self.guard.addresses[id].literal.to_string(),
                is_exact: self.is_exactly(id),
                exception: self.exception(route).map(ToString::to_string),
            });
        });
        route_matches.sort_by_key(|found| (found.route, !found.is_exact));
        route_matches.dedup_by_key(|found| found.route);
        route_matches
    }

    /// Whether a form in the body could change the verdict.
    pub(super) fn depends_on_form(&self) -> bool {
        !self.guard.keys.is_empty()
    }

    /// Whether some address or exception mentions this key.
    pub(super) fn watches(&self, key: &[u8]) -> bool {
        self.guard.keys.contains_key(&*fold_key(key))
    }

    pub(super) fn add_form_field(&mut self, field: &Field) {
        if self.watches(&field.key) {
            self.matches.add_field(&self.guard, field, FieldSource::Form);
            self.verdict.take();
        }
    }

    fn each_named_route(&self, mut visit: impl FnMut(usize, AddressId)) {
        let mut named = self.matches.addresses(&self.guard);
        let addresses = &self.guard.addresses;
        // With a final `/` an exempt script is no file, and the server may hand the request to the shop's own.
        let path = self.uri.path();
        let is_exempt = |exemption: &Literal| !path.ends_with('/') && exemption.matches(path, None, &self.matches);
        named.retain(|id| !addresses[*id].exemption.as_ref().is_some_and(is_exempt));
        let has_hosts = named.iter().any(|&id| addresses[id].routes.keys().any(|host| !host.is_empty()));
        let host = self.host.as_ref().filter(|_| has_hosts).and_then(|host| host.to_str().ok());
        let host = host.map(fold_host).unwrap_or_default();

        // With routes at `/hooks` and `/hooks/a`, a request for the second names both. Only if it spells the address
        // exactly is it certain which handler the app will run.
        if named.len() > 1 {
            let exact = named
                .iter()
                .filter(|&&id| self.is_exactly(id))
                .map(|&id| (addresses[id].host_fit(&host), addresses[id].literal.precision(path), id));
            if let Some((HostFit::Any | HostFit::Same, _, best)) = exact.max() {
                named.retain(|id| *id == best || !addresses[best].overlaps.contains(id));
            }
        }
        for id in named {
            addresses[id].routes_for(&host).for_each(|route| visit(route, id));
        }
    }

    fn is_exactly(&self, id: AddressId) -> bool {
        self.guard.addresses[id].literal.matches(self.uri.path(), None, &self.matches)
    }

    fn exception(&self, route: usize) -> Option<&Literal> {
        let exceptions = &self.guard.exceptions[route];
        exceptions.iter().find(|exception| exception.matches(self.uri.path(), self.method.as_ref(), &self.matches))
    }
}

fn overrides_method(headers: &HeaderMap) -> bool {
    headers.keys().any(|name| {
        let name = name.as_str().bytes().map(|byte| if byte == b'_' { b'-' } else { byte });
        METHOD_OVERRIDE_HEADERS.iter().any(|known| name.clone().eq(known.bytes()))
    })
}
