//! A gateway sends pages straight to the shop, and asks tollhook about each.

use super::super::assert_none_gets_past;
use super::super::spellings::{PATHS, QUERIES, bulky_forms, forms, methods, mutations, targets};
use super::*;
use crate::proxy::{form, in_chunks, multipart, noise, route};
use crate::support::{Request, VISITOR, ppay, wait_until};

fn shop() -> (Site, Machine) {
    let site = Site::php();
    site.write("www/visitor.php", include_str!("visitor.php"));
    let more = route("cb", "/cb/index.php", "") + &route("key", "/?pay_hook=x", "");
    let machine = Machine::start(&site, &format!("{}{more}", blocks("One server", "yaml")[0]));
    (site, machine)
}

fn assert_filtered(site: &Site, machine: &mut Machine) {
    let visitor = machine.visitor("shop.example");
    let passed = || machine.hook.metric("tollhook_proxy_requests_total", &[]);
    for target in ["/", "/pay/hooks.php", "/?pay_hook=y"] {
        assert!(visitor.send(Request::get(target)).text().starts_with("page"), "{target}");
    }
    let seen = format!("www {VISITOR} on https");
    assert!(visitor.send(Request::get("/visitor.php")).text().starts_with(&seen));
    assert_eq!(passed(), 0.0, "pages go straight to the shop");

    // Any form could name a route, so these pass through tollhook, whole.
    assert!(visitor.send(form("/visitor.php", "note=hi")).text().starts_with(&seen));
    let upload = multipart("/", &[("name=note", b"pay_hook=x"), ("name=file; filename=a.bin", &noise(900_000))]);
    for request in [form("/checkout?step=2", "note=a+b&pay_hook=y"), upload] {
        assert_eq!(visitor.send(request.clone()).text(), site.send(&request).text());
    }
    assert_eq!(passed(), 3.0);

    let posts = [targets(&[PATHS, QUERIES]), forms("pay_hook", "x")].concat();
    let as_get = |request: &Request| Request { method: "GET".into(), ..request.clone() };
    let gets = targets(&[PATHS, QUERIES]).iter().map(|request| as_get(request).with_body("")).collect::<Vec<_>>();
    let claims_to_be_a_page = |request: &Request| {
        let request = request.clone().with("X-Forwarded-Uri", "/").with("X-Forwarded-Method", "HEAD");
        request.with("Connection", "X-Forwarded-Uri, X-Forwarded-Method, X-Forwarded-Host")
    };
    let disguised = gets.iter().map(claims_to_be_a_page).collect();
    let known = [posts, gets].concat();
    // Caddy before PHP-FPM never answers a chunked body, so such a request is not tried on the shop directly.
    let (chunked, bulky): (Vec<_>, _) =
        bulky_forms("pay_hook", "x").into_iter().partition(|it| it.header("Transfer-Encoding").is_some());
    let others = [methods("/pay/hook.php"), bulky, disguised, mutations(&known, 300)].concat();
    assert_none_gets_past(site, visitor.address(), &[known, others].concat(), 80);
    // PHP reads no form in a GET, but other apps do.
    let get_with_form = as_get(&form("/", "pay_hook=x"));
    for request in chunked.into_iter().chain([in_chunks(get_with_form.clone(), 4), get_with_form]) {
        assert!(matches!(visitor.send(request).status, 401 | 403));
    }

    let event = ppay("evt_1").to("//pay/hook.php/x");
    assert_eq!(visitor.send(event.clone()).status, 200);
    wait_until("the handler to run", || !site.reached().is_empty());
    assert_eq!(site.reached(), [format!("/pay/hook.php {}", event.body.len())]);

    machine.hook.kill();
    assert!(visitor.send(Request::get("/?pay_hook=x")).status >= 500);
}

#[test]
#[ignore = "needs nginx and PHP-FPM"]
fn nginx_asks_the_filter() {
    let recipe = blocks("nginx", "nginx");
    // Many shops have this rule, which nginx also applies to the question.
    for rule in ["", "if (!-e $request_filename) { rewrite ^ /index.php last; }\n"] {
        let (site, mut machine) = shop();
        let halves = [recipe[2], blocks("The filter in nginx", "nginx")[0]].concat();
        let site = machine.nginx(site, &halves, &[rule, recipe[1]].concat());
        assert_filtered(&site, &mut machine);
    }
}

#[test]
#[ignore = "needs Caddy and PHP-FPM"]
fn caddy_asks_the_filter() {
    let (site, mut machine) = shop();
    let recipe = blocks("The filter in Caddy", "caddyfile");
    let options = recipe[0].trim_matches(['{', '}', '\n']);
    let site = machine.caddy(site, options, &[blocks("Caddy", "caddyfile")[0], recipe[1]].concat());
    assert_filtered(&site, &mut machine);
}

#[test]
#[ignore = "needs Traefik, nginx and PHP-FPM"]
fn traefik_asks_the_filter() {
    let (site, mut machine) = shop();
    let recipe = blocks("nginx", "nginx");
    // The shop's half tells Traefik from a visitor by the same lines, since Traefik is among `trusted_proxies`.
    let lines = machine.real_address_lines("nginx").remove(0);
    site.write("snippets/shop.conf", &machine.localize(recipe[1]));
    let certificate =
        "tls: {stores: {default: {defaultCertificate: {certFile: /etc/ssl/shop.crt, keyFile: /etc/ssl/shop.key}}}}";
    let routers = machine.localize(&[blocks("The filter in Traefik", "yml")[0], certificate].concat());
    let site = site
        .on_nginx_serving(&(lines + &machine.localize(recipe[2])))
        .behind_traefik(machine.public_address(), &routers);
    let visitor = machine.visitor("shop.example");
    let is_served = || Request::get("/").send(visitor.address()).is_ok_and(|page| page.status == 200);
    wait_until("Traefik to read its routers", is_served);
    assert_filtered(&site, &mut machine);
}
