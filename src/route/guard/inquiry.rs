//! What one request has shown so far, and what follows from it.

use std::sync::Arc;

use http::header::HOST;
use http::{HeaderMap, HeaderValue, Method, Request, Uri};
use smallvec::SmallVec;

use super::apps::METHOD_OVERRIDE_HEADERS;
use super::evidence::{Evidence, Source};
use super::field::{Field, fold_key};
use super::literal::Literal;
use super::reach::fold_host;
use super::{AddressId, Guard};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    Route(usize),
    /// The first two of the routes that the request names.
    Several(usize, usize),
}

/// A route that a request names.
#[derive(Debug)]
pub struct Finding {
    pub route: usize,
    /// The route's `path` or `also` that the request could be taken for.
    pub address: String,
    /// Whether the request is spelled just like that.
    pub is_exact: bool,
    /// The `except` that frees the request.
    pub freed_by: Option<String>,
}

/// A request that names a route, or whose form still could.
pub struct Inquiry {
    guard: Arc<Guard>,
    evidence: Evidence,
    uri: Uri,
    host: Option<HeaderValue>,
    /// None when the app could take it for another.
    method: Option<Method>,
}

impl Inquiry {
    pub(super) fn open<B>(guard: &Arc<Guard>, request: &Request<B>, has_body: bool) -> Option<Self> {
        let evidence = Evidence::of(guard, request);
        if evidence.is_empty() && !(has_body && guard.reads_forms) {
            return None;
        }
        let (method, headers) = (request.method(), request.headers());
        // A PHP handler reads the body of a GET as it does that of a POST.
        let is_disguised = has_body && method.is_safe() || guard.has_exceptions && overrides_method(headers);
        Some(Self {
            guard: guard.clone(),
            evidence,
            uri: request.uri().clone(),
            host: headers.get(HOST).cloned(),
            method: (!is_disguised).then(|| method.clone()),
        })
    }

    pub fn verdict(&self) -> Verdict {
        let mut routes = SmallVec::<[_; 4]>::new();
        self.each_named_route(|route, _| routes.extend(self.exception(route).is_none().then_some(route)));
        routes.sort_unstable();
        routes.dedup();
        match routes[..] {
            [] => Verdict::Pass,
            [route] => Verdict::Route(route),
            [first, second, ..] => Verdict::Several(first, second),
        }
    }

    /// The grounds of the verdict.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        self.each_named_route(|route, id| {
            findings.push(Finding {
                route,
                address: self.guard.addresses[id].literal.to_string(),
                is_exact: self.is_exactly(id),
                freed_by: self.exception(route).map(ToString::to_string),
            });
        });
        findings.sort_by_key(|finding| (finding.route, !finding.is_exact));
        findings.dedup_by_key(|finding| finding.route);
        findings
    }

    /// Whether a form in the body could change the verdict.
    pub(super) fn depends_on_form(&self) -> bool {
        !self.guard.keys.is_empty()
    }

    pub(super) fn watches(&self, key: &[u8]) -> bool {
        self.guard.keys.contains_key(&*fold_key(key))
    }

    /// Takes in a field of the form, and says whether it was of any interest.
    pub(super) fn note(&mut self, field: &Field) -> bool {
        self.evidence.note(&self.guard, field, Source::Form)
    }

    fn each_named_route(&self, mut visit: impl FnMut(usize, AddressId)) {
        let mut named = self.evidence.addresses(&self.guard);
        let addresses = &self.guard.addresses;
        // With a final `/` an exempt script is no file, and the server may hand the request to the shop's own.
        let path = self.uri.path();
        let is_exempt = |exemption: &Literal| !path.ends_with('/') && exemption.matches(path, None, &self.evidence);
        named.retain(|id| !addresses[*id].exemption.as_ref().is_some_and(is_exempt));
        let has_hosts = named.iter().any(|&id| addresses[id].routes.keys().any(|host| !host.is_empty()));
        let host = self.host.as_ref().filter(|_| has_hosts).and_then(|host| host.to_str().ok());
        let host = host.map(fold_host).unwrap_or_default();

        // Only an exact spelling settles that `/hooks/a` is not meant for the route `/hooks`.
        if named.len() > 1 {
            let exact = named
                .iter()
                .filter(|&&id| self.is_exactly(id))
                .map(|&id| (addresses[id].routes_for(&host).0, addresses[id].literal.precision(self.uri.path()), id));
            if let Some((1.., _, best)) = exact.max() {
                named.retain(|id| *id == best || !addresses[best].shadows.contains(id));
            }
        }
        for id in named {
            addresses[id].routes_for(&host).1.for_each(|route| visit(route, id));
        }
    }

    fn is_exactly(&self, id: AddressId) -> bool {
        self.guard.addresses[id].literal.matches(self.uri.path(), None, &self.evidence)
    }

    fn exception(&self, route: usize) -> Option<&Literal> {
        let exceptions = &self.guard.exceptions[route];
        exceptions.iter().find(|exception| exception.matches(self.uri.path(), self.method.as_ref(), &self.evidence))
    }
}

fn overrides_method(headers: &HeaderMap) -> bool {
    headers.keys().any(|name| {
        let name = name.as_str().bytes().map(|byte| if byte == b'_' { b'-' } else { byte });
        METHOD_OVERRIDE_HEADERS.iter().any(|known| name.clone().eq(known.bytes()))
    })
}
