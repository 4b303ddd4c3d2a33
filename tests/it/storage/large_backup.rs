//! Backups that are far larger than any buffer on their way.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use rustix::process::Signal;

use super::files;
use crate::support::*;

const EVENTS: usize = 96;
const BODY_SIZE: usize = 1 << 20;

fn large_body(number: usize) -> String {
    let line = format!("item {number} of a long order; ");
    format!(r#"{{"id":"evt_large_{number}","items":"{}"}}"#, line.repeat(BODY_SIZE / line.len()))
}

fn serving(shop: &Shop, database: Option<String>) -> Tollhook {
    let mut hook = configured(shop, database);
    hook.serve();
    hook
}

fn configured(shop: &Shop, database: Option<String>) -> Tollhook {
    let store = if database.is_some() { "store: {postgres: {file: url}}" } else { "" };
    let hook = Tollhook::new(&shop.url(), &format!("{store}\n{}", ppay_route("")));
    hook.write("url", database.unwrap_or_default());
    hook
}

fn back_up_through_gzip_and_restore(from: Option<String>, to: Option<String>) {
    let shop = Shop::start();
    let hook = serving(&shop, from);
    hook.run(&["pause", "ppay"]).ok();
    (0..EVENTS).for_each(|number| hook.accept(&signed_ppay(large_body(number), PPAY_SECRET, now())));

    let mut backup = Process::spawn(hook.command(&["backup", "-"]).stdout(Stdio::piped()));
    let mut output = backup.0.stdout.take().unwrap();
    let mut gzip = GzEncoder::new(File::create(hook.path("copy.gz")).unwrap(), Compression::fast());
    io::copy(&mut output.by_ref().take(BODY_SIZE as u64), &mut gzip).unwrap();
    // The backup waits for its reader, and nothing else does.
    hook.accept(&ppay("evt_meanwhile"));
    assert_eq!(hook.send(&Request::get("/page")).status, 200);
    let zipping = thread::spawn(move || {
        // At first slower than the server, as gzip is on real bodies, so that the socket never runs dry.
        for _ in 0..512 {
            io::copy(&mut output.by_ref().take(64 << 10), &mut gzip)?;
            thread::sleep(Duration::from_millis(25));
        }
        io::copy(&mut output, &mut gzip).and_then(|_| gzip.finish())
    });
    assert!(backup.wait().success());
    zipping.join().unwrap().unwrap();

    let new_shop = Shop::start();
    let mut new = configured(&new_shop, to);
    let mut gunzip = GzDecoder::new(File::open(hook.path("copy.gz")).unwrap());
    io::copy(&mut gunzip, &mut File::create(new.path("copy")).unwrap()).unwrap();
    new.run(&["restore", "copy"]).ok();
    new.serve();
    new.run(&["resume", "ppay"]).ok();
    new.run(&["drain", "--timeout", "3m"]).ok();
    let delivered: BTreeMap<_, _> = new_shop.requests().into_iter().map(|got| (got.id().unwrap(), got.body)).collect();
    for number in 0..EVENTS {
        assert!(delivered[&format!("evt_large_{number}")] == large_body(number).as_bytes(), "event {number} differs");
    }
}

#[test]
fn a_large_backup_goes_through_gzip_while_serving_and_restores_whole() {
    back_up_through_gzip_and_restore(None, None);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_large_backup_of_postgres_goes_through_gzip_while_serving_and_restores_whole() {
    let postgres = Postgres::start();
    postgres.create_database("restored");
    back_up_through_gzip_and_restore(Some(postgres.url("shop")), Some(postgres.url("restored")));
}

#[test]
fn an_interrupted_backup_leaves_no_file_and_spares_the_older_one() {
    // In place of the server, so that the backup is sure to be half done: the answer never ends.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let admin = format!("admin: {{listen: '{}', token: {{env: ADMIN_TOKEN}}}}", listener.local_addr().unwrap());
    let hook = Tollhook::new(&Shop::down().url(), &admin);
    hook.write("backups/copy", "the older one");

    for signal in [Signal::INT, Signal::TERM, Signal::KILL] {
        let mut backup = Process::spawn(&mut hook.command(&["backup", "backups/copy"]));
        let mut connection = Connection::over(listener.accept().unwrap().0).unwrap();
        connection.read_request().unwrap();
        connection.write("HTTP/1.1 200 OK\r\n\r\nsomchai@example.com").unwrap();
        backup.signal(signal);
        assert!(!backup.wait().success());
        assert_eq!(files(&hook.path("backups")), [hook.path("backups/copy")], "after {signal:?}");
        assert_eq!(fs::read(hook.path("backups/copy")).unwrap(), b"the older one");
    }
}

#[test]
fn a_finished_backup_replaces_the_older_one_and_only_its_owner_reads_it() {
    let shop = Shop::down();
    let hook = serving(&shop, None);
    hook.accept(&ppay("evt_1"));
    hook.write("backups/copy", "the older one");
    hook.run(&["backup", "backups/copy"]).ok();

    let copy = hook.path("backups/copy");
    assert!(fs::read_to_string(&copy).unwrap().contains("evt_1"));
    assert_eq!(fs::metadata(&copy).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(files(&hook.path("backups")), [copy]);
}
