//! For each preset whose provider has no plain event id: the events that must be told apart, and their resends.

use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};
use sha2::{Digest, Sha512};

use super::Verdict::{self, Duplicate, New};
use super::{CUSTOM, adyen, config, expect, mac, preset, serve, shopify, signed, xendit};
use crate::support::*;

on_both_stores! {
    adyen_tells_accounts_amounts_and_a_disputes_messages_apart,
    woocommerce_delivers_what_has_no_time_of_its_own,
    shopify_believes_an_unsigned_id_only_for_a_body_with_no_time,
    paystack_delivers_repeats_that_nothing_tells_apart,
    xendit_leaves_out_the_time_of_the_attempt,
    a_midtrans_notice_cannot_take_the_key_of_another_order,
    an_easyslip_failure_does_not_absorb_the_jobs_success,
    a_declared_charset_changes_no_key,
}

#[track_caller]
fn check(postgres: Option<&Postgres>, provider: &str, steps: impl IntoIterator<Item = (Request, Verdict)>) {
    let shop = Shop::start();
    let ask = if provider == "midtrans" { ", signature: {ask: off}" } else { "" };
    expect(&serve(postgres, &shop, &config(&[(provider, &(preset(provider) + ask))])), steps);
}

fn adyen_tells_accounts_amounts_and_a_disputes_messages_apart(postgres: Option<&Postgres>) {
    let report =
        |account| adyen("REPORT_AVAILABLE", json!({"pspReference": "batch_7.csv", "merchantAccountCode": account}));
    let reversed = |status| adyen("CHARGEBACK_REVERSED", json!({"additionalData": {"disputeStatus": status}}));
    let later = json!({"eventDate": "2026-09-22T09:00:00Z"});
    let steps = [
        (report("ShopA"), New),
        (report("ShopB"), New),
        (report("ShopB"), Duplicate),
        (adyen("AUTHORISATION", json!({})), New),
        (adyen("AUTHORISATION", later.clone()), Duplicate),
        (adyen("CHARGEBACK", json!({})), New),
        (adyen("CHARGEBACK", json!({"amount": {"currency": "THB", "value": 100}})), New),
        (reversed("Pending"), New),
        (reversed("Won"), New),
        (reversed("Won"), Duplicate),
        (adyen("AUTHORISATION", json!({"additionalData": {"disputeStatus": "Won"}})), Duplicate),
        (adyen("RECURRING_CONTRACT", json!({"originalReference": "first payment"})), New),
        (adyen("RECURRING_CONTRACT", json!({"originalReference": "second payment"})), New),
        (adyen("ISSUER_COMMENTS", json!({})), New),
        (adyen("ISSUER_COMMENTS", later.clone()), New),
        (adyen("ISSUER_COMMENTS", later), Duplicate),
    ];
    check(postgres, "adyen", steps);
}

fn woocommerce_delivers_what_has_no_time_of_its_own(postgres: Option<&Postgres>) {
    let send = |topic: &str, body: &Value, delivery: &str| {
        Request::post("/woocommerce", body.to_string())
            .with("X-WC-Webhook-Topic", topic)
            .with("X-WC-Webhook-Delivery-ID", delivery)
            .with("X-WC-Webhook-Signature", BASE64_STANDARD.encode(mac(body.to_string().as_bytes())))
    };
    let refund = json!({"action": "woocommerce_order_partially_refunded", "arg": 41});
    let refunded = |delivery| send("action.woocommerce_order_partially_refunded", &refund, delivery);
    let (bare, order) = (json!({"id": 41}), json!({"id": 41, "date_modified_gmt": "2026-09-21T14:13:18"}));
    let steps = [
        (refunded("d1"), New),
        (refunded("d2"), New),
        // All that one webhook sends in a second has one delivery id.
        (refunded("d2"), New),
        (send("order.deleted", &bare, "d3"), New),
        (send("order.deleted", &bare, "d3"), New),
        (send("order.updated", &order, "d4"), New),
        (send("order.updated", &order, "d5"), Duplicate),
        (send("subscription.switched", &bare, "d6"), New),
        (send("subscription.switched", &bare, "d7"), New),
    ];
    check(postgres, "woocommerce", steps);
}

fn shopify_believes_an_unsigned_id_only_for_a_body_with_no_time(postgres: Option<&Postgres>) {
    let released =
        |id| shopify("fulfillment_orders/hold_released", json!({"fulfillment_order": {"id": "gid://1"}}), id);
    let dated = |field: &str, id| shopify("orders/paid", json!({"id": 1, field: "2026-09-21T21:13:18+07:00"}), id);
    let uninstalled = |id| shopify("app/uninstalled", json!({"id": 1, "updated_at": "2026-01-05T09:00:00+07:00"}), id);
    let steps = [
        (uninstalled("e7"), New),
        (uninstalled("e8"), New),
        (uninstalled("e8"), Duplicate),
        (released("e1"), New),
        (released("e2"), New),
        (released("e2"), Duplicate),
        (dated("updated_at", "e3"), New),
        (dated("updated_at", "e4"), Duplicate),
        (dated("created_at", "e5"), New),
        (dated("created_at", "e6"), Duplicate),
    ];
    check(postgres, "shopify", steps);
}

