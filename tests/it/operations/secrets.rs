//! Plants secrets in every place that holds one, and searches every output for them.

use std::fs;

use crate::support::*;

/// No name here suggests a credential. Every planted value has `LEAK` in each run of 8 bytes, or is short.
const TARGET: &str = "/index.php?route=extension/payment/paypal&k=LEAK1LEAK1LEAK&w=Zq";
const PLANTED: [(&str, &str); 4] = [
    ("SIGNING", "LEAK2LEAK2LEAK2LEAK"),
    ("OTHER_SIGNING", "LEAK3LEAK3LEAK"),
    ("API", "LEAK4LEAK4LEAK"),
    ("ADMIN_TOKEN", "LEAK5LEAK5LEAK5LEAK5LEAK5LEAK5LEAK5LEAK"),
];
const OTHER_ROUTE: &str = "  - {name: other, path: /other, provider: stripe, secrets: [{env: OTHER_SIGNING}]}\n";
const ALERTS: &str = "alerts: {to: [{webhook: {url: {file: receiver}}}], check_every: 50ms, thresholds: {confirm: 0s}}";

fn routes(shop: &Shop, mode: &str) -> String {
    format!(
        "routes:
  - name: ppay
    path: '{TARGET}'
    also: ['/notify/LEAK6LEAK6LEAK6LEAK', '/old.php?u=LEAK7LEAK7LEAK']
    provider: ppay
    mode: {mode}
    secrets: [{{env: SIGNING}}]
    log_headers: [X-Api-Key, X-Original-URI]
    delivery: {{retry: {{schedule: []}}}}
    reconcile: {{url: '{}', api_key: {{env: API}}}}
{OTHER_ROUTE}",
        shop.url()
    )
}

/// Its error page shows the request and the shop's settings, as a framework's debug mode does.
fn talkative_shop() -> Shop {
    Shop::answering(|request| {
        let signature = request.header("X-PPay-Signature").unwrap_or_default();
        let settings = PLANTED.map(|(_, value)| value);
        let page = format!("Oops in {} [w] => Zq; signed {signature}; {settings:?}", request.target);
        let status = if request.id().is_some_and(|id| id == "evt_moved") { 302 } else { 500 };
        Response::new(status).with("Location", format!("/login?next={}", request.target)).with_body(page)
    })
}

fn planted(shop: &Shop, yaml: &str) -> Tollhook {
    let mut hook = Tollhook::new(&shop.url(), yaml);
    PLANTED.iter().for_each(|(name, value)| _ = hook.env(name, value));
    hook
}

fn event(id: &str) -> Request {
    let request = signed_ppay(ppay_body(id, "order-1"), PLANTED[0].1, now());
    request.to(&format!("{TARGET}&shop=north")).with("X-Api-Key", "LEAK8LEAK8LEAK").with("X-Original-URI", TARGET)
}

#[track_caller]
fn assert_clean(what: &str, text: &str, shop: &Shop) {
    let requests = shop.requests();
    let signatures = requests.iter().filter_map(|request| request.header("X-PPay-Signature"));
    for secret in ["LEAK", "=Zq", "; Zq", "> Zq"].into_iter().chain(signatures.map(|signature| &signature[..16])) {
        assert!(!text.contains(secret), "{what} shows {secret}: {text}");
    }
}

#[track_caller]
fn assert_commands_clean(hook: &Tollhook, lines: &[&str], shop: &Shop) {
    for line in lines {
        let Output { code, stdout, stderr } = hook.run(&Vec::from_iter(line.split(' ')));
        assert!(matches!(code, Some(0 | 1)) && !stdout.is_empty(), "{line}: {stderr}");
        assert_clean(line, &(stdout + &stderr), shop);
    }
}

