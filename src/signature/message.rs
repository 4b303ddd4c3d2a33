//! What a signature covers.

use std::borrow::Cow;
use std::str::FromStr;

use schemars::JsonSchema;
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use super::header_name;
use crate::event::Request;
use crate::setting::deserialize_from_text;

/// Where the provider sends its requests.
#[derive(Clone, Copy, Debug, Default)]
pub struct Endpoint<'a> {
    /// With its query.
    pub path: &'a str,
    pub public_url: Option<&'a str>,
}

/// Text with `{body}`, `{timestamp}`, `{header.X-Name}`, `{id}`, `{url}`, `{path}`, `{method}` or `{body_sha256}`.
#[derive(Clone, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String")]
pub struct Template(Vec<Slot>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Slot {
    Part(Part),
    Id,
    Url,
    Path,
}

/// A template in which all that the config knows is filled in.
#[derive(Clone, Debug)]
pub(super) struct Message(Vec<Part>);

#[derive(Clone, Debug, PartialEq, Eq)]
enum Part {
    Text(String),
    Body,
    BodySha256,
    Timestamp,
    Method,
    Header(String),
}

impl FromStr for Template {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut slots = Vec::new();
        let mut rest = text;
        while let Some((before, after)) = rest.split_once('{') {
            let (name, after) = after.split_once('}').ok_or("a `{` is never closed")?;
            slots.extend([Slot::Part(Part::Text(before.into())), name.parse()?]);
            rest = after;
        }
        slots.push(Slot::Part(Part::Text(rest.into())));
        slots.retain(|slot| !matches!(slot, Slot::Part(Part::Text(text)) if text.is_empty()));
        if !slots.iter().any(|slot| matches!(slot, Slot::Part(Part::Body | Part::BodySha256))) {
            return Err("this leaves out the body, so anyone could change an event unnoticed; add {body}".into());
        }
        Ok(Self(slots))
    }
}

impl FromStr for Slot {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        if let Some(("header" | "headers", header)) = name.trim().split_once(['.', ':']) {
            return header_name(header).map(|header| Self::Part(Part::Header(header)));
        }
        match name.trim().to_lowercase().as_str() {
            "body" | "payload" | "raw_body" => Ok(Self::Part(Part::Body)),
            "body_sha256" => Ok(Self::Part(Part::BodySha256)),
            "timestamp" | "ts" => Ok(Self::Part(Part::Timestamp)),
            "method" => Ok(Self::Part(Part::Method)),
            "id" => Ok(Self::Id),
            "url" | "public_url" => Ok(Self::Url),
            "path" => Ok(Self::Path),
            _ => Err(format!(
                "{{{name}}} is not known; use {{body}}, {{timestamp}}, {{header.X-Name}}, {{id}}, {{url}}, {{path}}, \
                 {{method}} or {{body_sha256}}"
            )),
        }
    }
}

deserialize_from_text!(Template);

impl Template {
    pub(super) fn usual(is_timed: bool) -> Self {
        let timed = [Part::Timestamp, Part::Text(".".into())].into_iter().filter(|_| is_timed);
        Self(timed.chain([Part::Body]).map(Slot::Part).collect())
    }

    pub(super) fn has_timestamp(&self) -> bool {
        self.0.contains(&Slot::Part(Part::Timestamp))
    }

    pub(super) fn resolve(self, signature_header: &str, endpoint: Endpoint) -> Result<Message, &'static str> {
        let parts = self.0.into_iter().map(|slot| match slot {
            Slot::Part(part) => Ok(part),
            Slot::Path => Ok(Part::Text(endpoint.path.into())),
            Slot::Url => endpoint
                .public_url
                .map(|url| Part::Text(url.into()))
                .ok_or("the signature covers the URL; give the route a `public_url`, exactly as the provider has it"),
            Slot::Id => (signature_header.to_lowercase().strip_suffix("signature"))
                .map(|stem| Part::Header(format!("{stem}id")))
                .ok_or("name the id's header in place of {id}, such as {header.X-Event-Id}"),
        });
        parts.collect::<Result<_, _>>().map(Message)
    }
}

impl Message {
    pub(super) fn headers(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| if let Part::Header(name) = part { Some(name.as_str()) } else { None })
    }

    /// The message in pieces, so that the body is never copied. An absent header counts as empty.
    pub(super) fn of<'a>(&'a self, request: &'a Request, timestamp: &'a str) -> SmallVec<[Cow<'a, [u8]>; 6]> {
        let piece = |part: &'a Part| match part {
            Part::Text(text) => text.as_bytes().into(),
            Part::Body => request.body[..].into(),
            Part::BodySha256 => hex::encode(Sha256::digest(&request.body)).into_bytes().into(),
            Part::Timestamp => timestamp.as_bytes().into(),
            Part::Method => request.method.as_bytes().into(),
            Part::Header(name) => request.headers.get(name).unwrap_or_default().into(),
        };
        self.0.iter().map(piece).collect()
    }
}
