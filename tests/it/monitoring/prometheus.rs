//! /metrics, and the rules, dashboard and manual that name its metrics.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::process::Command;

use serde_json::{Value, json};
use tollhook::Rule;

use super::orders::orders;
use crate::support::{
    Output, PPAY_PATH, PPAY_SECRET, Request, Shop, Tollhook, now, ppay, ppay_body, ppay_route, signed_ppay,
    stripe_route, wait_until,
};

const RULES: &str = "charts/tollhook/files/rules.yaml";
const DASHBOARD: &str = "charts/tollhook/files/dashboard.json";
const MANUAL: &str = "docs/monitoring.md";

fn scrape(hook: &Tollhook) -> String {
    Request::get("/metrics").send(hook.admin_address()).unwrap().text()
}

fn metrics_named(text: &str) -> BTreeSet<&str> {
    let words = text.split(|character: char| !character.is_ascii_alphanumeric() && !"_:".contains(character));
    let names = words.filter(|word| word.starts_with("tollhook_"));
    names.map(|name| name.trim_end_matches("_bucket").trim_end_matches("_sum").trim_end_matches("_count")).collect()
}

#[test]
fn requests_are_counted_by_what_became_of_them() {
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    let series = |hook: &Tollhook| scrape(hook).lines().filter(|line| line.contains("_total")).count();
    let at_start = series(&hook);
    hook.accept(&ppay("evt_1"));
    hook.accept(&ppay("evt_1"));
    hook.send(&Request::post(PPAY_PATH, "{}"));
    hook.send(&signed_ppay(ppay_body("evt_2", "order"), "another secret", now()));
    hook.send(&signed_ppay(ppay_body("evt_2", "order"), PPAY_SECRET, now() - 900));
    hook.send(&Request::get("/any/page"));

    for (name, label) in [
        ("tollhook_events_total", "accepted"),
        ("tollhook_events_total", "duplicate"),
        ("tollhook_refused_total", "missing_signature"),
        ("tollhook_refused_total", "wrong_signature"),
        ("tollhook_refused_total", "stale"),
        ("tollhook_attempts_total", "success"),
        ("tollhook_attempt_seconds_bucket", "+Inf"),
        ("tollhook_proxy_requests_total", "2xx"),
    ] {
        wait_until(&format!("{name} {label}"), || hook.metric(name, &[label]) == 1.0);
    }
    assert_eq!(hook.metric("tollhook_acknowledge_seconds_count", &[]), 2.0);
    assert_eq!(series(&hook), at_start, "every counter is there from the start");

    hook.restart();
    let matched = hook.metric("tollhook_secret_last_matched_timestamp_seconds", &[r#"secret="PPAY_SECRET""#]);
    assert!((now() - 600..=now()).contains(&(matched as i64)));
}

#[test]
fn the_series_of_a_removed_route_or_copy_disappear() {
    let shop = Shop::start();
    let copy = format!("copies: [{{name: books, url: '{}/books', sign_with: {{env: STRIPE_SECRET}}}}]", shop.url());
    let hook = Tollhook::start(&shop, &ppay_route(&copy));
    assert!(scrape(&hook).contains(r#"tollhook_attempt_seconds_count{route="ppay",destination="books"} 0"#));
    hook.reload(&ppay_route(""));
    assert!(!scrape(&hook).contains("books") && scrape(&hook).contains(r#"destination="app""#));
    hook.reload(&stripe_route(""));
    assert!(!scrape(&hook).contains("ppay") && scrape(&hook).contains(r#"route="stripe""#));
}

#[test]
fn observe_mode_counts_what_it_would_have_done() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route("mode: observe"));
    hook.accept(&ppay("evt_1"));
    hook.accept(&signed_ppay(ppay_body("evt_2", "order"), "another secret", now()));
    wait_until("the event", || hook.metric("tollhook_observed_events_total", &["accepted"]) == 1.0);
    assert_eq!(hook.metric("tollhook_observed_refused_total", &["wrong_signature"]), 1.0);
    assert_eq!(hook.metric("tollhook_refused_total", &[]) + hook.metric("tollhook_events_total", &[]), 0.0);
}

#[test]
fn every_metric_that_is_named_is_exported_and_every_export_is_documented() {
    let page = scrape(&Tollhook::start(&Shop::start(), &(orders("1m") + &ppay_route(""))));
    let exported = metrics_named(&page);
    for file in [RULES, DASHBOARD] {
        let text = fs::read_to_string(file).unwrap();
        let named = metrics_named(&text);
        assert!(named.len() > 15 && named.is_subset(&exported), "{file}: {:?}", &named - &exported);
    }
    assert_eq!(metrics_named(&fs::read_to_string(MANUAL).unwrap()), exported);
}

#[test]
fn every_built_in_alert_is_a_prometheus_rule_and_is_documented() {
    let [rules, manual] = [RULES, MANUAL].map(|file| fs::read_to_string(file).unwrap());
    for name in <Rule as strum::VariantArray>::VARIANTS.iter().map(|rule| rule.into_str()) {
        assert!(rules.contains(&format!("rule: {name}}}")) && manual.contains(&format!("| `{name}` |")), "{name}");
    }
}

#[test]
#[ignore = "needs promtool"]
fn promtool_accepts_the_page_the_rules_and_the_dashboards_queries() {
    let promtool = |args: &[&str]| {
        let mut command = Command::new("promtool");
        command.args(args);
        command
    };
    Output::of(&mut promtool(&["check", "rules", "--lint-fatal", RULES])).ok();
    Output::of(&mut promtool(&["test", "rules", "tests/it/monitoring/rules_test.yaml"])).ok();

    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &(orders("1m") + &ppay_route("")));
    hook.accept(&ppay("evt_1"));
    hook.write("page", scrape(&hook));
    Output::of(promtool(&["check", "metrics"]).stdin(File::open(hook.path("page")).unwrap())).ok();

    let dashboard = fs::read_to_string(DASHBOARD).unwrap().replace("$__rate_interval", "1m");
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let queries = dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let rules: Vec<_> = queries
        .zip(0..)
        .map(|(query, number)| json!({"record": format!("q{number}"), "expr": query["expr"]}))
        .collect();
    hook.write("queries", json!({"groups": [{"name": "dashboard", "rules": rules}]}).to_string());
    Output::of(promtool(&["check", "rules"]).arg(hook.path("queries"))).ok();
}
