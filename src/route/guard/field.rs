//! The fields of a query or a form, read as generously as PHP or Java reads them.

use std::borrow::Cow;

use percent_encoding::percent_decode;

/// No route's value is anywhere near this long, once folded.
pub const MAX_FOLDED: usize = 512;

/// A decoded key and its value.
pub struct Field<'a> {
    pub key: Cow<'a, [u8]>,
    value: &'a [u8],
    is_encoded: bool,
    /// The value goes on, but the rest was not kept.
    pub is_cut: bool,
}

impl<'a> Field<'a> {
    pub fn plain(key: &'a [u8], value: &'a [u8], is_cut: bool) -> Self {
        Self { key: key.into(), value, is_encoded: false, is_cut }
    }

    /// From `key=value` in a query or a urlencoded form.
    pub fn encoded(pair: &'a [u8], is_cut: bool) -> Self {
        let (key, value) = memchr::memchr(b'=', pair).map_or((pair, &[][..]), |at| (&pair[..at], &pair[at + 1..]));
        Self { key: unescape(key), value, is_encoded: true, is_cut }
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

/// PHP drops leading spaces, ends a key at a NUL or an index, and turns ` `, `.` and a lone `[` into `_`.
pub fn fold_key(key: &[u8]) -> Cow<'_, [u8]> {
    if !key.iter().any(|&byte| matches!(byte, 0..=b' ' | b'.' | b'[' | b'A'..=b'Z')) {
        return key.into();
    }
    let key = key.split(|&byte| byte == 0).next().unwrap_or_default().trim_ascii_start();
    let index = memchr::memchr(b'[', key).filter(|&at| key[at..].contains(&b']'));
    let fold = |&byte: &u8| if matches!(byte, b' ' | b'.' | b'[') { b'_' } else { byte.to_ascii_lowercase() };
    key[..index.unwrap_or(key.len())].iter().map(fold).collect()
}

/// Apps delete all kinds of character from a value before they compare it, so only letters and digits count.
pub fn fold_value(value: &[u8]) -> Vec<u8> {
    value.iter().filter(|byte| byte.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase).collect()
}

/// Reports each folded value that an app could make of `value`: the whole, and what comes before any
/// byte that `may_end` it. Some apps decode a second time.
pub fn readings(value: &[u8], may_end: impl Fn(u8) -> bool, mut report: impl FnMut(&[u8])) {
    let again: Cow<[u8]> = percent_decode(value).into();
    for text in [Some(value), (*again != *value).then_some(&*again)].into_iter().flatten() {
        let mut folded = smallvec::SmallVec::<[u8; 64]>::new();
        let mut reported = None;
        for &byte in text {
            if byte.is_ascii_alphanumeric() {
                folded.push(byte.to_ascii_lowercase());
            } else if may_end(byte) && reported.replace(folded.len()) != Some(folded.len()) {
                report(&folded);
            }
            if folded.len() > MAX_FOLDED {
                break;
            }
        }
        report(&folded);
    }
}
