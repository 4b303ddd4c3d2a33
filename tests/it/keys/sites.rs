//! One event, sent to two endpoints that meet in one route.

use serde_json::json;

use super::Verdict::{Duplicate, New};
use super::{config, expect, serve};
use crate::support::*;

on_both_stores! {
    each_site_gets_the_event_once,
    each_api_version_gets_the_event_once,
    a_route_that_names_its_host_takes_one_secret_for_one_site,
}

const BOTH_SECRETS: &str = "provider: stripe, secrets: [{env: STRIPE_SECRET}, {env: ANY_SECRET}]";

fn event(secret: &str, host: &str) -> Request {
    versioned(secret, "2024-06-20").with("Host", host)
}

fn versioned(secret: &str, version: &str) -> Request {
    let body = json!({"id": "evt_1", "type": "charge.succeeded", "api_version": version});
    signed_stripe(body.to_string(), secret, now()).to("/stripe")
}

fn each_site_gets_the_event_once(postgres: Option<&Postgres>) {
    let shop = Shop::start();
    let mut hook = serve(postgres, &shop, &config(&[("stripe", BOTH_SECRETS)]));
    assert!(hook.run(&["check"]).stderr.contains("give each site its own route"));
    let sites = || [event(STRIPE_SECRET, "a.test"), event(ANY_SECRET, "b.test"), event(STRIPE_SECRET, "c.test")];
    expect(&hook, sites().map(|request| (request, New)));

    // A new key for the route keeps the sites apart too.
    hook.stop();
    hook.configure(&config(&[("stripe", &format!("{BOTH_SECRETS}, dedupe: {{key: [body.id, body.type]}}"))]));
    hook.serve();
    expect(&hook, sites().map(|request| (request, Duplicate)));
    let same_site = ["WWW.A.test:8443", "b.test.", "10.0.0.7:8480", "[::1]:8480", "localhost"];
    expect(&hook, same_site.map(|host| (event(ANY_SECRET, host), Duplicate)));

    let mut hosts = Vec::from_iter(shop.wait_for(3).iter().map(|request| request.header("host").unwrap().to_owned()));
    hosts.sort();
    assert_eq!(hosts, ["a.test", "b.test", "c.test"]);
}

fn each_api_version_gets_the_event_once(postgres: Option<&Postgres>) {
    let shop = Shop::start();
    let hook = serve(postgres, &shop, &config(&[("stripe", BOTH_SECRETS)]));
    let versions = || [versioned(STRIPE_SECRET, "2024-06-20"), versioned(ANY_SECRET, "2025-09-30.clover")];
    expect(&hook, versions().map(|request| (request, New)));
    expect(&hook, versions().map(|request| (request, Duplicate)));
}

fn a_route_that_names_its_host_takes_one_secret_for_one_site(postgres: Option<&Postgres>) {
    let shop = Shop::start();
    let hook = serve(postgres, &shop, &config(&[("stripe", &format!("{BOTH_SECRETS}, host: a.test"))]));
    let steps = [
        (event(STRIPE_SECRET, "a.test"), New),
        (event(STRIPE_SECRET, "replayed.test"), Duplicate),
        (event(ANY_SECRET, "b.test"), New),
    ];
    expect(&hook, steps);
}
