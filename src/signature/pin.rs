//! `signature.pin`: the forms that signed values must have.
//!
//! Where values are joined with no separator, `order=17&invoice=200` signs as `order=172&invoice=00` does. A value of
//! a fixed form cannot take characters from its neighbours, nor give them any.

use regex::bytes::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::Deserialize;

use super::message::{MessageTemplate, SignedMessage};
use super::request::{ParsedRequest, RequestField};
use super::{Rejection, SchemeContext};
use crate::event::Name;
use crate::setting::{List, TextOr};

/// A regular expression for the whole value, or `{one_of: […]}`.
pub type PinSetting = TextOr<String, PinnedValues>;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PinnedValues {
    /// The values that it may have, written as `message` is, such as `["", "{form.order_id}"]`.
    one_of: List<MessageTemplate>,
}

#[derive(Clone, Debug)]
pub(super) struct FieldPin {
    selector: Name,
    field: RequestField,
    rule: PinRule,
}

#[derive(Clone, Debug)]
enum PinRule {
    Matches(Regex),
    OneOf(Vec<SignedMessage>),
}

impl FieldPin {
    pub fn new(selector: &str, setting: PinSetting, context: SchemeContext) -> Result<Self, String> {
        let field: RequestField = selector.parse()?;
        let rule = match setting {
            TextOr::Text(pattern) => {
                let whole =
                    RegexBuilder::new(&format!("^(?:{pattern})$")).unicode(false).dot_matches_new_line(true).build();
                PinRule::Matches(whole.map_err(|_| format!("`{pattern}` is not a regular expression"))?)
            }
            TextOr::Map(PinnedValues { one_of }) => {
                let values = one_of.0.into_iter().map(|value| SignedMessage::new(value, None, &field, context));
                PinRule::OneOf(values.collect::<Result<_, _>>()?)
            }
        };
        Ok(Self { selector: selector.into(), field, rule })
    }

    /// What the value is tied to. If the value is signed, these are too.
    pub fn messages(&self) -> &[SignedMessage] {
        if let PinRule::OneOf(values) = &self.rule { values } else { &[] }
    }

    /// A value that the request lacks counts as empty, as it does in the message.
    pub fn check(&self, request: &ParsedRequest) -> Result<(), Rejection> {
        let value = request.value(&self.field)?.unwrap_or_default().bytes;
        let is_value = |allowed: &SignedMessage| allowed.of(request, "", b"").is_ok_and(|it| it.concat() == *value);
        let holds = match &self.rule {
            PinRule::Matches(pattern) => pattern.is_match(&value),
            PinRule::OneOf(values) => values.iter().any(is_value),
        };
        if holds { Ok(()) } else { Err(Rejection::BreaksPin(self.selector.clone())) }
    }
}
