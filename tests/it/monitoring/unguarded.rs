//! A reload that opens an address to forgeries.

use super::*;

const ALERT: &str = "address_unguarded";
const SIGNED: &str = "provider: ppay, secrets: [{env: PPAY_SECRET}]";

/// A config with a route that never changes, and another of these keys, if there are any.
fn config(keys: &str) -> String {
    let route = if keys.is_empty() { String::new() } else { format!("  - {{name: pay, {keys}}}\n") };
    alerts("") + &ppay_route("") + &route.replace("SIGNED", SIGNED)
}

fn text(notice: &Value) -> &str {
    notice["text"].as_str().unwrap()
}

#[test]
fn each_way_of_opening_an_address_fires_an_alert_that_names_it_until_it_is_guarded_again() {
    let path = "path: '/pay/hook.php?token=s3cr3t-t0ken'";
    let guarded = format!("{path}, host: a.test, also: [/old/hook], delivery: {{url: /real/hook}}, SIGNED");
    let guards_all = format!("{path}, also: [/old/hook, /real/hook, /other/hook, /pay/new.php], SIGNED");
    for (keys, named) in [
        (String::new(), "a.test/pay/hook.php?token="),
        (guarded.replace(path, "path: /pay/new.php"), "a.test/pay/hook.php?token="),
        (guarded.replace("a.test", "b.test"), "a.test/pay/hook.php?token="),
        (guarded.replace("also: [/old/hook],", ""), "a.test/old/hook"),
        (guarded.replace("/real/hook", "/other/hook"), "a.test/real/hook"),
        (format!("{guarded}, except: [{{method: GET}}]"), "`except` frees GET"),
        (format!("{guarded}, mode: observe"), "only observes"),
        (guarded.replace("SIGNED", "provider: custom, signature: none, dedupe: off"), "checks less"),
    ] {
        let mut watched = Watched::new(&config(&guarded));
        watched.hook.serve();
        watched.hook.reload(&config(&keys));
        let notice = watched.expect("firing", ALERT);
        assert!(notice["route"] == "pay" && text(&notice).contains(named), "{keys}: {notice}");
        assert_eq!(watched.hook.metric("tollhook_alerts_open", &[ALERT]), 1.0);
        assert!(!text(&notice).contains("s3cr3t") && !watched.hook.log().contains("s3cr3t"));
        watched.hook.reload(&config(&guards_all));
        watched.expect("resolved", ALERT);
    }
}

#[test]
fn hosts_wildcards_and_conditions_are_addresses_too() {
    let guarded = "path: '/?wc-api=pay*', host: [a.test, b.test], also: [{body.code: '00', body.ref: '*'}], \
                   require: {body.shop: 7, body.currency: THB}, SIGNED";
    // This differs in each of them, and guards as much.
    let guards_all = "path: '/?wc-api=pa*', host: [c.test, b.test, a.test], also: [{body.code: '*'}], \
                      require: {body.shop: 8, body.currency: VND}, SIGNED";
    for (old, new, named) in [
        (", b.test", "", "b.test/?wc-api=pay* (its route is for a.test alone)"),
        ("pay*", "pay", "a.test/?wc-api=pay* (no route takes it)"),
        ("also: [{body.code: '00', body.ref: '*'}],", "", "any URL of a.test, with {body.code: 00, body.ref: *} (no"),
        ("body.ref: '*'", "body.ref: '*', body.more: '*'", "any URL of b.test"),
        ("require: {body.shop: 7, body.currency: THB},", "", "its `require`"),
        ("body.shop: 7, ", "", "its `require`"),
    ] {
        let mut watched = Watched::new(&config(guarded));
        watched.hook.serve();
        watched.hook.reload(&config(&guarded.replace(old, new)));
        let notice = watched.expect("firing", ALERT);
        assert!(text(&notice).contains(named), "{old}: {notice}");
        watched.hook.reload(&config(guards_all));
        watched.expect("resolved", ALERT);
    }
}

#[test]
fn a_signature_does_not_make_up_for_the_providers_confirmation() {
    let midtrans = "path: /pay, provider: midtrans, secrets: [{env: PPAY_SECRET}]";
    let mut watched = Watched::new(&config(midtrans));
    watched.hook.serve();
    watched.hook.reload(&config(&format!("{midtrans}, signature: {{ask: off}}")));
    assert!(text(&watched.expect("firing", ALERT)).contains("checks less"));
}

#[test]
fn a_reload_that_guards_as_much_is_silent_and_each_that_guards_less_is_not() {
    let mut watched = Watched::new(&config("path: /a, host: a.test, except: [{method: GET}], SIGNED"));
    watched.hook.serve();
    watched.hook.reload(&config("path: /b, also: [/a], SIGNED"));
    // Another alert shows that the rules have seen that config.
    watched.hook.reload_after(|| watched.hook.configure("routes: broken"));
    watched.expect("firing", "reload_failed");
    for (told, (keys, named)) in [("path: /b, SIGNED", "at /a ("), ("", "; /b (")].into_iter().enumerate() {
        watched.hook.reload(&config(keys));
        let notice = wait_for("a further alert", || watched.notices(ALERT).nth(told));
        assert!(notice["status"] == "firing" && text(&notice).contains(named), "{notice}");
    }
}
