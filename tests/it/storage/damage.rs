use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde_json::Value;

use super::{bulky, delivered, files, on_disk, position};
use crate::support::{PPAY_SECRET, Request, Shop, Tollhook, now, ppay, ppay_route, signed_ppay, wait_for, wait_until};

fn ids(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("evt_{number:03}")).collect()
}

fn overwrite(file: &Path, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    edit(&mut bytes);
    fs::write(file, bytes).unwrap();
}

#[test]
fn no_key_is_lost_with_the_index() {
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    ids(100).iter().for_each(|id| hook.accept(&ppay(id)));
    shop.wait_for(100);
    let harms: [fn(&Path); 6] = [
        |data| fs::remove_dir_all(data.join("index")).unwrap(),
        |data| overwrite(&data.join("index/db"), |bytes| bytes[..4096].fill(0)),
        |data| {
            overwrite(&data.join("index/db"), |bytes| {
                bytes.iter_mut().skip(100).step_by(50).for_each(|byte| *byte ^= 0x55)
            })
        },
        |data| overwrite(&data.join("index/db"), |bytes| bytes.truncate(3000)),
        |data| files(&data.join("index")).iter().for_each(|file| overwrite(file, |bytes| bytes.fill(0xFF))),
        |data| fs::write(data.join("index.state"), "another boot").unwrap(),
    ];
    for (round, harm) in harms.into_iter().enumerate() {
        hook.stop();
        harm(&hook.path("data"));
        hook.serve();
        ids(100).iter().for_each(|id| hook.accept(&ppay(id)));
        hook.accept(&ppay(&format!("new_{round}")));
        hook.wait_for_state(&format!("new_{round}"), "delivered");
        assert_eq!((shop.count(), hook.events(&[]).len()), (101 + round, 101 + round));
    }
}

/// Changes a byte of the text's first occurrence in the journal, in place.
fn flip_byte(hook: &Tollhook, text: &str) {
    let find = |file| Some((position(&fs::read(&file).unwrap(), text)?, file));
    let (at, file) = files(&hook.path("data/journal")).into_iter().find_map(find).unwrap();
    fs::File::options().write(true).open(file).unwrap().write_all_at(b"#", at as u64).unwrap();
}

