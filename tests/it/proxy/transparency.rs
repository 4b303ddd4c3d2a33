//! What the app and the visitor see of each other.

use std::net::IpAddr;

use super::*;
use crate::support::{Gate, Reply, Response, Shop, ppay, ppay_route};

#[test]
fn the_app_gets_the_request_as_it_was_sent() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    let sent = Request::new("PROPfind", "/a//b/../%7e%2F;x|[1]?q=a+b%20c&q={}&&ไทย")
        .and("x-ODD-case", "1")
        .and("X-Odd-Case", "2, ไทย")
        .and("X_Under", "")
        .and("content-LENGTH", 5)
        .with_body("hello");
    hook.send(&sent);
    assert_eq!(shop.requests(), [sent.and("X-Forwarded-For", "127.0.0.1")]);
}

#[test]
fn the_visitor_gets_the_reply_as_it_was_sent() {
    let reply = "HTTP/1.1 302 Over There\r\nset-cookie: a=1\r\nSet-Cookie: b=2; Expires=Wed, 21 Oct 2037 07:28:00 GMT\r\n\
        SET-COOKIE: c=3\r\nLocation: http://shop.example/x\r\nETag: \"1\"\r\nDate: Mon, 01 Jan 2001 00:00:00 GMT\r\n\
        Content-Length: 2\r\n\r\nok";
    let shop = Shop::answering(move |_| Reply::Raw(reply.into()));
    assert_eq!(exchange(&Tollhook::start(&shop, ""), Request::get("/").bytes()), reply);
}

#[test]
fn headers_for_one_hop_end_there() {
    let shop =
        Shop::answering(|_| Response::new(200).and("Connection", "X-Inner").and("X-Inner", 1).and("Keep-Alive", 5));
    let hook = Tollhook::start(&shop, "");
    let request = Request::post("/", "x")
        .and("Connection", "X-Outer, Host, Content-Length")
        .and("Connection", "X-Forwarded-For, Upgrade, HTTP2-Settings")
        .and("X-Outer", 1)
        .and("Upgrade", "h2c")
        .and("HTTP2-Settings", "")
        .and("Proxy-Connection", "keep-alive");
    let names = |headers: &[(String, String)]| {
        let mut names: Vec<_> = headers.iter().map(|(name, _)| name.clone()).collect();
        names.sort();
        names
    };
    assert_eq!(names(&hook.send(&request).headers), ["Content-Length", "Date"]);
    assert_eq!(names(&shop.requests()[0].headers), ["Content-Length", "Content-Type", "Host", "X-Forwarded-For"]);
}

#[test]
fn a_front_proxys_headers_reach_pages_and_deliveries_but_reserved_ones_do_not() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    let reserved =
        ["Tollhook-Verified", "tollhook_attempt", "X_Forwarded_For", "X-Original-URL", "X_Rewrite.URL", "Content_Type"];
    for request in [Request::get("/"), ppay("evt_1")] {
        let request = reserved.iter().fold(request, |request, name| request.and(name, "forged"));
        let request = request.and("X-Forwarded-For", "203.0.113.9").and("X-Forwarded-For", "10.0.0.1");
        hook.accept(&request.and("X-Forwarded-Proto", "https").and("Forwarded", "proto=https"));
    }
    for seen in shop.wait_for(2) {
        assert_eq!(seen.header("Host"), Some("shop.example"));
        assert_eq!(seen.header("X-Forwarded-For"), Some("203.0.113.9, 10.0.0.1, 127.0.0.1"));
        assert_eq!(seen.header("X-Forwarded-Proto"), Some("https"));
        assert_eq!(seen.header("Forwarded"), Some("proto=https"));
        assert!(seen.headers.iter().all(|(_, value)| value != "forged"), "{seen:?}");
    }
}

