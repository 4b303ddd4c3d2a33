//! Targets with bytes that a browser would have percent-encoded.

use std::io::BufRead;

use super::*;
use crate::support::{Response, Shop, ppay, ppay_route};

fn get(target: &[u8]) -> Vec<u8> {
    [b"GET ", target, b" HTTP/1.1\r\nHost: shop.example\r\n\r\n"].concat()
}

/// The app answers with the request line and the body that it got.
fn before_echo(yaml: &str) -> Tollhook {
    before_raw_app(yaml, |mut visitor| {
        loop {
            let mut line = Vec::new();
            visitor.0.read_until(b'\n', &mut line)?;
            let head = read_through(&mut visitor, "\r\n\r\n")?;
            let length = head.lines().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok());
            visitor.0.by_ref().take(length.unwrap_or(0)).read_to_end(&mut line)?;
            visitor.write(Response::new(200).with_body(line).bytes())?;
        }
    })
}

#[test]
fn a_raw_target_reaches_the_app_byte_for_byte() {
    let hook = before_echo(&ppay_route(""));
    let long = [&b"/?q="[..], &[0xa1; 20_000]].concat();
    let mut visitor = connect(&hook);
    for (sent, passed) in [
        (&b"/?q=\"a\"&r=<b>%22%3c%"[..], None),
        (b"/plain?q=%22", None),
        (b"/search?q=\xca\xd4\xb9\xa4\xe9\xd2", None),
        (b"/\xca\xd4\xb9\xa4\xe9\xd2/<a>`\"?=", None),
        ("/ไทย?q=\"ไทย\"".as_bytes(), None),
        (&long, None),
        (b"http://shop.example/<a>?\xff", Some(&b"/<a>?\xff"[..])),
        (b"http://shop.example?<a>", Some(b"/?<a>")),
        (b"  /<a> ", Some(b"/<a>")),
    ] {
        visitor.write(get(sent)).unwrap();
        let line = [b"GET ", passed.unwrap_or(sent), b" HTTP/1.1\r\n"].concat();
        assert!(visitor.read_response().unwrap().body == line, "{:.80}", sent.escape_ascii().to_string());
    }
}

#[test]
fn pipelined_requests_keep_their_targets_and_bodies() {
    let hook = before_echo("");
    let body = get(b"/<body>\xff");
    let post = Request::post("/?<post>", &body).bytes();
    let mut visitor = connect(&hook);
    visitor.write([get(b"/?\"1\""), post, get(b"/?\xa1")].concat()).unwrap();
    let posted = [&b"POST /?<post> HTTP/1.1\r\n"[..], &body].concat();
    for seen in [&b"GET /?\"1\" HTTP/1.1\r\n"[..], &posted, b"GET /?\xa1 HTTP/1.1\r\n"] {
        assert_eq!(visitor.read_response().unwrap().body, seen);
    }
}

#[test]
fn the_guard_reads_a_raw_target_as_the_app_would() {
    let shop = Shop::start();
    let routes = [("wc", "/?wc-api=wc_pay"), ("cart", "/index.php?route=extension/payment/bank/result")];
    let routes = routes.map(|(name, path)| route(name, path, "")).concat();
    let hook = Tollhook::start(&shop, &format!("routes:\n{routes}"));
    for target in [
        &b"/wc-api/wc_<b>pay"[..],
        b"/wc-api/wc_\xa1pay",
        b"/?wc-api=wc_<script>x</script>pay",
        b"/?wc-api=\"wc_\xa1pay\"",
        b"/?q=\"\xa1&wc-api=wc_pay",
        b"/index.php?route=extension/payment/bank/resu<",
    ] {
        let answer = exchange(&hook, [b"POST", &get(target)[3..]].concat());
        assert!(answer.starts_with("HTTP/1.1 401"), "{}: {answer}", target.escape_ascii());
    }
    assert_eq!(shop.count(), 0);
}

#[test]
fn a_webhooks_raw_query_is_delivered_percent_encoded() {
    let shop = Shop::start();
    let event = ppay("evt_1");
    let target = event.target.clone();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    hook.accept(&event.to(&format!("{target}?note=\"<a>\"")));
    assert_eq!(shop.wait_for(1)[0].target, format!("{target}?note=%22%3Ca%3E%22"));
}

#[test]
fn a_request_that_cannot_be_parsed_is_logged_without_its_target() {
    let hook = Tollhook::start(&Shop::start(), "");
    for (head, status, cause) in [
        (get(b"/?token=S3CRET\x01"), 400, "invalid URI"),
        (get(b"http://<S3CRET>/"), 400, "target is not a path"),
        (b"G\"T /S3CRET HTTP/1.1\r\n\r\n".into(), 400, "invalid HTTP method"),
        (b"GET /S3CRET HTTP/1.1\r\nno colon\r\n\r\n".into(), 400, "invalid HTTP header"),
        (get(&[&b"/S3CRET"[..], &[b'a'; 40_000]].concat()), 431, "too large"),
    ] {
        assert!(exchange(&hook, head).starts_with(&format!("HTTP/1.1 {status}")), "{cause}");
        let line = hook.wait_for_log(cause);
        assert!(line["message"] == "request refused" && line["peer"] == "127.0.0.1", "{line}");
    }
    assert!(!hook.log().contains("S3CRET"));
}
