//! Named values that do not decode.

use tollhook::store::embedded::EmbeddedStore;
use tollhook::store::{Purpose, Store, Swap};

use super::test_store::TestStore;
use crate::support::*;

on_both_stores!(a_value_that_does_not_decode_is_reported_and_kept_and_stops_nothing);

const NAMES: [&str; 6] =
    ["alerts/ledger", "expiry/jumps", "keys/0", "reconcile/records", "history/pulse/ppay", "audit/0"];

fn write_garbage(postgres: Option<&Postgres>, hook: &Tollhook) {
    async fn write(store: &dyn Store) {
        store.opened().await.unwrap();
        let swaps = NAMES.map(|name| Swap { name: name.into(), old: None, new: Some(format!("garbage in {name}")) });
        assert!(store.swap(swaps.into()).await.unwrap().is_swapped());
        store.close().await;
    }
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        match postgres {
            Some(postgres) => write(&*TestStore::postgres(&postgres.url("shop"))).await,
            None => write(&EmbeddedStore::open(&hook.path("data"), Purpose::Serve, Vec::new())).await,
        }
    });
}

fn a_value_that_does_not_decode_is_reported_and_kept_and_stops_nothing(postgres: Option<&Postgres>) {
    let shop = Shop::answering(|request| if request.id().as_deref() == Some("evt_bad") { 500 } else { 200 });
    let alerts = "alerts: {check_every: 50ms, thresholds: {confirm: 0s}}";
    let yaml = format!("{alerts}\n{}", ppay_route("delivery: {retry: {schedule: []}}"));
    let mut hook = Tollhook::on(postgres, &shop.url(), &yaml);
    write_garbage(postgres, &hook);
    hook.serve();
    ["evt_good", "evt_good", "evt_bad"].into_iter().for_each(|id| hook.accept(&ppay(id)));
    hook.wait_for_state("evt_good", "delivered");
    hook.wait_for_log(r#""alert":"dead_letters""#);
    assert_eq!(shop.count(), 2);

    let audit = || hook.admin(Request::get("/api/v1/audit"));
    let refusal = audit();
    assert!(refusal.status == 503 && refusal.text().contains("`audit/0` does not decode"), "{}", refusal.text());
    assert_eq!(audit().status, 200);

    for name in NAMES {
        let line = hook.wait_for_log(&format!(r#""value":"{name}""#));
        let backup = hook.run(&["backup", "-"]).ok();
        let kept = backup.lines().find(|saved| saved.contains(line["kept"].as_str().unwrap()));
        assert!(kept.is_some_and(|saved| saved.contains(&format!("garbage in {name}"))), "{line}: {kept:?}");
    }
}
