//! WordPress's REST routes and WooCommerce's `wc-api`.

use memchr::memchr2;
use memchr::memmem::find;

use crate::route::guard::field::Field;
use crate::route::guard::path::FoldedPath;
use crate::setting::handler_keys::{REST_ROUTE, WC_API};

/// Whether WordPress reads this key whichever of its scripts runs, and takes its value with no tail.
pub fn is_handler_key(key: &[u8]) -> bool {
    key == REST_ROUTE || key == WC_API
}

pub fn fields_in_path(path: &FoldedPath, report: &mut impl FnMut(Field)) {
    if is_spliced(path) {
        return [REST_ROUTE, WC_API].map(Field::unknown).into_iter().for_each(report);
    }
    for (marker, key) in [(&b"wp-json/"[..], REST_ROUTE), (b"wc-api/", WC_API)] {
        // WordPress strips its home path and script name as plain text, so the marker may be anywhere.
        let Some(rest) = after(&path.text, marker) else { continue };
        let value = if path.has_dot_dot || find(rest, marker).is_some() {
            // It reads either the raw target or the server's tidied one, and these differ.
            None
        } else if key == WC_API && path.has_escapes() {
            // WooCommerce deletes the escapes that nothing has decoded.
            after(path.raw, marker)
        } else {
            Some(rest)
        };
        report(value.map_or(Field::unknown(key), |value| Field::plain(key, value, false)));
    }
}

/// The start of a `wc-api` value, if WooCommerce may delete parts of the rest: tags, their content and escapes.
pub fn before_deletions<'a>(key: &[u8], value: &'a [u8]) -> Option<&'a [u8]> {
    (key == WC_API).then(|| memchr2(b'<', b'%', value)).flatten().map(|at| &value[..at])
}

/// WordPress deletes the path after the script (`PATH_INFO`, up to any `?`) wherever that text is in the target, and may
/// route what is left. The text begins with `/`, and a `..` or an encoded `?` lets a caller repeat it inside any word.
fn is_spliced(path: &FoldedPath) -> bool {
    let goes_on_after_query_mark = || {
        let mark = path.raw.windows(3).position(|escape| escape.eq_ignore_ascii_case(b"%3f"));
        mark.is_some_and(|at| path.raw[at..path.raw.len() - 1].contains(&b'/'))
    };
    (path.has_dot_dot || path.has_escapes() && goes_on_after_query_mark()) && find(&path.text, b".php/").is_some()
}

fn after<'a>(text: &'a [u8], marker: &[u8]) -> Option<&'a [u8]> {
    find(text, marker).map(|at| &text[at + marker.len()..])
}
