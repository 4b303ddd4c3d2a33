//! The kinds of value that only delivery settings have.

use std::str::FromStr;
use std::time::Duration;

use schemars::JsonSchema;

use crate::setting::{Period, deserialize_from_text};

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

deserialize_from_text!(StatusPattern, AfterUnknown);
