//! The differences from nginx that `docs/proxy.md` lists.

#[derive(Debug, PartialEq)]
pub struct Listed {
    /// How its row in the docs begins.
    pub row: &'static str,
    /// What may differ.
    pub fields: &'static [&'static str],
}

pub const FRAGMENT: Listed = Listed { row: "A raw `#`", fields: &["tollhook gives 400"] };
pub const MALFORMED_REQUEST: Listed = Listed { row: "A malformed request head", fields: &["tollhook gives 400"] };
pub const NGINX_REFUSES: Listed = Listed { row: "`TRACE`", fields: &["nginx gives 400", "nginx gives 405"] };
pub const RESERVED: Listed = Listed { row: "`Tollhook-*`", fields: &["HTTP_X_ORIGINAL_URL", "HTTP_TOLLHOOK_VERIFIED"] };
pub const HOP_BY_HOP: Listed =
    Listed { row: "`Proxy-Connection`", fields: &["HTTP_PROXY_CONNECTION", "HTTP_X_HOP", "HTTP_TE"] };
pub const REASON: Listed = Listed { row: "A status line's words", fields: &["reason"] };
pub const ACCEL: Listed = Listed { row: "`X-Accel-*`", fields: &["x-accel-buffering"] };
pub const NGINX_FAILS: Listed = Listed { row: "A reply's head above 4 KiB", fields: &["nginx gives 502"] };
pub const MALFORMED_HEADER: Listed = Listed { row: "A reply's header line", fields: &["x-no-colon", "x-control"] };
pub const MALFORMED_REPLY: Listed =
    Listed { row: "A reply with no status line", fields: &["tollhook gives 502", "tollhook breaks off"] };
