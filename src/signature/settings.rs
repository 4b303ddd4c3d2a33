//! `signature:` as it is written.

use http::HeaderName;
use schemars::JsonSchema;
use serde::Deserialize;
use strum::{Display, EnumMessage, VariantArray};

use super::message::MessageTemplate;
use super::timestamp::TimestampSetting;
use crate::setting::{List, Problems, parse_as_keyword};

/// How the provider signs. Each key replaces the preset's.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SignatureSettings {
    /// The header that holds the signature.
    pub header: Option<String>,
    /// Default: hmac-sha256.
    pub algorithm: Option<Algorithm>,
    /// How the secret becomes the key. Default: text.
    pub key: Option<KeyForm>,
    /// What is signed, such as `"{timestamp}.{body}"`. Default: that if there is a `timestamp`, else `"{body}"`.
    pub message: Option<MessageTemplate>,
    /// What stands before the signature, such as `sha256=`. With a list, any of them may.
    pub prefix: Option<List<String>>,
    /// Default: hex.
    pub encoding: Option<Encoding>,
    /// What stands between the header's items. Default: a comma, or a space if the prefix has a comma.
    pub separator: Option<String>,
    /// Where the time of signing is: `header.X-Timestamp`, an item of the signature's header such as `t=`, or `none`.
    pub timestamp: Option<TimestampSetting>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, JsonSchema, Display, EnumMessage, VariantArray)]
#[schemars(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Algorithm {
    #[default]
    #[strum(to_string = "hmac-sha256", serialize = "sha256", serialize = "hs256")]
    HmacSha256,
    #[strum(to_string = "hmac-sha1", serialize = "sha1")]
    HmacSha1,
    #[strum(to_string = "hmac-sha384", serialize = "sha384", serialize = "hs384")]
    HmacSha384,
    #[strum(to_string = "hmac-sha512", serialize = "sha512", serialize = "hs512")]
    HmacSha512,
    /// The header holds the secret itself.
    #[strum(to_string = "token", serialize = "plain", serialize = "plain-token")]
    Token,
    #[schemars(rename = "2c2p")]
    #[strum(to_string = "2c2p")]
    TwoC2p,
    Adyen,
    Midtrans,
    /// Nothing is checked.
    #[strum(to_string = "none", serialize = "unsigned")]
    None,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, JsonSchema, Display, EnumMessage, VariantArray)]
#[schemars(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum KeyForm {
    /// The secret's own bytes.
    #[default]
    #[strum(to_string = "text", serialize = "raw", serialize = "utf8", serialize = "plain")]
    Text,
    /// Decoded, after dropping any `whsec_`.
    Base64,
    Hex,
    /// Text in which `&amp;` and the like stand for their characters.
    Html,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, JsonSchema, Display, EnumMessage, VariantArray)]
#[schemars(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Encoding {
    #[default]
    Hex,
    Base64,
    #[schemars(rename = "base64url")]
    #[strum(to_string = "base64url")]
    Base64Url,
}

parse_as_keyword!(Algorithm, KeyForm, Encoding);

impl SignatureSettings {
    /// Takes from `preset` whatever is not set here.
    pub fn or(self, preset: Self) -> Self {
        // A timestamp that is no longer signed proves nothing, so it must not refuse anything.
        let is_untimed = self.message.as_ref().is_some_and(|message| !message.has_timestamp());
        let inherited = preset.timestamp.filter(|_| !is_untimed || self.timestamp.is_some());
        Self {
            header: self.header.or(preset.header),
            algorithm: self.algorithm.or(preset.algorithm),
            key: self.key.or(preset.key),
            message: self.message.or(preset.message),
            prefix: self.prefix.or(preset.prefix),
            encoding: self.encoding.or(preset.encoding),
            separator: self.separator.or(preset.separator),
            timestamp: TimestampSetting::merge(self.timestamp, inherited),
        }
    }

    /// Reports the keys that `algorithm` would ignore.
    pub fn check_use(&self, algorithm: Algorithm, problems: &mut Problems) {
        let used: &[&str] = match algorithm {
            Algorithm::Token => &["header", "prefix"],
            Algorithm::TwoC2p | Algorithm::Adyen => &["key"],
            Algorithm::Midtrans | Algorithm::None => &[],
            _ => return,
        };
        let keys = [
            ("header", self.header.is_some()),
            ("key", self.key.is_some()),
            ("message", self.message.is_some()),
            ("prefix", self.prefix.is_some()),
            ("encoding", self.encoding.is_some()),
            ("separator", self.separator.is_some()),
            ("timestamp", self.timestamp.is_some()),
        ];
        for (key, _) in keys.into_iter().filter(|(key, is_set)| *is_set && !used.contains(key)) {
            problems.add(key, format_args!("the algorithm `{algorithm}` has no use for this; remove it"));
        }
    }

    pub(super) fn required_header(&self, problems: &mut Problems) -> Option<String> {
        let missing = "name the signature's `header`, or write `signature: none` if the provider signs nothing";
        let header = problems.check("", self.header.as_deref().ok_or(missing))?;
        problems.check("header", header_name(header))
    }

    /// The prefixes that a signature may have: the empty one, if none is set.
    pub(super) fn prefixes(&self) -> Vec<String> {
        self.prefix.clone().map(|list| list.0).filter(|list| !list.is_empty()).unwrap_or(vec![String::new()])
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
