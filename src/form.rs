//! How PHP reads the names and values of a query or a URL-encoded form.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;

pub const FORM: &str = "application/x-www-form-urlencoded";

/// Each `key=value`, as it was sent.
pub fn split_pairs(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let ends = memchr::memchr_iter(b'&', text).chain([text.len()]);
    let pairs = ends.scan(0, |start, end| Some(&text[std::mem::replace(start, end + 1)..end]));
    pairs.filter(|pair| !pair.is_empty())
}

/// A key or a value, decoded. A `%` that no two hex digits follow stands for itself.
pub fn unescape(text: &[u8]) -> Cow<'_, [u8]> {
    let mut decoded = Vec::new();
    let mut rest = text;
    while let Some(at) = memchr::memchr2(b'+', b'%', rest) {
        decoded.reserve(rest.len());
        decoded.extend_from_slice(&rest[..at]);
        let digit = |offset: usize| char::from(*rest.get(at + offset)?).to_digit(16);
        let (byte, length) = match (rest[at], digit(1), digit(2)) {
            (b'+', ..) => (b' ', 1),
            (_, Some(high), Some(low)) => ((high * 16 + low) as u8, 3),
            _ => (b'%', 1),
        };
        decoded.push(byte);
        rest = &rest[at + length..];
    }
    if decoded.is_empty() {
        return text.into();
    }
    decoded.extend_from_slice(rest);
    decoded.into()
}

/// Decodes base64 as providers write it in a field or a file: in either alphabet, padded or not, on any number of lines.
pub fn any_base64(text: &[u8]) -> Option<Vec<u8>> {
    let standard = text.iter().filter(|byte| !byte.is_ascii_whitespace()).map(|&byte| match byte {
        b'-' => b'+',
        b'_' => b'/',
        other => other,
    });
    STANDARD_PAD_INDIFFERENT.decode(standard.collect::<Vec<_>>()).ok()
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
