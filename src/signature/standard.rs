//! Standard Webhooks, in which copies are signed.

use super::key::SecretKey;
use super::{Algorithm, BadKey, Encoding, KeyForm, SigningKey};
use crate::event::Time;
use crate::setting::Secret;

#[derive(Clone, Debug)]
pub struct StandardWebhooks(SecretKey);

impl StandardWebhooks {
    pub fn new(secret: &Secret) -> Result<Self, BadKey> {
        SecretKey::new(secret, KeyForm::Base64, Algorithm::HmacSha256).map(Self)
    }

    pub fn headers(&self, id: &str, body: &[u8], now: Time) -> [(&'static str, String); 3] {
        let timestamp = now.seconds().to_string();
        let message = [id.as_bytes(), b".", timestamp.as_bytes(), b".", body].map(Into::into);
        let signature = versioned(&(self.0.digest)(&message));
        [("webhook-id", id.into()), ("webhook-timestamp", timestamp), ("webhook-signature", signature)]
    }

    /// The answer to an endpoint check. It is made with a derived key, so it cannot pass for the signature of an event.
    pub fn challenge_response(key: &SigningKey, challenge: &[u8]) -> Option<String> {
        let derived = (key.secret_for_variant(0)?.digest)(&[b"wev-v1".into()]);
        Some(versioned(&Algorithm::HmacSha256.with_key(&derived)(&[challenge.into()])))
    }
}

fn versioned(digest: &[u8]) -> String {
    format!("v1,{}", Encoding::Base64.encode(digest, ""))
}
