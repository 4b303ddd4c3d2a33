//! An entry of `except`: how it is written, and which requests it frees.

use std::collections::BTreeMap;
use std::fmt;

use http::{HeaderMap, Method};
use schemars::JsonSchema;
use serde::de::{self, MapAccess};
use serde::{Deserialize, Deserializer};

use super::body::BodyShape;
use super::field::{self, fold_key};
use super::literal::Literal;
use super::matches::{FieldSource, Matches};
use super::urls::check_url;
use crate::event::{Request, reads_as};
use crate::route::condition::{Clause, Criterion, ValueSet};
use crate::route::select::{Content, FieldReader, Selector, ValueSource};
use crate::setting::{List, TextOr};

/// Requests that pass to the app unchecked although they name the route: a path with any query, or its parts.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct ExceptionSettings(TextOr<String, ExceptionParts>);

/// All that is given must hold. Any other key is a selector, as in a condition.
#[derive(Clone, Debug, Default, PartialEq, JsonSchema)]
struct ExceptionParts {
    /// A path, exactly as it is requested. A final `*` stands for any rest.
    path: Option<String>,
    /// A method, such as GET, or a list of them.
    method: Option<List<String>>,
    /// Query parameters, such as `action=return` or `{action: return}`. A key alone matches any value.
    query: Option<TextOr<String, BTreeMap<String, String>>>,
    #[schemars(flatten, with = "BTreeMap<String, ValueSet>")]
    clause: Clause,
}

/// What shows that a request could be one of a route's events.
#[derive(Clone, Debug, Default)]
pub struct EventMarks {
    /// Of the headers and fields that hold its signature.
    pub signature_names: Vec<String>,
    pub selectors: Vec<Selector>,
}

#[derive(Clone, Debug)]
pub(super) struct Exception {
    literal: Literal,
    clause: Clause,
    /// A request with a field or a header of one of these names is not freed. Empty if `clause` is.
    mark_names: Vec<String>,
    /// Nor is JSON with one of these values.
    json_marks: Vec<Selector>,
    reader: FieldReader,
}

/// What an exception is compared with.
pub(super) struct SeenRequest<'a> {
    pub path: &'a str,
    pub method: Option<&'a Method>,
    pub headers: &'a HeaderMap,
    pub matches: &'a Matches,
    pub body: &'a BodyShape,
}

impl ExceptionSettings {
    /// Whether it names nothing but headers, which a forger adds as easily as a browser does.
    pub(super) fn is_headers_alone(&self) -> bool {
        let TextOr::Map(ExceptionParts { path: None, method: None, query: None, clause }) = &self.0 else {
            return false;
        };
        !clause.criteria().is_empty() && clause.criteria().iter().all(is_on_header)
    }

    /// One for each method.
    pub(super) fn build(&self, marks: &EventMarks) -> Result<Vec<Exception>, String> {
        match &self.0 {
            TextOr::Text(url) => {
                let (path, query) = url.split_once('?').unwrap_or((url, ""));
                Ok(vec![Exception::new(literal(Some(path), None, query)?, Clause::default(), marks)?])
            }
            TextOr::Map(ExceptionParts { path, method, query, clause }) => {
                let query = match query {
                    Some(TextOr::Text(query)) => query.trim_start_matches('?').into(),
                    Some(TextOr::Map(pairs)) => {
                        form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
                    }
                    None => String::new(),
                };
                let with = |method| Exception::new(literal(path.as_deref(), method, &query)?, clause.clone(), marks);
                match method {
                    Some(List(methods)) => methods.iter().map(|method| with(Some(method))).collect(),
                    None => Ok(vec![with(None)?]),
                }
            }
        }
    }
}

fn literal(path: Option<&str>, method: Option<&String>, query: &str) -> Result<Literal, String> {
    if let Some(path) = path {
        check_url(path)?;
        if path.contains('?') {
            return Err(format!("`{path}` has a query; put that part under `query`"));
        }
    }
    let query = Some(query).filter(|query| field::pairs(query.as_bytes()).next().is_some());
    let method = method.map(|method| {
        let fault = |_| format!("`{method}` is not a method; write one, such as GET");
        method.to_ascii_uppercase().parse::<Method>().map_err(fault)
    });
    Ok(Literal::new(method.transpose()?, path, query))
}

impl Exception {
    fn new(literal: Literal, clause: Clause, marks: &EventMarks) -> Result<Self, String> {
        let criteria = clause.criteria();
        if criteria.is_empty() && literal.fits_every_request() {
            return Err("this would free every request; give a `path`, a `method`, a `query` or a selector".into());
        }
        let is_known = |source: &ValueSource| name_of(source).is_some() || matches!(source, ValueSource::Body(_));
        if !criteria.iter().all(|criterion| criterion.source().is_some_and(is_known)) {
            return Err("`except` takes the selectors query.x, form.x, header.X and body.a.b".into());
        }

        // What the entry itself asks for is the shopper's, although events have it too.
        let asked: Vec<_> = criteria.iter().filter_map(Criterion::source).collect();
        let is_asked = |name: &str| asked.iter().any(|source| name_of(source) == Some(name));
        let marked = marks.selectors.iter().flat_map(Selector::sources).filter(|source| !asked.contains(source));
        let names = marked.clone().filter_map(name_of).filter(|name| !is_asked(name)).map(String::from);
        let mark_names = names.chain(marks.signature_names.iter().cloned()).filter(|_| !criteria.is_empty()).collect();
        let in_json = marked.filter(|source| matches!(source, ValueSource::Body(_)));
        let json_marks: Vec<_> = in_json.cloned().map(Selector::from).collect();
        let reader = FieldReader::new(criteria.iter().filter_map(Criterion::selector).chain(&json_marks));
        Ok(Self { literal, clause, mark_names, json_marks, reader })
    }

