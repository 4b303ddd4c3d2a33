//! The order in which the app gets a backlog.

use serde_json::json;

use crate::support::*;

on_both_stores!(a_backlog_goes_in_the_order_in_which_its_events_happened);

fn a_backlog_goes_in_the_order_in_which_its_events_happened(postgres: Option<&Postgres>) {
    let shop = Shop::start();
    let mut hook = Tollhook::on(postgres, &shop.url(), &ppay_route("delivery: {concurrency: 1}"));
    hook.serve();
    hook.run(&["pause", "ppay"]).ok();
    let (mut minutes, an_hour_ago) = (Vec::from_iter(0..40), now() - 3600);
    fastrand::Rng::with_seed(9).shuffle(&mut minutes);
    for minute in minutes {
        let created = jiff::Timestamp::from_second(an_hour_ago + minute * 60).unwrap();
        let data = json!({"jobId": format!("job_{minute}"), "reference": format!("order_{}", minute % 13)});
        let body = json!({"id": format!("evt_{minute}"), "type": "verification.completed", "createdAt": created, "data": data});
        hook.accept(&signed_ppay(body.to_string(), PPAY_SECRET, now()));
    }

    hook.run(&["resume", "ppay"]).ok();
    shop.wait_for(40);
    assert_eq!(shop.ids(), Vec::from_iter((0..40).map(|minute| format!("evt_{minute}"))));
}
