//! Anyone can send to a route that verifies nothing.

use super::Verdict::{Duplicate, New};
use super::{CUSTOM, config, expect, serve, signed};
use crate::support::*;

on_both_stores! {
    a_forgery_that_comes_first_does_not_absorb_the_real_event,
    no_unsigned_event_absorbs_a_verified_one,
}

const KEY: &str = "dedupe: {key: [form.txn, form.status]}";
const UNSIGNED: &str = "provider: custom, signature: none";

fn a_forgery_that_comes_first_does_not_absorb_the_real_event(postgres: Option<&Postgres>) {
    let shop = Shop::start();
    let hook = serve(postgres, &shop, &config(&[("bank", &format!("{UNSIGNED}, {KEY}"))]));
    let paid = |amount| Request::post("/bank", format!("txn=41&status=paid&amount={amount}"));
    expect(&hook, [(paid(1), New), (paid(900), New), (paid(900), Duplicate)]);
    assert_eq!(hook.events(&["--search", "41|paid"]).len(), 2);
}

fn no_unsigned_event_absorbs_a_verified_one(postgres: Option<&Postgres>) {
    let shop = Shop::start();
    let routes = |keys: &str| config(&[("fields", &format!("{keys}, {KEY}")), ("hash", keys)]);
    let hook = serve(postgres, &shop, &routes(UNSIGNED));
    let requests = || ["/fields", "/hash"].map(|path| signed(path, "txn=41&status=paid"));
    expect(&hook, requests().map(|request| (request, New)));
    hook.reload(&routes(CUSTOM));
    expect(&hook, requests().map(|request| (request, New)));
    expect(&hook, requests().map(|request| (request, Duplicate)));
}
