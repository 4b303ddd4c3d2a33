//! Several shops behind one tollhook.

use super::*;
use crate::support::{Shop, ppay};

fn forgery(host: &str) -> Request {
    Request::post("/hook", "{}").with("Host", host)
}

#[test]
fn another_shops_webhook_passes_only_under_a_name_that_is_listed_as_written() {
    let shop = Shop::start();
    let routes =
        route("a", "/hook", "host: a.test, also: [{body.resultCode: '*'}]") + &route("b", "/own", "host: b.test");
    let hook = Tollhook::start(&shop, &format!("other_hosts: [B.test]\nroutes:\n{routes}"));
    for (host, status) in [
        ("b.test", 200),
        ("B.TEST:8443", 200),
        ("a.test", 401),
        ("c.test", 401),
        ("www.b.test", 401),
        ("b.test.", 401),
        ("b.test:x", 401),
    ] {
        let anywhere = forgery(host).to("/").with_body(r#"{"resultCode":"00"}"#);
        assert_eq!([forgery(host), anywhere].map(|request| hook.send(&request).status), [status; 2], "{host}");
    }
    assert_eq!(hook.send(&forgery("b.test").to("/own")).status, 401);
    assert_eq!(hook.run(&["explain", "--json", "https://b.test/hook"]).json()["action"], "pass");
}

#[test]
fn a_route_without_a_host_guards_the_other_hosts_too_and_check_says_so() {
    let hook = Tollhook::start(&Shop::start(), &format!("other_hosts: [b.test]\nroutes:\n{}", route("a", "/hook", "")));
    assert_eq!(hook.send(&forgery("b.test")).status, 401);
    assert!(hook.run(&["check"]).stderr.contains("`other_hosts`"));
    hook.configure("other_hosts: ['https://b.test']");
    assert!(hook.run(&["check"]).failed().contains("is not a host"));
}

#[test]
fn a_name_with_or_without_www_picks_its_shops_route_but_frees_nothing() {
    let shop = Shop::start();
    let routes = [
        route("a", "/hook", "host: a.test, except: [{method: GET}]"),
        route("b", "/hook", "host: www.b.test"),
        route("c", "/hook", "host: c.test, mode: observe"),
    ];
    let hook = Tollhook::start(&shop, &format!("routes:\n{}", routes.concat()));
    for (count, (sent, delivered)) in (1..).zip([("www.a.test", "a.test"), ("b.test:443", "www.b.test")]) {
        hook.accept(&ppay(&format!("evt_{count}")).to("/hook").with("Host", sent));
        assert_eq!(shop.wait_for(count)[count - 1].header("Host"), Some(delivered));
    }
    // The web server may give a name that it does not know to any of the shops.
    for request in [Request::get("/hook").with("Host", "www.a.test"), forgery("www.c.test"), forgery("d.test")] {
        assert_eq!(hook.send(&request).status, 400, "{request:?}");
    }
}
