//! Signing secrets that are kept in the shop's database.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{ShopDb, by_query, on_both_servers};
use crate::support::*;

const WC_STRIPE: &str = "/?wc-api=wc_stripe";

on_both_servers!(the_stripe_plugins_new_secret_is_followed, a_database_that_is_away_stops_only_unknown_signatures);

fn event(id: &str, secret: &str) -> Request {
    signed_stripe(stripe(id).body, secret, now())
}

/// As `serialize` writes the option, with a title that has more bytes than letters, and the API key nested.
fn store_settings(db: &ShopDb, testmode: &str, live: &str) {
    let string = |text: &str| format!("s:{}:\"{text}\";", text.len());
    let member = |key: &str, value: &str| string(key) + &string(value);
    let members = [
        member("title", "บัตร \"Visa\";"),
        member("testmode", testmode),
        member("test_webhook_secret", "whsec_for_tests"),
        format!("{}a:1:{{{}}}", string("webhook_data"), member("secret", "sk_live_key")),
        member("webhook_secret", live),
    ];
    db.sql(&format!("UPDATE wp_options SET option_value = 'a:5:{{{}}}'", members.concat()));
}

fn the_stripe_plugins_new_secret_is_followed(db: ShopDb) {
    db.sql(
        "CREATE TABLE wp_options (option_name varchar(191), option_value longtext);
         INSERT INTO wp_options VALUES ('woocommerce_stripe_settings', '')",
    );
    store_settings(&db, "no", "whsec_the_first");
    // The plugin answers a wrong signature with 204.
    let plugins_secret = Arc::new(Mutex::new("whsec_the_first"));
    let known = plugins_secret.clone();
    let shop = Shop::answering(move |request| {
        let secret = *known.lock();
        Response::new(if request.stripe_signed_at(secret).is_some() { 200 } else { 204 }).with("X-Debug", secret)
    });
    let yaml = format!(
        "orders: {{platform: woocommerce, sql: {{url: {{env: SHOP_DB}}}}}}
routes:
  - {{name: stripe, path: '{WC_STRIPE}', provider: stripe, secrets: [{{sql: plugin}}],
     delivery: {{delay: 0s, retry: {{schedule: [{}]}}}}}}",
        ["1s"; 50].join(", ")
    );
    let mut hook = Tollhook::new(&shop.url(), &yaml);
    hook.env("SHOP_DB", &db.url()).serve();
    let status = |id: &str, secret: &str| hook.send(&event(id, secret).to(WC_STRIPE)).status;
    wait_until("the secret to be read", || status("evt_1", "whsec_the_first") == 200);
    hook.wait_for_state("evt_1", "delivered");
    hook.run(&["send", "stripe"]).ok();
    hook.reload(&format!("{yaml}\ntime_zone: UTC"));
    hook.run(&["pause", "stripe"]).ok();
    assert_eq!(status("evt_2", "whsec_the_first"), 200);

    // No webhook has the new secret yet, so only the failed delivery can tell.
    store_settings(&db, "no", "whsec_the_second");
    *plugins_secret.lock() = "whsec_the_second";
    hook.run(&["resume", "stripe"]).ok();
    hook.wait_for_state("evt_2", "delivered");
    assert_eq!(status("evt_3", "whsec_the_second"), 200);
    for secret in ["whsec_the_first", "whsec_for_tests", "sk_live_key"] {
        assert_eq!(status("evt_forged", secret), 401, "{secret}");
    }

    store_settings(&db, "yes", "whsec_the_second");
    wait_until("the test secret to be read", || status("evt_4", "whsec_for_tests") == 200);
    let shown = hook.log() + &hook.run(&["status", "--json"]).stdout;
    assert!(!shown.contains("whsec_") && !shown.contains(MariaDb::PASSWORD), "{shown}");
}

fn a_database_that_is_away_stops_only_unknown_signatures(mut db: ShopDb) {
    db.sql("CREATE TABLE settings (secret text); INSERT INTO settings VALUES ('whsec_stored')");
    db.freeze();
    let shop = Shop::start();
    let secrets = "[{env: STRIPE_SECRET}, {sql: {url: {env: SHOP_DB}, query: SELECT secret FROM settings}}]";
    let mut hook = Tollhook::new(&shop.url(), &stripe_route("").replace("[{env: STRIPE_SECRET}]", secrets));
    hook.env("SHOP_DB", &db.url()).serve();
    let status = |secret: &str| hook.send(&event("evt_1", secret)).status;
    assert_eq!((status("whsec_stored"), status("whsec_forged"), status(STRIPE_SECRET)), (503, 503, 200));
    assert_eq!(hook.send(&Request::get("/page")).status, 200);

    db.thaw();
    wait_until("the secret to be read", || status("whsec_stored") == 200);
    assert_eq!(status("whsec_forged"), 401);

    db.crash();
    wait_until("a read to fail", || status("whsec_forged") == 503);
    assert_eq!(status("whsec_stored"), 200);
    assert!(!hook.log().contains(MariaDb::PASSWORD));
}

