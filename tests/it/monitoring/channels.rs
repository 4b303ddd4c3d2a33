//! What each service is sent, and what is made of its answers.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::json;

use super::Watched;
use crate::support::{Reply, Request, Response, Shop, Tollhook, ppay_route, wait_for};

const SECRET: &str = "s3cr3t";

/// Each service at its own path of the receiver.
fn all_channels(more: &str) -> Watched {
    let mut watched = Watched::new("");
    let url = watched.receiver.url();
    watched.hook.configure(&format!(
        "alerts:
  name: <Som & Tam>
  check_every: 50ms
  {more}
  to:
    - webhook: {{url: {{env: ALERT_URL}}, token: {{env: TOKEN}}}}
    - slack: {{url: {{env: SLACK_URL}}}}
    - discord: {{url: {{env: DISCORD_URL}}}}
    - line: {{token: {{env: TOKEN}}, to: U123, api: '{url}/line'}}
    - telegram: {{token: {{env: TOKEN}}, chat_id: -100123, api: '{url}/telegram/'}}
{}",
        ppay_route("")
    ));
    watched.hook.env("TOKEN", &format!("42:{SECRET}")).env("SLACK_URL", &format!("{url}/slack/{SECRET}"));
    watched.hook.env("DISCORD_URL", &format!("{url}/discord/{SECRET}?thread_id=7"));
    watched
}

fn sent_to(receiver: &Shop, prefix: &str) -> Vec<Request> {
    receiver.requests().into_iter().filter(|request| request.target.starts_with(prefix)).collect()
}

#[test]
fn the_test_command_reaches_each_service_in_its_own_form() {
    let mut watched = all_channels("heartbeat: {env: BEAT_URL}");
    watched.hook.env("BEAT_URL", &format!("{}/beat", watched.receiver.url())).unset("PPAY_SECRET");
    let said = watched.hook.run(&["alerts", "test", "--config", "tollhook.yaml"]).ok();
    assert_eq!(said.lines().filter(|line| line.ends_with(": sent")).count(), 6, "{said}");
    let [webhook, slack, discord, line, telegram, beat] =
        ["/alerts", "/slack", "/discord", "/line", "/telegram", "/beat"]
            .map(|path| sent_to(&watched.receiver, path).remove(0));
    let text = "[<Som & Tam>] Test\nThis comes from `tollhook alerts test`. Alerts will arrive here.";

    assert_eq!(beat.method, "GET");
    assert_eq!(webhook.header("authorization"), Some("Bearer 42:s3cr3t"));
    assert_eq!([&webhook.json()["status"], &webhook.json()["source"]], ["message", "<Som & Tam>"]);

    assert_eq!(slack.header("content-type"), Some("application/json"));
    assert_eq!(slack.json(), json!({"text": text.replace("<Som & Tam>", "&lt;Som &amp; Tam&gt;"), "mrkdwn": false}));

    assert_eq!(discord.target, "/discord/s3cr3t?thread_id=7&wait=true");
    assert!(discord.header("user-agent").unwrap().starts_with("DiscordBot ("));
    let content = format!("```\n{}\n```", text.replace('`', "'"));
    assert_eq!(discord.json(), json!({"content": content, "allowed_mentions": {"parse": []}, "flags": 4}));

    assert_eq!(line.target, "/line/v2/bot/message/push");
    assert_eq!(line.header("authorization"), Some("Bearer 42:s3cr3t"));
    assert_eq!(line.header("x-line-retry-key").unwrap().split('-').map(str::len).collect::<Vec<_>>(), [8, 4, 4, 4, 12]);
    assert_eq!(line.json(), json!({"to": "U123", "messages": [{"type": "text", "text": text}]}));

    assert_eq!(telegram.target, "/telegram/bot42:s3cr3t/sendMessage");
    assert_eq!([&telegram.json()["chat_id"], &telegram.json()["text"]], ["-100123", text]);
    assert_eq!(telegram.json()["entities"], json!([{"type": "pre", "offset": 0, "length": text.len()}]));
}