#[test]
fn a_delivery_keeps_the_spelling_of_its_own_request_on_a_shared_connection() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    let spellings = ["x-ppay-EXTRA", "X-PPAY-extra", "X-pPay-eXtra"];
    let event = |n: usize| ppay(&format!("evt_{n}")).and(spellings[n], "yes");
    let decoy = in_chunks(Request::post("/page", event(0).bytes()), 7);
    let mut connection = connect(&hook);
    connection
        .write([decoy.bytes(), in_chunks(event(1), 7).bytes(), event(2).bytes(), event(0).bytes()].concat())
        .unwrap();
    (0..4).for_each(|_| assert_eq!(connection.read_response().unwrap().status, 200));

    let seen = shop.wait_for(4);
    for (n, spelling) in spellings.iter().enumerate() {
        let delivery = seen.iter().find(|request| request.id() == event(n).id()).unwrap();
        assert!(has_line(&delivery.headers, spelling, "yes"), "{delivery:?}");
        assert_eq!(delivery.header("Content-Length"), Some(&*delivery.body.len().to_string()));
    }
}

#[test]
fn an_absolute_target_goes_on_as_a_path_with_its_host() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, "");
    hook.accept(&Request::get("http://other.example:81?a=b"));
    hook.accept(&Request::new("OPTIONS", "*"));
    let seen = shop.requests();
    assert_eq!((&*seen[0].target, seen[0].header("Host"), &*seen[1].target), ("/?a=b", Some("other.example:81"), "*"));
}

#[test]
fn a_body_arrives_whole_under_any_method() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, "");
    for (method, size) in [("POST", 0), ("POST", 1 << 20), ("POST", 1_200_000), ("GET", 10), ("DELETE", 10)] {
        let request = Request::new(method, "/").with_body(noise(size));
        hook.accept(&request);
        hook.accept(&in_chunks(request.clone(), 4000));
        let [.., sized, chunked] = &shop.requests()[..] else { panic!() };
        assert_eq!(sized.header("Content-Length"), Some(&*size.to_string()));
        assert_ne!(chunked.header("Transfer-Encoding").is_some(), chunked.header("Content-Length").is_some());
        assert_eq!(chunked.header("Transfer-Encoding").is_some(), size > 1 << 20, "{method} of {size}");
        assert!(sized.body == request.body && chunked.body == request.body, "{method} of {size}");
    }
}

#[test]
fn replies_without_a_body_keep_the_connection_in_step() {
    let shop = Shop::answering(|request| match &*request.target {
        "/head" => Response::new(200).with("Content-Length", 1234),
        "/range" => Response::new(206).with("Content-Range", "bytes 2-4/9").with_body("cde"),
        status => Response::new(status[1..].parse().unwrap()),
    });
    let hook = Tollhook::start(&shop, "");
    let mut connection = connect(&hook);
    assert_eq!(connection.send(&Request::new("HEAD", "/head")).unwrap().header("Content-Length"), Some("1234"));
    for status in [204, 304, 200] {
        assert_eq!(connection.send(&Request::get(&format!("/{status}"))).unwrap().status, status);
    }
    let range = connection.send(&Request::get("/range").with("Range", "bytes=2-4")).unwrap();
    assert_eq!((range.status, range.header("Content-Range"), &*range.text()), (206, Some("bytes 2-4/9"), "cde"));
}

#[test]
fn a_sender_that_waits_for_100_gets_it_unless_it_is_refused_on_its_head() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route("max_body: 1KiB"));
    let waiting = |request: Request, length| request.with("Expect", "100-continue").with("Content-Length", length);
    let mut connection = connect(&hook);
    assert_eq!(connection.send(&waiting(Request::post("/upload", ""), 4)).unwrap().status, 100);
    connection.write("data").unwrap();
    assert_eq!(connection.read_response().unwrap().status, 200);
    assert_eq!((&*shop.requests()[0].text(), shop.requests()[0].header("Expect")), ("data", None));
    assert_eq!(connection.send(&waiting(ppay("evt_1").with_body(""), 5000)).unwrap().status, 413);
}

#[test]
fn an_http_1_0_visitor_needs_no_host_and_gets_no_chunks() {
    let shop = Shop::answering(|_| {
        Reply::Raw("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n".into())
    });
    let answer = exchange(&Tollhook::start(&shop, ""), "GET / HTTP/1.0\r\n\r\n");
    assert!(answer.starts_with("HTTP/1.0 200 OK\r\n") && answer.ends_with("\r\n\r\nok"), "{answer}");
}

