//! Presets, custom schemes, intake's limits, observe mode, `send` and `detect`.

mod commands;
mod limits;
mod observe;
mod presets;
mod signatures;
mod traps;

use std::collections::BTreeMap;

use base64::prelude::*;
use serde::Deserialize;

use crate::support::*;

/// A request as a provider would send it, and what its preset must read from it.
#[derive(Clone, Deserialize)]
struct Fixture {
    provider: String,
    secret: String,
    url: String,
    headers: BTreeMap<String, String>,
    body: String,
    event_id: Option<String>,
    r#type: Option<String>,
    reference: Option<String>,
    created: Option<String>,
}

fn fixtures() -> Vec<Fixture> {
    serde_json::from_str(include_str!("fixtures.json")).unwrap()
}

fn fixture(provider: &str) -> Fixture {
    fixtures().into_iter().find(|fixture| fixture.provider == provider).unwrap()
}

impl Fixture {
    fn request(&self, path: &str) -> Request {
        self.headers.iter().fold(Request::post(path, &self.body), |request, (name, value)| request.with(name, value))
    }

    /// A route at `/NAME`, to which the fixture's age is no bar. `more` adds keys to it.
    fn route(&self, name: &str, secret_file: &str, more: &str) -> String {
        let Self { provider, url, .. } = self;
        format!(
            "  - {{name: {name}, path: /{name}, provider: {provider}, secrets: [{{file: {secret_file}}}], \
             public_url: '{url}', tolerance: 50000d, max_age: 50000d, {more}}}\n"
        )
    }

    /// Serves this fixture's route at `/hook`.
    fn serve(&self, shop: &Shop) -> Tollhook {
        let mut hook = Tollhook::new(&shop.url(), &format!("routes:\n{}", self.route("hook", "secret", "")));
        hook.write("secret", &self.secret);
        hook.serve();
        hook
    }
}

/// A config with one route, `hook`, at `/hook`. Its secret is `PPAY_SECRET`.
fn hook_route(keys: &str) -> String {
    format!("routes:\n  - {{name: hook, path: /hook, secrets: [{{env: PPAY_SECRET}}], {keys}}}\n")
}

fn hex_mac(message: impl AsRef<[u8]>) -> String {
    hex::encode(hmac_sha256(PPAY_SECRET.as_bytes(), message.as_ref()))
}

fn base64_mac(secret: &str, message: impl AsRef<[u8]>) -> String {
    BASE64_STANDARD.encode(hmac_sha256(secret.as_bytes(), message.as_ref()))
}

/// Every event is stored before it is answered, so this needs no waiting.
fn stored(hook: &Tollhook) -> usize {
    hook.events(&[]).len()
}