    /// The folded keys that the guard must watch for this to be compared.
    pub fn keys(&self) -> impl Iterator<Item = Vec<u8>> {
        let asked = self.clause.criteria().iter().filter_map(|criterion| name_of(criterion.source()?));
        let names = asked.chain(self.mark_names.iter().map(String::as_str));
        self.literal.keys().chain(names.map(|name| fold_key(name.as_bytes()).into_owned()))
    }

    pub fn reads_headers(&self) -> bool {
        !self.mark_names.is_empty() || self.clause.criteria().iter().any(is_on_header)
    }

    /// Whether it has selectors, and so depends on a request's body.
    pub fn has_selectors(&self) -> bool {
        !self.clause.criteria().is_empty()
    }

    pub fn frees(&self, request: &SeenRequest) -> bool {
        self.literal.matches(request.path, request.method, request.matches)
            && (!self.has_selectors() || self.frees_head_and_form(request) && self.frees_body(request.body))
    }

    fn frees_head_and_form(&self, SeenRequest { headers, matches, .. }: &SeenRequest) -> bool {
        let has_mark =
            |name: &String| matches.has_key(&fold_key(name.as_bytes())) || lines(headers, name).next().is_some();
        let holds = |criterion: &Criterion| match criterion.source() {
            Some(ValueSource::Query(name)) => matches.field_is_in(FieldSource::Query, name, &criterion.values),
            Some(ValueSource::Form(name)) => matches.field_is_in(FieldSource::Form, name, &criterion.values),
            Some(ValueSource::Header(name)) => header_is_in(headers, name, &criterion.values),
            _ => true,
        };
        !self.mark_names.iter().any(has_mark) && self.clause.criteria().iter().all(holds)
    }

    /// A handler may read any body but a form as its event, whatever type the request declares.
    fn frees_body(&self, body: &BodyShape) -> bool {
        let is_on_json = |criterion: &&Criterion| matches!(criterion.source(), Some(ValueSource::Body(_)));
        let mut on_json = self.clause.criteria().iter().filter(is_on_json).peekable();
        match body {
            BodyShape::Empty | BodyShape::Form => on_json.all(|criterion| criterion.values.contains(None)),
            BodyShape::ShortJson(body) if on_json.peek().is_some() => {
                let request = Request { body: body.clone(), ..Request::default() };
                let content = Content::of(&request);
                let fields = self.reader.read(&content);
                content.is_json()
                    && on_json.all(|criterion| criterion.holds(&fields))
                    && self.json_marks.iter().all(|mark| fields.text(mark).is_none())
            }
            BodyShape::ShortJson(_) | BodyShape::Other => false,
        }
    }
}

fn is_on_header(criterion: &Criterion) -> bool {
    matches!(criterion.source(), Some(ValueSource::Header(_)))
}

fn name_of(source: &ValueSource) -> Option<&str> {
    match source {
        ValueSource::Query(name) | ValueSource::Form(name) | ValueSource::Header(name) => Some(name),
        _ => None,
    }
}

/// The values of the headers that an app could read as `name`.
pub(super) fn lines<'a>(headers: &'a HeaderMap, name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    headers.iter().filter(move |(sent, _)| reads_as(sent.as_str(), name)).map(|(_, value)| value.as_bytes())
}

fn header_is_in(headers: &HeaderMap, name: &str, values: &ValueSet) -> bool {
    let mut lines = lines(headers, name);
    values.contains(lines.next().map(String::from_utf8_lossy).as_deref()) && lines.next().is_none()
}

impl fmt::Display for Exception {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.has_selectors() {
            true => f.write_str(format!("{} {}", self.literal, self.clause).trim_start()),
            false => self.literal.fmt(f),
        }
    }
}

impl<'de> Deserialize<'de> for ExceptionParts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct PartsVisitor;

        impl<'de> de::Visitor<'de> for PartsVisitor {
            type Value = ExceptionParts;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<ExceptionParts, A::Error> {
                let mut parts = ExceptionParts::default();
                while let Some(key) = map.next_key::<String>()? {
                    let is_repeated = match key.as_str() {
                        "path" => std::mem::replace(&mut parts.path, map.next_value()?).is_some(),
                        "method" => std::mem::replace(&mut parts.method, map.next_value()?).is_some(),
                        "query" => std::mem::replace(&mut parts.query, map.next_value()?).is_some(),
                        _ if key.contains('.') => parts.clause.read_entry(&key, &mut map).map(|()| false)?,
                        _ => return Err(de::Error::unknown_field(&key, &["path", "method", "query", "form.x"])),
                    };
                    if is_repeated {
                        return Err(de::Error::custom(format!("`{key}` is here twice; keep one")));
                    }
                }
                Ok(parts)
            }
        }

        deserializer.deserialize_map(PartsVisitor)
    }
}
