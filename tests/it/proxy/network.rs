//! Reaching servers by name, and from a second address.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use super::*;
use crate::support::{
    DnsReply, MariaDb, NameServer, PPAY_SECRET, Postgres, Response, Shop, isolated, ppay, ppay_route, run, wait_until,
};

const POD: &str = "search shop.svc.cluster.local svc.cluster.local cluster.local\noptions ndots:5 timeout:1 attempts:1";
const APP: &str = "app.shop.svc.cluster.local";

fn at(last_byte: u8, ttl: u32) -> DnsReply {
    DnsReply::Addresses(vec![[127, 0, 0, last_byte].into()], ttl)
}

/// Runs tollhook before `host`. The app is on every address, and answers with the one at which it was reached. It
/// closes each connection, so that each page needs the name.
fn before_name(host: &str) -> Tollhook {
    let listener = TcpListener::bind("0.0.0.0:0").unwrap();
    let mut hook = Tollhook::new(&format!("http://{host}:{}", listener.local_addr().unwrap().port()), "");
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let reply = Response::new(200).with("Connection", "close");
            let reply = reply.with_body(stream.local_addr().unwrap().ip().to_string());
            _ = Connection::over(stream).and_then(|mut it| it.read_request().and_then(|_| it.write(reply.bytes())));
        }
    });
    hook.serve();
    hook
}

