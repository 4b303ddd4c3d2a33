//! Replies that never pause, which must not keep a thread to themselves.

use std::io::{self, Read};
use std::thread;

use super::{before_raw_app, connect};
use crate::support::{Request, ppay, ppay_route, wait_until};

const CHUNKED: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

#[test]
fn pages_and_webhooks_are_served_beside_endless_downloads_on_every_thread() {
    let hook = before_raw_app(&ppay_route(""), |mut connection| {
        loop {
            let chunk = match connection.read_request()?.target.as_str() {
                "/large" => format!("10000\r\n{}\r\n", "x".repeat(0x10000)),
                "/small" => "1\r\nx\r\n".repeat(10_000),
                _ => {
                    connection.write("HTTP/1.1 204 No Content\r\n\r\n")?;
                    continue;
                }
            };
            connection.write(CHUNKED)?;
            loop {
                connection.write(&chunk)?;
            }
        }
    });
    let threads = thread::available_parallelism().unwrap().get();
    for (target, enough) in [("/large", 64 << 20), ("/small", 64 << 10)] {
        let mut downloads: Vec<_> = (0..threads).map(|_| connect(&hook)).collect();
        for download in &mut downloads {
            download.write(Request::get(target).bytes()).unwrap();
            assert_eq!(io::copy(&mut download.0.by_ref().take(enough), &mut io::sink()).unwrap(), enough);
            let mut rest = download.0.get_ref().try_clone().unwrap();
            thread::spawn(move || io::copy(&mut rest, &mut io::sink()));
        }
        for number in 0..threads {
            assert_eq!(hook.send(&Request::get("/page")).status, 204);
            hook.accept(&ppay(&format!("evt_{}_{number}", &target[1..])));
        }
        downloads.iter().for_each(|download| download.0.get_ref().shutdown(std::net::Shutdown::Both).unwrap());
    }
}

#[test]
fn a_delivery_times_out_on_an_app_that_only_ever_says_it_is_processing() {
    let hook = before_raw_app(&ppay_route("delivery: {timeout: 1s}"), |mut connection| {
        connection.read_request()?;
        let interim = "HTTP/1.1 102 Processing\r\n\r\n".repeat(10_000);
        loop {
            connection.write(&interim)?;
        }
    });
    hook.accept(&ppay("evt_1"));
    wait_until("the attempt to time out", || hook.log().contains("no answer within 1s"));
}
