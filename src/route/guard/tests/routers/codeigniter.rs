//! CodeIgniter 3 (`CI_URI`).

use super::RouterCase;
use super::php::{self, Sent, before};

/// The class and the method. Further segments are the method's arguments.
fn route(sent: &Sent) -> Option<Vec<String>> {
    sent.front_controller()?;
    let path = php::raw_url_decode(sent.path());
    let mut path = path.strip_prefix("/index.php").unwrap_or(&path).to_owned();
    if path.trim_matches('/').is_empty() && sent.query().starts_with('/') {
        path = php::raw_url_decode(before(sent.query(), '?'));
    }
    let segments = path.split('/').filter(|&segment| segment != "..");
    let visible = segments.map(|it| it.replace(|it: char| it.is_ascii_control() && !"\t\n\r".contains(it), ""));
    Some(visible.map(|it| php::trim(&it).to_lowercase()).filter(|it| !it.is_empty()).take(2).collect())
}

#[test]
fn a_method() {
    RouterCase {
        path: "/pay/hook",
        runs_handler: |sent| route(sent).is_some_and(|names| names == ["pay", "hook"]),
        spellings: "/pay/hook /index.php/pay/hook/7 /index.php?/pay/hook?a=1 /index.phppay/hook /index.php%20pay/hook /pay/ho%01ok",
        insertions: "%01 %7f /..",
        pages: "/pay/thanks/{} /index.php/pay/hooks /index.php?/cart/add/{} /blog/pay/hook /search?q=/pay/hook",
    }
    .check();
}
