//! OpenCart's `route`, from 2.3 to 4.

use crate::route::guard::field::fold_value;
use crate::route::guard::literal::Literal;
use crate::route::guard::urls::{FieldLocation, FieldMatcher, ValueMatcher};
use crate::setting::handler_keys::ROUTE;

/// The key in which the web server hands over a path that is no file.
pub const REWRITTEN_PATH: &[u8] = b"_route_";

/// The directories under `extension/` before version 4, whose files are controllers.
const EXTENSION_TYPES: [&[u8]; 10] = [
    b"advertise",
    b"analytics",
    b"captcha",
    b"credit_card",
    b"currency",
    b"feed",
    b"module",
    b"payment",
    b"recurring",
    b"total",
];

/// Any one of these names the handler at `route`. Other apps have a `route` key too, so only a value that begins
/// `extension/` is narrowed to what OpenCart does.
pub fn matchers(route: &[u8]) -> Vec<FieldMatcher> {
    let bare = [b"/index", b".index", b"|index"].iter().find_map(|method| route.strip_suffix(*method));
    let name = fold_value(bare.unwrap_or(route));
    // `index` is the method that runs when none is named.
    let with_index = ValueMatcher::WithTail([&name, &b"index"[..]].concat());
    // What follows a controller picks another of its methods, while what follows a method is ignored.
    let is_controller = bare.is_some() || after_extension_type(route).is_some_and(|rest| !rest.contains(&b'/'));
    let plain = if is_controller { ValueMatcher::Whole(name) } else { ValueMatcher::WithTail(name) };
    let location = if route.starts_with(b"extension/") { FieldLocation::Query } else { FieldLocation::QueryOrForm };
    [plain, with_index].map(|value| FieldMatcher { key: ROUTE.into(), value, location }).into()
}

/// The back office of the shop at `path`, which has an extension's settings page under the extension's own `route`.
/// If that directory was renamed the shop gets the request, and answers "not found" unless the caller overrides the
/// rewritten path. Version 4 may ignore that path, so it gets no such exemption.
pub fn back_office(path: &str, route: &[u8]) -> Option<Literal> {
    after_extension_type(route)?;
    let directory = path.strip_suffix("index.php").unwrap_or(path).strip_suffix('/')?;
    Some(Literal::new(None, Some(&format!("{directory}/admin/index.php")), None).without(REWRITTEN_PATH))
}

fn after_extension_type(route: &[u8]) -> Option<&[u8]> {
    let rest = route.strip_prefix(b"extension/")?;
    EXTENSION_TYPES.iter().find_map(|kind| rest.strip_prefix(*kind)?.strip_prefix(b"/"))
}

/// OpenCart escapes a value for HTML before it deletes the punctuation, so `<` leaves `lt` behind.
pub fn html_escaped(value: &[u8]) -> Vec<u8> {
    let escaped = value.iter().flat_map(|byte| match byte {
        b'&' => &b"&amp;"[..],
        b'"' => b"&quot;",
        b'<' => b"&lt;",
        b'>' => b"&gt;",
        _ => std::slice::from_ref(byte),
    });
    escaped.copied().collect()
}

/// Version 4 then decodes `%7C`, and no other escape, a second time.
pub fn html_escaped_with_bars(value: &[u8]) -> Vec<u8> {
    String::from_utf8_lossy(&html_escaped(value)).replace("%7C", "|").into()
}
