//! A provider that limits, fails and stalls, and a config that cannot work.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use serde_json::json;

use super::providers::{API_KEY, json_reply};
use super::{Scene, alerts, wait_for_notice};
use crate::support::*;

#[test]
fn passing_trouble_is_waited_out() {
    let scene = Scene::start("confirmed: true, timeout: 2s");
    let jobs = ["job_broken", "job_failing", "job_limited", "job_stalling"];
    jobs.iter().for_each(|job| scene.ppay.set(job, "completed"));
    let mut first_calls = HashMap::new();
    scene.ppay.trouble(move |request| {
        let job = request.target.rsplit('/').next().unwrap().to_owned();
        match (first_calls.insert(job.clone(), Instant::now()), &*job) {
            (Some(first), "job_limited") if first.elapsed() < Duration::from_secs(1) => Some(403.into()),
            (Some(_), _) => None,
            (None, "job_broken") => Some(Reply::Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 90\r\n\r\n{".into())),
            (None, "job_failing") => Some(502.into()),
            (None, "job_limited") => Some(Response::new(429).with("Retry-After", 1).into()),
            (None, _) => Some(Reply::Hang),
        }
    });
    scene.reconcile(&jobs.join("\n"), &[]).ok();
    assert_eq!(scene.jobs_at_the_shop(), jobs);
}

#[test]
fn no_bad_reply_counts_as_nothing_missing() {
    let (scene, elsewhere) = (Scene::start("confirmed: true"), Shop::start());
    let location = elsewhere.url();
    scene.ppay.trouble(move |request| match request.target.rsplit('/').next().unwrap() {
        "empty" => Some(200.into()),
        "huge" => Some(json_reply(200, json!({"status": "completed", "slip": "x".repeat(2 << 20)}))),
        "moved" => Some(Response::new(302).with("Location", &location).into()),
        "other" => Some(json_reply(200, json!({"jobId": "job_9", "status": "completed"}))),
        "shapeless" => Some(json_reply(200, json!({"ok": true}))),
        _ => None,
    });
    scene.ppay.set("ไทย/../a?b#c %41", "completed");
    let output = scene.reconcile("job_id\nempty\nhuge\nmoved\nother\nshapeless\nunknown\nไทย/../a?b#c %41\n", &[]);
    for cause in [
        "not JSON",
        "larger than",
        "not followed",
        "another job",
        "no job state",
        "no such job",
        "1 recovered, 6 failed",
    ] {
        assert!(output.stdout.contains(cause), "{cause}: {output:?}");
    }
    assert!(output.failed().contains("more may be missing"));
    assert_eq!((scene.expected().len(), elsewhere.count()), (6, 0));
}

#[test]
fn a_refused_key_ends_the_run_early_then_alerts_and_is_never_shown() {
    let (receiver, scratch) = (Shop::start(), tempfile::tempdir().unwrap());
    let mut scene = Scene::start_with(&alerts(&receiver, &scratch, ""), "alert_after: 0s");
    scene.ppay.trouble(|request| Some(json_reply(401, json!({"refused": request.header("authorization")}))));
    let jobs: Vec<_> = (0..100).map(|number| format!("job_{number}")).collect();
    let output = scene.reconcile(&jobs.join("\n"), &[]);
    assert!(output.stdout.contains("unchecked") && scene.ppay.server.count() <= 16, "{output:?}");
    scene.hook.restart();
    let notice = wait_for_notice(&receiver, &["reconcile_failing", "401"]);
    assert!(![&output.stdout, &output.stderr, &notice, &scene.hook.log()].iter().any(|text| text.contains(API_KEY)));
}

#[test]
fn calls_keep_to_the_rate() {
    let scene = Scene::start("rate: 10/s");
    let start = Instant::now();
    scene.reconcile("j1\nj2\nj3\nj4\nj5\nj6", &["--dry-run"]).failed();
    assert!(start.elapsed() >= Duration::from_millis(500));
}

#[test]
fn the_providers_certificate_is_verified() {
    // Another tollhook puts TLS in front of the mock.
    let (shop, ppay) = (Shop::start(), super::PPay::start());
    let certified = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let mut front = Tollhook::new(&ppay.server.url(), "tls: {cert: tls.crt, key: tls.key}");
    front.write("tls.crt", certified.cert.pem());
    front.write("tls.key", certified.signing_key.serialize_pem());
    front.serve();

    let url = format!("https://localhost:{}", front.address().port());
    let hook = super::serve(&shop, &ppay_route(&format!("reconcile: {{url: '{url}', api_key: {{env: API_KEY}}}}")));
    let mut scene = Scene { hook, shop, ppay };
    scene.ppay.set("job_1", "completed");
    assert!(scene.reconcile("job_1", &["--dry-run"]).failed().contains("certificate"));
    assert_eq!(scene.ppay.server.count(), 0);
    scene.hook.env("SSL_CERT_FILE", front.path("tls.crt").to_str().unwrap()).restart();
    scene.reconcile("job_1", &[]).ok();
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let usual = "url: 'http://127.0.0.1:1', api_key: {env: PPAY_SECRET}";
    for (config, cause) in [
        (ppay_route("reconcile: {url: 'http://api.example', api_key: {env: PPAY_SECRET}}"), "use https://"),
        (ppay_route("reconcile: {url: 'https://api.example'}"), "`api_key` is missing"),
        (ppay_route(&format!("reconcile: {{{usual}, types: [a]}}")), "no use for this"),
        (ppay_route(&format!("reconcile: {{{usual}, every: 0s}}")), "above zero"),
        (ppay_route(&format!("reconcile: {{{usual}, jobs: {{}}}}")), "either `file`"),
        (stripe_route(&format!("reconcile: {{{usual}}}")), "name the event types"),
        (stripe_route(&format!("dedupe: off, reconcile: {{{usual}, types: [a]}}")), "matched by `dedupe.key`"),
        (stripe_route(&format!("reconcile: {{{usual}}}")).replace("provider: stripe", "provider: github"), "set `api`"),
    ] {
        let said = Tollhook::new("http://127.0.0.1:1", &config).run(&["check"]).failed();
        assert!(said.contains(cause), "{config}{said}");
    }
}
