//! Requests that two servers could read differently.

use super::*;
use crate::support::{PPAY_PATH, Shop, ppay_route};

#[test]
fn ambiguous_framing_never_yields_a_second_request() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    let hidden = String::from_utf8(Request::post(PPAY_PATH, "{}").bytes()).unwrap();
    let (length, empty) = (hidden.len(), "0\r\n\r\n");
    for (headers, start, status) in [
        (format!("Content-Length: 0\r\nContent-Length: {length}"), "", 400),
        (format!("Content-Length: 0, {length}"), "", 400),
        (format!("Content-Length: +{length}"), "", 400),
        (format!("Content-Length : {length}"), "", 400),
        (format!("X: y\r\n Content-Length: {length}"), "", 400),
        (format!("X: y\rContent-Length: {length}"), "", 400),
        (format!("Content-Length: {}\r\nTransfer-Encoding: chunked", length + 5), empty, 200),
        ("Transfer-Encoding: chunked\r\nContent-Length: 5".into(), empty, 200),
        ("Transfer-Encoding: xchunked".into(), empty, 400),
        ("Transfer-Encoding: gzip, chunked\r\nConnection: close".into(), empty, 400),
        ("Transfer-Encoding: chunked\r\nTransfer-Encoding: identity".into(), empty, 400),
        ("Transfer-Encoding: chunked".into(), "2\r\nlonger\r\n0\r\n\r\n", 400),
        ("Transfer-Encoding: chunked".into(), "2;\nxx\r\n0\r\n\r\n", 400),
        ("Transfer-Encoding: chunked".into(), "0x0\r\n\r\n", 400),
        ("Transfer-Encoding: chunked".into(), "10000000000000000\r\n\r\n", 400),
    ] {
        let answer = exchange(&hook, format!("POST /page HTTP/1.1\r\nHost: a\r\n{headers}\r\n\r\n{start}{hidden}"));
        assert!(answer.starts_with(&format!("HTTP/1.1 {status}")), "{headers:?} {start:?}: {answer}");
        assert_eq!(answer.matches("HTTP/1.1").count(), 1, "{headers:?} {start:?}: {answer}");
    }
    let seen = shop.requests();
    assert!(seen.len() == 2 && seen.iter().all(|it| it.target == "/page" && it.body.is_empty()));
}

#[test]
fn an_app_is_told_to_close_after_a_get_with_a_body() {
    let shop = Shop::start();
    Tollhook::start(&shop, "").accept(&Request::get("/").with_body(Request::post(PPAY_PATH, "{}").bytes()));
    assert_eq!(shop.requests()[0].header("Connection"), Some("close"));
}

#[test]
fn a_head_with_no_single_meaning_is_refused() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, "");
    let page = || Request::get("/");
    for (request, status) in [
        (page().without("Host"), 400),
        (page().and("Host", "other.example"), 400),
        (page().with("Host", "shop.example/webhooks/ppay?"), 400),
        (page().to("/page#/../webhooks/ppay"), 400),
        (page().to("webhooks"), 400),
        (Request::new("CONNECT", "shop.example:80"), 400),
        (page().with("Cookie", "a".repeat(33 << 10)), 431),
        ((0..101).fold(page(), |request, n| request.and("X-Many", n)), 431),
    ] {
        assert_eq!(hook.send(&request).status, status, "{} {:.200?}", request.target, request.headers.last());
    }
    assert_eq!(shop.count(), 0);
    hook.accept(&page().with("Cookie", "a".repeat(31 << 10)));
}
