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

#[test]
fn the_debug_level_explains_requests_and_shows_nothing_private() {
    debug_log_shows_nothing_private(None);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_debug_level_shows_no_password_and_no_parameter_of_a_query() {
    debug_log_shows_nothing_private(Some(&Postgres::start()));
}

fn debug_log_shows_nothing_private(postgres: Option<&Postgres>) {
    let [shop, receiver] = [Shop::start(), Shop::start()];
    let channel = "{webhook: {url: {env: ALERT_URL}, token: {env: ALERT_TOKEN}}}";
    let alerts = format!("alerts: {{to: [{channel}], heartbeat: {{env: ALERT_URL}}, check_every: 50ms}}\n");
    let mut hook = Tollhook::on(postgres, &shop.url(), &(alerts + &ppay_route("")));
    let alert_url = format!("{}/hidden-path?key=hidden-query", receiver.url());
    hook.env("ALERT_URL", &alert_url).env("ALERT_TOKEN", "hidden-bearer").env("TOLLHOOK_LOG_LEVEL", "debug").serve();

    let event = signed_ppay(r#"{"id": "evt_1", "card_holder": "hidden-name"}"#, PPAY_SECRET, now());
    hook.accept(&event);
    hook.wait_for_state("evt_1", "delivered");
    hook.accept(&Request::get("/reset/hidden-link?password=hidden-password").with("Cookie", "session=hidden-cookie"));
    hook.admin(Request::get(&format!("/login?token={}", hook.admin_token())));
    hook.admin(Request::get("/api/v1/events?search=hidden-name"));
    hook.reload_after(|| hook.configure("routes: broken"));
    hook.wait_for_log("alert sent");
    wait_until("a heartbeat", || receiver.requests().iter().any(|request| request.method == "GET"));
    hook.stop();

    assert_eq!(hook.wait_for_log("taken as a webhook")["address"], PPAY_PATH);
    assert_eq!(hook.wait_for_log("names no route")["method"], "GET");
    assert_eq!(hook.wait_for_log("/login")["status"], 303);
    assert_eq!(hook.wait_for_log("hyper_util")["level"], "debug");
    let log = hook.log();
    assert!(log.lines().all(|line| serde_json::from_str::<Value>(line).is_ok()), "{log}");
    let signature = event.header("X-PPay-Signature").unwrap();
    // The last is how tokio-postgres begins a line with parameters, which it shows as numbers where they are bytes.
    for private in ["hidden", PPAY_SECRET, hook.admin_token(), signature, Postgres::PASSWORD, "executing statement"] {
        assert!(!log.contains(private), "{private} is in the log");
    }
}
