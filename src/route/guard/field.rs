//! The fields of a query or a form, read as generously as PHP or Java reads them.

use std::borrow::Cow;

use percent_encoding::{CONTROLS, utf8_percent_encode};

pub use crate::form::{fold_key, unescape};

/// The longest folded value that a route may have, so that folding a request's value can stop there.
pub const MAX_FOLDED: usize = 512;

/// A decoded key and its value.
pub struct Field<'a> {
    pub key: Cow<'a, [u8]>,
    value: &'a [u8],
    is_encoded: bool,
    /// The value goes on, but the rest was not kept.
    pub is_truncated: bool,
}

impl<'a> Field<'a> {
    pub fn plain(key: &'a [u8], value: &'a [u8], is_truncated: bool) -> Self {
        Self { key: key.into(), value, is_encoded: false, is_truncated }
    }

    /// With a value that cannot be told, and so could be any.
    pub fn unknown(key: &'a [u8]) -> Self {
        Self::plain(key, b"", true)
    }

    /// From `key=value` in a query or a urlencoded form.
    pub fn encoded(pair: &'a [u8], is_truncated: bool) -> Self {
        let (key, value) = memchr::memchr(b'=', pair).map_or((pair, &[][..]), |at| (&pair[..at], &pair[at + 1..]));
        Self { key: unescape(key), value, is_encoded: true, is_truncated }
    }

    pub fn value(&self) -> Cow<'a, [u8]> {
        if self.is_encoded { unescape(self.value) } else { self.value.into() }
    }
}

pub fn pairs(query: &[u8]) -> impl Iterator<Item = Field<'_>> {
    query.split(|&byte| byte == b'&').filter(|pair| !pair.is_empty()).map(|pair| Field::encoded(pair, false))
}

/// Part of a configured URL as a client sends it, with letters such as Thai ones percent-encoded.
pub fn as_sent(text: &str) -> Cow<'_, str> {
    utf8_percent_encode(text, CONTROLS).into()
}

/// Apps delete all kinds of character from a value before they compare it, so only letters and digits count.
pub fn fold_value(value: &[u8]) -> Vec<u8> {
    value.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase).collect()
}
