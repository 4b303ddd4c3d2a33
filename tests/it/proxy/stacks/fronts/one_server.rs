//! All traffic passes tollhook, between the two halves of a web server.

use std::process::Command;

use super::*;
use crate::support::{Output, PPAY_SECRET, Request, Shop, VISITOR, now, ppay_body, signed_ppay, wait_for};

pub const OUTLET_SECRET: &str = "the-outlets-own-k3y";

fn two_shops() -> (Site, Machine) {
    let site = Site::empty();
    for script in ["www/index.php", "www/pay/hook.php", "outlet/index.php", "outlet/pay/hook.php", "www/cart/index.php"]
    {
        site.write(script, include_str!("visitor.php"));
    }
    let machine = Machine::start(&site, blocks("Two shops", "yaml")[0]);
    (site, machine)
}

fn and_for_outlet(recipe: &str) -> String {
    format!("{recipe}{}", for_outlet(recipe))
}

/// A request whose sender claims to be the server itself, and to speak plain HTTP.
fn with_false_claims(request: Request) -> Request {
    request.with("X-Forwarded-For", "127.0.0.1").with("X-Forwarded-Proto", "http")
}

/// Each shop sees the address and the scheme of its visitors and of its provider, and gets only its own events.
fn assert_both_shops_work(site: &Site, machine: &Machine) {
    for (host, root, secret, foreign_secret) in [
        ("shop.example", "www", PPAY_SECRET, OUTLET_SECRET),
        ("www.shop.example", "www", PPAY_SECRET, OUTLET_SECRET),
        ("outlet.example", "outlet", OUTLET_SECRET, PPAY_SECRET),
    ] {
        let visitor = machine.visitor(host);
        let seen = format!("{root} {VISITOR} on https 443");
        for page in [Request::get("/"), with_false_claims(Request::get("/"))] {
            assert_eq!(visitor.send(page).text(), seen, "{host}");
        }
        let event = |secret| signed_ppay(ppay_body(host, host), secret, now()).to("/pay/hook.php");
        assert_eq!(visitor.send(event(foreign_secret)).status, 401, "{host}");
        assert_eq!(visitor.send(with_false_claims(event(secret))).status, 200, "{host}");
        assert_eq!(wait_for("the delivery", || site.take_file("delivered")), seen, "{host}");
    }
    let redirect = machine.visitor("shop.example").send(Request::get("/cart"));
    let location = redirect.header("Location").unwrap();
    assert_eq!(location.trim_start_matches("https://shop.example"), "/cart/");
}

#[test]
#[ignore = "needs nginx and PHP-FPM"]
fn two_shops_on_nginx_see_their_visitors() {
    let (site, machine) = two_shops();
    let recipe = blocks("nginx", "nginx");
    let site = machine.nginx(site, &and_for_outlet(&recipe[2..4].concat()), recipe[1]);
    assert_both_shops_work(&site, &machine);
}

#[test]
#[ignore = "needs Apache and PHP-FPM"]
fn two_shops_on_apache_see_their_visitors() {
    let (site, machine) = two_shops();
    let site = machine.apache(site, &and_for_outlet(blocks("Apache", "apache")[0]));
    assert_both_shops_work(&site, &machine);
}

#[test]
#[ignore = "needs Apache, PHP-FPM and openssl"]
fn a_rewrite_rule_that_tests_for_https_is_content_with_tls_to_the_shops_half() {
    const HEADING: &str = "If `.htaccess` tests for HTTPS";
    let (site, machine) = two_shops();
    Output::of(Command::new("sh").args(["-c", &machine.localize(blocks(HEADING, "sh")[0])])).ok();
    crate::support::hand_over(&site.path("loopback.key"));
    let config =
        blocks("Two shops", "yaml")[0].replace("upstream: http://127.0.0.1:8080\n", blocks(HEADING, "yaml")[0]);
    machine.hook.reload(&machine.localize(&config));
    let rule = "RewriteEngine On\nRewriteCond %{HTTPS} off\nRewriteRule ^ https://%{HTTP_HOST}%{REQUEST_URI} [R,L]\n";
    let added = format!("{}{rule}DocumentRoot", blocks(HEADING, "apache")[0]);
    let site = machine.apache(site, &and_for_outlet(&blocks("Apache", "apache")[0].replace("DocumentRoot", &added)));
    assert_both_shops_work(&site, &machine);
}

#[test]
#[ignore = "needs Caddy and PHP-FPM"]
fn two_shops_on_caddy_see_their_visitors() {
    let (site, machine) = two_shops();
    let site = machine.caddy(site, "", &and_for_outlet(&blocks("Caddy", "caddyfile")[..2].concat()));
    assert_both_shops_work(&site, &machine);
}

#[test]
#[ignore = "needs Tomcat"]
fn tomcat_sees_the_visitor_behind_the_trusted_proxies_and_believes_no_other() {
    let site = Site::empty();
    let proxies = "[127.0.0.1, 172.16.0.0/12, '2001:db8::1', 'fd00:1::/64']";
    let machine = Machine::start(&site, &blocks("One server", "yaml")[0].replace("[127.0.0.1]", proxies));
    let _site = site.on_tomcat("ROOT", &["/pay/hook.php"], &machine.real_address_lines("Tomcat")[0]);
    for (hops, scheme, seen) in [
        ("203.0.113.9", "https", "203.0.113.9 https 443"),
        ("127.0.0.1, 203.0.113.9, 2001:db8::1, 172.31.0.4", "http", "203.0.113.9 http 80"),
        ("203.0.113.9, 172.32.0.4", "https", "172.32.0.4 https 443"),
    ] {
        let page = Request::get("/?visitor").with("X-Forwarded-For", hops).with("X-Forwarded-Proto", scheme);
        assert_eq!(machine.hook.send(&page).text().trim(), seen);
    }
}

#[test]
#[ignore = "needs HAProxy"]
fn haproxy_names_the_visitor_and_says_that_it_has_ended_tls() {
    let (shop, site) = (Shop::start(), Site::empty());
    let machine = Machine::start(&site, &blocks("One server", "yaml")[0].replace("http://127.0.0.1:8080", &shop.url()));
    let recipe = machine.localize(blocks("The PROXY protocol", "haproxy")[0]);
    let _haproxy = site.on_haproxy(&recipe).listening_on(machine.public_address());
    assert_eq!(machine.visitor("shop.example").send(with_false_claims(Request::get("/"))).status, 200);
    let seen = &shop.requests()[0];
    assert_eq!((seen.header("X-Forwarded-For"), seen.header("X-Forwarded-Proto")), (Some(VISITOR), Some("https")));
}

#[test]
#[ignore = "needs nginx and PHP-FPM"]
fn a_page_that_upstream_sends_back_to_tollhook_ends_with_a_log_line_that_says_so() {
    let site = Site::empty();
    let machine = Machine::start(&site, blocks("One server", "yaml")[0]);
    // The public half answers on the port that is meant for the shop's.
    let looped = blocks("nginx", "nginx")[3].replace("listen 443 ssl;", "listen 443 ssl; listen 127.0.0.1:8080;");
    let _site = machine.nginx(site, &looped, "");
    assert_eq!(machine.visitor("shop.example").send(Request::get("/")).status, 508);
    machine.hook.wait_for_log("`upstream` must lead to the app");
}
