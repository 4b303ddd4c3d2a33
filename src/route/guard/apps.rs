//! What particular apps do with a URL: WordPress, WooCommerce, PrestaShop, OpenCart and Magento.

use memchr::memmem::find;

use super::field::{Field, MAX_FOLDED, fold_value};
use super::path::Folded;

const REST_ROUTE: &[u8] = b"rest_route";
const WC_API: &[u8] = b"wc-api";
const OPENCART_ROUTE: &[u8] = b"route";
const MODULE: &[u8] = b"module";
const CONTROLLER: &[u8] = b"controller";
pub const METHOD_OVERRIDE: &[u8] = b"_method";

/// Some frameworks route by these instead of the method.
pub const METHOD_OVERRIDE_HEADERS: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
/// And by these instead of the path, which the guard has judged.
pub const URL_OVERRIDE_HEADERS: [&str; 2] = ["x-original-url", "x-rewrite-url"];

/// Keys that override the path, and whose names no other app would use for plain data.
pub const OVERRIDING_KEYS: [&[u8]; 4] = [REST_ROUTE, WC_API, b"_route_", METHOD_OVERRIDE];

/// The keys that settle the handler by themselves. With these, the rest of a route's query is only data.
pub const DECIDING_KEYS: [&[&[u8]]; 4] = [&[REST_ROUTE], &[WC_API], &[OPENCART_ROUTE], &[MODULE, CONTROLLER]];

/// Paths that reach one handler of a Magento module. Magento can put any store's code before them.
pub const MAGENTO_HANDLERS: [&[&str]; 2] =
    [&["/stripe/webhooks", "/cryozonic-stripe/webhooks"], &["/omise/callback/webhook"]];

/// Reports the fields that an app makes out of a path. A value that cannot be told is empty and cut.
pub fn fields_in_path(path: &Folded, report: &mut impl FnMut(Field)) {
    for (marker, key) in [(&b"wp-json/"[..], REST_ROUTE), (b"wc-api/", WC_API)] {
        // WordPress strips its home path and script name as plain text, so the marker may be anywhere.
        let Some(at) = find(&path.text, marker) else { continue };
        let rest = &path.text[at + marker.len()..];
        // It reads the raw target, the server's tidied one, or one with the other cut out.
        let is_unclear =
            find(rest, b"..").or(find(rest, marker)).is_some() || key == WC_API && path.raw.contains(&b'%');
        report(Field::plain(key, if is_unclear { b"" } else { rest }, is_unclear));
    }
    if find(&path.text, MODULE).is_some() {
        prestashop_fields(path, report);
    }
}

/// `/module/NAME/CONTROLLER` under any prefix, where the controller may be `module-NAME-CONTROLLER`.
fn prestashop_fields(path: &Folded, report: &mut impl FnMut(Field)) {
    let mut rest = path.segments().skip_while(|&segment| segment != MODULE).skip(1);
    if path.is_scrambled() {
        return rest.for_each(|segment| [MODULE, CONTROLLER].into_iter().for_each(|key| report(plain(key, segment))));
    }
    for (key, segment) in [MODULE, CONTROLLER].into_iter().zip(&mut rest) {
        report(plain(key, segment));
        if let Some(both) = find(segment, b"module-").map(|at| &segment[at + 7..]) {
            let parts = both.rsplitn(2, |&byte| byte == b'-');
            [CONTROLLER, MODULE].into_iter().zip(parts).for_each(|(key, value)| report(plain(key, value)));
        }
    }
}

fn plain<'a>(key: &'a [u8], value: &'a [u8]) -> Field<'a> {
    Field::plain(key, value, false)
}

/// Whether an app could make any value at all of this one. WooCommerce deletes tags, their content
/// and escapes; elsewhere, what was cut off matters only after a long run of padding.
pub fn could_be_anything(key: &[u8], value: &[u8], is_cut: bool) -> bool {
    match key {
        WC_API => is_cut || value.iter().any(|byte| b"<%".contains(byte)),
        _ => is_cut && fold_value(value).len() <= MAX_FOLDED,
    }
}

/// Whether an app may ignore a value from this byte on. OpenCart drops extra segments; WordPress does not.
pub fn may_end_value(key: &[u8], byte: u8) -> bool {
    matches!(byte, 0..b' ' | b'?' | b'#' | b';') || byte == b'/' && key != REST_ROUTE && key != WC_API
}
