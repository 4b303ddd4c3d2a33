//! WordPress's REST routes and WooCommerce's `wc-api`.

use memchr::memchr2;
use memchr::memmem::find;

use crate::route::guard::field::Field;
use crate::route::guard::path::Folded;
use crate::setting::handler_keys::{REST_ROUTE, WC_API};

/// Whether WordPress reads this key whichever of its scripts runs, and takes its value with no tail.
pub fn is_handler_key(key: &[u8]) -> bool {
    key == REST_ROUTE || key == WC_API
}

pub fn fields_in_path(path: &Folded, report: &mut impl FnMut(Field)) {
    if is_spliced(path) {
        return [REST_ROUTE, WC_API].map(Field::unknown).into_iter().for_each(report);
    }
    for (marker, key) in [(&b"wp-json/"[..], REST_ROUTE), (b"wc-api/", WC_API)] {
        // WordPress strips its home path and script name as plain text, so the marker may be anywhere.
        let Some(rest) = after(&path.text, marker) else { continue };
        let value = if path.climbs || find(rest, marker).is_some() {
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

/// When the path after the script ends in `index.php`, WordPress deletes that text wherever it is in the target, and
/// routes what is left. A `..` or an encoded `?` lets a caller put it in the middle of any word.
fn is_spliced(path: &Folded) -> bool {
    let is_index = |word: &[u8]| word.starts_with(b"index") && word.ends_with(b"php");
    (path.climbs || path.has_escapes() && path.text.contains(&b'?'))
        && after(&path.text, b".php").is_some_and(|rest| rest.windows(b"index.php".len()).any(is_index))
}

fn after<'a>(text: &'a [u8], marker: &[u8]) -> Option<&'a [u8]> {
    find(text, marker).map(|at| &text[at + marker.len()..])
}
