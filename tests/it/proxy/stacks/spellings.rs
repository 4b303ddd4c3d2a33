//! Requests that try to reach a handler by another name: known ones, and seeded mutations of those.

use crate::proxy::{FORM, form, in_chunks, multipart};
use crate::support::Request;

pub const PATHS: &str = r"/pay/hook.php /pay/hook.php/ /pay/hook.php/x.css //pay//hook.php /x/../pay/./hook.php
    /pay/x//../hook.php /x/%2e%2e/pay/hook.php /pay/%68ook%2ephp http://shop.example/pay/hook.php /pay%2Fhook.php
    /x%2F..%2Fpay/hook.php /pay/hook.php#x /pay/hook.php#/../../y /pay/hook.php;a=b /pay;a/hook.php /;a/pay/hook.php
    /x/..;/pay/hook.php /pay;a%2Fb/hook.php /pay/hook /cb/ /cb /pay\hook.php /pay%5Chook.php /pay/hook.php%00
    /../pay/hook.php /pay/%2568ook.php /PAY/hook.php /index.php/pay/hook.php /pay/hook.php. /pay/hook.php%3Ba";

pub const QUERIES: &str = "/?pay_hook=x /?%70ay%5Fhook=%78 /?pay.hook=x /?pay+hook=x /?pay%20hook=x /?pay[hook=x
    /?%20pay_hook=x /?+pay_hook=x /?pay_hook%00z=x /?pay_hook=y&pay_hook=x /?pay_hook=x&pay_hook=y /?PAY_HOOK=x
    /?pay-hook=x /?pay_hook[]=x /?a=1;pay_hook=x /?pay_hook=x#z";

pub const WORDPRESS: &str = r"/wp-json/omise/webhooks /wp-json/OMISE/Webhooks //wp-json/omise/webhooks
    /%77p-json/omise/webhooks /wp-json/omise/webhooks/// /wp-json/omise/webhooks\ /index.php/wp-json/omise/%77ebhooks
    /index.php/wp-json/omise/webhooks%0a /index.php/wp-json/omise/webhooks%0ax /index.php/wp-json/omise/webhooks%3Fx
    /indexXphp/wp-json/omise/webhooks /wp-blog-header.php/wp-json/omise/webhooks /any?rest.route=/OMISE/webhooks/
    /wp-json/other?rest_route=/omise/webhooks /?rest_route=/omise/webhooks%0a /?rest_route=/omise/webhooks%5C
    /?wc-api=wc_stripe /x?wc-api=WC_Stripe /?wc-api=w!c_s.tripe /a/b/wc-api/wc_stripe /wc-api/wc_%41stripe
    /wc-api/wc_<b>stripe /wc-api/wc_stripe<a/../../x> /?wc-api=wc_%3Cb%3Estripe
    /wc-api/wc_stripe/../../index.php/index.php /wp-json/omise/webhooks?_method=POST
    /index.php/index.php%3F/wc-a/index.phppi/wc_stripe /index.php/%3F%2Fwc-/api%2Fwc_stripe
    /w/p-json%2fomise%2fwebhooks%0a/../../../../index.php/
    /wc-a/index.phppi/wc_stripe%2f%2e%2e%2f%2e%2e%2f%2e%2e/index.php/index.php";

pub fn targets(lists: &[&str]) -> Vec<Request> {
    lists.iter().flat_map(|list| list.split_whitespace()).map(|target| Request::post(target, "{}")).collect()
}

pub fn methods(target: &str) -> Vec<Request> {
    let methods = ["GET", "PUT", "DELETE", "OPTIONS", "FOO", "post"];
    let with_body = |method| Request::new(method, target).with("X-HTTP-Method-Override", "POST").with_body("{}");
    methods.map(with_body).into_iter().chain([Request::new("HEAD", target)]).collect()
}

pub fn forms(key: &str, value: &str) -> Vec<Request> {
    let pair = format!("{key}={value}");
    let part = |disposition: String| multipart("/", &[("name=a", b"b"), (&disposition, value.as_bytes())]);
    let plain = part(format!("name=\"{key}\""));
    vec![
        form("/", &pair),
        form("/", format!("a=b&+{}={value}&c=d", key.replace('_', "."))),
        form("/", format!(r#"{{"id":"e","x":"&{pair}&"}}"#)),
        form("/", &pair).with("Content-Type", FORM.to_uppercase() + ",x"),
        form("/", &pair).with("Content-Type", format!("{FORM} x")),
        form("/", &pair).and("Content-Type", "application/json"),
        part(format!("name='{key}'")),
        part(format!("name=\"a\"; name={key}")),
        plain.clone().with_body(plain.text().replace('\r', "")),
        plain.clone().with("Content-Type", "multipart/form-data; xboundary=B0undary; boundary=C"),
        plain,
    ]
}

/// Forms that are not worth mutating.
pub fn bulky_forms(key: &str, value: &str) -> Vec<Request> {
    let padding = "a".repeat(500_000);
    vec![
        in_chunks(form("/", format!("{key}={value}")), 3),
        // Caddy gives each of these a form's type.
        form("/", format!("{key}={value}")).without("Content-Type"),
        form("/", format!("{{&{key}={value}")).with("Content-Type", "").and("Content-Type", "text/plain"),
        Request::post("/", format!("{key}={value}")).with("Connection", "Content-Type"),
        form("/", format!("a={padding}&{key}={value}")),
        form("/", format!("{}{key}={value}", "+".repeat(500_000))),
        multipart("/", &[("name=a", padding.as_bytes()), (&format!("name={key}"), value.as_bytes())]),
    ]
}

pub fn mutations(seeds: &[Request], count: usize) -> Vec<Request> {
    let in_target: Vec<_> =
        r#"/ // /./ /x/.. /.. /index.php . ; ;a \ + [ ] ? & = ! % %00 %0a %20 %2f %2e %3b %3f %5c %25 " < <a> `"#
            .split(' ')
            .collect();
    let in_body = [" ", "\t", "\r", "\n", "\r\n", "\0", "\"", "'", "\\", ";", "=", ",", "&", "+", ".", "--", "%00"];
    let mut rng = fastrand::Rng::with_seed(4);
    let mutant = |_| {
        let mut request = seeds[rng.usize(..seeds.len())].clone();
        for _ in 0..rng.usize(1..=2) {
            if request.target != "/" {
                request.target = mutate(&request.target, &in_target, &mut rng);
            } else if rng.u8(..4) == 0 {
                let content_type = mutate(request.header("Content-Type").unwrap(), &in_body[6..16], &mut rng);
                request = request.with("Content-Type", content_type);
            } else {
                request.body = mutate(&request.text(), &in_body, &mut rng).into();
            }
        }
        request
    };
    (0..count).map(mutant).collect()
}

fn mutate(text: &str, insertions: &[&str], rng: &mut fastrand::Rng) -> String {
    // Parsers differ most at the edges of words.
    let edges = text.match_indices(|it: char| !it.is_alphanumeric()).flat_map(|(at, _)| [at.max(1), at + 1]);
    let edges: Vec<_> = edges.chain([text.len()]).collect();
    let (before, after) = text.split_at(rng.usize(1..text.len()));
    match rng.u8(..6) {
        0 => format!("{before}%{:02x}{}", after.as_bytes()[0], &after[1..]),
        1 => format!("{before}{}{}", after[..1].to_uppercase(), &after[1..]),
        _ => {
            let (before, after) = text.split_at(edges[rng.usize(..edges.len())]);
            [before, insertions[rng.usize(..insertions.len())], after].concat()
        }
    }
}
