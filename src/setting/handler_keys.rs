//! The keys of an address's query that name its handler. Any other pair is a token, which the guard checks and the
//! mask hides.

pub const REST_ROUTE: &[u8] = b"rest_route";
pub const WC_API: &[u8] = b"wc-api";
/// OpenCart's.
pub const ROUTE: &[u8] = b"route";
/// PrestaShop's, with `CONTROLLER`.
pub const MODULE: &[u8] = b"module";
pub const CONTROLLER: &[u8] = b"controller";
/// PrestaShop's `fc=module`, for which the path `/module/…` stands.
const FRONT_CONTROLLER: &[u8] = b"fc";

pub type Keys = &'static [&'static [u8]];

/// Each set settles the handler by itself. With one, the rest of a route's query is only data.
pub const DECIDING_KEYS: [Keys; 4] = [&[REST_ROUTE], &[WC_API], &[ROUTE], &[MODULE, CONTROLLER]];

/// The keys by which other scripts commonly pick a handler.
const SCRIPT_KEYS: Keys = &[MODULE, CONTROLLER, b"option", b"task", b"action", b"do", b"gateway", b"gw"];

/// The first set of deciding keys that an address `has` whole.
pub fn deciding(has: impl Fn(&[u8]) -> bool) -> Option<Keys> {
    DECIDING_KEYS.into_iter().find(|keys| keys.iter().all(|key| has(key)))
}

/// The keys that name the handler in an address with these `deciding` keys.
pub fn all(deciding: Option<Keys>) -> impl Iterator<Item = &'static [u8]> {
    let keys = deciding.unwrap_or(SCRIPT_KEYS);
    keys.iter().copied().chain(keys.contains(&CONTROLLER).then_some(FRONT_CONTROLLER))
}
