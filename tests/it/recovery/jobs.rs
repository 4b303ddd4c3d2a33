//! PPay's jobs.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::providers::PPay;
use super::{Scene, alerts, drain, reconcile, serve, wait_for_notice, webhook};
use crate::support::*;

const QUICK: &str = "confirmed: true, every: 50ms, after: 0s";

fn paid_jobs(scene: &Scene, count: usize) -> Vec<String> {
    let jobs: Vec<_> = (0..count).map(|number| format!("job_{number:03}")).collect();
    jobs.iter().for_each(|job| scene.ppay.set(job, "completed"));
    jobs
}

#[test]
fn under_the_assumed_mapping_an_event_waits_for_a_person() {
    let scene = Scene::start("");
    let real =
        webhook("evt_0", "job_0", "completed").with("X-Forwarded-Proto", "https").with("X-PPay-Delivery", "dl_0");
    scene.hook.accept(&real.to("/webhooks/ppay?shop=7"));
    scene.shop.wait_for(1);
    scene.ppay.reply("job_1", json!({"status": "completed", "amount": 250}));
    scene.ppay.set("job_2", "processing");

    let list = "\u{feff}ค้างชำระ\r\n\r\nJob ID;REFERENCE\r\njob_0;A\r\njob_1;ออเดอร์ 1\r\njob_2;C\r\n";
    let outcome = scene.reconcile(list, &["--json"]).json();
    assert_eq!([&outcome["known"], &outcome["held"], &outcome["open"], &outcome["recovered"]], [1, 1, 1, 0]);
    assert_eq!(scene.ppay.server.count(), 2);
    let held = scene.hook.wait_for_state("recovered_job_1", "dead");
    assert_eq!([&held["cause"], &held["reference"]], ["recovered", "ออเดอร์ 1"]);
    assert_eq!(scene.hook.metric("tollhook_events_total", &["recovered"]), 1.0);

    scene.hook.run(&["events", "replay", held["id"].as_str().unwrap(), "--reason", "looks right", "--yes"]).ok();
    let sent = &scene.shop.wait_for(2)[1];
    assert_eq!((&*sent.method, &*sent.target), ("POST", "/webhooks/ppay?shop=7"));
    let headers =
        ["host", "x-forwarded-proto", "content-type", "x-ppay-delivery"].map(|name| sent.header(name).unwrap());
    assert_eq!(headers, ["shop.example", "https", "application/json", "recovered_job_1"]);
    assert!(sent.ppay_signed_at(PPAY_SECRET).is_some());
    assert_eq!(
        sent.json()["data"],
        json!({"jobId": "job_1", "reference": "ออเดอร์ 1", "status": "completed", "amount": 250})
    );
}

#[test]
fn a_real_event_replaces_a_held_one_whatever_the_dedupe_key() {
    for key in ["body.id", "body.data.jobId"] {
        let (shop, ppay) = (Shop::start(), PPay::start());
        let hook = serve(&shop, &ppay_route(&format!("dedupe: {{key: {key}}}, {}", reconcile(&ppay.server, ""))));
        let scene = Scene { hook, shop, ppay };
        scene.ppay.set("job_1", "completed");
        scene.reconcile("job_1", &[]).ok();
        scene.hook.accept(&webhook("evt_1", "job_1", "completed"));
        scene.hook.wait_for_state("recovered_job_1", "skipped");
        drain(&scene.hook);
        assert_eq!(scene.shop.ids(), ["evt_1"]);
    }
}

#[test]
fn a_delivered_recovery_absorbs_one_final_webhook_and_no_other() {
    let scene = Scene::start("confirmed: true");
    scene.hook.accept(&webhook("evt_early", "job_1", "processing"));
    scene.ppay.set("job_1", "completed");
    scene.reconcile("job_1", &[]).ok();
    drain(&scene.hook);
    for (id, status) in [("evt_late", "processing"), ("evt_final", "completed"), ("evt_second", "failed")] {
        scene.hook.accept(&webhook(id, "job_1", status));
        drain(&scene.hook);
    }
    assert_eq!(scene.reconcile("job_1", &["--json"]).json()["known"], 1);
    assert_eq!(scene.shop.ids(), ["evt_early", "recovered_job_1", "evt_late", "evt_second"]);
}

#[test]
fn after_an_outage_each_order_arrives_once_though_late_webhooks_race_the_run() {
    let mut scene = Scene::start("confirmed: true, rate: 200/s");
    scene.hook.kill();
    let jobs = paid_jobs(&scene, 90);
    scene.hook.serve();

    let (address, server) = (scene.hook.address(), &scene.ppay.server);
    thread::scope(|scope| {
        // Each webhook sets out when its job's lookup does.
        scope.spawn(|| {
            for (number, job) in jobs.iter().enumerate().step_by(2) {
                wait_until("a lookup", || server.count() >= number.min(60));
                assert_eq!(webhook(&format!("evt_{job}"), job, "completed").send(address).unwrap().status, 200);
            }
        });
        scene.reconcile(&jobs.join("\n"), &[]).ok();
    });
    assert_eq!(scene.jobs_at_the_shop(), jobs);
}

