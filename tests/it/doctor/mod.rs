//! `tollhook doctor` finds each fault that it looks for, and passes a sound set-up.

mod app;
mod routes;
mod state;

use std::fs;

use serde_json::Value;

use crate::support::*;

const ALERTS: &str = "alerts: {to: [{webhook: {url: {env: CHANNEL}}}], heartbeat: {env: HEARTBEAT}, check_every: 50ms}";
const ORDERS: &str =
    "orders: {http: {url: '/orders/{reference}', state: body.status}, paid: [paid], unpaid: [pending]}";

pub struct Report(Value);

/// Runs `doctor`, whose exit code must say whether it found a fault.
#[track_caller]
pub fn doctor(hook: &Tollhook, args: &[&str]) -> Report {
    let output = hook.run(&[&["doctor", "--json"], args].concat());
    let report: Value = serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    let is_sound = report["findings"].as_array().unwrap().iter().all(|finding| finding["level"] != "fault");
    assert_eq!((output.code, &report["sound"]), (Some(i32::from(!is_sound)), &is_sound.into()), "{output:?}");
    Report(report)
}

impl Report {
    /// The check has a finding of this level with these words, and it says how to mend what needs that.
    #[track_caller]
    pub fn has(&self, check: &str, level: &str, words: &str) -> &Self {
        let found = self.of(check).find(|it| it["level"] == level && it["text"].as_str().unwrap().contains(words));
        let found = found.unwrap_or_else(|| panic!("{check} has no {level} with {words:?}: {:#}", self.0["findings"]));
        assert_eq!(found["fix"].is_string(), ["warning", "fault"].contains(&level));
        self
    }

    #[track_caller]
    pub fn passes(&self, check: &str) -> &Self {
        // A test's scratch directory may be in memory.
        let is_fine = |it: &Value| it["level"] == "ok" || it["text"].to_string().contains("is in memory");
        assert!(self.of(check).count() > 0 && self.of(check).all(is_fine), "{check}: {:#}", self.0["findings"]);
        self
    }

    pub fn count(&self, check: &str, level: &str) -> usize {
        self.of(check).filter(|finding| finding["level"] == level).count()
    }

    fn of(&self, check: &str) -> impl Iterator<Item = &Value> {
        self.0["findings"].as_array().unwrap().iter().filter(move |finding| finding["check"] == check)
    }
}

/// An app's answer that tells this host's time, moved by some seconds.
fn dated(status: u16, offset: i64) -> Response {
    let time = jiff::Timestamp::from_second(now() + offset).unwrap();
    Response::new(status).with("Date", time.strftime("%a, %d %b %Y %H:%M:%S GMT"))
}

fn stripe_config(more: &str) -> String {
    format!("{more}\n{}", stripe_route(""))
}

#[test]
fn a_sound_set_up_passes_and_is_left_as_it_was() {
    let shop = Shop::answering(|request| dated(if request.target.starts_with("/orders/") { 404 } else { 200 }, 0));
    let receiver = Shop::start();
    // One counted request would raise `no_signature_passes`.
    let alerts = ALERTS.replace("check_every", "thresholds: {surge_min: 1, disk_free: 1MiB}, check_every");
    let mut hook = Tollhook::new(&shop.url(), &stripe_config(&format!("{alerts}\n{ORDERS}")));
    hook.env("CHANNEL", &format!("{}/alert", receiver.url())).env("HEARTBEAT", &format!("{}/beat", receiver.url()));
    hook.serve();
    receiver.wait_for(1);

    let report = doctor(&hook, &["--url", &hook.url()]);
    for check in "config running app probe handler port unsigned public store orders clock alerts".split(' ') {
        report.passes(check);
    }
    let servers = report.0["real_address"].as_array().unwrap().iter().map(|lines| lines["server"].as_str().unwrap());
    assert_eq!(servers.collect::<Vec<_>>(), ["Apache", "nginx", "nginx", "Tomcat"]);
    let text = hook.run(&["doctor", "--url", &hook.url()]).ok();
    for words in [
        "\n    RemoteIPHeader X-Forwarded-For\n",
        "\n    real_ip_header X-Forwarded-For;\n",
        "RemoteIpValve",
        "\nok       unsigned  route stripe refuses an unsigned request\n",
        "\n0 faults, ",
    ] {
        assert!(text.contains(words), "{text}");
    }

    assert!(shop.requests().iter().all(|request| ["GET", "HEAD"].contains(&&*request.method)));
    assert_eq!(hook.events(&[]), [Value::Null; 0]);
    assert_eq!(routes::refusals(&hook), 0.0);
    assert!(receiver.requests().iter().all(|request| request.target == "/beat"));
    hook.send(&Request::post(STRIPE_PATH, ""));
    wait_until("the alert", || receiver.requests().iter().any(|request| request.target == "/alert"));
    doctor(&hook, &[]).has("alerts", "fault", "an alert is open on route stripe: No signature passes");
}

