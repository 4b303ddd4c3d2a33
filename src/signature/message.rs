//! What a signature covers.

use std::borrow::Cow;
use std::str::FromStr;

use schemars::JsonSchema;
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use super::header_name;
use crate::event::Request;
use crate::setting::deserialize_from_text;
use crate::template::Template;

/// Where the provider sends a route's requests.
#[derive(Clone, Copy, Debug, Default)]
pub struct RouteUrl<'a> {
    /// With its query.
    pub path: &'a str,
    pub public_url: Option<&'a str>,
}

/// Text with `{body}`, `{timestamp}`, `{header.X-Name}`, `{id}`, `{url}`, `{path}`, `{method}` or `{body_sha256}`.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(with = "String", rename = "Template")]
pub struct MessageTemplate(Template<SignedValue>);

#[derive(Clone, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
enum SignedValue {
    #[strum(serialize = "body", serialize = "payload", serialize = "raw_body")]
    Body,
    BodySha256,
    #[strum(serialize = "timestamp", serialize = "ts")]
    Timestamp,
    Method,
    Id,
    #[strum(serialize = "url", serialize = "public_url")]
    Url,
    Path,
    #[strum(disabled)]
    Header(String),
}

/// A template, with the values that the route's config gives it.
#[derive(Clone, Debug)]
pub(super) struct SignedMessage {
    template: Template<SignedValue>,
    url: String,
    path: String,
    id_header: String,
}

impl FromStr for MessageTemplate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let template = Self(Template::strict(text, |name| match name.split_once(['.', ':']) {
            Some(("header" | "headers", header)) => header_name(header).map(SignedValue::Header),
            _ => name.parse().map_err(|_| {
                format!(
                    "{{{name}}} is not known; use {{body}}, {{timestamp}}, {{header.X-Name}}, {{id}}, {{url}}, \
                     {{path}}, {{method}} or {{body_sha256}}"
                )
            }),
        })?);
        if !template.has(SignedValue::Body) && !template.has(SignedValue::BodySha256) {
            return Err("this leaves out the body, so anyone could change an event unnoticed; add {body}".into());
        }
        Ok(template)
    }
}

deserialize_from_text!(MessageTemplate);

impl MessageTemplate {
    pub(super) fn has_timestamp(&self) -> bool {
        self.has(SignedValue::Timestamp)
    }

    fn has(&self, wanted: SignedValue) -> bool {
        self.0.placeholders().any(|value| *value == wanted)
    }

    pub(super) fn resolve(self, signature_header: &str, url: RouteUrl) -> Result<SignedMessage, &'static str> {
        let id_header = signature_header.to_lowercase().strip_suffix("signature").map(|stem| format!("{stem}id"));
        if self.has(SignedValue::Url) && url.public_url.is_none() {
            return Err("the signature covers the URL; give the route a `public_url`, exactly as the provider has it");
        }
        if self.has(SignedValue::Id) && id_header.is_none() {
            return Err("name the id's header in place of {id}, such as {header.X-Event-Id}");
        }
        Ok(SignedMessage {
            template: self.0,
            url: url.public_url.unwrap_or_default().into(),
            path: url.path.into(),
            id_header: id_header.unwrap_or_default(),
        })
    }
}

impl SignedMessage {
    pub(super) fn headers(&self) -> impl Iterator<Item = &str> {
        self.template.placeholders().filter_map(|value| match value {
            SignedValue::Header(name) => Some(name.as_str()),
            SignedValue::Id => Some(&self.id_header),
            _ => None,
        })
    }

    /// The message in pieces, so that the body is never copied. An absent header counts as empty.
    pub(super) fn of<'a>(&'a self, request: &'a Request, timestamp: &'a str) -> SmallVec<[Cow<'a, [u8]>; 6]> {
        let header = |name| request.headers.get(name).unwrap_or_default().into();
        let pieces = self.template.pieces(|value| match value {
            SignedValue::Body => request.body[..].into(),
            SignedValue::BodySha256 => hex::encode(Sha256::digest(&request.body)).into_bytes().into(),
            SignedValue::Timestamp => timestamp.as_bytes().into(),
            SignedValue::Method => request.method.as_bytes().into(),
            SignedValue::Url => self.url.as_bytes().into(),
            SignedValue::Path => self.path.as_bytes().into(),
            SignedValue::Id => header(&self.id_header),
            SignedValue::Header(name) => header(name),
        });
        pieces.collect()
    }
}
