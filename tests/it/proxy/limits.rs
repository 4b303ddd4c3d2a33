//! Crowds, floods and very large bodies.

use std::io::Write;
use std::net::TcpStream;

use rustix::process::{Resource, Rlimit};

use super::*;
use crate::support::{Response, Shop, allow_many_files, ppay, ppay_route};

const MIB: u64 = 1 << 20;

/// Leaves a quarter of the 128 MiB for the code.
const MOST_DATA: u64 = 96 * MIB;

/// Connections that have said `start` and then stopped.
fn crowd(hook: &Tollhook, size: usize, start: &[u8]) -> Vec<TcpStream> {
    allow_many_files();
    let join = |_| {
        let mut stream = TcpStream::connect(hook.address()).unwrap();
        // tollhook may have sent this one away already.
        _ = stream.write_all(start);
        stream
    };
    (0..size).map(join).collect()
}

fn stalled(request: Request) -> Vec<u8> {
    request.with("Content-Length", 1 << 20).bytes()
}

#[test]
#[cfg(target_os = "linux")]
fn thousands_of_idle_and_slow_connections_leave_room_for_webhooks() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    let large_head = format!("GET / HTTP/1.1\r\nCookie: {}", "a".repeat(30_000));
    let starts = [b"".to_vec(), b"POST / HT".into(), large_head.into(), stalled(ppay("slow"))];
    let _crowds = starts.map(|start| crowd(&hook, 700, &start));
    hook.accept(&ppay("evt_1"));
    hook.accept(&Request::get("/"));
    assert!(hook.peak_data() < MOST_DATA, "{} MiB", hook.peak_data() / MIB);
}

#[test]
#[cfg(target_os = "linux")]
fn thousands_of_stalled_forms_leave_room_for_webhooks() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &(ppay_route("") + &route("woo", "/?wc-api=wc_pay", "")));
    let _crowd = crowd(&hook, 2500, &stalled(form("/checkout", format!("a={}", "b".repeat(16_000)))));
    hook.wait_for_log("short of memory");
    hook.accept(&ppay("evt_1"));
    assert!(hook.peak_data() < MOST_DATA, "{} MiB", hook.peak_data() / MIB);
}

#[test]
#[cfg(target_os = "linux")]
fn hundreds_of_oversized_bodies_leave_room_for_webhooks() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route("max_body: 1MiB"));
    let head = ppay("big").with("Transfer-Encoding", "chunked").with_body("fffffff\r\n").bytes();
    let mut senders = crowd(&hook, 200, &head);
    for round in 0..20 {
        senders.iter_mut().for_each(|sender| _ = sender.write_all(&[b' '; 64 << 10]));
        hook.accept(&ppay(&format!("evt_{round}")));
    }
    for sender in senders {
        let status = Connection::over(sender).unwrap().read_response().unwrap().status;
        assert!([408, 413, 503].contains(&status), "{status}");
    }
    assert!(hook.peak_data() < MOST_DATA, "{} MiB", hook.peak_data() / MIB);
}

#[test]
#[cfg(target_os = "linux")]
fn hundreds_of_uploads_in_chunks_are_not_all_collected() {
    let hook = before_raw_app("", |mut visitor| {
        let length = visitor.read_request()?.body.len();
        visitor.write(Response::new(200).with("Connection", "close").with_body(length.to_string()).bytes())
    });
    let head = Request::post("/", "100000\r\n").with("Transfer-Encoding", "chunked").bytes();
    let mut senders = crowd(&hook, 150, &head);
    for _ in 0..16 {
        senders.iter_mut().for_each(|sender| sender.write_all(&[b' '; 64 << 10]).unwrap());
    }
    for mut sender in senders {
        sender.write_all(b"\r\n0\r\n\r\n").unwrap();
        assert_eq!(Connection::over(sender).unwrap().read_response().unwrap().text(), MIB.to_string());
    }
    assert!(hook.peak_data() < MOST_DATA, "{} MiB", hook.peak_data() / MIB);
}

#[test]
fn with_few_file_descriptors_idlers_make_way_and_a_checkout_goes_on() {
    let shop = Shop::start();
    let mut hook = Tollhook::new(&shop.url(), &ppay_route(""));
    hook.serve_under(&["sh", "-c", r#"ulimit -n 200 && exec "$0" "$@""#]);
    let mut checkout = connect(&hook);
    let waiting = Request::post("/checkout", "").with("Content-Length", 2).with("Expect", "100-continue");
    assert_eq!(checkout.send(&waiting).unwrap().status, 100);

    let _idlers = crowd(&hook, 400, b"");
    hook.accept(&ppay("evt_1"));
    checkout.write("{}").unwrap();
    assert_eq!(checkout.read_response().unwrap().status, 200);

    let _uploaders = crowd(&hook, 400, &stalled(Request::post("/upload", "")));
    hook.accept(&ppay("evt_2"));
}

#[test]
#[cfg(target_os = "linux")]
fn running_out_of_file_descriptors_does_not_end_the_process() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    hook.accept(&Request::get("/"));
    let few = Rlimit { current: Some(64), maximum: Some(64) };
    rustix::process::prlimit(rustix::process::Pid::from_raw(hook.pid() as i32), Resource::Nofile, few).unwrap();
    let _idlers = crowd(&hook, 200, b"");
    hook.wait_for_log("cannot accept a connection");
    hook.accept(&ppay("evt_1"));
}

#[test]
#[cfg(target_os = "linux")]
fn a_gibibyte_each_way_keeps_memory_flat() {
    const SIZE: u64 = 1 << 30;
    let write_filler =
        |connection: &mut Connection| (0..SIZE / MIB).try_for_each(|_| connection.write(vec![0; MIB as usize]));
    let read_filler = |connection: &mut Connection| {
        let mut buffer = vec![0; MIB as usize];
        (0..SIZE / MIB).try_for_each(|_| connection.0.read_exact(&mut buffer))
    };
    let hook = before_raw_app("", move |mut visitor| {
        read_through(&mut visitor, "\r\n\r\n")?;
        read_filler(&mut visitor)?;
        visitor.write(Response::new(200).with("Content-Length", SIZE).bytes())?;
        write_filler(&mut visitor)
    });
    let (before, mut connection) = (hook.peak_data(), connect(&hook));
    connection.write(Request::post("/", "").with("Content-Length", SIZE).bytes()).unwrap();
    write_filler(&mut connection).unwrap();
    assert_eq!(connection.read_response_head().unwrap().status, 200);
    read_filler(&mut connection).unwrap();
    assert!(hook.peak_data() - before < 16 * MIB);
}