#[test]
fn with_tollhook_stopped_the_rest_is_checked_and_no_store_is_made() {
    let shop = Shop::start();
    let hook = Tollhook::new(&shop.url(), &ppay_route(""));
    let report = doctor(&hook, &[]);
    report.has("running", "fault", "not running").has("unsigned", "skipped", "checks signatures");
    report.passes("config").passes("app").passes("probe").passes("handler").passes("port").passes("store");
    assert_eq!(fs::read_dir(hook.path("")).unwrap().count(), 1);

    let text = hook.run(&["doctor"]).stdout;
    assert!(text.contains("\nFAULT    running   tollhook is not running") && text.contains(" Fix: Start it"), "{text}");
    assert_eq!(doctor(&hook, &["--skip", "running,alerts"]).0["sound"], true);
}

#[test]
fn a_broken_config_is_a_fault_and_a_secret_that_only_this_shell_lacks_is_none() {
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    doctor(hook.unset("PPAY_SECRET"), &[]).has("config", "warning", "PPAY_SECRET").passes("unsigned");

    hook.reload_after(|| hook.configure(&ppay_route("tolerance: 0s")));
    let report = doctor(&hook, &[]);
    report.has("config", "fault", "tolerance").has("running", "fault", "older one").has("unsigned", "skipped", "");

    hook.write("tollhook.yaml", "routes: [");
    doctor(&hook, &[]).has("config", "fault", "tollhook.yaml, line");
}

#[test]
fn a_paused_route_a_wrong_token_and_a_moved_listener_are_found() {
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    hook.run(&["pause", "ppay"]).ok();
    doctor(&hook, &[]).has("running", "warning", "route ppay is paused");

    let moved = Port::reserve();
    hook.configure(&format!("listen: {}\n{}", moved.address(), ppay_route("")));
    doctor(&hook, &[]).has("running", "fault", "runs, but not at");

    hook.configure(&ppay_route(""));
    doctor(hook.env("ADMIN_TOKEN", ANY_SECRET), &[]).has("running", "fault", "refused the token");
}

#[test]
fn servers_that_never_answer_are_given_up_on() {
    let silent = Shop::answering(|_| Reply::Hang);
    let admin = format!("admin: {{listen: '{}', token: {{env: ADMIN_TOKEN}}}}", silent.address());
    let app = Shop::answering(|_| Reply::Hang);
    let hook = Tollhook::new(&app.url(), &stripe_config(&admin));
    let report = doctor(&hook, &[]);
    report.has("running", "fault", "").has("app", "fault", "no answer within 10s").has("handler", "skipped", "");
}

#[test]
fn no_secret_is_shown() {
    let token = "Zk3vQ9xLm2Pw7RtYb5Nc";
    let location = format!("https://staff:passw0rd@shop.example/{PPAY_SECRET}/{token}?next={token}");
    let shop = Shop::answering(move |_| Response::new(301).with("Location", &location));
    let gone = Shop::down();
    let route = format!("{{name: pay, path: '/hook?token={token}', provider: ppay, secrets: [{{env: PPAY_SECRET}}]}}");
    let mut hook = Tollhook::new(&shop.url(), &format!("{ALERTS}\nroutes: [{route}]"));
    hook.env("CHANNEL", &format!("{}/{ANY_SECRET}", gone.url()))
        .env("HEARTBEAT", &format!("{}/{ANY_SECRET}", gone.url()));
    hook.serve();
    for args in [&["doctor"][..], &["doctor", "--json"]] {
        let output = hook.run(&[args, &["--url", &shop.url()]].concat());
        let shown = output.stdout + &output.stderr;
        assert!(
            shown.contains("a redirect to https://shop.example/") && shown.contains("cannot be reached"),
            "{shown}"
        );
        for secret in [token, "passw0rd", PPAY_SECRET, ANY_SECRET, hook.admin_token()] {
            assert!(!shown.contains(secret), "{shown}");
        }
    }
}
