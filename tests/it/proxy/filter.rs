//! The endpoint that a gateway asks about a request.

use super::*;
use crate::support::Shop;

const WITHOUT_BODY: &str = "/.tollhook/filter";
const WITH_BODY: &str = "/.tollhook/filter-with-body";

fn question(endpoint: &str, request: &Request) -> Request {
    let body = if endpoint == WITH_BODY { request.body.clone() } else { Vec::new() };
    Request { method: "GET".into(), target: endpoint.into(), headers: request.headers.clone(), body }
        .with("X-Forwarded-Method", &request.method)
        .with("X-Forwarded-Uri", &request.target)
        .with("X-Forwarded-Host", request.header("Host").unwrap())
        .with("Host", "127.0.0.1")
}

/// The answers without the request's body, and with it.
fn answers(hook: &Tollhook, request: &Request) -> [u16; 2] {
    [WITHOUT_BODY, WITH_BODY].map(|endpoint| hook.send(&question(endpoint, request)).status)
}

#[test]
fn a_request_may_go_round_tollhook_only_if_no_body_that_it_could_have_names_a_route() {
    let shop = Shop::start();
    let routes = [
        route("hook", "/pay/hook.php", "host: shop.example, except: [{method: GET, query: do=return}]"),
        route("key", "/?pay_hook=x", ""),
        route("watched", "/watched", "mode: observe"),
    ];
    let hook = Tollhook::start(&shop, &format!("other_hosts: [blog.example]\nroutes:\n{}", routes.concat()));
    let late = format!("a={}&pay_hook=x", "a".repeat(100_000));
    for (request, want) in [
        (Request::get("/cart?q=<b>"), [204, 204]),
        (Request::post("/api", r#"{"pay_hook":"x"}"#), [204, 204]),
        (Request::post("/pay/hook.php", "{}").with("Host", "blog.example"), [204, 204]),
        (form("/checkout", "note=hi"), [403, 204]),
        (Request::get("/pay/hook.php?do=return"), [403, 204]),
        (Request::get("/pay/hook.php?do=return").with_body("{}"), [403, 403]),
        (Request::get("//pay/%68ook.php/x"), [403, 403]),
        (Request::get("/watched"), [403, 403]),
        (form("/checkout", "pay.hook=x"), [403, 403]),
        (form("/checkout", late), [403, 403]),
        (Request::get("/watched?pay_hook=x"), [403, 403]),
        (Request::get("/cart#/../pay/hook.php"), [403, 403]),
        (Request::new("G T", "/"), [403, 403]),
        (Request::get("/").with("Host", "a/b"), [403, 403]),
        (Request::get("/").with("X-Original-URL", "/pay/hook.php"), [403, 403]),
        (Request::post("/", "pay_hook=x").with("Content_Type", FORM), [403, 403]),
        (Request::get("/").with("Tollhook-Event-Id", "ev_1_00000000"), [403, 403]),
        (Request::get("/").with("Upgrade", "h2c"), [403, 403]),
        (Request::get("/").with("Connection", "Keep-Alive"), [204, 204]),
        (multipart("/", &[("name=pay_hook", b"x")]).with("Connection", "Content-Type"), [403, 403]),
        (Request::get("http://blog.example/pay/hook.php").with("Host", "shop.example"), [403, 403]),
        (form("/checkout", "note=hi").without("Content-Type"), [403, 204]),
        (form("/checkout", "pay_hook=x").without("Content-Type"), [403, 403]),
        (form("/checkout", "pay_hook=x").with("Content-Type", ""), [403, 403]),
    ] {
        assert_eq!(answers(&hook, &request), want, "{} {} {:?}", request.method, request.target, request.headers);
    }
    assert_eq!((shop.count(), hook.events(&[]).len()), (0, 0));

    hook.reload(&format!("routes:\n{}", route("any", "/hook", "also: [{body.resultCode: '*'}]")));
    assert_eq!(answers(&hook, &Request::get("/")), [403, 204]);
    assert_eq!(answers(&hook, &Request::post("/", r#"{"resultCode":"00"}"#)), [403, 403]);
}

#[test]
fn the_answer_tells_nothing_of_a_route_or_its_token() {
    let routes = "routes: [{name: bank, path: '/?wc-api=wc_bank&token=S3CRET', provider: custom, signature: none}]";
    let hook = Tollhook::start(&Shop::start(), routes);
    let ask = |target| hook.send(&question(WITHOUT_BODY, &Request::get(target))).without("Date");
    let refusal = ask("/?wc-api=wc_bank&token=S3CRET");
    assert_eq!([&ask("/?wc-api=wc_bank&token=guess"), &ask("/#")], [&refusal; 2]);
    assert_eq!((refusal.status, refusal.header("Cache-Control")), (403, Some("no-store")));
}

#[test]
fn a_question_that_lacks_a_header_or_repeats_one_is_refused_by_name() {
    let hook = Tollhook::start(&Shop::start(), "");
    let whole = question(WITHOUT_BODY, &Request::get("/"));
    for name in ["X-Forwarded-Method", "X-Forwarded-Uri", "X-Forwarded-Host"] {
        for question in [whole.clone().without(name), whole.clone().and(name, "/")] {
            let answer = hook.send(&question);
            assert!(answer.status == 400 && answer.text().contains(name), "{answer:?}");
        }
    }
}
