//! The log says what happened, and can harm neither its reader nor the traffic.

use std::io::{BufRead, BufReader};
use std::net::TcpStream;
use std::process::Stdio;

use serde_json::Value;

use crate::support::*;

#[test]
fn a_request_and_its_attempt_each_get_one_json_line_without_secrets_or_bodies() {
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    let body = r#"{"id": "evt_1\u001b[2J\u009b\u202e\n", "card_holder": "Somchai"}"#;
    let event = signed_ppay(body, PPAY_SECRET, now()).with("X-PPay-Delivery", "dlv_7").with("X-PPay-Attempt", "3");
    hook.accept(&event);
    shop.wait_for(1);
    hook.stop();

    let log = hook.log();
    for line in log.lines() {
        let fields: Value = serde_json::from_str(line).unwrap();
        assert!(["time", "level", "message"].iter().all(|name| fields[name].is_string()), "{line}");
        assert!(line.chars().all(|character| !character.is_control() && character != '\u{202e}'), "{line:?}");
    }
    assert_eq!(hook.logged("dlv_7").len(), 2, "{log}");
    for private in [PPAY_SECRET, hook.admin_token(), "Somchai", event.header("X-PPay-Signature").unwrap()] {
        assert!(!log.contains(private), "{private} is in the log");
    }
    assert!(log.lines().last().unwrap().contains("stopped"), "the last lines are written before the exit");
}

#[test]
fn a_flood_of_refusals_does_not_flood_the_log() {
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    for _ in 0..1000 {
        assert_eq!(hook.send(&Request::post(PPAY_PATH, "{}")).status, 401);
    }
    hook.stop();
    assert!((1..500).contains(&hook.logged("refused").len()));
}

#[test]
fn a_reader_that_stalls_or_leaves_holds_up_no_request_and_is_told_what_it_missed() {
    let shop = Shop::start();
    let hook = Tollhook::new(&shop.url(), &ppay_route(""));
    let mut process = Process::spawn(hook.command(&["serve"]).stderr(Stdio::piped()));
    wait_until("the first event", || TcpStream::connect(hook.address()).is_ok() && hook.send(&ppay("a")).status == 200);

    let long = signed_ppay(ppay_body(&"k".repeat(250), &"r".repeat(250)), PPAY_SECRET, now());
    let long = long.with("X-PPay-Delivery", "d".repeat(250));
    let mut connection = Connection::open(hook.address()).unwrap();
    wait_until("the log to overflow", || {
        (0..1000).for_each(|_| assert_eq!(connection.send(&long).unwrap().status, 200));
        hook.metric("tollhook_log_lines_dropped_total", &[]) > 0.0
    });

    let mut lines = BufReader::new(process.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let notice = lines.find(|line| serde_json::from_str::<Value>(line).unwrap()["lines"].as_u64() > Some(0));
    assert!(notice.unwrap().contains("dropped"));
    drop(lines);
    hook.accept(&ppay("b"));
    process.signal(rustix::process::Signal::TERM);
    assert_eq!(process.wait().code(), Some(0));
}

#[test]
fn the_level_leaves_out_lesser_lines() {
    let shop = Shop::start();
    let mut hook = Tollhook::new(&shop.url(), &ppay_route(""));
    hook.spawn(hook.command(&["serve", "--log-level", "warn"]));
    wait_until("an event", || ppay("evt_1").send(hook.address()).is_ok_and(|response| response.status == 200));
    hook.stop();
    assert!(hook.logged(r#""level":"info""#).is_empty() && !hook.logged(r#""level":"warn""#).is_empty());
}
