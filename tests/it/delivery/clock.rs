//! A wall clock that steps under the running binary.

use super::*;

const DAY: i64 = 86_400;

#[test]
#[ignore = "needs faketime"]
fn a_step_of_the_clock_neither_strands_nor_kills_an_event() {
    for days in [-400, 400] {
        let shop = Shop::answering(|request| if request.header("tollhook-attempt") == Some("1") { 500 } else { 200 });
        let mut hook = Tollhook::new(&shop.url(), &ppay_route("delivery: {retry: {schedule: [2s]}}"));
        let library = Output::of(std::process::Command::new("faketime").args(["-m", "now", "printenv", "LD_PRELOAD"]));
        let offset_file = hook.path("offset");
        hook.write("offset", "+0");
        hook.env("LD_PRELOAD", library.ok().trim()).env("FAKETIME_TIMESTAMP_FILE", offset_file.to_str().unwrap());
        hook.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1").serve();
        hook.unset("LD_PRELOAD");

        hook.accept(&ppay("evt_1"));
        hook.wait_for_log(r#""outcome":"failure""#);
        hook.write("offset", format!("{days:+}d"));
        let signed_at = shop.wait_for(2)[1].ppay_signed_at(PPAY_SECRET).unwrap();
        assert!(signed_at.abs_diff(now() + days * DAY) < 300, "signatures follow the wall clock");
        hook.wait_for_state("evt_1", "delivered");
    }
}
