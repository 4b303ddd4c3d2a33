use std::collections::BTreeSet;
use std::fs;

use super::size;
use crate::support::{Output, PPAY_SECRET, Provider, Shop, Tollhook, now, ppay, ppay_route, signed_ppay, wait_until};

#[test]
fn a_backup_taken_under_load_restores_paused_with_its_queue_and_keys() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route(""));
    hook.accept(&ppay("evt_done"));
    hook.wait_for_state("evt_done", "delivered");
    hook.run(&["pause", "ppay"]).ok();
    let binary = b"\xff\x00 not text \r\n";
    hook.accept(&signed_ppay(binary, PPAY_SECRET, now()).with("x-ODD-name", "kept"));
    let provider = Provider::start(hook.address(), 4);
    provider.wait_for_more(600);
    let before: BTreeSet<_> = hook.events(&[]).iter().map(|event| event["id"].to_string()).collect();
    hook.run(&["backup", "copy"]).ok();
    provider.finish();

    let new_shop = Shop::start();
    let mut new = Tollhook::new(&new_shop.url(), &ppay_route(""));
    let file = hook.path("copy").display().to_string();
    let said = new.run(&["restore", &file]).ok();
    assert!(["old", "sent again", "reconcil", "paused"].iter().all(|word| said.contains(word)), "{said}");
    assert!(new.run(&["restore", &file]).failed().contains("already holds events"));
    new.serve();
    let restored: BTreeSet<_> = new.events(&[]).iter().map(|event| event["id"].to_string()).collect();
    assert!(restored.is_superset(&before));
    new.accept(&ppay("evt_done"));
    assert_eq!((new.events(&[]).len(), new_shop.count()), (restored.len(), 0));

    new.run(&["resume", "ppay"]).ok();
    wait_until("the queue to drain", || new.events(&["--state", "delivered"]).len() == restored.len());
    assert_eq!(new_shop.count(), restored.len() - 1);
    let odd = new_shop.requests().into_iter().find(|request| request.body == binary).unwrap();
    assert!(odd.headers.contains(&("x-ODD-name".into(), "kept".into())));
}

#[test]
fn a_backup_that_is_not_whole_restores_nothing() {
    let shop = Shop::down();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    hook.accept(&ppay("evt_1"));
    hook.stop();
    assert_eq!(hook.run(&["backup", "copy", "--json"]).json()["backup"]["events"], 1);
    let good = fs::read_to_string(hook.path("copy")).unwrap();

    let new = Tollhook::new(&shop.url(), &ppay_route(""));
    let cases = [
        (good[..good.len() / 2].to_owned(), "incomplete"),
        (good[..good.trim_end().rfind('\n').unwrap() + 1].to_owned(), "incomplete"),
        (good.replace("evt_1", "evt_2"), "checksum"),
        (good.replace(r#""version":2"#, r#""version":3"#), "version 3"),
        (String::new(), "not a tollhook backup"),
    ];
    for (text, cause) in cases {
        new.write("copy", text);
        let error = new.run(&["restore", "copy"]).failed();
        assert!(error.contains(cause), "{error}");
        assert_eq!(size(&new.path("data")), 0);
    }
    new.write("copy", format!("\u{feff}{}", good.replace('\n', "\r\n")));
    assert_eq!(new.run(&["restore", "copy", "--json"]).json()["backup"]["open"], 1);
}

#[test]
fn a_dash_sends_the_backup_to_standard_output_but_never_to_a_terminal() {
    let shop = Shop::down();
    let mut hook = Tollhook::start(&shop, &ppay_route(""));
    hook.accept(&ppay("evt_1"));
    let while_serving = hook.run(&["backup", "-"]).ok();
    hook.stop();
    for text in [while_serving, hook.run(&["backup", "-"]).ok()] {
        let new = Tollhook::new(&shop.url(), &ppay_route(""));
        new.write("copy", text);
        assert_eq!(new.run(&["restore", "copy", "--json"]).json()["backup"]["events"], 1);
    }

    let terminal = fs::File::options().write(true).open("/dev/ptmx").unwrap();
    assert!(Output::of(hook.command(&["backup", "-"]).stdout(terminal)).failed().contains("terminal"));
    assert!(hook.run(&["backup", "-", "--json"]).failed().contains("--json"));
    assert!(!hook.path("-").exists());
}
