//! `signature:` as it is written.

use std::collections::BTreeMap;

use http::HeaderName;
use schemars::JsonSchema;
use serde::Deserialize;
use strum::{Display, EnumMessage, VariantArray};

use super::field_list::FieldListSettings;
use super::message::{MessageTemplate, SignedValue};
use super::pin::PinSetting;
use super::request::RequestField;
use super::timestamp::TimestampSetting;
use super::{Algorithm, Encoding, KeyForm, SchemeContext};
use crate::setting::{List, Problems, parse_as_keyword};

/// How the provider signs. Each key replaces the preset's.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SignatureSettings {
    /// The header that holds the signature. Short for `from: header.X`.
    pub header: Option<String>,
    /// Where the signature is: `form.x`, `query.x`, `body.a.b` or `header.X`.
    pub from: Option<String>,
    /// Default: hmac-sha256.
    pub algorithm: Option<Algorithm>,
    /// How the secret becomes the key. Default: text.
    pub key: Option<KeyForm>,
    /// What is signed. Default: `"{fields}"` with `fields`, `"{timestamp}.{body}"` with a `timestamp`, else `"{body}"`.
    pub message: Option<MessageTemplate>,
    pub fields: Option<FieldListSettings>,
    /// The forms that signed values must have, by selector. Each replaces the preset's for that selector.
    #[serde(default)]
    pub pin: BTreeMap<String, PinSetting>,
    /// `unsigned`, to accept a `message` that covers nothing of what an event says.
    pub content: Option<UnsignedContent>,
    /// What stands before the signature, such as `sha256=`. With a list, any of them may.
    pub prefix: Option<List<String>>,
    /// What stands after the signature.
    pub suffix: Option<String>,
    /// Default: hex.
    pub encoding: Option<Encoding>,
    /// What stands between the items beside a signature. Default: a comma, or a space if the prefix has a comma.
    pub separator: Option<String>,
    /// Where the time of signing is: a selector such as `header.X-Timestamp`, an item beside the signature such as `t=`,
    /// or `none`.
    pub timestamp: Option<TimestampSetting>,
    /// Variants of the scheme, of which one must match. A variant's keys replace the ones beside `any_of`.
    pub any_of: Option<Vec<SignatureSettings>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema, Display, EnumMessage, VariantArray)]
#[schemars(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum UnsignedContent {
    Unsigned,
}

parse_as_keyword!(UnsignedContent);

impl SignatureSettings {
    /// The variants that a route has, with these keys of its own and those of its `preset`. There is at least one.
    pub fn over(self, preset: Self) -> Vec<Self> {
        if self.any_of.is_some() {
            return self.or(Self { any_of: None, ..preset }).variants();
        }
        // Some keys make sense for one variant only. An algorithm picks its own, and a place or a message the first.
        let mut variants = preset.variants();
        let has_the_algorithm = |variant: &Self| Some(variant.algorithm()) == self.algorithm;
        if variants.iter().any(has_the_algorithm) {
            variants.retain(has_the_algorithm);
        } else if self.algorithm.is_some() {
            variants.truncate(1);
        }
        if self.has_field() || self.message.is_some() {
            variants.truncate(1);
        }
        variants.into_iter().map(|variant| self.clone().or(variant)).collect()
    }

    /// Each of `any_of`, completed with the keys beside it.
    pub fn variants(mut self) -> Vec<Self> {
        match self.any_of.take().filter(|variants| !variants.is_empty()) {
            Some(variants) => variants.into_iter().flat_map(|variant| variant.or(self.clone()).variants()).collect(),
            None => vec![self],
        }
    }

    /// Takes from `base` whatever is not set here.
    fn or(self, base: Self) -> Self {
        // A timestamp that is no longer signed proves nothing, so it must not refuse anything.
        let is_untimed = self.message.as_ref().is_some_and(|message| !message.has(&SignedValue::Timestamp));
        let timestamp = base.timestamp.filter(|_| !is_untimed || self.timestamp.is_some());
        // A signature in another place, of another message, is another scheme, to which the pins do not apply.
        let mut pin = if self.has_field() && self.message.is_some() { BTreeMap::new() } else { base.pin };
        let (header, from) = if self.has_field() { (self.header, self.from) } else { (base.header, base.from) };
        pin.extend(self.pin);
        Self {
            header,
            from,
            pin,
            algorithm: self.algorithm.or(base.algorithm),
            key: self.key.or(base.key),
            message: self.message.or(base.message),
            fields: self.fields.or(base.fields),
            content: self.content.or(base.content),
            prefix: self.prefix.or(base.prefix),
            suffix: self.suffix.or(base.suffix),
            encoding: self.encoding.or(base.encoding),
            separator: self.separator.or(base.separator),
            timestamp: TimestampSetting::merge(self.timestamp, timestamp),
            any_of: self.any_of,
        }
    }

