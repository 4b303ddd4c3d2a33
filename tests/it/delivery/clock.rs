//! A wall clock that steps under the running binary.

use super::*;

const DAY: i64 = 86_400;

#[test]
#[ignore = "needs faketime"]
fn a_step_of_the_clock_neither_strands_nor_kills_an_event() {
    for days in [-400, 400] {
        let shop = Shop::answering(|request| if request.header("tollhook-attempt") == Some("1") { 500 } else { 200 });
        let mut hook = Tollhook::new(&shop.url(), &ppay_route("delivery: {retry: {schedule: [2s]}}"));
        hook.serve_with_clock("+0");

        hook.accept(&ppay("evt_1"));
        hook.wait_for_log(r#""outcome":"failure""#);
        hook.set_clock(&format!("{days:+}d"));
        let signed_at = shop.wait_for(2)[1].ppay_signed_at(PPAY_SECRET).unwrap();
        assert!(signed_at.abs_diff(now() + days * DAY) < 300, "signatures follow the wall clock");
        hook.wait_for_state("evt_1", "delivered");
    }
}
