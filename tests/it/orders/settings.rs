//! What `check` says about `orders`.

use crate::support::*;

const SQL: &str = "sql: {url: {env: SHOP_DB}, query: 'SELECT status FROM orders WHERE id = ?'}";

fn check(yaml: &str) -> Output {
    let mut hook = Tollhook::new("http://127.0.0.1:1", yaml);
    hook.env("SHOP_DB", "mysql://shop:hunter2@127.0.0.1:1/shop").env("BAD_DB", "jdbc:mysql://shop:hunter2@db/shop");
    let output = hook.run(&["check"]);
    assert!(!format!("{output:?}").contains("hunter2"), "{output:?}");
    output
}

#[test]
fn a_mistake_is_named_once_with_its_key() {
    let second_route = "  - {name: ppay, path: /ppay, provider: ppay, secrets: {env: PPAY_SECRET}}";
    let http = |url: &str| format!("http: {{url: '{url}', state: body.status}}, paid: a");
    for (orders, said) in [
        ("paid: a".into(), "orders: the shop cannot be asked"),
        (SQL.into(), "orders.paid: name the states"),
        (format!("{SQL}, paid: [a, B], unpaid: b"), "orders.unpaid: `b` is in `paid` too"),
        (format!("{SQL}, paid: a, within: 0s"), "orders.within: write a time above zero"),
        (format!("{SQL}, paid: a, rate: fast"), "is not a rate"),
        (format!("{SQL}, paid: a, id: {{pattern: 'INV-*'}}"), "must have {id} once"),
        (format!("{SQL}, paid: a, table_prefix: wp_"), "orders.table_prefix: only a `platform`"),
        (format!("{SQL}, {}", http("/o/{reference}")), "orders.http: this is in place of `sql`"),
        (format!("{}, paid: a", SQL.replace("SHOP_DB", "BAD_DB")), "orders.sql.url: the database URL must start"),
        (format!("{}, paid: a", SQL.replace("SHOP_DB", "UNSET")), "orders.sql.url: the environment variable UNSET"),
        (format!("{}, paid: a", SQL.replace('?', ":id")), "orders.sql.query: the query has no `?`"),
        (format!("{}, paid: a", SQL.replace("SELECT status", "DELETE")), "orders.sql.query: tollhook only reads"),
        ("sql: {url: 'mysql://u:hunter2@db/shop'}".into(), "a secret does not belong in the config"),
        ("sql: {url: {env: SHOP_DB}}, paid: a".into(), "orders.sql: add a `query`"),
        ("platform: shopware".into(), "write woocommerce or opencart or magento or prestashop"),
        ("platform: magento, table_prefix: 'a b', sql: {url: {env: SHOP_DB}}".into(), "use only ASCII letters"),
        (http("/orders"), "orders.http.url: write {reference} in the path"),
        (http("http://{reference}.example/{reference}"), "orders.http.url: write {reference} in the path"),
        (http("/o/{order}"), "`{order}` is not known here"),
        (http("/o/{reference}").replace("body.", "header."), "orders.http.state: this reads the reply's body"),
    ] {
        let orders: String = orders;
        let errors = check(&format!("orders: {{{orders}}}\n{}{second_route}", stripe_route(""))).failed();
        assert!(
            errors.contains(said) && errors.contains("line 1:") && errors.lines().count() == 1,
            "{orders}: {errors}"
        );
    }
}

#[test]
fn a_query_for_a_secret_or_for_jobs_needs_a_database_and_takes_no_value() {
    let jobs = |sql: &str| {
        ppay_route(&format!(
            "reconcile: {{url: 'https://api.example', api_key: {{env: PPAY_SECRET}}, jobs: {{{sql}}}}}"
        ))
    };
    let secret = |sql: &str| stripe_route("").replace("env: STRIPE_SECRET", sql);
    let orders = format!("orders: {{{SQL}, paid: a}}\n");
    for (yaml, said) in [
        (secret("sql: SELECT 1"), "routes[0].secrets[0]: no database is named"),
        (orders.clone() + &secret("sql: plugin"), "`plugin` is known only for"),
        (orders.clone() + &secret("sql: 'SELECT ?'"), "cannot have a `?`"),
        (jobs("sql: SELECT 1"), "routes[0].reconcile.jobs.sql: no database is named"),
        (orders.clone() + &jobs("sql: SELECT 1, file: open.csv"), "write either"),
    ] {
        let errors = check(&yaml).failed();
        assert!(errors.contains(said), "{errors}");
    }
    check(&secret("sql: {url: {env: SHOP_DB}, query: SELECT 1}")).ok();
}

#[test]
fn each_route_that_orders_cannot_cover_is_named() {
    let routes = [
        ("job", "provider: ppay"),
        ("link", "provider: mollie"),
        ("card", "provider: stripe"),
        ("slip", "provider: ppay, pays: {body.data.verified: true}"),
        ("chat", "provider: slack, orders: none"),
    ];
    let route = |(name, keys)| format!("  - {{name: {name}, path: /{name}, secrets: {{env: PPAY_SECRET}}, {keys}}}\n");
    let output = check(&format!("orders: {{{SQL}, paid: true}}\nroutes:\n{}", routes.map(route).concat()));
    assert_eq!(output.code, Some(0), "{output:?}");
    let warnings: Vec<_> = output.stderr.lines().filter(|line| line.contains("cannot cover")).collect();
    let [job, link] = warnings[..] else { panic!("{output:?}") };
    assert!(job.contains("route job") && job.contains("set `pays`"), "{job}");
    assert!(link.contains("route link") && link.contains("set `orders.id`"), "{link}");
}