    /// Reports the keys that none of the route's `variants` has a use for.
    pub fn check_use(&self, variants: &[Self], problems: &mut Problems) {
        let keys = [
            ("header", self.header.is_some()),
            ("from", self.from.is_some()),
            ("key", self.key.is_some()),
            ("message", self.message.is_some()),
            ("fields", self.fields.is_some()),
            ("pin", !self.pin.is_empty()),
            ("content", self.content.is_some()),
            ("prefix", self.prefix.is_some()),
            ("suffix", self.suffix.is_some()),
            ("encoding", self.encoding.is_some()),
            ("separator", self.separator.is_some()),
            ("timestamp", self.timestamp.is_some()),
        ];
        for (key, _) in keys.into_iter().filter(|(key, is_set)| *is_set && !variants.iter().any(|it| it.uses(key))) {
            match variants[0].algorithm() {
                _ if key == "fields" && variants[0].uses("message") => {
                    problems.add(key, "add {fields} to the `message`")
                }
                algorithm => {
                    problems.add(key, format_args!("the algorithm `{algorithm}` has no use for this; remove it"))
                }
            }
        }
        if self.any_of.as_ref().is_some_and(Vec::is_empty) {
            problems.add("any_of", "with an empty list no request could match; add a variant, or remove `any_of`");
        }
    }

    fn uses(&self, key: &str) -> bool {
        match self.algorithm() {
            Algorithm::Token => matches!(key, "header" | "from" | "prefix" | "content"),
            Algorithm::TwoC2p | Algorithm::Adyen => key == "key",
            Algorithm::Midtrans | Algorithm::None => false,
            algorithm if key == "key" => !algorithm.uses_public_keys(),
            _ => key != "fields" || self.message().has(&SignedValue::Fields),
        }
    }

    /// For a signature in a header over the whole body, `sha256` and the like are short for their HMAC, unless the
    /// message has the secret in it.
    pub fn algorithm(&self) -> Algorithm {
        let written = self.algorithm.unwrap_or_default();
        let is_short = || {
            let message = self.message();
            self.header.is_some() && !message.reads_fields() && !message.has(&SignedValue::Secret)
        };
        written.hmac().filter(|_| is_short()).unwrap_or(written)
    }

    pub(super) fn message(&self) -> MessageTemplate {
        let is_timed = self.timestamp.clone().is_some_and(|it| it.resolve().is_ok_and(|found| found.is_some()));
        let usual = match &self.fields {
            Some(_) => "{fields}",
            None if is_timed => "{timestamp}.{body}",
            None => "{body}",
        };
        self.message.clone().unwrap_or_else(|| usual.parse().expect("the usual messages are valid"))
    }

    /// Where the signature is.
    pub(super) fn field(&self, problems: &mut Problems) -> Option<RequestField> {
        match (&self.header, &self.from) {
            (Some(header), None) => problems.check("header", header_name(header)).map(RequestField::Header),
            (None, Some(from)) => problems.check("from", from.parse()),
            (Some(_), Some(_)) => {
                problems.check("from", Err("`header` says where the signature is already; remove one"))
            }
            (None, None) => problems.check(
                "",
                Err("name the signature's `header`, or write `signature: none` if the provider signs nothing; for a \
                     signature in a field, write one such as `from: form.hash`"),
            ),
        }
    }

    /// The prefixes that a signature may have: the empty one, if none is set.
    pub(super) fn prefixes(&self, context: SchemeContext) -> Result<Vec<String>, String> {
        let written = self.prefix.clone().map(|list| list.0).filter(|list| !list.is_empty());
        written.unwrap_or(vec![String::new()]).iter().map(|prefix| context.fill_params(prefix)).collect()
    }

    fn has_field(&self) -> bool {
        self.header.is_some() || self.from.is_some()
    }
}

/// Checks a header's name, and keeps its spelling.
pub fn header_name(text: &str) -> Result<String, String> {
    let name = text.trim();
    match HeaderName::try_from(name) {
        Ok(_) => Ok(name.into()),
        Err(_) => Err(format!("`{name}` is not a header's name; write one such as X-Signature")),
    }
}