fn spoil_body(hook: &Tollhook, id: &str) {
    flip_byte(hook, &format!(r#""id":"{id}""#));
}

fn open_alert(hook: &Tollhook, rule: &str) -> Option<Value> {
    let status = hook.admin(Request::get("/api/v1/status")).json();
    status["alerts"].as_array().unwrap().iter().find(|alert| alert["rule"] == rule).cloned()
}

#[track_caller]
fn damage_alert(hook: &Tollhook) -> String {
    wait_for("the alert", || open_alert(hook, "store_damaged"))["text"].as_str().unwrap().into()
}

/// Serving, with 20 events accepted.
fn with_events(shop: &Shop) -> Tollhook {
    let hook = Tollhook::start(shop, &format!("alerts: {{check_every: 50ms}}\n{}", ppay_route("")));
    ids(20).iter().for_each(|id| hook.accept(&ppay(id)));
    hook
}

fn wait_for_deliveries(hook: &Tollhook, count: usize) {
    wait_until("the deliveries", || hook.events(&["--state", "delivered"]).len() == count);
}

#[test]
fn a_bad_byte_in_a_delivered_body_is_set_aside_and_reported_until_a_repair_that_needs_no_stop() {
    for loses_index in [false, true] {
        let shop = Shop::start();
        let mut hook = with_events(&shop);
        wait_for_deliveries(&hook, 20);
        let id = hook.wait_for_state("evt_007", "delivered")["id"].as_str().unwrap().to_owned();
        hook.stop();
        spoil_body(&hook, "evt_007");
        if loses_index {
            fs::remove_dir_all(hook.path("data/index")).unwrap();
        }

        for round in 0..2 {
            hook.serve();
            hook.accept(&ppay("evt_007"));
            hook.accept(&ppay(&format!("new_{round}")));
            wait_for_deliveries(&hook, 21 + round);
            for text in [damage_alert(&hook), hook.run(&["status"]).ok()] {
                assert!(
                    ["0000000001.journal", &id, "tollhook repair"].iter().all(|word| text.contains(word)),
                    "{text}"
                );
            }
            assert_eq!(hook.metric("tollhook_store_damage", &[]), 1.0);
            hook.kill();
        }
        hook.serve();
        let report = hook.run(&["repair", "--json"]).json();
        assert_eq!(
            (&report["events"][0]["key"], &report["events"][0]["lost"]),
            (&"evt_007".into(), &"finished_request".into())
        );
        let kept = fs::read(hook.path(report["originals"][0].as_str().unwrap())).unwrap();
        assert!(position(&kept, "order_evt_007").is_some());
        wait_until("the alert's end", || open_alert(&hook, "store_damaged").is_none());
        hook.restart();
        assert!(hook.run(&["repair"]).ok().contains("Nothing was changed"));
        assert_eq!(delivered(&shop).len(), 22);
    }
}

#[test]
fn a_waiting_body_that_is_damaged_while_serving_holds_up_no_other() {
    let shop = Shop::start();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    hook.run(&["pause", "ppay"]).ok();
    ids(20).iter().for_each(|id| hook.accept(&ppay(id)));
    spoil_body(&hook, "evt_007");
    hook.run(&["resume", "ppay"]).ok();
    wait_for_deliveries(&hook, 19);
    assert_eq!(hook.events(&["--state", "dead"])[0]["reference"], "order_evt_007");
    hook.accept(&ppay("evt_007"));
    wait_for_deliveries(&hook, 20);
    assert_eq!(delivered(&shop), ids(20));

    hook.stop();
    let report = hook.run(&["repair"]).ok();
    assert!(["0000000001.journal", "evt_007", "order_evt_007"].iter().all(|word| report.contains(word)), "{report}");
}

#[test]
fn a_backup_goes_past_a_damaged_body_whether_serving_or_not() {
    let shop = Shop::start();
    let mut hook = with_events(&shop);
    wait_for_deliveries(&hook, 20);
    spoil_body(&hook, "evt_007");
    assert_eq!(hook.run(&["backup", "copy", "--json"]).json()["backup"]["events"], 20);
    hook.stop();
    spoil_body(&hook, "evt_008");
    assert_eq!(hook.run(&["backup", "copy", "--json"]).json()["backup"]["events"], 20);
    hook.serve();
    assert_eq!(hook.run(&["status", "--json"]).json()["store"]["damage"].as_array().unwrap().len(), 2);

    let mut new = Tollhook::new(&shop.url(), &ppay_route(""));
    new.run(&["restore", &hook.path("copy").display().to_string()]).ok();
    new.serve();
    assert!(new.run(&["status"]).ok().contains("Store: ok"));
}

#[test]
fn erasure_copies_past_a_damaged_body() {
    let shop = Shop::start();
    let hook = with_events(&shop);
    wait_for_deliveries(&hook, 20);
    spoil_body(&hook, "evt_007");
    hook.run(&["events", "erase", "evt_003", "--reason", "asked", "--yes"]).ok();
    assert!(!on_disk(&hook, r#""id":"evt_003""#) && on_disk(&hook, r#""id":"evt_004""#));
    assert!(damage_alert(&hook).contains("0000000001.journal"));
    hook.accept(&ppay("evt_new"));
}

#[test]
fn the_background_check_sets_old_damage_aside() {
    let shop = Shop::start();
    let mut hook = with_events(&shop);
    wait_for_deliveries(&hook, 20);
    hook.run(&["pause", "ppay"]).ok();
    hook.restart();
    // More than is checked at start.
    for id in 0..80 {
        hook.accept(&signed_ppay(
            format!(r#"{{"id":"big_{id}","pad":"{}"}}"#, "x".repeat(900_000)),
            PPAY_SECRET,
            now(),
        ));
    }
    hook.stop();
    spoil_body(&hook, "evt_007");
    hook.serve();
    assert!(damage_alert(&hook).contains("0000000001.journal"));
    hook.accept(&ppay("evt_new"));
}

#[test]
fn a_damaged_key_that_the_index_has_is_set_aside_and_outlasts_the_index() {
    let shop = Shop::start();
    let mut hook = with_events(&shop);
    wait_for_deliveries(&hook, 20);
    hook.run(&["pause", "ppay"]).ok();
    hook.accept(&ppay("evt_020"));
    hook.stop();
    ["evt_007", "evt_020"].iter().for_each(|key| flip_byte(&hook, key));
    for _ in 0..2 {
        hook.serve();
        ids(21).iter().for_each(|id| hook.accept(&ppay(id)));
        assert!(damage_alert(&hook).contains("0000000001.journal"));
        assert_eq!(hook.events(&[]).len(), 21);
        hook.kill();
        fs::remove_dir_all(hook.path("data/index")).unwrap();
    }
    hook.serve();
    hook.run(&["resume", "ppay"]).ok();
    let dead = hook.events(&["--state", "dead"]).remove(0);
    hook.run(&["events", "replay", dead["id"].as_str().unwrap(), "--reason", "damaged", "--yes"]).ok();
    wait_for_deliveries(&hook, 21);
    assert_eq!(delivered(&shop), ids(21));
}

#[test]
fn an_unsigned_event_whose_metadata_is_damaged_is_copied_without_a_signature() {
    let shop = Shop::start();
    let erp = Shop::start();
    let copy = format!("{{name: erp, url: '{}/in', sign_with: {{env: COPY_SECRET}}}}", erp.url());
    let routes = format!("routes: [{{name: m, path: /m, provider: mollie-classic, copies: [{copy}]}}]");
    let mut hook = Tollhook::new(&shop.url(), &routes);
    hook.env("COPY_SECRET", "whsec_dGhlIHNpZ25pbmcga2V5IG9mIHRoZSBlcnA=").serve();
    hook.run(&["pause", "m"]).ok();
    hook.accept(&Request::post("/m", "id=tr_forged").with("Content-Type", "application/x-www-form-urlencoded"));
    hook.stop();
    flip_byte(&hook, "tr_forged");
    hook.serve();
    hook.run(&["resume", "m"]).ok();
    let dead = hook.events(&["--state", "dead"]).remove(0);
    hook.run(&["events", "replay", dead["id"].as_str().unwrap(), "--reason", "damaged", "--yes"]).ok();
    assert_eq!(erp.wait_for(1)[0].header("webhook-signature"), None);
}

#[test]
fn a_damaged_key_without_the_index_closes_the_store_until_a_repair_that_needs_no_stop() {
    let shop = Shop::start();
    let mut hook = with_events(&shop);
    wait_for_deliveries(&hook, 20);
    hook.stop();
    flip_byte(&hook, "evt_007");
    fs::remove_dir_all(hook.path("data/index")).unwrap();
    hook.serve();
    hook.assert_only_pages_pass("evt_007");
    let alert = wait_for("the alert", || open_alert(&hook, "store_unavailable")).to_string();
    assert!(alert.contains("0000000001.journal") && alert.contains("tollhook repair"), "{alert}");

    assert!(hook.run(&["repair"]).ok().contains("its keys"));
    ids(20).iter().filter(|id| *id != "evt_007").for_each(|id| hook.accept(&ppay(id)));
    hook.accept(&ppay("evt_new"));
    wait_for_deliveries(&hook, 21);
    assert_eq!(delivered(&shop).len(), 21);
}

/// Killed just after it acknowledged `evt_20`, and with that write changed by `harm`.
fn killed_and_harmed(shop: &Shop, harm: fn(&mut Vec<u8>, usize)) -> Tollhook {
    let mut hook =
        Tollhook::start(shop, &format!("alerts: {{check_every: 50ms}}\n{}", ppay_route("delivery: {delay: 1h}")));
    (0..=20).for_each(|id| hook.accept(&bulky(id)));
    hook.kill();
    // As after a power cut, the index cannot vouch for the write.
    fs::remove_dir_all(hook.path("data/index")).unwrap();
    overwrite(&hook.path("data/journal/0000000001.journal"), |bytes| {
        let body = position(bytes, r#""id":"evt_20""#).unwrap();
        // Anything that was written later goes.
        bytes.truncate(body + position(&bytes[body..], "TLH\x01").unwrap_or(bytes.len()));
        harm(bytes, body);
    });
    hook.serve();
    hook
}

#[test]
fn a_bad_byte_in_the_last_acknowledged_write_is_damage_and_no_tear() {
    let shop = Shop::start();
    let hook = killed_and_harmed(&shop, |bytes, body| bytes[body + 100] ^= 1);
    let dead = hook.events(&["--state", "dead"]);
    assert_eq!((hook.events(&[]).len(), dead.len()), (21, 1));
    assert!(damage_alert(&hook).contains(dead[0]["id"].as_str().unwrap()));
    hook.accept(&bulky(20));
    assert_eq!(hook.events(&["--state", "pending"]).len(), 21);
}

#[test]
fn a_last_write_with_a_hole_is_cut_with_an_alert_and_a_short_one_without() {
    let shop = Shop::start();
    let mut hook = killed_and_harmed(&shop, |bytes, body| bytes[body..body + 4096].fill(0));
    hook.restart();
    assert!(damage_alert(&hook).contains("acknowledged"));
    assert_eq!(hook.events(&[]).len(), 20);
    hook.accept(&bulky(20));

    let hook = killed_and_harmed(&shop, |bytes, body| bytes.truncate(body));
    assert!(hook.run(&["status"]).ok().contains("Store: ok"));
    assert_eq!(hook.events(&[]).len(), 20);
}
