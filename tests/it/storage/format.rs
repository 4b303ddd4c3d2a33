use std::fs;
use std::path::Path;

use serde_json::json;

use super::files;
use crate::support::{PPAY_SECRET, Request, Shop, Tollhook, ppay, ppay_route};

#[test]
fn a_store_of_a_newer_format_is_named_and_left_untouched() {
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    hook.accept(&ppay("evt_1"));
    hook.stop();
    hook.write("data/format", "2\n");
    let contents =
        |hook: &Tollhook| files(&hook.path("data")).iter().map(|file| fs::read(file).unwrap()).collect::<Vec<_>>();
    let before = contents(&hook);

    hook.serve();
    hook.assert_only_pages_pass("evt_refused");
    hook.wait_for_log("format 2");
    hook.stop();
    assert!(hook.run(&["repair"]).failed().contains("format 2"));
    assert!(before == contents(&hook));
}

/// Written by the release that introduced format 1. Never change these files.
const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

fn before_the_fixture(shop: &Shop) -> Tollhook {
    let route = ppay_route("dedupe: {keep: 36500d}, copies: [{name: erp, url: /erp, types: [refund.*]}]");
    Tollhook::new(&shop.url(), &format!("store: {{keep_bodies: 36500d}}\n{route}"))
}

fn assert_holds_the_fixture(mut hook: Tollhook, shop: &Shop) {
    hook.serve();
    ["evt_observed", "evt_delivered", "evt_erased"].iter().for_each(|id| hook.accept(&ppay(id)));
    let listed: Vec<_> = hook.events(&[]).iter().map(|event| json!([event["key"], event["state"]])).collect();
    let want = json!([
        ["evt_waiting", "pending"],
        ["evt_erased", "delivered"],
        ["evt_discarded", "discarded"],
        ["evt_dead", "dead"],
        ["evt_delivered", "delivered"],
    ]);
    assert_eq!(json!(listed), want);
    let show = |key| hook.run(&["events", "show", key, "--json"]).json();
    assert_eq!(show("evt_dead")["id"], "ev_3_a74c816c");
    assert_eq!(show("evt_dead")["deliveries"][0]["attempts"][0]["excerpt"], "no such order");
    assert_eq!(show("evt_dead")["deliveries"][1]["cause"], "filtered");
    assert_eq!(show("evt_discarded")["notes"][0]["reason"], "refunded by hand");
    assert_eq!(show("evt_delivered")["resends"].as_array().unwrap().len(), 2);
    assert!(show("evt_erased")["request"].is_null());
    assert_eq!(hook.admin(Request::get("/api/v1/audit")).json()["entries"].as_array().unwrap().len(), 3);

    assert_eq!(hook.run(&["resume", "ppay", "--json"]).json()["changed"], true);
    let delivery = shop.wait_for(1).remove(0);
    assert_eq!((&*delivery.target, delivery.header("X-PPay-Delivery")), ("/webhooks/ppay?shop=1", Some("dl_waiting")));
    assert_eq!(delivery.json()["data"]["note"], "ชาไทย");
    assert!(delivery.ppay_signed_at(PPAY_SECRET).is_some());
}

#[test]
fn a_store_of_format_1_opens_whole() {
    let shop = Shop::start();
    let hook = before_the_fixture(&shop);
    fs::create_dir_all(hook.path("data/journal")).unwrap();
    for file in files(&Path::new(FORMAT_1).join("data")) {
        hook.write(file.strip_prefix(FORMAT_1).unwrap().to_str().unwrap(), fs::read(&file).unwrap());
    }
    assert_holds_the_fixture(hook, &shop);
}

#[test]
fn a_backup_of_version_1_restores_whole() {
    let shop = Shop::start();
    let hook = before_the_fixture(&shop);
    hook.run(&["restore", &format!("{FORMAT_1}/backup")]).ok();
    assert_holds_the_fixture(hook, &shop);
}
