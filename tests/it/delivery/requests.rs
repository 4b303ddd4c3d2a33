//! What a delivery looks like.

use super::*;

#[test]
fn a_delivery_is_the_providers_request_with_a_few_additions() {
    let shop = Shop::start();
    let hook = Tollhook::start(&shop, &ppay_route("delivery: {headers: {X-SHOP-key: {env: STRIPE_SECRET}}}"));
    let sent = ppay("evt_1")
        .to("/webhooks/ppay?b=%2f&a=1+2&a")
        .with("X-PPay-Delivery", "dl_7")
        .with("X-PPay-Attempt", 3)
        .with("x-lower-CASE", "kept");
    let forged = sent.clone().with("Tollhook_Attempt", 9).with("tollhook-event-id", "mine").with("X_Shop_Key", "guess");
    hook.accept(&forged);

    let got = shop.wait_for(1).remove(0);
    assert_eq!((&got.method, &got.target, &got.body), (&sent.method, &sent.target, &sent.body));
    assert!(got.ppay_signed_at(PPAY_SECRET).is_some());
    let id = hook.wait_for_state("evt_1", "delivered")["id"].as_str().unwrap().to_owned();
    let spelled = |part: &str| -> Vec<_> {
        let headers = got.headers.iter().filter(|(name, _)| name.to_lowercase().contains(part));
        headers.map(|(name, value)| format!("{name}: {value}")).collect()
    };
    assert_eq!(spelled("tollhook"), [format!("Tollhook-Event-Id: {id}"), "Tollhook-Attempt: 1".into()]);
    assert_eq!(spelled("key"), [format!("Idempotency-Key: {id}"), format!("X-SHOP-key: {STRIPE_SECRET}")]);
    assert_eq!(spelled("case"), ["x-lower-CASE: kept"]);
    assert_eq!(got.header("host"), Some("shop.example"));

    let line = hook.wait_for_log(r#""message":"attempt""#);
    assert_eq!([&line["key"], &line["outcome"]], ["evt_1", "success"]);
    assert_eq!(line["label"], "X-PPay-Delivery=dl_7 X-PPay-Attempt=3");
    assert!(!hook.log().contains(STRIPE_SECRET));
}

#[test]
fn a_caller_cannot_steer_a_delivery() {
    let shop = Shop::start();
    let hook = Tollhook::start(
        &shop,
        "routes:
  - {name: query, path: '/pay.php?hook_name=paid', host: shop.example, provider: ppay, secrets: [{env: PPAY_SECRET}]}
  - {name: plain, path: /webhooks/ppay, provider: ppay, secrets: [{env: PPAY_SECRET}]}",
    );
    let cases = [
        ("/pay.php?a=1&hook_name=paid", "/pay.php?a=1&hook_name=paid"),
        ("//pay.php/x?a=1&hook.name=paid", "/pay.php?hook_name=paid&a=1"),
        ("/pay.php?hook_name=paid&hook%20name=refund", "/pay.php?hook_name=paid"),
        ("/webhooks/ppay?rest.route=/wp/v2/users&_method=DELETE&a=1", "/webhooks/ppay?a=1"),
        ("/webhooks/ppay?hook_name=data", "/webhooks/ppay?hook_name=data"),
    ];
    for (number, (sent, want)) in cases.into_iter().enumerate() {
        let overrides = ["X-HTTP-Method-Override", "X_Original_URL", "X-Rewrite-URL"];
        let request = ppay(&format!("evt_{number}")).to(sent).with("Host", "other.example");
        hook.accept(&overrides.iter().fold(request, |request, name| request.with(name, "/admin")));
        let got = shop.wait_for(number + 1).remove(number);
        assert_eq!(got.target, want);
        assert_eq!(got.header("host"), Some(if want.starts_with("/pay") { "shop.example" } else { "other.example" }));
        assert!(got.headers.iter().all(|(_, value)| value != "/admin"), "{got:?}");
    }
}

#[test]
fn a_url_moves_deliveries_to_another_server_or_path() {
    let (shop, other) = (Shop::start(), Shop::start());
    let hook = Tollhook::start(&shop, &ppay_route(&format!("delivery: {{url: '{}/new?v=2'}}", other.url())));
    hook.accept(&ppay("evt_1").to("/webhooks/ppay?v=1&a=1").with("Idempotency-Key", "the providers"));
    let got = other.wait_for(1).remove(0);
    assert_eq!((&*got.target, got.header("idempotency-key")), ("/new?v=2&a=1", Some("the providers")));

    hook.reload(&ppay_route("delivery: {url: /inner/hook.php}"));
    hook.accept(&ppay("evt_2"));
    assert_eq!(shop.wait_for(1)[0].target, "/inner/hook.php");
}
