//! A 200 means that the event is on disk.

use std::collections::{HashMap, HashSet};
use std::time::Duration;
use std::{fs, thread};

use crate::support::*;

#[test]
fn twenty_kills_under_load_lose_nothing_and_repeat_only_what_was_in_flight() {
    const KILLS: usize = 20;
    const IN_FLIGHT: usize = 4;
    let schedule = ["1ms"; KILLS + 1].join(", ");
    let delivery =
        format!("delivery: {{concurrency: {IN_FLIGHT}, retry: {{schedule: [{schedule}], after_unknown: 1ms}}}}");
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route(&delivery));

    let provider = Provider::start(hook.address(), 4);
    let mut random = fastrand::Rng::with_seed(20);
    for _ in 0..KILLS {
        provider.wait_for_more(1);
        thread::sleep(Duration::from_micros(random.u64(..40_000)));
        hook.kill();
        hook.serve();
    }
    let acknowledged = provider.finish();

    wait_until("the queue to drain", || hook.events(&[]).iter().all(|event| event["state"] == "delivered"));
    let arrivals = shop.ids();
    let arrived: HashSet<_> = arrivals.iter().collect();
    let lost: Vec<_> = acknowledged.iter().filter(|id| !arrived.contains(id)).collect();
    assert!(lost.is_empty(), "acknowledged and never delivered: {lost:?}");
    let repeats = arrivals.len() - arrived.len();
    assert!(repeats <= KILLS * IN_FLIGHT, "{repeats} repeats among {} events", arrived.len());

    // A repeat says that it is one, so the kill was known to have cut an attempt short.
    let mut attempts = HashSet::new();
    for request in shop.requests() {
        let attempt = (request.id(), request.header("Tollhook-Attempt").map(str::to_owned));
        assert!(attempts.insert(attempt.clone()), "{attempt:?} was sent twice");
    }
}

#[test]
#[ignore = "needs strace"]
fn no_200_is_written_before_the_fdatasync_that_covers_its_event() {
    let shop = Shop::down();
    let mut hook = Tollhook::new(&shop.url(), &ppay_route("delivery: {delay: 1h}"));
    let calls = "trace=read,recvfrom,write,writev,sendto,sendmsg,pwrite64,fdatasync";
    // A slow sync gives an early answer every chance to show.
    let slow = "inject=fdatasync:delay_enter=20000";
    hook.serve_under(&["strace", "-D", "-f", "-y", "-s", "100000", "-o", "trace", "-e", calls, "-e", slow]);
    thread::scope(|scope| {
        // Senders come in pairs that send the same ids, so that half of the answers are to racing copies.
        for pair in [0, 0, 1, 1, 2, 2] {
            let hook = &hook;
            scope.spawn(move || (0..10).for_each(|event| hook.accept(&ppay(&format!("evt_{pair}{event}")))));
        }
    });
    hook.stop();

    let text = wait_for("strace to finish", || {
        fs::read_to_string(hook.path("trace")).ok().filter(|text| text.ends_with("+++ exited with 0 +++\n"))
    });
    let (mut trace, mut unfinished) = (Trace::default(), HashMap::new());
    for (thread, line) in text.lines().filter_map(|line| line.split_once(' ')) {
        let line = line.trim_start();
        if let Some(start) = line.strip_suffix("<unfinished ...>") {
            trace.enter(thread, start);
            unfinished.insert(thread, start);
        } else if line.starts_with("<... ") {
            trace.leave(thread, &format!("{}{line}", unfinished[thread]));
        } else {
            trace.enter(thread, line);
            trace.leave(thread, line);
        }
    }
    assert_eq!(trace.answers, 60);
}

/// Follows each event's id from its socket to a file, through a sync, and back to the socket.
#[derive(Default)]
struct Trace {
    /// By descriptor: the ids that a socket last gave, or that a file has been given.
    ids: HashMap<String, Vec<String>>,
    /// By thread: what its running sync covers.
    syncing: HashMap<String, Vec<String>>,
    durable: HashSet<String>,
    answers: usize,
}

impl Trace {
    fn enter(&mut self, thread: &str, call: &str) {
        let known = self.ids.get(descriptor(call)).cloned().unwrap_or_default();
        if call.starts_with("fdatasync(") {
            self.syncing.insert(thread.into(), known);
        } else if call.contains("\"HTTP/1.1 200") {
            assert!(self.durable.contains(&known[0]), "{} was acknowledged before it was synced", known[0]);
            self.answers += 1;
        }
    }

    fn leave(&mut self, thread: &str, call: &str) {
        let ids = call.match_indices("evt_").filter_map(|(at, _)| call.get(at..at + 6)).map(str::to_owned);
        if call.starts_with("fdatasync(") && call.contains("= 0") {
            self.durable.extend(self.syncing.remove(thread).unwrap());
        } else if call.contains("evt_") {
            self.ids.entry(descriptor(call).into()).or_default().extend(ids);
        }
    }
}

/// Such as `9<socket:[4711]>`.
fn descriptor(call: &str) -> &str {
    call.split(['(', '>']).nth(1).unwrap_or_default()
}
