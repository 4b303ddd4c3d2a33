//! The body of a route's acknowledgement, which may repeat values of the request.

use std::str::FromStr;

use bytes::Bytes;
use quick_xml::escape::escape;
use serde_json::json;

use super::Route;
use super::select::{FieldReader, Selector};
use crate::event::{Request, Time};
use crate::signature::answers::two_checkout_receipt;
use crate::template::{JsonTemplate, Template};

#[derive(Clone, Debug)]
pub enum AckBody {
    Fixed(Bytes),
    Filled(AckTemplate, FieldReader),
}

/// By the way in which its values are escaped.
#[derive(Clone, Debug)]
pub enum AckTemplate {
    Text(Template<AckValue>),
    Markup(Template<AckValue>),
    Json(JsonTemplate<AckValue>),
}

#[derive(Clone, Debug)]
pub enum AckValue {
    Selected(Selector),
    TwoCheckoutReceipt,
}

impl FromStr for AckValue {
    type Err = ();

    fn from_str(name: &str) -> Result<Self, ()> {
        match name {
            "two_checkout_receipt" => Ok(Self::TwoCheckoutReceipt),
            _ if name.contains('.') => name.parse().map(Self::Selected).map_err(drop),
            _ => Err(()),
        }
    }
}

impl AckBody {
    pub(super) fn new(text: String, content_type: &str) -> Self {
        let template = Template::<AckValue>::lenient(&text);
        if template.placeholders().next().is_none() {
            return Self::Fixed(text.into());
        }
        let reader = FieldReader::new(template.placeholders().filter_map(|value| match value {
            AckValue::Selected(selector) => Some(selector),
            AckValue::TwoCheckoutReceipt => None,
        }));
        let template = match content_type.to_lowercase() {
            json if json.contains("json") => AckTemplate::Json(JsonTemplate::lenient(&text)),
            markup if markup.contains("xml") || markup.contains("html") => AckTemplate::Markup(template),
            _ => AckTemplate::Text(template),
        };
        Self::Filled(template, reader)
    }

    /// The type that a body's own first character suggests. A request's value does not count, as its sender chose it.
    pub(super) fn usual_content_type(text: &str) -> Option<&'static str> {
        Some(match Template::<AckValue>::lenient(text).fill(|_| "x".into()).trim_start().chars().next()? {
            '{' => "application/json",
            '<' => "application/xml",
            _ => "text/plain; charset=utf-8",
        })
    }
}

impl Route {
    /// The body that acknowledges this request.
    pub fn ack_body(&self, request: &Request) -> Bytes {
        let (template, reader) = match &self.ack.body {
            AckBody::Fixed(body) => return body.clone(),
            AckBody::Filled(template, reader) => (template, reader),
        };
        let content = self.content(request);
        let fields = reader.read(&content);
        let text = |value: &AckValue| match value {
            AckValue::Selected(selector) => fields.text(selector).map(String::from),
            AckValue::TwoCheckoutReceipt => {
                let key = self.verifier.as_ref()?.verify(request, Time::now()).ok()?;
                two_checkout_receipt(request, key.secret()?, Time::now())
            }
        };
        let filled = match template {
            AckTemplate::Text(template) => template.fill(|value| text(value).unwrap_or_default()),
            AckTemplate::Json(template) => template.fill(|value| json!(text(value)).to_string()),
            AckTemplate::Markup(template) => template.fill(|value| match value {
                AckValue::Selected(_) => escape(text(value).unwrap_or_default()).into(),
                AckValue::TwoCheckoutReceipt => text(value).unwrap_or_default(),
            }),
        };
        filled.into()
    }
}