fn page(hook: &Tollhook) -> String {
    hook.send(&Request::get("/")).text()
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_name_is_searched_for_as_in_a_pod() {
    isolated(|| {
        let dns = NameServer::start(POD);
        dns.set("app.other.svc.cluster.local", at(2, 30));
        dns.set("my_shop.example", at(3, 30));
        dns.set("my_shop.example.cluster.local", DnsReply::ServerFailure);
        dns.set("a.b.c.d.shop.example", at(4, 30));
        dns.set_hosts("127.0.0.5 listed");
        let domains = [".shop.svc.cluster.local", ".svc.cluster.local", ".cluster.local", ""];
        for (host, address, domains) in [
            ("app.other", "127.0.0.2", &domains[..2]),
            ("my_shop.example", "127.0.0.3", &domains),
            ("my_shop.example.", "127.0.0.3", &[""]),
            ("a.b.c.d.shop.example", "127.0.0.4", &[""]),
            ("Listed", "127.0.0.5", &[]),
            ("127.0.0.6", "127.0.0.6", &[]),
        ] {
            assert_eq!(page(&before_name(host)), address);
            let mut asked = dns.take_asked();
            asked.dedup();
            let names = domains.iter().map(|domain| format!("{}{domain}", host.trim_end_matches('.')));
            assert_eq!(asked, names.collect::<Vec<_>>());
        }
    });
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_name_is_followed_when_it_moves_or_goes() {
    isolated(|| {
        let dns = NameServer::start(POD);
        dns.set(APP, at(2, 3600));
        let hook = before_name("app");
        let start = Instant::now();
        thread::scope(|scope| (0..20).for_each(|_| _ = scope.spawn(|| assert_eq!(page(&hook), "127.0.0.2"))));
        // hickory repeats a question that is not answered within a third of a second.
        assert!(dns.take_asked().len() as u128 <= 1 + start.elapsed().as_millis() / 333);

        dns.set(APP, DnsReply::Addresses(vec![[192, 0, 2, 1].into(), [127, 0, 0, 3].into()], 1));
        wait_until("the address that can be reached", || page(&hook) == "127.0.0.3");
        dns.remove(APP);
        wait_until("the name to be gone", || page(&hook).starts_with("502"));
        hook.wait_for_log("cannot look up app: DNS knows no such name");
        dns.set_hosts("127.0.0.4 app");
        wait_until("the new line of /etc/hosts", || page(&hook) == "127.0.0.4");
    });
}

#[test]
#[ignore = "needs root and iproute2"]
fn pages_pass_while_dns_is_away() {
    isolated(|| {
        let dns = NameServer::start(POD);
        dns.set("app.svc.cluster.local", at(9, 1));
        for outage in [DnsReply::Silence, DnsReply::ServerFailure] {
            dns.set(APP, at(2, 1));
            let hook = before_name("app");
            assert_eq!(page(&hook), "127.0.0.2");
            dns.set(APP, outage);
            wait_until("a lookup to fail", || {
                assert_eq!(page(&hook), "127.0.0.2");
                !hook.logged("a name keeps its last addresses").is_empty()
            });
            assert_eq!(page(&hook), "127.0.0.2");
            dns.set(APP, at(3, 1));
            wait_until("the new address", || page(&hook) == "127.0.0.3");
            hook.wait_for_log("a name resolves again");
        }
    });
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_fallback_server_is_asked_only_when_the_first_fails() {
    isolated(|| {
        let dns = NameServer::start("nameserver 127.0.0.53\noptions timeout:2");
        let public = NameServer::fallback("127.0.0.53");
        dns.set("app.internal", at(2, 1));
        let hook = before_name("app.internal");
        assert_eq!(page(&hook), "127.0.0.2");
        assert!(public.take_asked().is_empty());

        dns.set("app.internal", DnsReply::Silence);
        wait_until("the fallback to know no such name", || {
            assert_eq!(page(&hook), "127.0.0.2");
            !hook.logged("a name keeps its last addresses").is_empty()
        });
        public.set("app.internal", at(3, 1));
        wait_until("the fallback's address", || page(&hook) == "127.0.0.3");
    });
}

#[test]
#[ignore = "needs root, iproute2, PostgreSQL and MariaDB"]
fn databases_and_alerts_are_reached_while_dns_is_away() {
    isolated(|| {
        let dns = NameServer::start("options timeout:1 attempts:1");
        // Nothing listens at the first address.
        let both = DnsReply::Addresses(vec![[127, 0, 0, 2].into(), [127, 0, 0, 1].into()], 1);
        dns.set("db.example", both);
        let named = |url: String| url.replace("127.0.0.1", "db.example");
        let mut postgres = Postgres::start();
        let mut mariadb = MariaDb::start();
        mariadb.sql("CREATE TABLE secrets (secret text); INSERT INTO secrets VALUES ('the-first-secret')");
        let (shop, chat) = (Shop::answering(|_| 500), Shop::start());
        let yaml = format!(
            "store: {{postgres: {{env: STORE}}}}
alerts: {{check_every: 50ms, to: [{{webhook: {{url: {{env: CHAT}}}}}}]}}\n{}",
            ppay_route("delivery: {delay: 0s, retry: {schedule: []}}")
                .replace("{env: PPAY_SECRET}", "{sql: {url: {env: SHOP_DB}, query: SELECT secret FROM secrets}}")
        );
        let mut hook = Tollhook::new(&shop.url(), &yaml);
        hook.env("STORE", &named(postgres.url("shop"))).env("SHOP_DB", &named(mariadb.url()));
        hook.env("CHAT", &named(chat.url())).serve();

        dns.set("db.example", DnsReply::ServerFailure);
        postgres.crash();
        postgres.resume();
        mariadb.crash();
        mariadb.resume();
        mariadb.sql(&format!("UPDATE secrets SET secret = '{PPAY_SECRET}'"));
        wait_until("both databases to be reached again", || hook.send(&ppay("evt_1")).status == 200);
        hook.wait_for_log("a name keeps its last addresses");
        wait_until("an alert", || chat.requests().iter().any(|alert| alert.text().contains("dead_letters")));
    });
}

#[test]
#[ignore = "needs root and iproute2"]
fn a_source_port_is_used_again_soon_after_tollhook_has_closed() {
    isolated(|| {
        run("ip address add 192.0.2.1/32 dev lo");
        std::fs::write("/proc/sys/net/ipv4/ip_local_port_range", "40000 40099").unwrap();
        let hook = before_raw_app("", |mut visitor| {
            let source = visitor.0.get_ref().peer_addr()?.ip().to_string();
            visitor.read_request()?;
            visitor.write(Response::new(200).with("Connection", "close").with_body(source).bytes())?;
            io::copy(&mut visitor.0, &mut io::sink()).map(drop)
        });
        let mut visitor = connect(&hook);
        for _ in 0..3 {
            (0..60).for_each(|_| assert_eq!(visitor.send(&Request::get("/")).unwrap().text(), "192.0.2.1"));
            // On loopback, Linux gives a closed connection's port to a new one after a second.
            sleep(Duration::from_millis(1500));
        }
    });
}