#[test]
fn no_output_shows_a_token_a_signature_or_a_secret_that_the_app_repeats() {
    let (shop, receiver) = (talkative_shop(), Shop::start());
    let mut hook = planted(&shop, &format!("{}{ALERTS}", routes(&shop, "enforce")));
    hook.write("receiver", receiver.url());
    hook.serve();
    for id in ["evt_1", "evt_moved"] {
        hook.accept(&event(id));
        hook.wait_for_state(id, "dead");
    }
    hook.accept(&event("evt_1"));
    assert_eq!(hook.send(&event("evt_forged").with_body("{}")).status, 401);
    assert!(shop.requests()[0].target.contains("k=LEAK1LEAK1LEAK&w=Zq"));

    let shown = hook.run(&["events", "show", "evt_1"]).ok();
    assert!(["Oops in", "route=extension/payment/paypal", "shop=north"].iter().all(|it| shown.contains(it)), "{shown}");
    let explain =
        ["/index.php?route=extension/payment/paypal", "/notify/LEAK6LEAK6LEAK6LEAK", "/old.php?u=LEAK7LEAK7LEAK"];
    assert_commands_clean(&hook, &explain.map(|url| format!("explain {url}")).each_ref().map(String::as_str), &shop);
    let commands =
        ["check", "check --json", "status", "status --json", "report", "events export", "events export --json"];
    assert_commands_clean(&hook, &commands, &shop);
    assert_commands_clean(&hook, &["events show evt_1", "events show evt_moved --json"], &shop);
    for page in
        ["/", "/events", "/events/evt_1", "/events/evt_moved", "/dead", "/refusals", "/metrics", "/api/v1/status"]
    {
        let answer = hook.admin(Request::get(page));
        assert_eq!(answer.status, 200, "{page}");
        assert_clean(page, &answer.text(), &shop);
    }
    assert_clean("the alert", &receiver.wait_for(1)[0].text(), &shop);

    // The backup has the requests whole, and shows what was stored of the replies.
    let backup = hook.run(&["backup", "-"]).ok();
    let excerpts: Vec<_> = backup.split(r#""excerpt":"#).skip(1).map(|rest| rest.split('}').next().unwrap()).collect();
    assert!(excerpts.len() >= 2 && excerpts.iter().all(|excerpt| excerpt.contains("Oops in")), "{excerpts:?}");
    assert_clean("a stored excerpt", &excerpts.concat(), &shop);

    // The route leaves the config, and its addresses are no longer guarded.
    hook.reload(&format!("routes:\n{OTHER_ROUTE}{ALERTS}"));
    wait_until("the alert that names them", || receiver.requests().iter().any(|it| it.text().contains("/old.php")));
    assert_commands_clean(&hook, &["events show evt_1", "status --json"], &shop);
    hook.stop();
    assert_clean("the log", &hook.log(), &shop);
    receiver.requests().iter().for_each(|alert| assert_clean("an alert", &alert.text(), &shop));
}

#[test]
fn observe_mode_logs_no_token_and_send_prints_none() {
    let shop = talkative_shop();
    let mut hook = planted(&shop, &routes(&shop, "observe"));
    hook.serve();
    for target in [TARGET, "/notify/LEAK6LEAK6LEAK6LEAK", "/old.php?u=LEAK7LEAK7LEAK&next=/LEAK"] {
        assert_eq!(hook.send(&event("evt_1").to(target)).status, 500);
    }
    wait_until("the URLs to be listed", || hook.logged("would capture").len() == 3);
    let listed = hook.wait_for_log("route=extension");
    assert_eq!(listed["url"], "/index.php?route=extension/payment/paypal&k=[masked]&w=[masked]");
    assert!(hook.run(&["send", "ppay"]).stdout.contains("Oops in"));
    assert_commands_clean(&hook, &["send ppay", "send ppay --json"], &shop);
    hook.stop();
    assert_clean("the log", &hook.log(), &shop);
}

#[test]
fn a_fault_in_an_address_is_named_without_its_token() {
    let shop = Shop::down();
    let hook = planted(&shop, &routes(&shop, "enforce"));
    let good = fs::read_to_string(hook.path("tollhook.yaml")).unwrap();
    for (right, wrong) in
        [("'/index.php", "'https://shop.example/index.php"), ("paypal&", "pay pal&"), ("'/notify", "'notify")]
    {
        hook.write("tollhook.yaml", good.replace(right, wrong));
        for command in ["check", "serve"] {
            let Output { stdout, stderr, .. } = hook.run(&[command]);
            let said = stdout + &stderr;
            assert!(said.contains("routes[0]"), "{said}");
            assert_clean(command, &said, &shop);
        }
    }
}

#[test]
fn a_proxy_in_the_environment_gets_no_token_and_no_alert() {
    let (shop, receiver, proxy) = (Shop::start(), Shop::start(), Shop::start());
    let mut hook = planted(&shop, &format!("{}{ALERTS}", routes(&shop, "enforce")));
    hook.write("receiver", receiver.url());
    ["http_proxy", "HTTP_PROXY", "ALL_PROXY"].iter().for_each(|name| _ = hook.env(name, &proxy.url()));
    hook.serve();
    hook.run(&["status", "--json"]).json();
    hook.run(&["alerts", "test"]).ok();
    assert!(receiver.count() > 0 && proxy.count() == 0);
}