#[test]
fn the_schedule_finishes_a_run_that_was_killed() {
    let mut scene = Scene::start("confirmed: true");
    let jobs = paid_jobs(&scene, 60);
    // A kill may repeat an attempt in flight, which is not what is counted here.
    scene.hook.run(&["pause", "ppay"]).ok();
    scene.ppay.trouble(|request| (*request.target >= *"/api/v1/jobs/job_030").then_some(Reply::Hang));
    scene.hook.write("open.csv", jobs.join("\n"));
    let mut command = scene.hook.command(&["reconcile", "ppay", "--jobs", "open.csv"]);
    let run = thread::spawn(move || Output::of(&mut command));
    wait_until("the run to be halfway", || scene.ppay.server.count() > 30);
    scene.hook.kill();
    assert!(run.join().unwrap().failed().contains("lost the connection"));

    scene.ppay.trouble(|_| None);
    scene.hook.serve();
    scene.hook.accept(&webhook("evt_5", "job_005", "completed"));
    wait_until("every job to be settled", || scene.expected().is_empty());
    scene.hook.run(&["resume", "ppay"]).ok();
    assert_eq!(scene.jobs_at_the_shop(), jobs);
}

#[test]
fn what_the_app_may_have_had_is_held_unless_a_person_reaches_back() {
    let scene = Scene::start("confirmed: true");
    for (job, days_ago) in [("job_1", 2), ("job_2", 2), ("job_3", 36)] {
        scene.ppay.reply(job, json!({"status": "completed", "completedAt": now() - days_ago * 86_400}));
    }
    scene.ppay.reply("job_undated", json!({"status": "completed"}));
    assert_eq!(scene.reconcile("job_1\njob_undated", &["--json"]).json()["held"], 2);
    let reached = scene.reconcile("job_2\njob_3", &["--since", "60d"]);
    assert!(reached.stderr.contains("dedupe.keep ends there"), "{reached:?}");
    assert!(reached.ok().contains("1 recovered, 1 held"));
    assert_eq!(scene.jobs_at_the_shop(), ["job_2"]);
}

#[test]
fn the_record_starts_before_reconcile_is_set_and_outlasts_a_rename() {
    let (shop, ppay) = (Shop::start(), PPay::start());
    let mut hook = serve(&shop, &ppay_route("").replace("name: ppay", "name: slips"));
    hook.accept(&webhook("evt_1", "job_1", "completed"));
    ppay.set("job_2", "completed");
    let finished = now();
    drain(&hook);
    hook.stop();
    wait_until("the next second", || now() > finished);

    hook.configure(&ppay_route(&format!("renamed_from: slips, {}", reconcile(&ppay.server, "confirmed: true"))));
    hook.serve();
    let scene = Scene { hook, shop, ppay };
    scene.reconcile("job_1\njob_2", &[]).ok();
    assert_eq!(scene.jobs_at_the_shop(), ["job_1", "job_2"]);
}

#[test]
fn a_dry_run_changes_nothing_and_a_list_can_be_piped() {
    let scene = Scene::start("confirmed: true");
    scene.ppay.set("job_1", "completed");
    scene.ppay.set("job_2", "queued");
    scene.hook.write("piped", " job_id | reference \n--------+---\n job_1  | A\n job_2  | B\n(2 rows)\n\n");
    let mut command = scene.hook.command(&["reconcile", "ppay", "--jobs", "-", "--dry-run"]);
    let said = Output::of(command.stdin(File::open(scene.hook.path("piped")).unwrap())).ok();
    assert!(said.contains("1 would be recovered, 1 open"), "{said}");
    assert!(scene.hook.events(&[]).is_empty() && scene.expected().is_empty());

    assert!(scene.reconcile("job_1,A\n", &[]).failed().contains("no header says which is the job id"));
    assert!(scene.reconcile("", &[]).failed().contains("is empty"));
    assert!(scene.hook.run(&["reconcile", "ppay"]).failed().contains("nothing was checked"));
}