#[test]
#[ignore = "needs MariaDB"]
fn forgeries_cause_one_read_in_ten_seconds_and_a_closed_connection_is_replaced() {
    let db = MariaDb::start();
    db.sql("CREATE TABLE settings (secret text); INSERT INTO settings VALUES ('whsec_old')");
    let secret = "sql: {url: {env: SHOP_DB}, query: SELECT secret FROM settings}";
    let shop = Shop::start();
    let mut hook = Tollhook::new(&shop.url(), &stripe_route("").replace("env: STRIPE_SECRET", secret));
    let start = std::time::Instant::now();
    hook.env("SHOP_DB", &db.url()).serve();
    let status = |secret: &str| hook.send(&event("evt_1", secret)).status;
    wait_until("the secret to be read", || status("whsec_old") == 200);

    db.sql("KILL USER shop; UPDATE settings SET secret = 'whsec_new'");
    wait_until("the new secret to be read", || status("whsec_new") == 200);
    (0..200).for_each(|_| assert_eq!(status("whsec_old"), 401));
    let reads: u64 = db.sql("SHOW GLOBAL STATUS LIKE 'Com_stmt_execute'").split('\t').nth(1).unwrap().parse().unwrap();
    assert!((2..=start.elapsed().as_secs() / 10 + 1).contains(&reads), "{reads} reads in {:?}", start.elapsed());
    assert!(hook.logged("cannot be read").is_empty());
}

#[test]
#[ignore = "needs MariaDB"]
fn a_secret_that_has_yet_to_be_read_alerts_only_if_that_lasts() {
    let db = MariaDb::start();
    db.sql("CREATE TABLE settings (secret text); INSERT INTO settings VALUES ('whsec_stored')");
    db.freeze();
    let secret = "sql: {url: {env: SHOP_DB}, query: SELECT secret FROM settings}";
    let route = stripe_route("").replace("env: STRIPE_SECRET", secret);
    let yaml = |confirm| {
        format!("alerts: {{check_every: 50ms, disable: [low_disk], thresholds: {{confirm: {confirm}}}}}\n{route}")
    };
    let shop = Shop::start();
    let mut hook = Tollhook::new(&shop.url(), &yaml("1h"));
    hook.env("SHOP_DB", &db.url()).serve();
    // The webhook waits 2 s for the read, in which time the alerts are checked many times.
    assert_eq!(hook.send(&event("evt_1", "whsec_stored")).status, 503);
    assert!(hook.logged("alert firing").is_empty(), "{}", hook.log());

    hook.reload(&yaml("100ms"));
    let alert = hook.wait_for_log("alert firing");
    assert_eq!(alert["alert"], "no_secret");
    assert!(alert["text"].as_str().unwrap().contains("the shop's database"), "{alert}");
    db.thaw();
    hook.wait_for_log("alert resolved");
}

#[test]
#[ignore = "needs MariaDB"]
fn a_look_up_never_runs_as_the_user_that_reads_the_secret() {
    let db = MariaDb::start();
    db.sql(
        "CREATE TABLE settings (secret text); INSERT INTO settings VALUES ('whsec_stored');
         CREATE TABLE orders (id int, status text); INSERT INTO orders VALUES (5012, 'paid');
         GRANT SELECT ON settings TO keeper IDENTIFIED BY 'keepers-password'",
    );
    let secret = "sql: {url: {env: SECRET_DB}, query: SELECT secret FROM settings}";
    let orders = by_query("SELECT status FROM orders WHERE id = ?");
    let shop = Shop::start();
    let yaml = format!("orders: {{{orders}}}\n{}", stripe_route("").replace("env: STRIPE_SECRET", secret));
    let mut hook = Tollhook::new(&shop.url(), &yaml);
    hook.env("SECRET_DB", &format!("mysql://keeper:keepers-password@127.0.0.1:{}/shop", db.port()));
    hook.env("SHOP_DB", &db.url()).serve();
    let body =
        r#"{"id": "evt_1", "type": "payment_intent.succeeded", "data": {"object": {"client_reference_id": "5012"}}}"#;
    wait_until("the secret to be read", || hook.send(&signed_stripe(body, "whsec_stored", now())).status == 200);
    wait_until("the order to be paid", || hook.events(&["--order", "paid"]).len() == 1);
    assert_eq!(hook.metric("tollhook_order_lookups_total", &["failed"]), 0.0);
}