#[test]
fn the_test_command_fails_with_a_channel_and_shows_no_secret() {
    let watched = all_channels("");
    watched.receiver.answer(|request| {
        Response::new(if request.target.starts_with("/telegram") { 401 } else { 200 }).with_body(&request.target)
    });
    let output = watched.hook.run(&["alerts", "test"]);
    assert!(output.stdout.contains("telegram (-100123): failed: it answered 401 Unauthorized; check the token"));
    assert!(!output.stdout.contains(SECRET));
    assert!(output.failed().contains("1 of 5 could not be reached"));

    let results = watched.hook.run(&["alerts", "test", "--json"]).stdout;
    assert!(results.starts_with(r#"{"channel":"webhook (ALERT_URL)","#), "{results}");
    assert_eq!(results.matches(r#""sent":true"#).count(), 4);

    let nobody = Tollhook::new(&watched.shop.url(), &ppay_route(""));
    assert!(nobody.run(&["alerts", "test"]).failed().contains("names no channel"));
}

#[test]
fn a_slow_limited_or_broken_channel_holds_up_no_other() {
    let mut watched = all_channels("thresholds: {disk_free: 100%}");
    let limited = AtomicBool::new(false);
    watched.receiver.answer(move |request| match request.target.split('/').nth(1).unwrap() {
        "slack" => Reply::Hang,
        "discord" => Response::new(404).with_body(&request.target).into(),
        "line" if !limited.swap(true, Ordering::SeqCst) => Response::new(429).with("Retry-After", 2).into(),
        _ => 200.into(),
    });
    let started = Instant::now();
    watched.hook.serve();

    watched.expect("firing", "low_disk");
    let failing = watched.expect("firing", "channel_failing");
    assert!(failing["text"].as_str().unwrap().contains("discord (DISCORD_URL): it answered 404"));
    let line =
        wait_for("LINE's second try", || Some(sent_to(&watched.receiver, "/line")).filter(|sent| sent.len() > 1));
    assert!(started.elapsed() >= Duration::from_secs(2));
    assert_eq!(line[0].header("x-line-retry-key"), line[1].header("x-line-retry-key"));
    assert_eq!(
        sent_to(&watched.receiver, "/discord").iter().filter(|sent| sent.text().contains("Low disk")).count(),
        1
    );
    assert!(!watched.hook.log().contains(SECRET));
}

#[test]
fn faulty_settings_are_named_without_their_secrets() {
    let cases = [
        ("to: [{slack: {url: {env: TEXT}}}]", "in TEXT, the URL"),
        ("to: [{telegram: {token: {env: TEXT}, chat_id: 1}}]", "that no token has"),
        ("to: [{}]", "give each entry one of"),
        ("to: [{slack: {url: {env: URL}}}, {slack: {url: {env: URL}}}]", "listed twice"),
        ("disable: [dead_letter]", "dead_letters"),
        ("daily_report: '08:00'", "nobody to send it to"),
        ("to: [{slack: {url: {env: URL}}}], daily_report: 8pm", "not a time of day"),
        ("thresholds: {success: 0.99}", "with its sign"),
        ("thresholds: {disk_free: 10}", "with its unit"),
        ("thresholds: {window: 2h}", "from 2s to 1h"),
        ("thresholds: {surge_factor: .nan}", "a number from 1"),
    ];
    let mut hook = Tollhook::new("http://127.0.0.1:1", "");
    hook.env("TEXT", "my s3cr3t").env("URL", "http://127.0.0.1:1/s3cr3t");
    for (keys, want) in cases {
        hook.configure(&format!("alerts: {{{keys}}}\n{}", ppay_route("")));
        let error = hook.run(&["check"]).failed();
        assert!(error.contains(want) && !error.contains(SECRET), "{keys}: {error}");
    }
}