#[test]
fn a_job_from_the_api_gets_its_time_and_can_be_forgotten() {
    let scene = Scene::start("every: 50ms, after: 1h");
    let posted = scene.hook.admin(Request::post("/api/v1/routes/ppay/jobs", r#"["job_1", "job_2", "job_3"]"#));
    assert_eq!(posted.json()["changed"], 3);
    scene.hook.accept(&webhook("evt_1", "job_1", "completed"));
    wait_until("the webhook to settle its job", || scene.expected().len() == 2);
    assert_eq!(scene.reconcile("job_2\njob_9", &["--forget"]).ok(), "1 job no longer expected.\n");
    assert_eq!(scene.expected()[0]["job_id"], "job_3");
    assert_eq!(scene.ppay.server.count(), 0);
}

#[test]
fn a_listed_job_is_followed_until_it_finishes() {
    let scene = Scene::start(&format!("{QUICK}, jobs: {{file: pending.csv}}"));
    scene.ppay.reply("job_1", json!({"status": "processing"}));
    scene.hook.write("pending.csv", "job_id,reference\njob_1,A\n");
    scene.ppay.server.wait_for(2);
    // The shop has cancelled the order, though its customer is paying.
    scene.hook.write("pending.csv", "job_id,reference\n");
    scene.ppay.reply("job_1", json!({"status": "completed"}));
    assert_eq!(scene.shop.wait_for(1)[0].json()["data"]["reference"], "A");
    assert!(scene.hook.logged("reloaded").is_empty());

    let file = File::options().write(true).open(scene.hook.path("pending.csv")).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_hours(25)).unwrap();
    scene.hook.wait_for_log("last written 1d 1h ago");
}

#[test]
fn a_list_url_that_gives_nothing_alerts_until_it_works() {
    let (lists, receiver, scratch) = (Shop::start(), Shop::start(), tempfile::tempdir().unwrap());
    let jobs = format!("jobs: {{url: '{}/open.php?key=s3cret', headers: {{X-Token: {{env: API_KEY}}}}}}", lists.url());
    let scene = Scene::start_with(&alerts(&receiver, &scratch, ""), &format!("{QUICK}, alert_after: 100ms, {jobs}"));
    wait_for_notice(&receiver, &["reconcile_failing", "the job list is empty"]);
    assert!(scene.hook.run(&["report"]).stderr.contains("recovery of ppay has failed since"));

    scene.ppay.set("job_1", "completed");
    let served = Arc::new(AtomicUsize::new(0));
    lists.answer(move |request| match served.fetch_add(1, Ordering::SeqCst) {
        1.. if request.header("x-token").is_some() => Response::new(200).with_body("job_1\n"),
        _ => Response::new(500),
    });
    wait_for_notice(&receiver, &["reconcile_failing", "resolved"]);
    assert_eq!(scene.jobs_at_the_shop(), ["job_1"]);
    assert!(!scene.hook.log().contains("s3cret"));
}

#[test]
fn another_reply_shape_is_a_matter_of_config() {
    let (shop, api) = (Shop::start(), Shop::start());
    api.answer(|request| match (&*request.target, request.header("x-api-key")) {
        ("/v2/check?job=job_1", Some(_)) => Response::new(200)
            .with_body(format!(r#"{{"result": {{"state": "DONE", "at": {}, "baht": 10.50}}}}"#, now())),
        _ => Response::new(404),
    });
    let job = r#"{under: result, status: body.state, finished: done, time: body.at, event: '{"id":"r{jobId}","sum":{job.baht}}'}"#;
    let url = format!("{}/v2/check?job={{jobId}}", api.url());
    let more = format!("auth: X-API-Key, confirmed: true, event_headers: {{Host: a.example}}, job: {job}");
    let hook = serve(&shop, &ppay_route(&reconcile(&api, &more).replace(&api.url(), &url)));
    hook.write("open.csv", "job_1");
    hook.run(&["reconcile", "ppay", "--jobs", "open.csv"]).ok();
    let sent = &shop.wait_for(1)[0];
    assert_eq!((&*sent.text(), sent.header("host")), (r#"{"id":"rjob_1","sum":10.50}"#, Some("a.example")));
}

#[test]
fn observe_mode_allows_only_a_dry_run() {
    let (shop, ppay) = (Shop::start(), PPay::start());
    let hook = serve(&shop, &ppay_route(&format!("mode: observe, {}", reconcile(&ppay.server, "confirmed: true"))));
    let scene = Scene { hook, shop, ppay };
    scene.hook.accept(&webhook("evt_1", "job_1", "completed"));
    assert!(scene.reconcile("job_1", &[]).failed().contains("observe mode"));
    wait_until("the job to be known", || scene.reconcile("job_1", &["--dry-run"]).stdout.contains("1 already here"));
}

#[test]
fn a_recovered_event_has_the_routes_token_although_the_last_webhook_had_none() {
    let (shop, ppay) = (Shop::start(), PPay::start());
    let yaml = ppay_route(&reconcile(&ppay.server, "confirmed: true"));
    let hook = serve(&shop, &yaml.replace("/webhooks/ppay", "'/?wc-api=ppay&token=S3'"));
    let scene = Scene { hook, shop, ppay };
    scene.hook.accept(&webhook("evt_0", "job_0", "completed").to("/?wc-api=ppay"));
    assert_eq!(scene.shop.wait_for(1)[0].target, "/?wc-api=ppay");
    scene.ppay.set("job_1", "completed");
    scene.reconcile("job_id\njob_1\n", &[]).ok();
    assert_eq!(scene.shop.wait_for(2)[1].target, "/?token=S3&wc-api=ppay");
}
