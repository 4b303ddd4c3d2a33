//! Recovery on replicas that share PostgreSQL.

use super::providers::{API_KEY, PPay};
use super::{drain, reconcile, webhook};
use crate::support::*;

#[test]
#[ignore = "needs PostgreSQL"]
fn one_replica_looks_up_what_psql_lists_and_another_absorbs_the_late_webhook() {
    let (postgres, shop, ppay) = (Postgres::start(), Shop::start(), PPay::start());
    let route = ppay_route(&reconcile(&ppay.server, "confirmed: true, every: 100ms, after: 0s"));
    let replicas = [(); 2].map(|()| {
        let mut hook = Tollhook::new(&shop.url(), &format!("store: {{postgres: {{env: DATABASE_URL}}}}\n{route}"));
        hook.env("API_KEY", API_KEY).env("DATABASE_URL", &postgres.url("shop")).serve();
        hook
    });
    // Only the replica that is first to record the route says so.
    wait_until("a replica to record the route", || replicas.iter().any(|hook| hook.log().contains("recording")));
    (1..=20).for_each(|number| ppay.set(&format!("job_{number}"), "completed"));
    let query = "SELECT 'job_' || n AS job_id, 'ออเดอร์ ' || n AS reference FROM generate_series(1, 20) n";
    let table =
        Output::of(postgres.psql("shop").args(["-P", "format=aligned", "-P", "tuples_only=off", "-c", query])).ok();
    assert_eq!(replicas[1].admin(Request::post("/api/v1/routes/ppay/jobs", table)).json()["changed"], 20);

    shop.wait_for(20);
    replicas.iter().for_each(drain);
    replicas[1].accept(&webhook("evt_7", "job_7", "completed"));
    replicas[0].wait_for_state("evt_7", "skipped");
    assert_eq!((shop.count(), ppay.server.count()), (20, 20));
}
