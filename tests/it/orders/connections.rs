//! Ways to reach the database, and ways in which it fails.

use std::io::Write;
use std::process::Stdio;

use super::{ShopDb, ask, assert_answers, assert_fails, by_query, on_both_servers};
use crate::support::*;

const PAID: [(&str, &str); 1] = [("5012", "paid: paid")];

on_both_servers!(a_database_that_fails_is_never_an_answer, tls_is_checked_as_far_as_the_url_asks);

fn with_order(db: &ShopDb, more: &str) -> Tollhook {
    let kind = if matches!(db, ShopDb::Maria(_)) { "enum('paid')" } else { "state" };
    if matches!(db, ShopDb::Postgres(_)) {
        db.sql("CREATE TYPE state AS ENUM ('paid')");
    }
    db.sql(&format!("CREATE TABLE orders (id int, status {kind}); INSERT INTO orders VALUES (5012, 'paid')"));
    db.hook(&format!("{}, {more}", by_query("SELECT status FROM orders WHERE id = ?")))
}

fn a_database_that_fails_is_never_an_answer(mut db: ShopDb) {
    let mut hook = with_order(&db, "timeout: 2s");
    hook.env("SHOP_DB", &db.url().replace(MariaDb::PASSWORD, "wr0ng-secret"));
    assert_fails(&hook, "5012", "cannot connect");
    hook.env("SHOP_DB", &db.url());

    // As during a backup or a migration. The server must end the query, or waiting ones would pile up there.
    let (mut client, lock, waiting) = match &db {
        ShopDb::Maria(server) => (
            server.client(),
            "USE shop; LOCK TABLES orders WRITE;\n",
            "SELECT COUNT(*) FROM information_schema.processlist WHERE user = 'shop' AND command <> 'Sleep'",
        ),
        ShopDb::Postgres(server) => {
            (server.psql("shop"), "BEGIN; LOCK orders;\n", "SELECT COUNT(*) FROM pg_locks WHERE NOT granted")
        }
    };
    let mut locker = Process::spawn(client.stdin(Stdio::piped()));
    locker.0.stdin.as_mut().unwrap().write_all(lock.as_bytes()).unwrap();
    wait_until("the lock to fail a look-up", || ask(&hook, "5012").starts_with("failed"));
    wait_until("the server to end the query", || db.sql(waiting) == "0");
    drop(locker);

    db.freeze();
    assert_fails(&hook, "5012", "no answer within 2s");
    db.crash();
    assert_fails(&hook, "5012", "refused");
    db.resume();
    assert_answers(&hook, &PAID);
}

fn tls_is_checked_as_far_as_the_url_asks(mut db: ShopDb) {
    let mut hook = with_order(&db, "");
    let url = db.url();
    let [required, verified] = match db {
        ShopDb::Maria(_) => ["ssl-mode=REQUIRED", "ssl-mode=VERIFY_IDENTITY&ssl-ca"],
        ShopDb::Postgres(_) => ["sslmode=require", "sslmode=verify-full&sslrootcert"],
    };
    assert_fails(hook.env("SHOP_DB", &format!("{url}?{required}")), "5012", "cannot connect");

    let [own, other] = [(); 2].map(|()| rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
    hook.write("own.pem", own.cert.pem());
    hook.write("other.pem", other.cert.pem());
    match &mut db {
        ShopDb::Maria(server) => {
            server.sql("ALTER USER shop REQUIRE SSL");
            server.use_certificate(&own.cert.pem(), &own.signing_key.serialize_pem());
        }
        ShopDb::Postgres(server) => {
            server.write("server.crt", &own.cert.pem());
            server.write("server.key", &own.signing_key.serialize_pem());
            server.write("pg_hba.conf", "host all admin 127.0.0.1/32 trust\nhostssl all shop 127.0.0.1/32 password\n");
            server.sql("postgres", "ALTER SYSTEM SET ssl = on");
            server.crash();
            server.resume();
        }
    }
    for url in [url.clone(), format!("{url}?{required}"), format!("{url}?{verified}=own.pem")] {
        assert_answers(hook.env("SHOP_DB", &url), &PAID);
    }
    let by_another_name = url.replace("127.0.0.1", "localhost");
    for url in [format!("{url}?{verified}=other.pem"), format!("{by_another_name}?{verified}=own.pem")] {
        assert_fails(hook.env("SHOP_DB", &url), "5012", "certificate");
    }
}

#[test]
#[ignore = "needs MariaDB"]
fn a_user_with_one_grant_on_mariadbs_socket_is_enough() {
    let db = ShopDb::Maria(MariaDb::start());
    let mut hook = with_order(&db, "");
    let ShopDb::Maria(server) = &db else { unreachable!() };
    db.sql(
        "CREATE USER reader@localhost IDENTIFIED BY 'p@/#?%'; GRANT SELECT (id, status) ON orders TO reader@localhost",
    );
    let url = format!("mysql://reader:p%40%2F%23%3F%25@localhost/shop?socket={}", server.socket().display());
    assert_answers(hook.env("SHOP_DB", &url), &PAID);
}

#[test]
#[ignore = "needs PostgreSQL and PgBouncer"]
fn a_read_only_user_behind_a_transaction_pooler_on_a_socket_is_enough() {
    let db = ShopDb::Postgres(Postgres::start());
    let mut hook = with_order(&db, "");
    let ShopDb::Postgres(server) = &db else { unreachable!() };
    server.sql("shop", "ALTER ROLE shop SET default_transaction_read_only = on");
    let directory = tempfile::tempdir().unwrap();
    let place = directory.path().display();
    let settings = format!(
        "[databases]\nshop = host=127.0.0.1 port={} user=shop password={}\n[pgbouncer]\nunix_socket_dir = {place}\n\
         auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n",
        server.port(),
        Postgres::PASSWORD,
    );
    std::fs::write(directory.path().join("pooler.ini"), settings).unwrap();
    hand_over(directory.path());
    let mut command = unprivileged("/usr/sbin/pgbouncer", directory.path());
    let _pooler = Process::spawn(command.args(["--quiet", "pooler.ini"]));
    hook.env("SHOP_DB", &format!("postgres://shop@/shop?host={place}&port=6432"));
    wait_until("PgBouncer to start", || directory.path().join(".s.PGSQL.6432").exists());
    // Every command names its statements alike, and all share the one connection to the server.
    for _ in 0..3 {
        assert_answers(&hook, &[PAID[0], ("5012abc", "no_such_order")]);
    }
    // PgBouncer would pass tollhook's name on to a client that has none, as PHP's have.
    let nameless = format!("postgres://shop@/shop?host={place}&port=6432&application_name=");
    assert_eq!(Output::of(server.psql(&nameless).args(["-c", "SHOW application_name"])).ok(), "\n");
}
