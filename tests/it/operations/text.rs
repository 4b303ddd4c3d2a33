//! What strangers wrote stays text, and their credentials stay hidden.

use super::*;

pub const HOSTILE: &str =
    "=cmd|'x'!A1\"'><img src=x onerror=alert(1)><script>alert(2)</script>\u{1b}[2J\u{9b}\u{202e}\r\nfake";

/// A dead letter with the text in its id, reference, type, body and the shop's reply.
pub fn with_hostile_event() -> (Shop, Tollhook, String) {
    let shop = Shop::answering(|_| Response::new(500).with_body(HOSTILE));
    let hook = Tollhook::start(&shop, &ppay_route(NO_RETRIES));
    let body = serde_json::json!({"id": HOSTILE, "type": HOSTILE, "data": {"reference": HOSTILE}});
    hook.accept(&signed_ppay(body.to_string(), PPAY_SECRET, now()).with("X-Note", "<script>alert(3)</script>"));
    let event = wait_for("the dead letter", || hook.events(&["--state", "dead"]).pop());
    (shop, hook, event["id"].as_str().unwrap().into())
}

#[track_caller]
fn assert_inert(text: &str) {
    let is_active = |character: char| character.is_control() && character != '\n' || character == '\u{202e}';
    assert!(text.contains("alert(2)"), "the text is missing from {text}");
    assert!(!text.contains(is_active) && !text.contains("\nfake"), "{text:?}");
}

#[test]
fn hostile_text_is_inert_in_the_terminal_csv_and_log() {
    let (_shop, hook, id) = with_hostile_event();
    hook.run(&["events", "discard", &id, "--reason", HOSTILE, "--yes"]).ok();
    for line in ["list", "list --json", "show ID", "show ID --json", "export", "export --json", "replay ID --dry-run"] {
        assert_inert(&run(&hook, &format!("events {}", line.replace("ID", &id))).ok());
    }
    assert_inert(&hook.run(&["events", "show", &format!("{HOSTILE}?")]).failed());
    assert_eq!(hook.events(&[])[0]["reference"], HOSTILE);

    let export = run(&hook, "events export").ok();
    let row = csv::Reader::from_reader(export.as_bytes()).records().next().unwrap().unwrap();
    assert!(row.iter().skip(3).take(3).all(|cell| cell.starts_with("'=cmd")), "{row:?}");
    hook.wait_for_log("action taken");
    assert_inert(&hook.log());
}

#[test]
fn hostile_text_is_escaped_in_every_page() {
    let (_shop, hook, id) = with_hostile_event();
    hook.run(&["pause", "ppay", "--reason", HOSTILE]).ok();
    let (cookie, quoted) =
        (log_in(&hook, HOSTILE), form_urlencoded::byte_serialize(HOSTILE.as_bytes()).collect::<String>());
    let pages = [
        "/events",
        "/dead",
        "/audit",
        "/events/ID",
        "/act?action=replay&id=ID",
        "/events?search=TEXT",
        "/events/xTEXT",
    ];
    for target in pages {
        let target = target.replace("ID", &id).replace("TEXT", &quoted);
        let page = knock(&hook, Request::get(&target).with("Cookie", &cookie)).text();
        assert!(page.contains("alert(2)"), "{target}");
        assert!(!page.contains("<script>") && !page.contains("<img src=x") && !page.contains("\"'>"), "{page}");
    }
}

#[test]
fn credentials_in_headers_queries_and_replies_are_masked_and_still_delivered() {
    let shop =
        Shop::answering(|request| Response::new(500).with_body(format!("debug: {:?}", request.header("cookie"))));
    let hook = Tollhook::start(&shop, &ppay_route(NO_RETRIES));
    let request = ppay("evt_1").to(&format!("{PPAY_PATH}?shop=north&access_token=hidden-query"));
    let request = request.with("Authorization", "Basic hidden-basic").with("Cookie", "session=hidden-cookie");
    hook.accept(&request.with("X-Api-Key", "hidden-key").with("X-Trace", "shown-trace"));
    hook.wait_for_state("evt_1", "dead");

    let printed =
        ["show evt_1", "show evt_1 --json", "export --json"].map(|line| run(&hook, &format!("events {line}")).ok());
    let served = ["/api/v1/events/evt_1", "/events/evt_1"].map(|target| hook.admin(Request::get(target)).text());
    for text in printed.into_iter().chain(served) {
        assert!(text.contains("shown-trace") && text.contains("shop=north") && !text.contains("hidden-"), "{text}");
    }
    assert!(!hook.log().contains("hidden-"));
    assert_eq!(shop.requests()[0].header("authorization"), Some("Basic hidden-basic"));
}
