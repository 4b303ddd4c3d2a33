//! What apps make of a field's value before they compare it with a handler's name.

use percent_encoding::percent_decode;
use smallvec::SmallVec;

use super::apps::{opencart, prestashop, wordpress};
use super::field::MAX_FOLDED;

type Rewrite = fn(&[u8]) -> Vec<u8>;

/// Each of these changes a value's letters and digits, but only if it has one of `REWRITTEN_BYTES`.
const REWRITES: [Rewrite; 4] =
    [decoded_again, opencart::html_escaped, opencart::html_escaped_with_bars, prestashop::without_escaped_zeros];
const REWRITTEN_BYTES: &[u8] = b"%&\"<>\\\0";

/// A cut can fall inside an escape, in each of two layers of encoding, and leave one of its digits behind.
const STRAY_DIGITS: usize = 2;

/// What follows a reading, which is a name that an app could make of the value.
#[derive(Clone, Copy, PartialEq)]
pub enum Remainder {
    Nothing,
    /// A part that an app may ignore, such as further segments.
    Tail,
    /// A part that an app could make anything of, so that the reading is only how the name begins.
    Unknown,
}

/// Reports each folded name that an app could make of the value of the folded `key`.
pub fn readings(key: &[u8], value: &[u8], is_truncated: bool, mut report: impl FnMut(&[u8], Remainder)) {
    if let Some(start) = wordpress::before_deletions(key, value) {
        let folded = fold(key, start, &mut report);
        return report(&folded, Remainder::Unknown);
    }
    let mut read = |text: &[u8]| match fold(key, text, &mut report) {
        folded if is_truncated && folded.len() <= MAX_FOLDED + STRAY_DIGITS => {
            report(&folded[..folded.len().saturating_sub(STRAY_DIGITS)], Remainder::Unknown)
        }
        folded => report(&folded, Remainder::Nothing),
    };
    read(value);
    if value.iter().any(|byte| REWRITTEN_BYTES.contains(byte)) {
        REWRITES.iter().map(|rewrite| rewrite(value)).filter(|text| text != value).for_each(|text| read(&text));
    }
}

/// Gives the letters and digits of `text`, until they are too many for a name, and reports those before each tail.
fn fold(key: &[u8], text: &[u8], report: &mut impl FnMut(&[u8], Remainder)) -> SmallVec<[u8; 64]> {
    let mut folded = SmallVec::new();
    let mut reported = None;
    for &byte in text {
        if byte.is_ascii_alphanumeric() {
            folded.push(byte.to_ascii_lowercase());
        } else if starts_tail(key, byte) && reported.replace(folded.len()) != Some(folded.len()) {
            report(&folded, Remainder::Tail);
        }
        if folded.len() > MAX_FOLDED + STRAY_DIGITS {
            break;
        }
    }
    folded
}

/// Whether an app may ignore a value from this byte on. OpenCart drops extra segments; WordPress does not.
fn starts_tail(key: &[u8], byte: u8) -> bool {
    matches!(byte, 0..b' ' | b'?' | b'#' | b';') || byte == b'/' && !wordpress::is_handler_key(key)
}

fn decoded_again(value: &[u8]) -> Vec<u8> {
    percent_decode(value).collect()
}
