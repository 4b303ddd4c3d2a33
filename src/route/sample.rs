//! Makes a test event that a route reads as it would read its provider's.

use bytes::Bytes;
use serde_json::{Value, json};

use super::Route;
use super::select::{Selector, Source};
use crate::event::{Request, Time};

const FORM: &str = "application/x-www-form-urlencoded";

/// What a test event says. Whatever is not given comes from the route's `sample`.
#[derive(Clone, Debug, Default)]
pub struct TestEvent {
    pub id: String,
    pub kind: Option<String>,
    pub reference: Option<String>,
    /// Sent as it is, in place of the sample.
    pub body: Option<Bytes>,
    pub headers: Vec<(String, String)>,
}

type Pairs = Vec<(String, String)>;

struct Draft<'a> {
    batch: &'a Selector,
    json: Value,
    form: Pairs,
    query: Pairs,
    headers: Pairs,
}

impl Route {
    /// The request, signed as the provider would sign it `now`.
    pub fn test_request(&self, event: TestEvent, now: Time) -> Request {
        let (identity, scheme) = (&self.identity, self.verifier.as_ref().map(|verifier| &verifier.scheme));
        let mut json = self.sample.body.clone().unwrap_or(json!({}));
        fill_in(&mut json, &event.id, now);
        let mut draft = Draft { batch: &identity.batch, json, form: vec![], query: vec![], headers: event.headers };

        // Also makes the body unique, for a route that keys on its hash.
        put_json(&mut draft.json, ["tollhook_test"], &event.id);
        let kind = event.kind.as_ref().or(self.sample.kind.as_ref()).map_or("tollhook.test", |kind| kind);
        draft.put(&identity.kind, kind);
        draft.put(&identity.reference, event.reference.as_ref().unwrap_or(&event.id));
        draft.put(&identity.created, &format!("{:.0}", now.timestamp()));
        identity
            .keys
            .parts_for(kind)
            .iter()
            .filter(|part| !part.is_optional)
            .for_each(|part| draft.put(part, &event.id));
        for name in scheme.iter().flat_map(|scheme| scheme.signed_headers()) {
            put_pair(&mut draft.headers, name, &event.id);
        }
        for name in &self.log_headers {
            let is_count = name.ends_with("Attempt") || name.ends_with("Num");
            put_pair(&mut draft.headers, name, if is_count { "1" } else { &event.id });
        }

        let body = event.body.unwrap_or_else(|| match (scheme, draft.json.to_string().into_bytes()) {
            _ if !draft.form.is_empty() => encode(&draft.form).into(),
            (Some(scheme), json) => scheme.wrap(json).into(),
            (None, json) => json.into(),
        });
        put_pair(&mut draft.headers, "Content-Type", if draft.form.is_empty() { "application/json" } else { FORM });
        let added = (!draft.query.is_empty()).then(|| encode(&draft.query));
        let query = self.path.split_once('?').map(|(_, query)| query.to_owned()).into_iter().chain(added);
        let query = query.reduce(|own, added| format!("{own}&{added}"));
        let mut request = Request { method: "POST".into(), query, headers: draft.headers.into_iter().collect(), body };
        if let Some((scheme, key)) = scheme.zip(self.verifier.as_ref().and_then(|verifier| verifier.keys().first())) {
            scheme.sign(key, &mut request, now);
        }
        request
    }
}

impl Draft<'_> {
    /// Writes `text` where `selector` looks first, unless something is there.
    fn put(&mut self, selector: &Selector, text: &str) {
        match (selector.sources().first(), self.batch.sources().first()) {
            (Some(Source::Body(path)), _) => put_json(&mut self.json, path.steps(), text),
            (Some(Source::Item(path)), Some(Source::Body(list))) => {
                put_json(&mut self.json, list.steps().chain(["0"]).chain(path.steps()), text);
            }
            (Some(Source::Form(name)), _) => put_pair(&mut self.form, name, text),
            (Some(Source::Query(name)), _) => put_pair(&mut self.query, name, text),
            (Some(Source::Header(name)), _) => put_pair(&mut self.headers, name, text),
            _ => {}
        }
    }
}

fn put_json<'a>(json: &mut Value, steps: impl IntoIterator<Item = &'a str>, text: &str) {
    let place = steps.into_iter().try_fold(json, |parent, step| {
        let position = step.parse::<u8>().ok().map(usize::from);
        if parent.is_null() {
            *parent = if position.is_some() { json!([]) } else { json!({}) };
        }
        match parent {
            Value::Object(map) => Some(map.entry(step).or_insert(Value::Null)),
            Value::Array(list) => {
                list.resize(list.len().max(position? + 1), Value::Null);
                list.get_mut(position?)
            }
            _ => None,
        }
    });
    if let Some(place) = place.filter(|place| place.is_null()) {
        *place = text.into();
    }
}

fn put_pair(pairs: &mut Pairs, name: &str, text: &str) {
    if !pairs.iter().any(|(known, _)| known.eq_ignore_ascii_case(name)) {
        pairs.push((name.into(), text.into()));
    }
}

fn encode(pairs: &Pairs) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

fn fill_in(json: &mut Value, id: &str, now: Time) {
    match json {
        Value::String(text) if text == "{seconds}" => *json = now.seconds().into(),
        Value::String(text) if text == "{milliseconds}" => *json = now.millis().into(),
        Value::String(text) => *text = text.replace("{id}", id),
        Value::Array(list) => list.iter_mut().for_each(|value| fill_in(value, id, now)),
        Value::Object(map) => map.values_mut().for_each(|value| fill_in(value, id, now)),
        _ => {}
    }
}
