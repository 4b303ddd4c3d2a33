//! What tollhook delivers months after it was signed, against the providers' own libraries.

use std::process::Command;

use serde_json::{Value, json};

use super::{Fixture, content_shop, fixtures};
use crate::support::*;

/// `script` gets the deliveries, and prints for each whether its library accepts it: as it is, and then with
/// `former_secret` and `former_body`. The latter differs only where the delivery keeps a public-key signature.
fn assert_accepted(program: &str, script: &str, providers: &[&str]) {
    let is_for_the_library = |fixture: &Fixture| match fixture.provider.as_str() {
        "adyen" => fixture.body.contains("notificationItems"),
        "standard-webhooks" => fixture.public_key.is_none(),
        other => providers.contains(&other) && !fixture.is_challenge(),
    };
    let mut fixtures = fixtures();
    fixtures.retain(|fixture| providers.contains(&&*fixture.provider) && is_for_the_library(fixture));
    assert!(providers.iter().all(|provider| fixtures.iter().any(|fixture| fixture.provider == *provider)));

    // PhonePe's secret is a name and a password.
    let new_secret =
        |fixture: &Fixture| format!("{}{ANY_SECRET}", if fixture.provider == "phonepe" { "shop:" } else { "" });
    let routes = fixtures.iter().enumerate().map(|(index, fixture)| {
        let sign_with = fixture.secret.as_ref().map(|_| format!("delivery: {{sign_with: {{file: new{index}}}}}"));
        fixture.route(&format!("r{index}"), &format!("own{index}"), &sign_with.unwrap_or_default())
    });
    let shop = content_shop();
    let mut hook = Tollhook::new(&shop.url(), &format!("routes:\n{}", routes.collect::<String>()));
    for (index, fixture) in fixtures.iter().enumerate() {
        hook.write(&format!("own{index}"), fixture.key());
        hook.write(&format!("new{index}"), new_secret(fixture));
    }
    hook.serve();
    let deliveries = fixtures.iter().enumerate().map(|(index, fixture)| {
        assert!(hook.send(&fixture.request(&format!("r{index}"))).status < 300, "{}", fixture.provider);
        let request = shop.wait_for(index + 1).remove(index);
        let body = request.text();
        let (secret, former_body) = match &fixture.public_key {
            Some(key) => (key.clone(), body.replacen('1', "2", 1)),
            None => (new_secret(fixture), body.clone()),
        };
        json!({
            "provider": fixture.provider, "url": fixture.url, "params": fixture.params, "headers": request.headers,
            "secret": secret, "body": body, "former_secret": fixture.key(), "former_body": former_body,
        })
    });
    hook.write("deliveries.json", Value::from_iter(deliveries).to_string());
    let script = format!("{}/tests/it/providers/{script}", env!("CARGO_MANIFEST_DIR"));
    let printed = Output::of(Command::new(program).arg(script).arg(hook.path("deliveries.json"))).ok();
    // Some libraries print what they sign.
    let verdicts: Value = serde_json::from_str(printed.lines().last().unwrap()).unwrap();
    assert_eq!(verdicts, Value::from_iter(fixtures.iter().map(|fixture| json!([fixture.provider, true, false]))));
}

#[test]
#[ignore = "needs python3 with the providers' SDKs"]
fn the_providers_own_sdks_accept_what_tollhook_signs_with_another_secret() {
    let providers = "stripe standard-webhooks svix slack paddle line razorpay square adyen 2c2p braintree gocardless \
                     mercadopago payos phonepe twilio sendgrid paypal";
    assert_accepted("python3", "sdks.py", &Vec::from_iter(providers.split(' ')));
}

#[test]
#[ignore = "needs node, with the providers' SDKs in NODE_PATH"]
fn so_do_their_sdks_for_node() {
    assert_accepted("node", "sdks.js", &["alipay", "cashfree", "ecpay", "paymongo"]);
}