fn paystack_delivers_repeats_that_nothing_tells_apart(postgres: Option<&Postgres>) {
    let send = |event: &str, data: Value| {
        let body = json!({"event": event, "data": data}).to_string();
        let signature = Hmac::<Sha512>::new_from_slice(ANY_SECRET.as_bytes()).unwrap().chain_update(&body).finalize();
        Request::post("/paystack", body).with("x-paystack-signature", hex::encode(signature.into_bytes()))
    };
    let reminder = |at| send("charge.dispute.remind", json!({"id": 7, "updated_at": at}));
    let refund = |event, id: Option<&str>| send(event, json!({"amount": "100", "refund_reference": id}));
    let steps = [
        (reminder("04:00"), New),
        (reminder("08:00"), New),
        (reminder("08:00"), Duplicate),
        (refund("refund.pending", None), New),
        (refund("refund.pending", None), New),
        (refund("refund.processed", Some("r1")), New),
        (refund("refund.processed", Some("r2")), New),
        (refund("refund.processed", Some("r2")), Duplicate),
        (send("subscription.not_renew", json!({"id": 3})), New),
        (send("subscription.not_renew", json!({"id": 3})), New),
        (send("charge.success", json!({"id": 7, "fees": null})), New),
        (send("charge.success", json!({"id": 7, "fees": 15})), Duplicate),
    ];
    check(postgres, "paystack", steps);
}

fn xendit_leaves_out_the_time_of_the_attempt(postgres: Option<&Postgres>) {
    let wrapped =
        |event: &str, created: &str, data: Value| xendit(json!({"event": event, "created": created, "data": data}));
    let activation =
        |created, token: &str| wrapped("payment_token.activation", created, json!({"payment_token_id": token}));
    let expiry = |created| wrapped("payment_session.expired", created, json!({"payment_session_id": "ps-1"}));
    let capture =
        |captures: Value| wrapped("payment.capture", "10:00", json!({"payment_id": "py-1", "captures": captures}));
    let account = |updated: &str| xendit(json!({"id": "va-1", "status": "ACTIVE", "updated": updated}));
    let debit = |status: &str, at: &str| {
        xendit(json!({"event": "direct_debit.payment", "timestamp": at, "id": "ddpy-1", "status": status}))
    };
    let steps = [
        (debit("PENDING", "10:00"), New),
        (debit("COMPLETED", "10:01"), New),
        (debit("COMPLETED", "10:16"), Duplicate),
        (activation("10:00", "pt-1"), New),
        (activation("10:15", "pt-1"), Duplicate),
        (activation("10:15", "pt-2"), New),
        (expiry("10:00"), New),
        (expiry("10:15"), Duplicate),
        (capture(json!([100])), New),
        (capture(json!([100, 200])), New),
        (account("10:00"), New),
        (account("11:00"), New),
        (account("11:00"), Duplicate),
    ];
    check(postgres, "xendit", steps);
}

fn a_midtrans_notice_cannot_take_the_key_of_another_order(postgres: Option<&Postgres>) {
    let settlement = |order: &str| {
        let signature = hex::encode(Sha512::digest(format!("{order}200900.00{ANY_SECRET}")));
        let notice = json!({
            "order_id": order, "status_code": "200", "gross_amount": "900.00", "signature_key": signature,
            "transaction_id": "t-1", "transaction_status": "settlement",
        });
        Request::post("/midtrans", notice.to_string())
    };
    check(
        postgres,
        "midtrans",
        [(settlement("forger"), New), (settlement("real"), New), (settlement("real"), Duplicate)],
    );
}

fn an_easyslip_failure_does_not_absorb_the_jobs_success(postgres: Option<&Postgres>) {
    let send = |status: &str, at: &str| {
        let body = json!({"jobId": "j-1", "status": status, "timestamp": at}).to_string();
        let signature = format!("sha256={}", hex::encode(mac(body.as_bytes())));
        Request::post("/easyslip", body).with("X-EasySlip-Signature", signature)
    };
    let steps =
        [(send("not_found", "10:00"), New), (send("success", "10:05"), New), (send("success", "10:06"), Duplicate)];
    check(postgres, "easyslip", steps);
}

fn a_declared_charset_changes_no_key(postgres: Option<&Postgres>) {
    let (json, form) = (format!("{CUSTOM}, dedupe: {{key: body.id}}"), format!("{CUSTOM}, dedupe: {{key: form.id}}"));
    let shop = Shop::start();
    let hook = serve(postgres, &shop, &config(&[("json", &json), ("form", &form)]));
    let bodies: [(_, &[u8]); 3] =
        [("/json", b"{\"id\":\"e1\",\"name\":\"\xa1\xd2\"}"), ("/json", b"{\"id\":\"\xa1\"}"), ("/form", b"id=%A1%D2")];
    for (path, body) in bodies {
        let under = |charset| signed(path, body).with("Content-Type", format!("text/plain; charset={charset}"));
        expect(&hook, [(under("tis-620"), New), (signed(path, body), Duplicate)]);
        expect(
            &hook,
            ["utf-16le", "utf-16be", "shift_jis", "gbk", "latin1"].map(|charset| (under(charset), Duplicate)),
        );
    }
    hook.wait_for_state("กา", "delivered");
}
