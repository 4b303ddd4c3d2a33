//! Whom tollhook believes about a visitor: forwarding headers, and the PROXY protocol.

use super::*;
use crate::support::{Certificate, Shop, VISITOR, Visitor, ppay, ppay_route};

const TRUSTING: &str = "trusted_proxies: [127.0.0.1]\n";
const VERSION_1: &[u8] = b"PROXY TCP4 203.0.113.9 198.51.100.1 4711 443\r\n";

/// `command` is 0x21 for a visitor and 0x20 for a health check; `family` is 0x11 for IPv4 and 0x21 for IPv6.
fn version_2(command: u8, family: u8, rest: &[&[u8]]) -> Vec<u8> {
    let rest = rest.concat();
    [b"\r\n\r\n\0\r\nQUIT\n", &[command, family][..], &(rest.len() as u16).to_be_bytes(), &rest].concat()
}

fn ending_tls(shop: &Shop, certificate: &Certificate, yaml: &str) -> Tollhook {
    let mut hook = Tollhook::new(&shop.url(), &format!("tls: {{cert: tls.crt, key: tls.key}}\n{yaml}"));
    hook.write("tls.crt", &certificate.pem);
    hook.write("tls.key", &certificate.key);
    hook.serve();
    hook
}

#[test]
fn with_tls_only_a_trusted_proxys_forwarding_headers_reach_pages_and_deliveries() {
    let claims = "X-Forwarded-For X-Forwarded-Proto X-Forwarded-Host X-Forwarded-Port X-Forwarded-Prefix X-Forwarded \
                  X_Forwarded_Host Forwarded X-Real-IP x.real.ip Client-IP CF-Connecting-IP True-Client-IP";
    for (trusted, is_believed) in [("127.0.0.1", false), (VISITOR, true)] {
        let (shop, certificate) = (Shop::start(), Certificate::self_signed());
        let hook = ending_tls(&shop, &certificate, &format!("trusted_proxies: [{trusted}]\n{}", ppay_route("")));
        let visitor = Visitor::new(hook.address(), "shop.example", &certificate);
        for request in [Request::get("/"), ppay("evt_1")] {
            let request = claims.split_whitespace().fold(request, |request, name| request.and(name, "claim"));
            assert_eq!(visitor.send(request.with("X-Forward-Plan", "kept")).status, 200);
        }
        for seen in shop.wait_for(2) {
            let believed = seen.headers.iter().filter(|(_, value)| value.starts_with("claim")).count();
            assert_eq!(believed, if is_believed { claims.split_whitespace().count() } else { 0 }, "{seen:?}");
            assert_eq!(seen.header("X-Forward-Plan"), Some("kept"));
            if !is_believed {
                assert_eq!(
                    ["X-Forwarded-For", "X-Forwarded-Proto"].map(|it| seen.header(it).unwrap()),
                    [VISITOR, "https"]
                );
            }
        }
    }
}

#[test]
fn a_trusted_proxys_header_names_the_visitor_however_it_is_split() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, TRUSTING);
    let ipv4: &[u8] = &[203, 0, 113, 9, 198, 51, 100, 1, 0x12, 0x67, 1, 187];
    let ipv6 = "2001:db8::9".parse::<std::net::Ipv6Addr>().unwrap().octets();
    let padding = [&[4, 3, 0][..], &[0; 0x300]].concat();
    let ended_tls = [0x20, 0, 5, 1, 0, 0, 0, 0];
    for (header, visitor, scheme) in [
        (VERSION_1.to_vec(), "203.0.113.9", None),
        (b"PROXY TCP6 2001:db8::9 2001:db8::1 4711 443\r\n".to_vec(), "2001:db8::9", None),
        (b"PROXY UNKNOWN\r\n".to_vec(), "127.0.0.1", None),
        (version_2(0x21, 0x11, &[ipv4]), "203.0.113.9", None),
        (version_2(0x21, 0x21, &[&ipv6, &[0; 20]]), "2001:db8::9", None),
        (version_2(0x21, 0x11, &[ipv4, &padding, &ended_tls]), "203.0.113.9", Some("https")),
        (version_2(0x20, 0x11, &[ipv4]), "127.0.0.1", None),
    ] {
        let bytes = [header.clone(), Request::get("/").bytes()].concat();
        for split in [7, 14, header.len() - 1, header.len(), bytes.len()] {
            let mut connection = connect(&hook);
            connection.write(&bytes[..split]).unwrap();
            // Another request's round trip gives tollhook the time to read the first part alone.
            hook.send(&Request::get("/"));
            connection.write(&bytes[split..]).unwrap();
            assert_eq!(connection.read_response().unwrap().status, 200);
            assert_eq!(connection.send(&Request::get("/second")).unwrap().status, 200);
            let seen = shop.requests().pop().unwrap();
            assert_eq!((seen.header("X-Forwarded-For"), seen.header("X-Forwarded-Proto")), (Some(visitor), scheme));
        }
    }
}

