//! The list of open jobs, straight from the shop's database.

use super::providers::{API_KEY, PPay};
use super::{Scene, reconcile};
use crate::orders::{ShopDb, on_both_servers};
use crate::support::*;

on_both_servers!(open_jobs_come_from_the_database_of_orders);

fn open_jobs_come_from_the_database_of_orders(db: ShopDb) {
    db.sql("CREATE TABLE orders (id int, status varchar(20), ppay_job varchar(40))");
    let (shop, ppay) = (Shop::start(), PPay::start());
    let yaml = |columns: &str, every: &str| {
        let orders = "{sql: {url: {env: SHOP_DB}, query: 'SELECT status FROM orders WHERE id = ?'}, paid: paid}";
        let jobs = format!("{{sql: \"SELECT {columns} FROM orders WHERE status = 'pending'\"}}");
        let more = format!("confirmed: true, every: {every}, after: 0s, jobs: {jobs}");
        format!("orders: {orders}\n{}", ppay_route(&reconcile(&ppay.server, &more)))
    };
    let [usual, unnamed] = [yaml("id AS reference, ppay_job AS job_id", "100ms"), yaml("id, status", "1h")];
    let mut hook = Tollhook::new(&shop.url(), &usual);
    hook.env("API_KEY", API_KEY).env("SHOP_DB", &db.url()).serve();
    hook.wait_for_log("recording");
    let scene = Scene { hook, shop, ppay };
    // Unlike an empty file, an empty result is no failure.
    scene.hook.run(&["reconcile", "ppay"]).ok();

    for job in ["job_1", "job_2"] {
        scene.ppay.reply(job, serde_json::json!({"status": "completed", "completedAt": now() + 1}));
    }
    db.sql("INSERT INTO orders VALUES (5012, 'pending', 'job_1'), (5013, 'paid', 'job_2'), (5014, 'pending', NULL)");
    assert_eq!(scene.shop.wait_for(1)[0].json()["data"]["reference"], "5012");
    scene.hook.run(&["reconcile", "ppay"]).ok();
    assert_eq!(scene.jobs_at_the_shop(), ["job_1"]);

    scene.hook.reload(&unnamed);
    assert!(scene.hook.run(&["reconcile", "ppay"]).failed().contains("none is named job_id"));
    db.sql("DROP TABLE orders");
    assert!(scene.hook.run(&["reconcile", "ppay"]).failed().contains("the database refused the query"));
}
