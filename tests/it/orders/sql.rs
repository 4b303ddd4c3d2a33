//! A user's own query.

use super::{ShopDb, assert_answers, assert_fails, by_query, on_both_servers};

const NONE: &str = "no_such_order";

on_both_servers!(only_the_exact_id_finds_an_order, any_type_of_column_serves, a_query_can_change_nothing);

fn only_the_exact_id_finds_an_order(db: ShopDb) {
    db.sql(
        "CREATE TABLE orders (id int PRIMARY KEY, number varchar(40), status varchar(20));
         CREATE INDEX by_number ON orders (number);
         INSERT INTO orders VALUES (5012, 'INV-Café', 'paid'), (5013, '000013', 'pending'), (0, 'ใบ-7', 'refunded'),
             (1, 'twice', 'paid'), (2, 'twice', 'paid'), (3, '5012-B', 'pending'), (4, 'o''neil?', 'shipped')",
    );
    let by_id = db.hook(&by_query("SELECT status FROM orders WHERE id = ?"));
    assert_answers(&by_id, &[("5012", "paid: paid"), ("5013", "pending: unpaid"), ("0", "refunded: paid, held")]);
    let folded = ["5012abc", "05012", "+5012", "5012.0", "5.012e3", " 5012", "5012 ", "5012\n", "5_012", "0x1394"];
    let zero = ["pi_3Abc", "-0", "", "๕๐๑๒"];
    let hostile = ["5012 OR 1=1", "' OR '1'='1", "5012'; DROP TABLE orders; --", "\\", "$1", "?", "4294972308"];
    folded.iter().chain(&zero).chain(&hostile).for_each(|id| assert_answers(&by_id, &[(id, NONE)]));

    let by_number = db.hook(&by_query("SELECT status FROM orders WHERE number = ? -- or the id?\n;"));
    assert_answers(&by_number, &[("INV-Café", "paid: paid"), ("000013", "pending: unpaid"), ("twice", "several")]);
    assert_answers(&by_number, &[("ใบ-7", "refunded: paid, held"), ("o'neil?", "shipped: other")]);
    for id in ["inv-café", "INV-Cafe", "INV-Café ", "INV-%", "13", "5012", "0"] {
        assert_answers(&by_number, &[(id, NONE)]);
    }

    let by_either = db.hook(&by_query("SELECT status FROM orders WHERE id = ? OR number = ?"));
    assert_answers(&by_either, &[("5012", "paid: paid"), ("5012-B", "pending: unpaid"), ("5012-C", NONE)]);

    let always_a_row = db.hook(&by_query("SELECT COUNT(*) > 0 FROM orders WHERE number = ? AND status = 'paid'"));
    assert!(super::ask(&always_a_row, "INV-Café").ends_with(": paid"));
    assert!(super::ask(&always_a_row, "5012-B").ends_with(": unpaid"));
    assert_eq!(db.sql("SELECT COUNT(*) FROM orders"), "7");
}

fn any_type_of_column_serves(db: ShopDb) {
    const UUID: &str = "6ccd780c-baba-1026-9564-5b8c656024db";
    let (kinds, flag) = match db {
        ShopDb::Maria(_) => ("kind enum('paid'), flag bit(1), thai varchar(9) CHARACTER SET tis620", "1"),
        ShopDb::Postgres(_) => {
            db.sql("CREATE TYPE kind AS ENUM ('paid')");
            ("kind kind, flag boolean, thai text", "true")
        }
    };
    db.sql(&format!(
        "CREATE TABLE t (big bigint, exact numeric(12), uid uuid, padded char(10), day date, nothing_yet int, {kinds});
         INSERT INTO t VALUES (9007199254740993, 77, '{UUID}', 'PAID', '2027-01-31', NULL, 'paid', true, 'ใบ7')"
    ));
    for (state, key, id, want) in [
        ("kind", "big", "9007199254740993", "paid: paid"),
        ("kind", "big", "9007199254740992", NONE),
        ("flag", "exact", "77", &format!("{flag}: paid")),
        ("flag", "exact", "77.0", NONE),
        ("padded", "uid", UUID, "PAID: paid"),
        ("padded", "uid", "5012", NONE),
        ("day", "thai", "ใบ7", "2027-01-31: other"),
        ("exact", "padded", "PAID", "77: other"),
        ("nothing_yet", "exact", "77", "NULL: other"),
    ] {
        assert_answers(&db.hook(&by_query(&format!("SELECT {state} FROM t WHERE {key} = ?"))), &[(id, want)]);
    }
    assert_fails(&db.hook(&by_query("SELECT exact, kind FROM t WHERE exact = ?")), "77", "one column");
    assert_fails(&db.hook(&by_query("SELECT kind FROM mistyped WHERE exact = ?")), "77", "mistyped");
}

fn a_query_can_change_nothing(db: ShopDb) {
    db.sql("CREATE SEQUENCE counter");
    let next = if matches!(db, ShopDb::Maria(_)) { "NEXTVAL(counter)" } else { "nextval('counter')" };
    let hook = db.hook(&by_query(&format!("SELECT {next} WHERE 1 = ?")));
    assert_fails(&hook, "1", "transaction");
    assert_eq!(db.sql(&format!("SELECT {next}")), "1");
}
