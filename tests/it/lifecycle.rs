//! Starting and stopping, and the shop staying up in between.

use std::collections::HashSet;
use std::net::{TcpListener, TcpStream};
use std::thread;

use rustix::process::Signal;

use crate::support::*;

on_both_stores!(sigterm_serves_until_attempts_end_then_frees_the_port_and_the_store_then_finishes_pages);

fn sigterm_serves_until_attempts_end_then_frees_the_port_and_the_store_then_finishes_pages(
    postgres: Option<&Postgres>,
) {
    let [page, attempt] = <[Gate; 2]>::default();
    let held = (page.clone(), attempt.clone());
    let shop = Shop::answering(move |request| {
        if request.target == "/checkout" {
            held.0.wait();
        } else if request.id().is_some_and(|id| id == "slow") {
            held.1.wait();
        }
        Response::new(200).with_body("thank you")
    });
    let mut hook = Tollhook::on(postgres, &shop.url(), &ppay_route(""));
    hook.serve();
    let address = hook.address();
    let checkout = thread::spawn(move || Request::post("/checkout", "{}").send(address).unwrap());
    hook.accept(&ppay("slow"));
    shop.wait_for(2);
    let provider = Provider::start(address, 4);
    provider.wait_for_more(30);

    hook.signal(Signal::TERM);
    hook.wait_for_log("stopping");
    provider.wait_for_more(10);
    assert_eq!(hook.send(&Request::get("/")).status, 200);
    assert_eq!(hook.admin(Request::get("/readyz")).status, 503);
    assert_eq!(hook.admin(Request::get("/healthz")).status, 200);

    attempt.open();
    wait_until("the listener to close", || TcpStream::connect(address).is_err());
    let mut stopping = hook.replace_with(&["serve"]);
    wait_until("the next process to listen", || TcpStream::connect(address).is_ok());
    hook.accept(&ppay("next"));
    assert!(!checkout.is_finished());
    page.open();
    assert_eq!(checkout.join().unwrap().text(), "thank you");
    assert!(stopping.wait().success());
    let acknowledged = provider.finish();

    wait_until("the queue to drain", || hook.events(&[]).iter().all(|event| event["state"] == "delivered"));
    let arrivals = shop.ids();
    assert!(acknowledged.iter().all(|id| arrivals.contains(id)));
    assert_eq!(arrivals.iter().collect::<HashSet<_>>().len(), arrivals.len(), "an event arrived twice");
}

#[test]
fn a_second_signal_stops_waiting_for_the_app() {
    let shop = Shop::answering(|_| Reply::Hang);
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    hook.accept(&ppay("evt_1"));
    shop.wait_for(1);
    hook.signal(Signal::INT);
    hook.wait_for_log("stopping");
    hook.stop();
    assert_eq!(hook.logged("cut short").len(), 1);
}

#[test]
fn a_port_in_use_is_named_with_its_key() {
    let hook = Tollhook::new(&Shop::down().url(), &ppay_route(""));
    let _taken = TcpListener::bind(hook.admin_address()).unwrap();
    let error = hook.run(&["serve"]).failed();
    assert!(error.contains(&hook.admin_address().to_string()) && error.contains("admin.listen"), "{error}");
    assert!(!hook.path("data").exists());
}

#[test]
fn a_second_process_on_the_same_store_is_refused_and_the_first_goes_on() {
    let shop = Shop::start();
    let first = Tollhook::start(&shop, &ppay_route(""));
    let second = Tollhook::new(&shop.url(), &format!("{}store: {{path: {:?}}}", ppay_route(""), first.path("data")));
    let error = second.run(&["serve"]).failed();
    assert!(error.contains("is in use by") && error.contains(&first.pid().to_string()), "{error}");
    first.accept(&ppay("evt_1"));
}

#[test]
fn pages_flow_while_the_store_cannot_open() {
    let shop = Shop::start();
    let mut hook = Tollhook::new(&shop.url(), &format!("{}store: {{path: blocked/data}}", ppay_route("")));
    hook.write("blocked", "a file, where the store needs a directory");
    hook.serve();
    assert_eq!(hook.send(&Request::get("/")).status, 200);
    assert_eq!(hook.admin(Request::get("/readyz")).status, 200);
    assert_eq!(hook.send(&ppay("evt_1")).status, 503);

    std::fs::remove_file(hook.path("blocked")).unwrap();
    wait_until("the store to open", || hook.send(&ppay("evt_1")).status == 200);
    hook.wait_for_state("evt_1", "delivered");
}

#[test]
fn a_limit_on_file_size_gives_503_and_does_not_end_the_process() {
    let shop = Shop::start();
    let mut hook = Tollhook::new(&shop.url(), &ppay_route(""));
    hook.serve_under(&["sh", "-c", "ulimit -f 2048 && exec \"$@\"", "sh"]);
    let large = signed_ppay(ppay_body("large", "order_1") + &" ".repeat(3 << 20), PPAY_SECRET, now());
    assert_eq!(hook.send(&large).status, 503);
    assert_eq!(hook.send(&Request::get("/")).status, 200);
    hook.stop();
}

#[test]
fn more_connections_are_served_than_the_inherited_descriptor_limit_allows() {
    let shop = Shop::start();
    let mut hook = Tollhook::new(&shop.url(), &ppay_route(""));
    hook.serve_under(&["sh", "-c", "ulimit -Sn 64 && exec \"$@\"", "sh"]);
    let mut connections: Vec<_> = (0..100).map(|_| Connection::open(hook.address()).unwrap()).collect();
    for connection in connections.iter_mut().rev() {
        assert_eq!(connection.send(&Request::get("/")).unwrap().status, 200);
    }
}
