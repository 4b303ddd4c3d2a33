//! The kinds of value that only delivery settings have.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, de};

use crate::setting::{Period, SecretSource, deserialize_from_text};

/// A number of attempts in a length of time, such as `10/s`, `300/m` or `1/5s`. A bare number is per second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String", extend("type" = ["string", "number"]))]
pub struct Rate {
    /// The time from one attempt to the next.
    pub gap: Duration,
}

impl FromStr for Rate {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (count, per) = text.split_once('/').unwrap_or((text, "s"));
            let Period(per) = per.parse().or_else(|_| format!("1{}", per.trim()).parse()).ok()?;
            let gap = Duration::try_from_secs_f64(per.as_secs_f64() / count.trim().parse::<f64>().ok()?).ok()?;
            (Duration::from_nanos(1)..=Duration::from_hours(24)).contains(&gap).then_some(Self { gap })
        };
        parse().ok_or_else(|| format!("`{text}` is not a rate; write one such as 10/s or 300/m, and at least 1/d"))
    }
}

/// A status such as `200`, or a class such as `2xx`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String", extend("type" = ["string", "integer"]))]
pub enum StatusPattern {
    Exactly(u16),
    Class(u16),
}

impl StatusPattern {
    pub fn matches(self, status: u16) -> bool {
        self == Self::Exactly(status) || self == Self::Class(status / 100)
    }
}

impl FromStr for StatusPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |digits: &str, range: std::ops::Range<u16>| digits.parse().ok().filter(|n| range.contains(n));
        let pattern = match text.trim().to_lowercase().strip_suffix("xx") {
            Some(class) => number(class, 2..6).map(Self::Class),
            None => number(text.trim(), 200..600).map(Self::Exactly),
        };
        pattern.ok_or_else(|| format!("`{text}` is not a status; write one such as 200, or a class such as 2xx"))
    }
}

/// A length of time, or `never`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(with = "String")]
pub enum AfterUnknown {
    Wait(Duration),
    Never,
}

impl FromStr for AfterUnknown {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.trim().eq_ignore_ascii_case("never") {
            return Ok(Self::Never);
        }
        text.parse().map(|Period(wait)| Self::Wait(wait)).map_err(|error| format!("{error}, or never"))
    }
}

deserialize_from_text!(Rate, StatusPattern, AfterUnknown);

/// A header's value: text, `{env: NAME}` or `{file: PATH}`.
#[derive(Clone, Debug, JsonSchema)]
#[schemars(untagged)]
pub enum HeaderText {
    Plain(String),
    Secret(SecretSource),
}

impl<'de> Deserialize<'de> for HeaderText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Value;

        impl<'de> de::Visitor<'de> for Value {
            type Value = HeaderText;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text in quotes, {env: NAME} or {file: PATH}")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<HeaderText, E> {
                Ok(HeaderText::Plain(text.into()))
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<HeaderText, E> {
                self.visit_str(&number.to_string())
            }

            fn visit_bool<E: de::Error>(self, value: bool) -> Result<HeaderText, E> {
                self.visit_str(&value.to_string())
            }

            fn visit_map<A: de::MapAccess<'de>>(self, map: A) -> Result<HeaderText, A::Error> {
                SecretSource::deserialize(MapAccessDeserializer::new(map)).map(HeaderText::Secret)
            }
        }

        deserializer.deserialize_any(Value)
    }
}
