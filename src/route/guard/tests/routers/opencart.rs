//! OpenCart 3.0 and 4.1 (`Request`, `Action`, `Factory` and `startup/seo_url`).

use super::RouterCase;
use super::php::{self, Sent};

const CONTROLLERS: [&str; 3] = ["extension/payment/paypal", "extension/payment/mybank", "checkout/cart"];

/// A value of the query, whose keys and values are all escaped for HTML and trimmed.
fn get(sent: &Sent, key: &str) -> Option<String> {
    let value = php::last_value(sent.query(), |name| php::trim(name) == key)?;
    let value = if php::is_utf8(&value) { &value } else { "" };
    let escaped = value.replace('&', "&amp;").replace('"', "&quot;").replace('<', "&lt;").replace('>', "&gt;");
    Some(php::trim(&escaped).into())
}

/// `CONTROLLER.METHOD`, in a shop whose back office was renamed and whose server rewrites every path that is no file.
fn route_3(sent: &Sent) -> Option<String> {
    let is_rewritten = sent.front_controller().is_none() || !["/", "/index.php"].contains(&sent.path());
    // A rewritten path that is no product's keyword is "not found", but the query can replace it.
    if is_rewritten && get(sent, "_route_").is_none_or(|path| !path.is_empty()) {
        return None;
    }
    let route = php::keep(&get(sent, "route")?, "_/");
    let parts: Vec<_> = route.split('/').collect();
    (1..=parts.len()).rev().find_map(|length| {
        // The file system reads `a//b.php` as `a/b.php`.
        let file: Vec<_> = parts[..length].iter().copied().filter(|part| !part.is_empty()).collect();
        let file =
            Some(file.join("/")).filter(|file| CONTROLLERS.contains(&&**file) && !parts[length - 1].is_empty())?;
        Some(format!("{file}.{}", parts.get(length).unwrap_or(&"index").to_ascii_lowercase()))
    })
}

/// `CLASS.METHOD`, both of which PHP finds in any case.
fn route_4(sent: &Sent) -> Option<String> {
    sent.front_controller()?;
    let route = get(sent, "route")?.replace('|', ".").replace("%7C", "|");
    let (controller, method) = route.rsplit_once('.').unwrap_or((&route, "index"));
    Some(format!("{}.{method}", php::keep(controller, "/")).to_ascii_lowercase())
}

#[test]
fn a_method_in_version_3() {
    RouterCase {
        path: "/index.php?route=extension/payment/mybank/result",
        runs_handler: |sent| route_3(sent).is_some_and(|it| it == "extension/payment/mybank.result"),
        spellings: "/index.php?route=extension/payment/mybank/result /?route=extension/payment/mybank/resu%3C
            /?%0broute%0a=extension/payment/mybank/resu%3C/x
            /admin/index.php?route=extension/payment/mybank/result&%0a+route_
            /admin/index.php?_route_=&route=extension/payment/mybank/result",
        insertions: "&route=x %257C %0b",
        pages: "/index.php?route=extension/payment/mybank/confirm&order={} /index.php?route=extension/payment/mybank
            /index.php?route=extension/payment/mybank/results /index.php?route=product/search&search={} /{}
            /admin/index.php?route=design/translation/add<<route=extension/payment/mybank/result&value={}",
    }
    .check();
}

#[test]
fn a_controller_in_version_3() {
    for path in ["/index.php?route=extension/payment/paypal&webhook_token=S3", "/?route=extension/payment/paypal/index"]
    {
        RouterCase {
            path,
            runs_handler: |sent| route_3(sent).is_some_and(|it| it == "extension/payment/paypal.index"),
            spellings: "/index.php?route=extension/payment/paypal&webhook_token=x /?route=extension/payment/paypal/index
                /?route=extension/payment/paypal/INDEX/x /admin/index.php?route=extension/payment/paypal&_route_",
            insertions: "/index",
            pages: "/index.php?route=extension/payment/paypal/createOrder<<product={}
                /index.php?route=extension/payment/paypal/getData&page_code={} /index.php?route=extension/payment/paypal_applepay
                /admin/index.php?route=extension/payment/paypal&user_token={} /index.php?route=checkout/cart
                /admin/index.php?route=extension/payment/paypal/save&user_token=1<<payment_paypal_status={}",
        }
        .check();
    }
}

#[test]
fn a_method_in_version_4() {
    RouterCase {
        path: "/index.php?route=extension/vault/payment/stamp.callback",
        runs_handler: |sent| route_4(sent).is_some_and(|it| it == "extension/vault/payment/stamp.callback"),
        spellings:
            "/index.php?route=extension/vault/payment/stamp.callback /x?route=extension/vault/payment/stamp|callback
            /?route=extension/vau%3C/payment/st%26.callback /?route=extension/vault/pa%257Cyment/st%25amp.c%61llback",
        insertions: "%257C |",
        pages:
            "/index.php?route=extension/vault/payment/stamp.confirm&language={} /?route=extension/vault/payment/stamp
            /en-gb/product/{} /index.php?route=checkout/payment_method.save<<payment_method=stamp.stamp&comment={}",
    }
    .check();
}

#[test]
fn a_controller_in_version_4() {
    RouterCase {
        path: "/index.php?route=extension/vault/payment/stamp",
        runs_handler: |sent| route_4(sent).is_some_and(|it| it == "extension/vault/payment/stamp.index"),
        spellings: "/?route=extension/vault/payment/stamp /?route=extension/vault/payment/stamp.index
            /?route=extension/vault/payment/stamp|Index",
        insertions: "%257C | .index",
        pages: "/?route=extension/vault/payment/stamp.confirm&order={} /?route=extension/vault/payment/stamp|confirm",
    }
    .check();
}
