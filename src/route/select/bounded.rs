//! Keeps a selected value short enough to be stored and indexed.

use std::borrow::Cow;

use sha2::{Digest, Sha256};

/// Longer text is cut and ends in its hash, so that no event can bloat an index.
const MAX_TEXT: usize = 200;

/// Text that is shortened comes out longer than any that is not, so the two cannot be confused.
pub fn bounded(text: Cow<str>) -> String {
    if text.len() <= MAX_TEXT {
        return text.into_owned();
    }
    let start = &text[..text.ceil_char_boundary(MAX_TEXT - 64)];
    format!("{start}…{}", hex::encode(Sha256::digest(text.as_bytes())))
}
