//! A real PHP handler on a real database.

use std::collections::BTreeMap;
use std::net::TcpStream;
use std::process::{Command, Stdio};

use super::*;
use crate::orders::{ShopDb, by_query, on_both_servers};

on_both_servers!(
    each_answer_through_kills_on_the_embedded_store,
    each_answer_through_kills_on_two_replicas,
    a_hanging_database_delays_no_acknowledgement_and_no_page,
);

const NEVER: u32 = 99;

struct PhpShop {
    db: ShopDb,
    port: Port,
    _php: Process,
}

impl PhpShop {
    /// Each order is an id, a state, and how many events the handler takes in vain.
    fn start(db: ShopDb, orders: &[(u32, &str, u32)]) -> Self {
        let rows = Vec::from_iter(orders.iter().map(|(id, state, swallow)| format!("({id}, '{state}', {swallow})")));
        db.sql(&format!(
            "CREATE TABLE orders (id int, status varchar(20), swallow int); CREATE TABLE calls (event varchar(40));
             INSERT INTO orders VALUES {}",
            rows.join(", ")
        ));
        let port = Port::reserve();
        let handler = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/orders/checks/handler.php");
        let mut php = Command::new("php");
        php.args(["-S", &port.address().to_string(), handler]).env("SECRET", STRIPE_SECRET).env("SHOP_DB", db.url());
        let php = Process::spawn(php.stderr(Stdio::null()));
        wait_until("PHP to listen", || TcpStream::connect(port.address()).is_ok());
        Self { db, port, _php: php }
    }

    fn hook(&self, store: Option<&Postgres>) -> Tollhook {
        let orders = format!("orders: {{{}, within: 3s}}", by_query("SELECT status FROM orders WHERE id = ?"));
        let route = stripe_route("delivery: {retry: {after_unknown: 1s}}");
        let mut hook = Tollhook::on(store, &self.port.url(), &format!("{orders}\n{route}"));
        hook.env("SHOP_DB", &self.db.url()).serve();
        hook
    }

    fn calls(&self) -> BTreeMap<String, u64> {
        let mut calls = BTreeMap::new();
        self.db.sql("SELECT event FROM calls").lines().for_each(|event| *calls.entry(event.into()).or_default() += 1);
        calls
    }
}

fn each_answer_through_kills_on_the_embedded_store(db: ShopDb) {
    each_answer(db, None);
}

fn each_answer_through_kills_on_two_replicas(db: ShopDb) {
    each_answer(db, Some(&Postgres::start()));
}

