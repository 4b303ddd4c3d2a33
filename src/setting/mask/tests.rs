use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn configured() -> Mask {
    let mut mask = Mask::default();
    mask.add_address("/index.php?route=pay/hook&w.t=S3&k=open%20sesame%21");
    mask.add_name("X-Check");
    ["whsec_abcdefgh/ijklmnop", "k3y"].iter().for_each(|secret| mask.add_secret(secret.as_bytes()));
    mask
}

/// `#` stands for the mask.
fn spelled(want: &str) -> String {
    want.replace('#', MASK)
}

#[test]
fn an_address_shows_what_names_its_handler_and_no_other_value() {
    for (text, want) in [
        ("/?wc-api=WC_Stripe&k=S3&a", "/?wc-api=WC_Stripe&k=#&a"),
        ("/ipn.php?gw=ppay&k=S3", "/ipn.php?gw=ppay&k=#"),
        ("/?route=pay/ipn&gw=S3", "/?route=pay/ipn&gw=#"),
        ("/?wc-api=pay&module=S3&a8f3k2m9&address12=", "/?wc-api=pay&module=#&#&address12="),
        ("/?rest.route=/pay/hook&t=/S3&b=", "/?rest.route=/pay/hook&t=#&b="),
        (
            "/index.php?fc=module&module=pay&controller=ipn&รหัส=S3",
            "/index.php?fc=module&module=pay&controller=ipn&รหัส=#",
        ),
        ("/hook/0b54f6d2-91c3-4c0e-8a55-6f1e2d3c4b5a/ipn.php?9f86d081884c7d65", "/hook/#/ipn.php?#"),
        ("https://shop2024-staging01.example/asyncpaymentnotification/2c2p", ""),
        ("`x?a=b c&d=e` is odd, as is /y?f=g, so a=b", "`x?a=# c&d=#` is odd, as is /y?f=#, so a=b"),
    ] {
        assert_eq!(addresses(text), spelled(if want.is_empty() { text } else { want }));
    }
}

#[test]
fn credentials_are_masked_and_the_rest_is_shown() {
    for (name, value, want) in [
        ("Authorization", "Basic c2hvcDpzM2NyZXQ=", "#"),
        ("cookie", "a=b", "#"),
        ("X-API-KEY", "k", "#"),
        ("Stripe-Signature", "t=1,v1=ab", "#"),
        ("x_check", "ab", "#"),
        ("Idempotency-Key", "evt_1", "evt_1"),
        ("X-PPay-Timestamp", "1800000000", "1800000000"),
        ("X-Original-URI", "/hook?id=7&%74oken=abc&W_T=wrong", "/hook?id=7&%74oken=#&W_T=#"),
        ("Referer", "/?route=pay/hook&next=/a?k=b", "/?route=pay/hook&next=/a?k=#"),
        ("X-Note", "open sesame! S3", "# S3"),
    ] {
        assert_eq!(configured().header(name, value.as_bytes()), spelled(want), "{name}");
    }
}

#[test]
fn a_reply_keeps_no_secret_even_when_it_is_cut_or_escaped() {
    let mask = configured();
    let headers = [("Authorization", &b"Basic c2hvcDpodW50ZXIy"[..]), ("X-Check", b"t=1,v1=0123456789abcdef")];
    let credentials = mask.credentials(Some("order=5012&w_t=S3&key=2"), headers);
    for (text, longest, want) in [
        ("bad whsec_abcdefgh/ijklmnop!", 99, "bad #!"),
        ("verify('whsec_abcdefgh/...')", 99, "verify('#...')"),
        (r"whsec_abcdefgh\/ijklmnop", 99, r"#\#"),
        ("a whsec_abcdefgh/ijklmnop", 5, "a #"),
        ("k3y, whsec_", 99, "#, whsec_"),
        (r#"{"w_t":"S3","order":"5012"} S3X, line 2"#, 99, r##"{"w_t":"#","order":"5012"} S3X, line 2"##),
        ("shop may not use hunter2, nor 0123456789ab...", 99, "shop may not use #, nor #..."),
        ("<a href=\"/?a=1&amp;token=other\">", 99, "<a href=\"/?a=1&amp;token=#\">"),
    ] {
        assert_eq!(mask.reply(text.as_bytes(), longest, &credentials), spelled(want));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_token_is_hidden_whatever_stands_around_it(
        before in "[a-cก=&?/%, \"]{0,12}",
        token in "[X-Z]{6,12}",
        after in "[a-cก=&?/%, \"]{0,12}",
    ) {
        let address = format!("/hook?t={token}");
        let mut mask = Mask::default();
        mask.add_address(&address);
        for shown in [addresses(&format!("{before}{address}{after}")), mask.text(format!("{before} {token} {after}"))] {
            prop_assert!(!shown.contains(['X', 'Y', 'Z']), "{shown}");
        }
    }
}
