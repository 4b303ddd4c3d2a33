//! Addresses and exceptions as they are written. A match can let a request pass unchecked, so nothing is folded.

use std::fmt;

use http::header::HOST;
use http::{HeaderValue, Method, Request};

use super::apps::METHOD_OVERRIDE;
use super::field::{self, as_sent, fold_key};
use super::matches::Matches;
use super::path::{FoldedPath, script_name};

/// A part that is None fits any request.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Literal {
    method: Option<Method>,
    path: Option<String>,
    query: Option<String>,
    /// Folded keys that the request must not have.
    absent_keys: Vec<&'static [u8]>,
    /// A final `*` in a value stands for any rest, as it does in an address.
    has_wildcard_values: bool,
}

impl Literal {
    pub fn new(method: Option<Method>, path: Option<&str>, query: Option<&str>) -> Self {
        let path = path.map(|path| as_sent(path).into());
        let absent_keys = method.iter().map(|_| METHOD_OVERRIDE).collect();
        Self { method, path, query: query.map(String::from), absent_keys, has_wildcard_values: false }
    }

    pub fn of_address(path: &str, query: Option<&str>) -> Self {
        Self { has_wildcard_values: true, ..Self::new(None, Some(path), query) }
    }

    pub fn fits_every_request(&self) -> bool {
        self.method.is_none() && self.path.is_none() && self.query.is_none()
    }

    pub fn without(mut self, folded_key: &'static [u8]) -> Self {
        self.absent_keys.push(folded_key);
        self
    }

    /// The folded keys that the guard must watch for this to be compared.
    pub fn keys(&self) -> impl Iterator<Item = Vec<u8>> {
        let absent = self.absent_keys.iter().map(|key| key.to_vec());
        self.fields().map(|field| fold_key(&field.key).into_owned()).chain(absent)
    }

    /// Orders the addresses that fit one request: more fields win, then the very same path, then more text that is no `*`.
    pub fn precision(&self, path: &str) -> (usize, bool, usize) {
        let text = self.to_string();
        let spelled_out = if text.contains('*') { text.len() } else { usize::MAX };
        (self.fields().count(), self.path.as_deref() == Some(path), spelled_out)
    }

    pub fn matches(&self, path: &str, method: Option<&Method>, matches: &Matches) -> bool {
        let has_pair = |field: field::Field| {
            let value = field.value();
            match value.strip_suffix(b"*").filter(|_| self.has_wildcard_values) {
                Some(start) => matches.query_value(&field.key).is_some_and(|sent| sent.starts_with(start)),
                None if value.is_empty() => matches.has_query_key(&field.key),
                None => matches.query_value(&field.key) == Some(&*value),
            }
        };
        self.method.as_ref().is_none_or(|wanted| method == Some(wanted))
            && !self.absent_keys.iter().any(|key| matches.has_key(key))
            && self.path.as_ref().is_none_or(|wanted| path_matches(wanted, path))
            && self.fields().all(has_pair)
    }

    fn fields(&self) -> impl Iterator<Item = field::Field<'_>> {
        field::pairs(self.query.as_deref().unwrap_or_default().as_bytes())
    }
}

pub fn post(target: &str, host: &str) -> Request<()> {
    let mut request = Request::new(());
    *request.method_mut() = Method::POST;
    *request.uri_mut() = target.parse().unwrap_or_default();
    request.headers_mut().extend(HeaderValue::from_str(host).map(|host| (HOST, host)));
    request
}

fn path_matches(wanted: &str, path: &str) -> bool {
    // What a `*` stands for must not be able to climb back out, or to start a new path after a script.
    let is_harmless = |part: &str| {
        let part = FoldedPath::new(part.as_bytes());
        !part.is_ambiguous && part.segments().all(|segment| script_name(segment).is_none())
    };
    if let Some((before, after)) = wanted.split_once("/*/") {
        let Some(rest) = path.strip_prefix(before).and_then(|rest| rest.strip_prefix('/')) else { return false };
        let (segment, rest) = rest.split_once('/').unwrap_or((rest, ""));
        return !segment.is_empty() && is_harmless(segment) && path_matches(&format!("/{after}"), &format!("/{rest}"));
    }
    match wanted.strip_suffix('*') {
        Some(prefix) => path.strip_prefix(prefix).is_some_and(is_harmless),
        None => wanted.strip_suffix('/').unwrap_or(wanted) == path.strip_suffix('/').unwrap_or(path),
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(method) = &self.method {
            write!(f, "{method}{}", if self.path.is_some() || self.query.is_some() { " " } else { "" })?;
        }
        f.write_str(self.path.as_deref().unwrap_or_default())?;
        self.query.iter().try_for_each(|query| write!(f, "?{query}"))
    }
}
