//! What particular apps do with a URL. `tests/routers` has a model of each.

pub mod magento;
pub mod opencart;
pub mod prestashop;
pub mod wordpress;

use super::field::Field;
use super::path::FoldedPath;
use crate::setting::handler_keys::{REST_ROUTE, WC_API};

pub const METHOD_OVERRIDE: &[u8] = b"_method";

/// Some frameworks route by these instead of the method.
pub const METHOD_OVERRIDE_HEADERS: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];
/// Some frameworks route by these instead of the path, which is all that the guard sees.
pub const URL_OVERRIDE_HEADERS: [&str; 2] = ["x-original-url", "x-rewrite-url"];

/// Keys that override the path, and whose names no other app would use for plain data.
pub const OVERRIDING_KEYS: [&[u8]; 4] = [REST_ROUTE, WC_API, opencart::REWRITTEN_PATH, METHOD_OVERRIDE];

/// Reports the fields that an app makes out of a path.
pub fn fields_in_path(path: &FoldedPath, report: &mut impl FnMut(Field)) {
    wordpress::fields_in_path(path, report);
    prestashop::fields_in_path(path, report);
}
