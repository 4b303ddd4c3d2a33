//! What a signature covers.

use std::borrow::Cow;
use std::str::FromStr;

use schemars::JsonSchema;
use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use super::field_list::{FieldList, JoinedFields};
use super::filter::{Filtered, ValueFilter};
use super::request::{FieldValue, PairList, ParsedRequest, RequestField};
use super::{Rejection, SchemeContext};
use crate::event::Request;
use crate::setting::{Secret, deserialize_from_text};
use crate::template::Template;

/// Text with placeholders: `{body}`, `{timestamp}`, `{fields}`, `{secret}`, `{param.x}`, a selector such as
/// `{form.amount}`, and others. A filter may follow a bar, as in `{secret|urlencode}`.
#[derive(Clone, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String", rename = "Template")]
pub struct MessageTemplate(Template<Filtered<SignedValue>>);

#[derive(Clone, Debug, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub(super) enum SignedValue {
    #[strum(serialize = "body", serialize = "payload", serialize = "raw_body")]
    Body,
    BodySha256,
    #[strum(serialize = "timestamp", serialize = "ts")]
    Timestamp,
    Method,
    Id,
    #[strum(serialize = "url", serialize = "public_url")]
    Url,
    /// `public_url` without its query.
    BaseUrl,
    /// `public_url` with the request's query in place of its own.
    RequestUrl,
    Path,
    QueryString,
    Secret,
    Fields,
    Count,
    #[strum(disabled)]
    Param(String),
    #[strum(disabled)]
    Field(RequestField),
}

/// A template, with the values that the route's config gives it.
#[derive(Clone, Debug)]
pub(super) struct SignedMessage {
    pub template: MessageTemplate,
    pub fields: Option<FieldList>,
    url: String,
    path: String,
    id_header: String,
    params: Vec<(String, Secret)>,
}

/// A message in pieces, so that the body is never copied.
pub(super) type MessagePieces<'a> = SmallVec<[Cow<'a, [u8]>; 6]>;

impl FromStr for MessageTemplate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let value = |name: &str| match name.split_once(['.', ':']) {
            Some(("param" | "params", param)) => Ok(SignedValue::Param(param.into())),
            Some(_) => name.parse().map(SignedValue::Field),
            None => name.parse().map_err(|_| {
                format!(
                    "{{{name}}} is not known; use {{body}}, {{timestamp}}, {{fields}}, {{secret}}, {{url}}, {{path}}, \
                     {{param.x}}, a selector such as {{header.X-Name}} or {{form.x}}, or another that the docs list"
                )
            }),
        };
        Template::strict(text, |placeholder| Filtered::parse(placeholder, value)).map(Self)
    }
}

deserialize_from_text!(MessageTemplate);

impl MessageTemplate {
    pub(super) fn has(&self, wanted: &SignedValue) -> bool {
        self.values().any(|value| value == wanted)
    }

    pub(super) fn params(&self) -> impl Iterator<Item = &str> {
        self.values().filter_map(|value| if let SignedValue::Param(name) = value { Some(name.as_str()) } else { None })
    }

    /// Whether it reads a part of the request other than its headers and its whole body.
    pub(super) fn reads_fields(&self) -> bool {
        self.values().any(|value| match value {
            SignedValue::Field(field) => field.header().is_none(),
            other => matches!(other, SignedValue::Fields | SignedValue::QueryString),
        })
    }

    /// Whether it is the same for every request, so that its signature is as good as the secret.
    pub(super) fn is_constant(&self) -> bool {
        use SignedValue::{BaseUrl, Param, Path, Secret, Url};
        self.values().all(|value| matches!(value, Secret | Param(_) | Url | BaseUrl | Path))
    }

    fn values(&self) -> impl Iterator<Item = &SignedValue> {
        self.0.placeholders().map(|placeholder| &placeholder.value)
    }
}

impl SignedMessage {
    /// `signature` is where the signature is.
    pub fn new(
        template: MessageTemplate,
        fields: Option<FieldList>,
        signature: &RequestField,
        context: SchemeContext,
    ) -> Result<Self, String> {
        use SignedValue::{BaseUrl, Count, Fields, Id, RequestUrl, Url};
        let signature_header = signature.header().unwrap_or_default().to_lowercase();
        let id_header = signature_header.strip_suffix("signature").map(|stem| format!("{stem}id"));
        let has_stray_wildcard = context.path.contains('*')
            && context.public_url.is_some_and(|url| url.contains('*') && !url.ends_with(context.path));
        for value in template.values() {
            return Err(match value {
                Url | BaseUrl | RequestUrl if context.public_url.is_none() => {
                    "the signature covers the URL; give the route a `public_url`, exactly as the provider has it"
                }
                Url | BaseUrl | RequestUrl if has_stray_wildcard => {
                    "a `*` in `public_url` is filled from one in `path`; make `public_url` end in the whole `path`"
                }
                Id if id_header.is_none() => "name the id's header in place of {id}, such as {header.X-Event-Id}",
                Fields | Count if fields.is_none() => "say which fields are signed, such as `fields: {of: form}`",
                _ => continue,
            }
            .into());
        }
        let params = template.params().map(|name| Ok((name.into(), context.param(name)?.clone())));
        Ok(Self {
            params: params.collect::<Result<_, String>>()?,
            template,
            fields,
            url: context.public_url.unwrap_or_default().into(),
            path: context.path.into(),
            id_header: id_header.unwrap_or_default(),
        })
    }