#[test]
fn sloppy_replies_of_old_servers_come_through() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, "");
    let many = format!("HTTP/1.1 200 OK\r\n{}X-A: b c\r\n\r\nok", "Set-Cookie: a=b\r\n".repeat(250));
    for reply in [
        &b"HTTP/1.0 200 OK\r\nX-A: b c\r\n\r\nok"[..],
        b"HTTP/1.1 200\nX-A: b c\nContent-Length: 2\n\nok",
        b"HTTP/1.1 200 OK\r\nX-A: b\r\n c\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\nX-A : b c\r\nno colon\r\nX-Name: \xe4\xb7\xc2\r\n\r\nok",
        b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nX-A: b c\r\nContent-Length: 2\r\n\r\nok and more",
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\nTransfer-Encoding: chunked\r\nX-A: b c\r\n\r\n2\r\nok\r\n0\r\n\r\n",
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nX-A: b c\r\n\r\nok",
        many.as_bytes(),
    ] {
        let bytes = reply.to_vec();
        shop.answer(move |_| Reply::Raw(bytes.clone()));
        let got = hook.send(&Request::get("/"));
        assert_eq!((got.status, got.header("X-A"), &*got.text()), (200, Some("b c"), "ok"), "{}", reply.escape_ascii());
    }
}

#[test]
fn both_bodies_flow_before_they_end_and_keep_their_trailers() {
    let gate = Gate::default();
    let first_piece_came = gate.clone();
    let hook = before_raw_app("", move |mut visitor| {
        assert!(read_through(&mut visitor, "first\r\n")?.contains("TE: trailers"));
        first_piece_came.open();
        let end = read_through(&mut visitor, "\r\n\r\n")?;
        visitor.write("HTTP/1.1 200 OK\r\nTrailer: X-Sum\r\nTransfer-Encoding: chunked\r\n\r\n")?;
        visitor.write(format!("{:x}\r\n{end}\r\n0\r\nX-Sum: 9\r\n\r\n", end.len()))
    });
    let mut connection = connect(&hook);
    let request = Request::post("/", "5\r\nfirst\r\n").with("Transfer-Encoding", "chunked").with("TE", "trailers");
    connection.write(request.with("Trailer", "X-Sum, Tollhook-Attempt").bytes()).unwrap();
    gate.wait();
    connection.write("0\r\nX-Sum: 7\r\nTollhook-Attempt: 1\r\n\r\n").unwrap();
    let answer = read_through(&mut connection, "X-Sum: 9\r\n\r\n").unwrap();
    assert!(answer.contains("0\r\nX-Sum: 7\r\n\r\n"), "{answer}");
}

#[test]
fn server_sent_events_arrive_one_by_one_until_the_visitor_leaves() {
    let (first_read, closed) = (Gate::default(), Arc::new(std::sync::OnceLock::new()));
    let (go_on, app_closed) = (first_read.clone(), closed.clone());
    let hook = before_raw_app("", move |mut visitor| {
        visitor.read_request()?;
        visitor.write("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: 1\n\n")?;
        go_on.wait();
        while visitor.write("data: 2\n\n").is_ok() {}
        app_closed.get_or_init(|| ());
        Ok(())
    });
    let mut connection = connect(&hook);
    connection.write(Request::get("/events").bytes()).unwrap();
    read_through(&mut connection, "data: 1\n\n").unwrap();
    first_read.open();
    read_through(&mut connection, "data: 2\n\n").unwrap();
    drop(connection);
    crate::support::wait_until("the app to lose its visitor", || closed.get().is_some());
}

#[test]
fn pages_and_deliveries_come_from_an_address_other_than_loopback_where_there_is_one() {
    let (sender, peers) = std::sync::mpsc::channel();
    let hook = before_raw_app(&ppay_route(""), move |mut visitor| {
        visitor.read_request()?;
        sender.send(visitor.0.get_ref().peer_addr()?.ip()).unwrap();
        visitor.write(Response::new(200).with("Connection", "close").bytes())
    });
    hook.accept(&Request::get("/"));
    hook.accept(&ppay("evt_1"));
    let is_other = |it: &if_addrs::Interface| it.ip().is_ipv4() && !it.is_loopback() && !it.is_link_local();
    let has_other = if_addrs::get_if_addrs().unwrap().iter().any(is_other);
    let peers: Vec<IpAddr> = peers.iter().take(2).collect();
    assert!(peers.iter().all(|peer| peer.is_loopback() != has_other), "{peers:?}");
}
