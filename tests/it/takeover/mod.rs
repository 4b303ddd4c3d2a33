//! `serve --take-over`: restarts that refuse no request.

mod failures;
mod load;
mod systemd;

use std::io::Read;
use std::net::TcpStream;
use std::thread;
use std::time::Duration;

use rustix::process::Signal;

use crate::support::*;

const TAKE_OVER: [&str; 2] = ["serve", "--take-over"];

/// Holds the page `/slow` and the event `slow` until the gate opens.
fn slow_shop() -> (Shop, Gate) {
    let gate = Gate::default();
    let held = gate.clone();
    let shop = Shop::answering(move |request| {
        if request.target == "/slow" || request.id().is_some_and(|id| id == "slow") {
            held.wait();
        }
        200
    });
    (shop, gate)
}

/// Waits until `count` lines of the log have this message.
#[track_caller]
fn wait_for_message(hook: &Tollhook, message: &str, count: usize) {
    let field = format!(r#""message":"{message}"#);
    wait_until(&format!("{message:?} {count} times"), || hook.log().matches(&field).count() >= count);
}

/// Gives the predecessor once the successor has started.
#[track_caller]
fn take_over(hook: &mut Tollhook) -> Process {
    let earlier = hook.logged(r#""message":"started""#).len();
    let predecessor = hook.replace_with(&TAKE_OVER);
    wait_for_message(hook, "started", earlier + 1);
    predecessor
}

#[track_caller]
fn assert_serves(hook: &Tollhook, id: &str) {
    assert_eq!(hook.send(&Request::get("/")).status, 200);
    hook.accept(&ppay(id));
    hook.wait_for_state(id, "delivered");
}

/// Sends all of the request but its body.
fn begin(hook: &Tollhook, request: &Request) -> Connection {
    let bytes = request.clone().with("Expect", "100-continue").bytes();
    let mut connection = Connection::open(hook.address()).unwrap();
    connection.write(&bytes[..bytes.len() - request.body.len()]).unwrap();
    assert_eq!(connection.read_response().unwrap().status, 100);
    connection
}

/// A webhook that stops short of its end. What it has sent earns it longer than any take-over waits for it.
fn stalled_webhook(hook: &Tollhook) -> Connection {
    let request = signed_ppay(vec![b' '; 4 << 20], PPAY_SECRET, now());
    let mut connection = begin(hook, &request);
    connection.write(&request.body[1..]).unwrap();
    connection
}

#[test]
fn the_predecessor_serves_everything_and_starts_no_attempt_until_its_attempts_end() {
    let (shop, gate) = slow_shop();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    hook.accept(&ppay("slow"));
    shop.wait_for(1);
    let mut predecessor = hook.replace_with(&TAKE_OVER);
    wait_for_message(&hook, "handing over", 1);

    hook.accept(&ppay("evt_1"));
    assert_eq!(hook.send(&Request::get("/")).status, 200);
    assert_eq!(hook.admin(Request::get("/readyz")).status, 200);
    assert_eq!(hook.events(&["--state", "pending"]).len(), 1);
    assert_eq!(hook.logged(r#""message":"listening""#).len(), 1);

    gate.open();
    assert!(predecessor.wait().success());
    hook.wait_for_state("evt_1", "delivered");
    assert_eq!(shop.ids(), ["slow", "evt_1"]);
}

#[test]
fn a_webhook_that_has_begun_is_stored_by_the_predecessor_while_the_next_one_waits() {
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    let [early, request] = ["early", "begun"].map(ppay);
    let mut slow = begin(&hook, &early);
    let mut predecessor = hook.replace_with(&TAKE_OVER);
    wait_for_message(&hook, "handing over", 1);
    // Longer than the store is kept after the hand-over.
    thread::sleep(Duration::from_millis(3500));
    let mut begun = begin(&hook, &request);
    slow.write(&early.body).unwrap();
    assert_eq!(slow.read_response().unwrap().status, 200);
    drop(slow);

    wait_for_message(&hook, "handed over", 1);
    let mut next = Connection::open(hook.address()).unwrap();
    next.write(ppay("next").bytes()).unwrap();
    assert_eq!(hook.send(&Request::get("/")).status, 200);
    begun.write(&request.body).unwrap();

    let answer = begun.read_response().unwrap();
    assert_eq!((answer.status, answer.header("Connection")), (200, Some("close")));
    assert_eq!(next.read_response().unwrap().status, 200);
    assert!(predecessor.wait().success());
    ["early", "begun", "next"].iter().for_each(|id| drop(hook.wait_for_state(id, "delivered")));
}

#[test]
fn a_webhook_that_never_ends_does_not_keep_the_store_from_the_successor() {
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route("max_body: 5MiB"));
    let stalled = stalled_webhook(&hook);
    let mut predecessor = take_over(&mut hook);
    assert_serves(&hook, "evt_1");
    assert!(predecessor.0.try_wait().unwrap().is_none());
    drop(stalled);
    assert!(predecessor.wait().success());
}

#[test]
fn webhooks_wait_out_a_store_that_is_slow_to_come() {
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route("max_body: 5MiB"));
    let stalled = stalled_webhook(&hook);
    let mut predecessor = hook.replace_with(&TAKE_OVER);
    wait_for_message(&hook, "handed over", 1);
    predecessor.signal(Signal::STOP);
    let mut waiting = Connection::open(hook.address()).unwrap();
    waiting.write(ppay("evt_1").bytes()).unwrap();
    // Longer than a webhook waits for the store at other times, and a plain `serve` for its lock.
    thread::sleep(Duration::from_secs(6));
    assert_eq!(hook.send(&Request::get("/")).status, 200);
    drop(stalled);
    predecessor.signal(Signal::CONT);
    assert_eq!(waiting.read_response().unwrap().status, 200);
    assert!(predecessor.wait().success());
    hook.wait_for_state("evt_1", "delivered");
}

on_both_stores!(a_provider_that_waits_at_the_predecessor_gets_the_answer_to_the_successors_attempt);

fn a_provider_that_waits_at_the_predecessor_gets_the_answer_to_the_successors_attempt(postgres: Option<&Postgres>) {
    let gate = Gate::default();
    let held = gate.clone();
    let shop = Shop::answering(move |request| {
        held.wait();
        Response::new(201).with("X-Shop", "7").with_body(request.id().unwrap())
    });
    let mut hook = Tollhook::on(postgres, &shop.url(), &ppay_route("answer: app, answer_wait: 30s, ack: none"));
    hook.serve();
    let wait_for_answer = |hook: &Tollhook, id: &'static str| {
        let mut provider = Connection::open(hook.address()).unwrap();
        provider.write(ppay(id).bytes()).unwrap();
        (id, provider)
    };
    let first = wait_for_answer(&hook, "attempted");
    shop.wait_for(1);
    let mut predecessor = hook.replace_with(&TAKE_OVER);
    wait_for_message(&hook, "handing over", 1);
    let second = wait_for_answer(&hook, "held");
    hook.wait_for_state("held", "pending");
    gate.open();
    for (id, mut provider) in [first, second] {
        let answer = provider.read_response().unwrap();
        assert_eq!((answer.status, answer.header("X-Shop"), &*answer.text()), (201, Some("7"), id));
    }
    assert!(predecessor.wait().success());
    assert_eq!(shop.ids(), ["attempted", "held"]);
}

#[test]
fn new_addresses_are_bound_and_the_old_ones_close() {
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    let mut idle = Connection::open(hook.address()).unwrap();
    idle.send(&Request::get("/")).unwrap();
    let moved = Port::reserve();
    hook.configure(&format!("listen: {}\n{}", moved.address(), ppay_route("")));
    assert!(take_over(&mut hook).wait().success());
    assert_eq!(idle.0.read(&mut [0]).unwrap(), 0);
    assert!(TcpStream::connect(hook.address()).is_err());
    assert_eq!(ppay("evt_1").send(moved.address()).unwrap().status, 200);
    hook.wait_for_state("evt_1", "delivered");
}

#[test]
fn a_config_under_another_name_finds_the_predecessor_by_its_address() {
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    std::fs::copy(hook.path("tollhook.yaml"), hook.path("next.yaml")).unwrap();
    assert!(hook.replace_with(&["serve", "--take-over", "--config", "next.yaml"]).wait().success());
    assert_serves(&hook, "evt_1");
}

#[test]
fn with_no_predecessor_it_just_starts() {
    let shop = Shop::start();
    let mut hook = Tollhook::new(&shop.url(), &ppay_route(""));
    hook.spawn(hook.command(&TAKE_OVER));
    wait_for_message(&hook, "started", 1);
    assert_serves(&hook, "evt_1");
}

#[test]
fn successors_that_come_at_once_take_over_in_turn() {
    let (shop, gate) = slow_shop();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    hook.accept(&ppay("slow"));
    shop.wait_for(1);
    let mut processes = vec![hook.replace_with(&TAKE_OVER), hook.replace_with(&TAKE_OVER)];
    processes.push(hook.spawn_beside(hook.command(&TAKE_OVER)));
    wait_for_message(&hook, "handing over", 1);
    gate.open();
    wait_for_message(&hook, "started", 4);
    wait_for_message(&hook, "stopped", 3);
    wait_until("one process to be left", || {
        processes.retain_mut(|process| process.0.try_wait().unwrap().inspect(|end| assert!(end.success())).is_none());
        processes.len() + usize::from(hook.is_running()) == 1
    });
    assert_serves(&hook, "evt_1");
    assert_eq!(shop.ids(), ["slow", "evt_1"]);
}

#[test]
fn a_plain_serve_gets_the_sockets_of_a_tollhook_that_is_stopping_and_of_no_other() {
    let (shop, gate) = slow_shop();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    hook.accept(&ppay("slow"));
    shop.wait_for(1);
    let error = hook.run(&["serve"]).failed();
    assert!(error.contains("cannot listen") && error.contains("--take-over"), "{error}");

    hook.signal(Signal::TERM);
    let mut predecessor = hook.replace_with(&["serve"]);
    wait_for_message(&hook, "handing over", 1);
    let address = hook.address();
    thread::scope(|scope| {
        let exit = scope.spawn(|| predecessor.wait());
        gate.open();
        while !exit.is_finished() {
            assert_eq!(Request::get("/").send(address).unwrap().status, 200);
        }
        assert!(exit.join().unwrap().success());
    });
    assert_serves(&hook, "evt_1");
    assert_eq!(shop.ids(), ["slow", "evt_1"]);
}