    /// Whether it covers any of what an event says. The query counts only where the event is in it.
    pub fn covers_content(&self, context: SchemeContext) -> bool {
        let whole = self.template.0.placeholders().filter(|found| found.filter != Some(ValueFilter::Length));
        whole.into_iter().any(|found| match &found.value {
            SignedValue::Field(RequestField::Pair { list: PairList::Query, .. })
            | SignedValue::QueryString
            | SignedValue::RequestUrl => context.has_events_in_query,
            SignedValue::Fields if self.fields.as_ref().is_some_and(FieldList::is_of_the_query) => {
                context.has_events_in_query
            }
            SignedValue::Field(field) => field.header().is_none(),
            other => matches!(other, SignedValue::Body | SignedValue::BodySha256 | SignedValue::Fields),
        })
    }

    pub fn covers_the_same(&self, other: &Self) -> bool {
        self.template == other.template && self.fields == other.fields
    }

    pub fn headers(&self) -> impl Iterator<Item = &str> {
        self.template.values().filter_map(|value| match value {
            SignedValue::Field(field) => field.header(),
            SignedValue::Id => Some(&self.id_header),
            _ => None,
        })
    }

    /// The route's `path` or `public_url`, as the provider has it for this request. Where the path has a `*`, the
    /// request's own stands in whole, so that the app cannot be given another value than the one that was signed.
    fn address_of<'a>(&self, configured: &'a str, request: &Request) -> Cow<'a, str> {
        let start = configured.strip_suffix(&self.path).filter(|_| self.path.contains('*'));
        match (start.zip(request.path.as_deref()), &request.query) {
            (Some((start, path)), Some(query)) if self.path.contains('?') => format!("{start}{path}?{query}").into(),
            (Some((start, path)), _) => format!("{start}{path}").into(),
            (None, _) => configured.into(),
        }
    }

    /// A value that the request lacks counts as empty.
    pub fn of<'a, 'r: 'a>(
        &'a self,
        request: &ParsedRequest<'r>,
        timestamp: &'a str,
        secret: &'a [u8],
    ) -> Result<MessagePieces<'a>, Rejection> {
        let raw = request.raw;
        let query = raw.query.as_deref();
        let base_url = || self.address_of(&self.url, raw).split('?').next().unwrap_or_default().to_owned();
        let fields = self.fields.as_ref().map_or(Ok(JoinedFields::default()), |fields| fields.of(request))?;
        let value = |value: &'a SignedValue| -> Result<FieldValue<'a>, Rejection> {
            Ok(match value {
                SignedValue::Body => raw.body[..].into(),
                SignedValue::BodySha256 => hex::encode(Sha256::digest(&raw.body)).into_bytes().into(),
                SignedValue::Timestamp => timestamp.into(),
                SignedValue::Method => raw.method.as_str().into(),
                SignedValue::Id => raw.headers.get(&self.id_header).unwrap_or_default().into(),
                SignedValue::Url => self.address_of(&self.url, raw).as_bytes().to_vec().into(),
                SignedValue::BaseUrl => base_url().into_bytes().into(),
                SignedValue::RequestUrl => {
                    query.map_or_else(base_url, |query| format!("{}?{query}", base_url())).into_bytes().into()
                }
                SignedValue::Path => self.address_of(&self.path, raw).as_bytes().to_vec().into(),
                SignedValue::QueryString => query.unwrap_or_default().into(),
                SignedValue::Secret => secret.into(),
                SignedValue::Fields => fields.text.clone().into(),
                SignedValue::Count => fields.count.to_string().into_bytes().into(),
                SignedValue::Param(name) => {
                    self.params.iter().find(|(own, _)| own == name).map_or("", |(_, value)| value.expose()).into()
                }
                SignedValue::Field(field) => request.value(field)?.unwrap_or_default(),
            })
        };
        self.template.0.try_pieces(|found| Ok(found.write(value(&found.value)?))).collect()
    }
}
