//! Request targets that servers take and a `Uri` cannot hold: those with a raw `"`, `<`, `>` or backtick, or in a
//! charset such as TIS-620.
//!
//! The request's URI has such bytes percent-encoded, which any app decodes to the same, so the guard and intake need
//! not know of them. The client sends the bytes as they came.

use bytes::Bytes;
use http::{Request, Uri};
use percent_encoding::percent_encode_byte;

/// A request's extension: its path and query as they came.
#[derive(Clone)]
struct RawTarget(Bytes);

pub struct BadTarget;

/// Whether a `Uri` may refuse this byte, though servers take it.
pub fn is_raw_byte(byte: u8) -> bool {
    matches!(byte, b'"' | b'<' | b'>' | b'`' | 0x80..)
}

/// Gives the request the target of this request line.
pub fn set_target<B>(request: &mut Request<B>, sent: &[u8]) -> Result<(), BadTarget> {
    // A `Uri` would cut it off without a word, while a front proxy may have judged the path with what follows.
    if sent.contains(&b'#') {
        return Err(BadTarget);
    }
    if let Ok(uri) = Uri::try_from(sent) {
        *request.uri_mut() = uri;
        return Ok(());
    }
    let encoded = encode(sent);
    let uri = Uri::try_from(&encoded).map_err(|_| BadTarget)?;
    let origin = encoded.strip_suffix(uri.path_and_query().ok_or(BadTarget)?.as_str()).ok_or(BadTarget)?;
    let raw = sent.strip_prefix(origin.as_bytes()).ok_or(BadTarget)?;
    let root: &[u8] = if raw.starts_with(b"/") { b"" } else { b"/" };
    request.extensions_mut().insert(RawTarget([root, raw].concat().into()));
    *request.uri_mut() = uri;
    Ok(())
}

/// Leaves UTF-8 as it is, like a target that needs no encoding.
fn encode(sent: &[u8]) -> String {
    let mut encoded = String::new();
    for chunk in sent.utf8_chunks() {
        for letter in chunk.valid().chars() {
            match u8::try_from(letter) {
                Ok(byte) if byte.is_ascii() && is_raw_byte(byte) => encoded.push_str(percent_encode_byte(byte)),
                _ => encoded.push(letter),
            }
        }
        encoded.extend(chunk.invalid().iter().map(|&byte| percent_encode_byte(byte)));
    }
    encoded
}

pub(super) fn has_raw_target<B>(request: &Request<B>) -> bool {
    request.extensions().get::<RawTarget>().is_some()
}

/// Gives the request a URI as long as its raw target, and returns the bytes to write over the start of its head.
/// They are none if it has no such target.
pub(super) fn take_raw_start<B>(request: &mut Request<B>) -> Bytes {
    let Some(RawTarget(target)) = request.extensions_mut().remove() else { return Bytes::new() };
    *request.uri_mut() = "/".repeat(target.len()).parse().expect("the encoded target was longer, and is a URI");
    [request.method().as_str().as_bytes(), b" ", &target].concat().into()
}
