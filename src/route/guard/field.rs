//! The fields of a query or a form, read as generously as PHP or Java reads them.

use std::borrow::Cow;

use percent_encoding::{CONTROLS, percent_decode, utf8_percent_encode};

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

/// A key or a value of a query or a urlencoded form.
pub fn unescape(text: &[u8]) -> Cow<'_, [u8]> {
    if !text.iter().any(|byte| matches!(byte, b'+' | b'%')) {
        return text.into();
    }
    let spaced: Vec<u8> = text.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
    percent_decode(&spaced).collect()
}

/// Part of a configured URL as a client sends it, with letters such as Thai ones percent-encoded.
pub fn as_sent(text: &str) -> Cow<'_, str> {
    utf8_percent_encode(text, CONTROLS).into()
}

/// PHP drops leading spaces, ends a key at a NUL or an index, and turns ` `, `.` and a lone `[` into `_`. OpenCart
/// then trims the other kinds of white space.
pub fn fold_key(key: &[u8]) -> Cow<'_, [u8]> {
    if !key.iter().any(|&byte| matches!(byte, 0..=b' ' | b'.' | b'[' | b'A'..=b'Z')) {
        return key.into();
    }
    let key = key.split(|&byte| byte == 0).next().unwrap_or_default();
    let key = &key[key.iter().take_while(|&&byte| byte == b' ').count()..];
    let index = memchr::memchr(b'[', key).filter(|&at| key[at..].contains(&b']'));
    let mut key = &key[..index.unwrap_or(key.len())];
    while let [b'\t'..=b'\r', rest @ ..] | [rest @ .., b'\t'..=b'\r'] = key {
        key = rest;
    }
    let fold = |&byte: &u8| if matches!(byte, b' ' | b'.' | b'[') { b'_' } else { byte.to_ascii_lowercase() };
    key.iter().map(fold).collect()
}

/// Apps delete all kinds of character from a value before they compare it, so only letters and digits count.
pub fn fold_value(value: &[u8]) -> Vec<u8> {
    value.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase).collect()
}
