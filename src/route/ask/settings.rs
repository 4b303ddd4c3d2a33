//! `signature:` with the keys that call the provider. They hold conditions, of which the scheme's own module knows nothing.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, DeserializeSeed, IntoDeserializer, MapAccess};
use serde::{Deserialize, Deserializer};
use strum::{Display, EnumMessage, VariantArray};

use crate::route::condition::{Condition, ReplyCondition};
use crate::route::select::Selector;
use crate::route::settings::Off;
use crate::setting::{HeaderText, List, Period, TextOr, parse_as_keyword};
use crate::signature::SignatureSettings;

/// How the provider's requests are verified. Each key replaces the preset's.
#[derive(Clone, Debug, Default, JsonSchema)]
#[schemars(deny_unknown_fields)]
pub struct VerificationSettings {
    /// None if only `ask` or `certificate` is written.
    #[schemars(flatten, with = "SignatureSettings")]
    pub scheme: Option<SignatureSettings>,
    /// A call by which the provider confirms an event before it is acknowledged, or `off`.
    pub ask: Option<TextOr<Off, AskSettings>>,
    /// Where to fetch the certificate that a request names, in place of `public_keys`.
    pub certificate: Option<CertificateSettings>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AskSettings {
    /// Its path and query may hold selectors, such as `{body.id}`. Several are tried in turn. With no path, it takes
    /// the paths of the preset's.
    pub url: Option<List<String>>,
    /// A form to post, with selectors and `{body}`. Default: a GET with none.
    pub body: Option<String>,
    pub auth: Option<AskAuth>,
    /// A value is text, `{env: NAME}` or `{file: PATH}`.
    #[serde(default)]
    pub headers: BTreeMap<String, HeaderText>,
    /// The events that need no call. Default: none.
    pub unless: Option<Condition>,
    /// The replies that mean yes.
    pub confirmed: Option<ReplyCondition>,
    /// Selectors whose value in a yes must be the one in the event.
    pub same: Option<List<Selector>>,
    /// The other replies that mean no. Any beyond those is no answer. Default: every 2xx and 404.
    pub denied: Option<ReplyCondition>,
    /// For all the calls about one request, with their wait for a turn. Default: 5s.
    pub timeout: Option<Period>,
}

/// How a call carries the secret that verified the event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema, Display, EnumMessage, VariantArray)]
#[schemars(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum AskAuth {
    /// As the user name, with no password.
    Basic,
    None,
}

parse_as_keyword!(AskAuth);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CertificateSettings {
    /// The header that has the certificate's URL.
    pub header: Option<String>,
    /// The provider's directories of certificates, as whole URLs. A request may name only a file in one of them.
    pub under: Option<List<String>>,
}

impl<'de> Deserialize<'de> for VerificationSettings {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct SettingsVisitor;

        impl<'de> de::Visitor<'de> for SettingsVisitor {
            type Value = VerificationSettings;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a map")
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<VerificationSettings, A::Error> {
                let mut keys = SchemeKeys { map, has_any: false, others: VerificationSettings::default() };
                let scheme = SignatureSettings::deserialize(MapAccessDeserializer::new(&mut keys))?;
                let SchemeKeys { has_any, others, .. } = keys;
                let is_written = has_any || others.ask.is_none() && others.certificate.is_none();
                Ok(VerificationSettings { scheme: is_written.then_some(scheme), ..others })
            }
        }

        deserializer.deserialize_map(SettingsVisitor)
    }
}

/// Hands on the scheme's keys, and reads the others itself. serde's `flatten` would lose unknown keys and their lines.
struct SchemeKeys<A> {
    map: A,
    has_any: bool,
    others: VerificationSettings,
}

impl<'de, A: MapAccess<'de>> MapAccess<'de> for SchemeKeys<A> {
    type Error = A::Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, A::Error> {
        while let Some(key) = self.map.next_key::<String>()? {
            match key.as_str() {
                "ask" => self.others.ask = self.map.next_value()?,
                "certificate" => self.others.certificate = self.map.next_value()?,
                _ => {
                    self.has_any = true;
                    return seed.deserialize(key.into_deserializer()).map(Some);
                }
            }
        }
        Ok(None)
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, A::Error> {
        self.map.next_value_seed(seed)
    }
}
