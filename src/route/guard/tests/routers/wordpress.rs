//! WordPress 6 with pretty permalinks (`WP::parse_request`), and WooCommerce 10 (`LegacyRestApiStub`).

use super::RouterCase;
use super::php::{self, Sent, before};

#[derive(PartialEq)]
enum WordPressHandler {
    WcApi(String),
    Remainder(String),
}

fn route(sent: &Sent) -> Option<WordPressHandler> {
    let rewritten = rewrite(&requested_path(sent)?);
    let variable = |key: &str| {
        let from_path = rewritten.clone().filter(|(name, _)| *name == key).map(|(_, value)| value);
        sent.post(key).or(sent.get(key)).or(from_path).filter(|value| !php::is_empty(value))
    };
    let is_mismatch = |key| sent.get(key).zip(sent.post(key)).is_some_and(|(get, post)| get != post);
    if is_mismatch("wc-api") || is_mismatch("rest_route") {
        return None;
    }
    let in_query = sent.get("wc-api").filter(|name| !php::is_empty(name)).map(|name| php::keep(&name, "_-"));
    if let Some(name) = in_query.or(variable("wc-api")).filter(|name| !php::is_empty(name)) {
        return Some(WordPressHandler::WcApi(clean(&name).to_ascii_lowercase()));
    }
    let route = variable("rest_route")?;
    let route = route.trim_end_matches(['/', '\\']);
    Some(WordPressHandler::Remainder(route.strip_suffix('\n').unwrap_or(route).to_ascii_lowercase()))
}

fn requested_path(sent: &Sent) -> Option<String> {
    let info = before(&sent.front_controller()?, '?').replace('%', "%25");
    let rest = sent.path().replace(&info, "");
    let info = info.trim_matches('/');
    let ends_in_index = info.strip_suffix("php").is_some_and(|start| {
        let mut start = start.chars();
        start.next_back().is_some() && start.as_str().ends_with("index")
    });
    Some(if info.is_empty() || ends_in_index { rest.trim_matches('/') } else { info }.into())
}

/// The first rule that matches the path, either as it is or decoded.
fn rewrite(path: &str) -> Option<(&'static str, String)> {
    type Rule = fn(&str) -> Option<&str>;
    let rules: [(&str, Rule); 4] = [
        ("wc-api-route", |path| path.strip_prefix("wc-api/v")?.strip_prefix(['1', '2', '3'])),
        ("rest_route", |path| Some(before(path.strip_prefix("wp-json")?, '\n')).filter(|it| it.starts_with('/'))),
        ("rest_route", |path| {
            let rest = path.strip_prefix("index")?.strip_prefix(|it| it != '\n')?.strip_prefix("php/wp-json")?;
            Some(before(rest, '\n')).filter(|it| it.starts_with('/'))
        }),
        ("wc-api", |path| {
            let rest = path.strip_prefix("wc-api/").or(path.split_once("/wc-api/").map(|(_, rest)| rest))?;
            Some(rest.strip_suffix('\n').unwrap_or(rest)).filter(|rest| !rest.contains('\n'))
        }),
    ];
    let decoded = php::url_decode(path);
    rules.into_iter().find_map(|(key, rule)| Some((key, rule(path).or(rule(&decoded))?.into())))
}

/// `sanitize_text_field`.
fn clean(text: &str) -> String {
    let mut text = if php::is_utf8(text) { text.to_owned() } else { String::new() };
    while let Some(open) = text.find('<') {
        match text[open + 1..].find(['<', '>']).map(|length| open + 1 + length) {
            Some(close) if text[close..].starts_with('>') => text.replace_range(open..=close, ""),
            _ => text.replace_range(open..=open, "&lt;"),
        }
    }
    let is_escape = |word: &[u8]| word[0] == b'%' && word[1..].iter().all(u8::is_ascii_hexdigit);
    while let Some(at) = text.as_bytes().windows(3).position(is_escape) {
        text.replace_range(at..at + 3, "");
    }
    php::trim(&text).into()
}

#[test]
fn a_wc_api_handler() {
    RouterCase {
        path: "/?wc-api=wc_stripe",
        runs_handler: |sent| route(sent) == Some(WordPressHandler::WcApi("wc_stripe".into())),
        spellings: "/?wc-api=wc_stripe /cart/?a=1&wc-api=WC_Stripe /wc-api/wc_stripe/ /hello/wc-api/wc_stripe
            /index.php/wc-api/wc_stripe /%77c-api/wc_%3Cb%3Estripe /<<wc-api=wc_stripe /<<wc-api=wc_%2541stripe
            /index.php/index.php%3F/wc-a/index.phppi/wc_stripe /index.php/wc-api/v3/../wc_stripe
            /index.php/%3F%2Fwc-/api%2Fwc_stripe
            /wc-a/index.phppi/wc_stripe%2f%2e%2e%2f%2e%2e%2f%2e%2e/index.php/index.php",
        insertions: "%41 %2541 %3Cb%3E %3Ca/b%3E /index.php /wc-api/",
        pages: "/wc-api/v3/customers/email/{} /wc-api/v2/orders/{}/notes?filter[q]={} /index.php/wc-api/v3/coupons/code/{}
            /%E0%B8%A3/wc-api/v3/products/{} /wc-api/wc_gateway_paypal/{} /wc-api/wc_stripe_return/?key={}
            /?wc-api=wc_gateway_paypal{} /?wc-ajax=wc_stripe_verify_intent&order={} /product/{}/ /?s={}
            /checkout/<<payment_method=wc_stripe&order_comments={} /<<wc-api=omise_callback{} /index.php/about/index.php",
    }
    .check();
}

#[test]
fn a_rest_route() {
    RouterCase {
        path: "/wp-json/omise/webhooks",
        runs_handler: |sent| route(sent) == Some(WordPressHandler::Remainder("/omise/webhooks".into())),
        spellings: "/wp-json/omise/webhooks /index.php/wp-json/omise/webhooks /indexXphp/wp-json/omise/webhooks/
            /%77p-json/omise/webhooks%0ax /cart?rest_route=/omise/webhooks /<<a=1&rest.route=/omise/webhooks
            /w/p-json%2fomise%2fwebhooks%0a/../../../../index.php/",
        insertions: "/index.php /wp-json/ %0ax",
        pages: "/wp-json/wp/v2/posts?search={} /wp-json/wc/v3/coupons/{} /wp-json/omise/paynow-payment-status?key={}
            /wp-json/omise/webhooks/a{} /?rest_route=/wc/store/v1/products/{} /omise/webhooks /wp-json/
            /wp-json/wc/store/v1/checkout<<note={}",
    }
    .check();
}