fn each_answer(db: ShopDb, store: Option<&Postgres>) {
    #[rustfmt::skip]
    let shop = PhpShop::start(db, &[
        (1, "pending", 0), (2, "pending", 1), (3, "pending", NEVER), (4, "pending", NEVER), (5, "cancelled", NEVER),
        (7, "pending", NEVER), (7, "pending", NEVER), (8, "refunded", 0), (9, "pending", 0), (10, "payment_review", NEVER),
    ]);
    let mut hooks = Vec::from_iter((0..if store.is_some() { 2 } else { 1 }).map(|_| shop.hook(store)));
    let authorised = json!({"id": "ch_3", "captured": false, "metadata": {"order_id": "3"}});
    let dispute = event("evt_dispute", "charge.dispute.created", json!({"id": "dp_1", "charge": "ch_4"}));
    let cases = [
        (payment("1", "1"), "delivered paid paid", 1),
        (payment("2", "2"), "delivered paid paid", 2),
        (payment("3", "3"), "dead not_paid not_paid pending", 3),
        (session("3", "3"), "delivered not_paid pending", 3),
        (event("evt_authorised", "charge.succeeded", authorised), "delivered", 1),
        (payment("4", "4"), "dead not_paid not_paid pending", 1),
        (dispute, "delivered", 1),
        (payment("5", "5"), "dead not_paid not_paid cancelled", 1),
        (payment("6", "6"), "dead not_paid not_paid no such order", 1),
        (payment("7", "7"), "dead not_paid not_paid several orders", 1),
        (payment("8", "8"), "dead order_closed refunded", 0),
        (session("8", "8"), "skipped order_closed refunded", 0),
        (payment("9", "9"), "delivered paid paid", 1),
        (payment("9b", "9"), "delivered paid paid", 1),
        (payment("10", "10"), "dead not_paid not_paid payment_review", 1),
        // MySQL takes both for order 1, which is paid.
        (payment("loose", "1abc"), "dead not_paid not_paid no such order", 1),
        (payment("hostile", "1' OR '1'='1"), "dead not_paid not_paid no such order", 1),
        (event("evt_no_order", "payment_intent.succeeded", json!({"id": "pi_x"})), "delivered unchecked", 1),
    ];
    let key = |request: &Request| request.json()["id"].as_str().unwrap().to_owned();
    for (index, (request, ..)) in cases.iter().enumerate() {
        hooks[index % hooks.len()].accept(request);
    }

    // Once while the first checks run, and once after the first round of redelivery.
    for calls in [1, 2] {
        wait_until("a round", || shop.calls().get("evt_3_session") >= Some(&calls));
        wait_for_standing(&hooks[0], "evt_no_order", "delivered unchecked");
        let victim = calls as usize % hooks.len();
        hooks[victim].kill();
        hooks[victim].serve();
    }
    let hook = &hooks[0];
    for (request, end, _) in &cases {
        wait_for_standing(hook, &key(request), end);
    }
    let calls = shop.calls();
    for (request, _, wanted) in &cases {
        // An attempt that a kill cut off is repeated, as any is.
        let shown = hook.run(&["events", "show", &key(request), "--json"]).json();
        let attempts = shown["deliveries"][0]["attempts"].as_array().unwrap();
        let cut_off = attempts.iter().filter(|attempt| attempt["outcome"] == "unknown").count() as u64;
        let handled = calls.get(&key(request)).copied().unwrap_or(0);
        assert!((*wanted..=wanted + cut_off).contains(&handled), "{handled} calls for {shown}");
    }
    assert_eq!(keys(hook, &["--order", "paid_twice"]), ["evt_9b"]);
    assert_eq!(keys(hook, &["--order", "unchecked"]), ["evt_no_order"]);

    shop.db.sql("UPDATE orders SET status = 'paid' WHERE id = 3");
    hook.run(&["events", "replay", "evt_8", "--reason", "the refund was a mistake", "--yes"]).ok();
    for key in ["evt_3", "evt_3_session", "evt_8"] {
        wait_for_standing(hook, key, "delivered paid paid");
    }
    assert_eq!(shop.calls()["evt_3"], calls["evt_3"]);
}

fn a_hanging_database_delays_no_acknowledgement_and_no_page(db: ShopDb) {
    let shop = PhpShop::start(db, &[(1, "pending", NEVER), (2, "refunded", 0)]);
    let hook = shop.hook(None);
    hook.reload(&std::fs::read_to_string(hook.path("tollhook.yaml")).unwrap().replace("3s", "30s, timeout: 1s"));
    hook.accept(&payment("1", "1"));
    wait_for_standing(&hook, "evt_1", "delivered checking pending");

    // Nothing that waited for the database could end before it thaws.
    shop.db.freeze();
    wait_until("a look-up to fail", || standing(&hook, "evt_1").starts_with("delivered checking the look-up failed"));
    for number in 0..20 {
        hook.accept(&payment(&format!("late_{number}"), "2"));
        assert_eq!(hook.send(&Request::get("/page")).text(), "a page");
    }
    shop.db.thaw();
    shop.db.sql("UPDATE orders SET status = 'paid' WHERE id = 1");
    wait_for_standing(&hook, "evt_1", "delivered paid paid");
    wait_until("the late payments to be held", || hook.events(&["--state", "dead,skipped"]).len() == 20);
    assert_eq!((keys(&hook, &["--state", "dead"]).len(), keys(&hook, &["--order", "paid_twice"]).len()), (1, 19));
    assert_eq!(shop.calls(), [("evt_1".into(), 1)].into());
}
