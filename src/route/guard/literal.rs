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
    /// FoldedPath keys that the request must not have.
    absent_keys: Vec<&'static [u8]>,
}

impl Literal {
    pub fn new(method: Option<Method>, path: Option<&str>, query: Option<&str>) -> Self {
        let path = path.map(|path| as_sent(path).into());
        let absent_keys = method.iter().map(|_| METHOD_OVERRIDE).collect();
        Self { method, path, query: query.map(String::from), absent_keys }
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

    /// Orders the addresses that fit one request: more fields win, and then the very same path.
    pub fn precision(&self, path: &str) -> (usize, bool) {
        (self.fields().count(), self.path.as_deref() == Some(path))
    }

    pub fn matches(&self, path: &str, method: Option<&Method>, matches: &Matches) -> bool {
        self.method.as_ref().is_none_or(|wanted| method == Some(wanted))
            && !self.absent_keys.iter().any(|key| matches.has_key(key))
            && self.path.as_ref().is_none_or(|wanted| path_matches(wanted, path))
            && self.fields().all(|field| matches.has_query_pair(&field.key, &field.value()))
    }

    /// A POST to this address.
    pub fn example(&self, host: &str) -> Request<()> {
        let mut request = Request::new(());
        *request.method_mut() = Method::POST;
        *request.uri_mut() = self.to_string().parse().unwrap_or_default();
        request.headers_mut().extend(HeaderValue::from_str(host).map(|host| (HOST, host)));
        request
    }

    fn fields(&self) -> impl Iterator<Item = field::Field<'_>> {
        field::pairs(self.query.as_deref().unwrap_or_default().as_bytes())
    }
}

fn path_matches(wanted: &str, path: &str) -> bool {
    match wanted.strip_suffix('*') {
        // The rest must not be able to climb back out, or to start a new path after a script.
        Some(prefix) => path.strip_prefix(prefix).is_some_and(|rest| {
            let rest = FoldedPath::new(rest.as_bytes());
            !rest.is_ambiguous && rest.segments().all(|segment| script_name(segment).is_none())
        }),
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
