//! Size, time and memory: what unverified traffic can cost.

use std::thread;

use super::stored;
use crate::support::*;

fn padded(id: &str, size: usize) -> Request {
    let mut body = ppay_body(id, "5012").into_bytes();
    body.resize(size, b' ');
    signed_ppay(body, PPAY_SECRET, now())
}

/// Sends the head of a request that claims to be signed, with this framing header.
fn begin(hook: &Tollhook, framing: &str) -> Connection {
    let mut connection = Connection::open(hook.address()).unwrap();
    let signed = format!("X-PPay-Timestamp: {}\r\nX-PPay-Signature: {ANY_SECRET}", now());
    connection.write(format!("POST {PPAY_PATH} HTTP/1.1\r\nHost: shop\r\n{signed}\r\n{framing}\r\n\r\n")).unwrap();
    connection
}

#[test]
fn a_body_past_max_body_gets_413_and_is_not_waited_for() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route("max_body: 1KiB"));
    assert_eq!(hook.send(&padded("evt_1", 1025)).status, 413);
    assert_eq!(begin(&hook, "Content-Length: 1000000").read_response().unwrap().status, 413);
    let mut chunked = begin(&hook, "Transfer-Encoding: chunked");
    chunked.write(format!("401\r\n{}\r\n", " ".repeat(0x401))).unwrap();
    assert_eq!(chunked.read_response().unwrap().status, 413);
    assert_eq!(stored(&hook), 0);
    hook.accept(&padded("evt_1", 1024));
}

#[test]
fn a_body_that_stalls_gets_408() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    assert_eq!(begin(&hook, "Content-Length: 100").read_response().unwrap().status, 408);
    assert_eq!(hook.wait_for_log("refused")["cause"], "too_slow");
}

#[test]
fn a_flood_of_refusals_is_counted_whole_and_logged_in_part() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    let mut connection = Connection::open(hook.address()).unwrap();
    for _ in 0..1000 {
        assert_eq!(connection.send(&Request::post(PPAY_PATH, "{}")).unwrap().status, 401);
    }
    hook.send(&signed_ppay("{}", PPAY_SECRET, now() - 900));
    hook.wait_for_log("stale");
    assert!(hook.logged("missing_signature").len() < 250);
    assert_eq!(hook.metric("tollhook_refused_total", &["missing_signature"]), 1000.0);
}

#[test]
fn real_events_pass_in_little_memory_beside_stalled_and_oversized_bodies() {
    const MAX_BODY: usize = 5 << 20;
    allow_many_files();
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    let filler = vec![b' '; MAX_BODY + 1];
    // The server may give up on any of these, so their writes may fail.
    let stall = |framing: &str, start: &str, length: usize| {
        let mut connection = begin(&hook, framing);
        _ = connection.write(start).and_then(|()| connection.write(&filler[..length]));
        connection
    };

    let sizes = [0, 1000, 150_000].into_iter().cycle().take(2000);
    let slow: Vec<_> = sizes.map(|length| stall("Content-Length: 200000", "", length)).collect();
    let large = thread::scope(|scope| {
        let almost_whole =
            || Vec::from_iter((0..10).map(|_| stall(&format!("Content-Length: {MAX_BODY}"), "", MAX_BODY - 1)));
        let oversized =
            || Vec::from_iter((0..10).map(|_| stall("Transfer-Encoding: chunked", "fffffff\r\n", MAX_BODY + 1)));
        let senders = Vec::from_iter((0..4).flat_map(|_| [scope.spawn(almost_whole), scope.spawn(oversized)]));
        for index in 0..50 {
            hook.accept(&ppay(&format!("evt_{index}")));
        }
        Vec::from_iter(senders.into_iter().flat_map(|sender| sender.join().unwrap()))
    });
    hook.accept(&padded("evt_large", 1 << 20));

    // This leaves 16 MiB for the code.
    assert!(hook.peak_data() < 112 << 20, "{} MiB", hook.peak_data() >> 20);
    assert_eq!(shop.wait_for(51).len(), 51);
    assert!(hook.metric("tollhook_unavailable_total", &["busy"]) > 0.0);
    drop((slow, large));
}
