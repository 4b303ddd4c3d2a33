//! The same traffic through nginx and through tollhook. The app and the visitor must see the same, but for the
//! differences that the docs list.

mod cases;
mod listed;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::{self, BufRead};
use std::net::SocketAddr;

use cases::Message;
use listed::Listed;

use super::servers::Site;
use crate::proxy::route;
use crate::support::{Connection, Port, Reply, Request, Response, Shop, Tollhook};

/// These are of the visitor's connection, or tell the time.
const UNCOMPARED: [&str; 4] = ["connection", "keep-alive", "transfer-encoding", "date"];

type Fields = BTreeMap<String, String>;

enum Outcome {
    /// What the visitor saw of the app's reply, and the app of the request.
    Passed(Fields),
    /// What the proxy did instead.
    Failed(String),
}

/// Tells what differs, by the name of each field.
fn differences(nginx: &Outcome, tollhook: &Outcome) -> Fields {
    match (nginx, tollhook) {
        (Outcome::Passed(nginx), Outcome::Passed(tollhook)) => {
            let names = nginx.keys().chain(tollhook.keys()).filter(|name| nginx.get(*name) != tollhook.get(*name));
            names
                .map(|name| (name.clone(), format!("{:?} against {:?}", nginx.get(name), tollhook.get(name))))
                .collect()
        }
        (Outcome::Failed(_), Outcome::Failed(_)) => Fields::new(),
        (Outcome::Failed(failure), _) => [(format!("nginx {failure}"), String::new())].into(),
        (_, Outcome::Failed(failure)) => [(format!("tollhook {failure}"), String::new())].into(),
    }
}

fn visit(proxy: SocketAddr, request: &[u8], seen_by_app: impl Fn() -> Fields) -> Outcome {
    let mut connection = Connection::open(proxy).unwrap();
    // A server may answer and hang up before it has read the whole request.
    _ = connection.write(request);
    let reply = read_reply(&mut connection, request.starts_with(b"HEAD"));
    let mut fields = seen_by_app();
    let Ok((reason, reply)) = reply else { return Outcome::Failed("breaks off".into()) };
    if reply.header("Server").is_none_or(|server| server.starts_with("nginx")) {
        return Outcome::Failed(format!("gives {}", reply.status));
    }
    for (name, value) in reply.headers.iter().filter(|(name, _)| !UNCOMPARED.contains(&name.as_str())) {
        fields.entry(name.clone()).or_default().extend([value, "\n"]);
    }
    let body = format!("{} bytes with the sum {}", reply.body.len(), crc32fast::hash(&reply.body));
    let rest = [("status", reply.status.to_string()), ("reason", reason), ("body", body)];
    fields.extend(rest.map(|(name, value)| (name.into(), value)));
    Outcome::Passed(fields)
}

/// Gives the status line's words too. Bytes beyond ASCII are escaped, and names are in lower case.
fn read_reply(connection: &mut Connection, is_head: bool) -> io::Result<(String, Response)> {
    let mut next_line = || {
        let mut line = Vec::new();
        connection.0.read_until(b'\n', &mut line)?;
        io::Result::Ok(line.trim_ascii().escape_ascii().to_string())
    };
    let line = next_line()?;
    let (status, reason) = line.get(9..).and_then(|rest| rest.split_at_checked(3)).ok_or(io::ErrorKind::InvalidData)?;
    let mut reply = Response::new(status.parse().map_err(io::Error::other)?);
    while let Some((name, value)) = next_line()?.split_once(':') {
        reply = reply.and(&name.to_lowercase(), value.trim());
    }
    if reply.status == 100 {
        return read_reply(connection, is_head);
    }
    Ok((reason.trim().into(), if is_head { reply } else { connection.read_body(reply)? }))
}

/// Fails on a difference that is not listed, and on a listed one that never shows. `visit` sends a case to a proxy.
fn compare(app: &str, cases: impl Iterator<Item = Message>, visit: impl Fn(SocketAddr, &Message) -> Outcome) {
    let nginx = Port::reserve();
    let _server = Site::php().on_nginx_with(&format!(
        "server {{ listen {}; location / {{
            proxy_pass {app}; proxy_http_version 1.1; proxy_redirect off; proxy_pass_header Server;
            proxy_set_header Host $http_host;
            proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
        }} }}",
        nginx.address()
    ));
    // With this route, the guard reads every query and form.
    let mut hook = Tollhook::new(app, &format!("routes:\n{}", route("pay", "/?wc-api=wc_pay", "")));
    hook.serve();
    let mut unlisted = Vec::new();
    let mut expected = BTreeSet::new();
    let mut shown = BTreeSet::new();
    let mut passed = Vec::new();
    for (seed, case) in cases.enumerate() {
        let outcomes = [nginx.address(), hook.address()].map(|proxy| visit(proxy, &case));
        passed.push(outcomes.iter().all(|outcome| matches!(outcome, Outcome::Passed(_))));
        expected.extend(case.listed.iter().map(|listed| listed.row));
        for (field, detail) in differences(&outcomes[0], &outcomes[1]) {
            match case.listed.iter().find(|listed| listed.fields.contains(&field.as_str())) {
                Some(Listed { row, .. }) => _ = shown.insert(*row),
                None => {
                    let start = case.bytes.escape_ascii().to_string();
                    unlisted.push(format!("seed {seed}: {field} {detail:.200}\n    {start:.500}"));
                }
            }
        }
    }
    assert!(unlisted.is_empty(), "{} differences:\n{}", unlisted.len(), unlisted.join("\n"));
    assert_eq!(shown, expected);
    let docs = include_str!("../../../../../docs/proxy.md").split_once("### Differences from nginx").unwrap().1;
    shown.iter().for_each(|row| assert!(docs.contains(&format!("\n| {row}")), "the docs lack {row}"));
    assert!(passed.iter().filter(|both| **both).count() > passed.len() / 2, "most cases fail in a proxy");
}

#[test]
#[ignore = "needs nginx, Apache and PHP-FPM"]
fn php_and_its_visitors_see_what_they_would_through_nginx() {
    let site = Site::php();
    site.write("www/index.php", include_str!("mirror.php"));
    site.write("www/logo.txt", "a static file");
    let site = site.on_apache("");
    let seen_by_php = || {
        let Ok(json) = fs::read(site.path("seen")) else { return Fields::new() };
        fs::remove_file(site.path("seen")).unwrap();
        serde_json::from_slice(&json).unwrap()
    };
    let page = Request::get("/?q=1").with("X-Reply", "1 length QTogMQ==").bytes();
    let Outcome::Passed(seen) = visit(site.address(), &page, seen_by_php) else { panic!("PHP does not answer") };
    assert_eq!([&seen["status"], &seen["a"], &seen["QUERY_STRING"]], ["200", "1\n", "q%3D1"]);
    compare(&site.url(), (0..600).map(cases::request), |proxy, case| visit(proxy, &case.bytes, seen_by_php));
}

/// Apache tidies PHP's replies, so these come from a mock.
#[test]
#[ignore = "needs nginx"]
fn an_old_servers_replies_pass_as_they_would_through_nginx() {
    let shop = Shop::start();
    compare(&shop.url(), (0..300).map(cases::raw_reply), |proxy, case| {
        let reply = case.bytes.clone();
        shop.answer(move |_| Reply::Raw(reply.clone()));
        visit(proxy, &Request::get("/").bytes(), Fields::new)
    });
}
