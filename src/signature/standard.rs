//! Standard Webhooks, in which copies are signed.

use super::{Algorithm, BadKey, Encoding, KeyForm, SigningKey};
use crate::event::Time;
use crate::setting::Secret;

#[derive(Clone, Debug)]
pub struct StandardWebhooks(SigningKey);

impl StandardWebhooks {
    pub fn new(secret: &Secret) -> Result<Self, BadKey> {
        SigningKey::new("sign_with".into(), secret.clone(), KeyForm::Base64, Algorithm::HmacSha256).map(Self)
    }

    pub fn headers(&self, id: &str, body: &[u8], now: Time) -> [(&'static str, String); 3] {
        let timestamp = now.seconds().to_string();
        let signature =
            versioned(&self.0.mac(&[id.as_bytes(), b".", timestamp.as_bytes(), b".", body].map(Into::into)));
        [("webhook-id", id.into()), ("webhook-timestamp", timestamp), ("webhook-signature", signature)]
    }

    /// The answer to an url check. It is made with a derived key, so it cannot pass for the signature of an event.
    pub fn challenge_response(key: &SigningKey, challenge: &[u8]) -> String {
        versioned(&key.derived_mac("wev-v1", challenge))
    }
}

fn versioned(digest: &[u8]) -> String {
    format!("v1,{}", Encoding::Base64.encode(digest, ""))
}