/// nginx takes a server that hangs up out of its `upstream`, so a visitor must not be able to bring that about.
#[test]
fn a_request_whose_method_is_proxy_is_answered_like_any_other() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, TRUSTING);
    assert_eq!(hook.send(&Request::new("PROXY", "/")).status, 200);
    assert_eq!(shop.requests()[0].method, "PROXY");
}

#[test]
fn allow_from_goes_by_the_proxy_header_and_not_by_what_its_visitor_claims() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &format!("{TRUSTING}{}", ppay_route("allow_from: [203.0.113.9]")));
    let event = ppay("evt_1").with("X-Forwarded-For", "203.0.113.9").bytes();
    let stranger = b"PROXY TCP4 203.0.113.66 198.51.100.1 4711 443\r\n";
    assert!(exchange(&hook, [stranger, &*event].concat()).starts_with("HTTP/1.1 401"));
    assert!(exchange(&hook, [stranger, VERSION_1, &event].concat()).starts_with("HTTP/1.1 400"));
    assert!(exchange(&hook, [VERSION_1, &event].concat()).starts_with("HTTP/1.1 200"));
}

#[test]
fn a_proxy_header_comes_before_the_tls_handshake() {
    let (shop, certificate) = (Shop::start(), Certificate::self_signed());
    let hook = ending_tls(&shop, &certificate, TRUSTING);
    let balancer = TcpListener::bind("127.0.0.1:0").unwrap();
    let visitor = Visitor::new(balancer.local_addr().unwrap(), "shop.example", &certificate);
    let mut to_hook = connect(&hook);
    to_hook.write(VERSION_1).unwrap();
    std::thread::spawn(move || {
        let (from_visitor, to_hook) = (&balancer.accept().unwrap().0, to_hook.0.get_ref());
        std::thread::scope(|scope| {
            for (mut from, mut to) in [(from_visitor, to_hook), (to_hook, from_visitor)] {
                scope.spawn(move || io::copy(&mut from, &mut to));
            }
        });
    });
    assert_eq!(visitor.send(Request::get("/").with("X-Forwarded-For", "10.0.0.1")).status, 200);
    assert_eq!(shop.requests()[0].header("X-Forwarded-For"), Some("203.0.113.9"));
}

#[test]
fn a_proxy_header_that_is_malformed_or_from_a_stranger_passes_nothing() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, "");
    let is_served = |header: &[u8]| {
        let mut connection = connect(&hook);
        connection.write([header, &Request::get("/").bytes()].concat()).unwrap();
        connection.read_response().is_ok_and(|answer| answer.status != 400)
    };
    assert!(!is_served(VERSION_1) && !is_served(&version_2(0x21, 0x11, &[&[1; 12]])));
    hook.wait_for_log("outside `trusted_proxies`");

    hook.reload(TRUSTING);
    for header in
        [b"PROXY TCP4 a b 1 2\r\n".to_vec(), [b"PROXY T", &[b'x'; 200][..]].concat(), version_2(0x21, 0x11, &[])]
    {
        assert!(!is_served(&header), "{}", header.escape_ascii());
    }
    hook.wait_for_log("the PROXY header is malformed");
    assert_eq!(exchange(&hook, "PROXY TCP4 203.0."), "");
    assert_eq!(shop.count(), 0);
}
