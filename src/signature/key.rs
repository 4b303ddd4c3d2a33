//! Secrets made ready for signing.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT};
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use sha2::{Digest as _, Sha256, Sha384, Sha512};
use smallvec::SmallVec;

use super::{Algorithm, KeyForm};
use crate::event::{Name, SecretId};
use crate::setting::Secret;

pub(super) type DigestBytes = SmallVec<[u8; 64]>;

#[derive(Clone)]
pub struct SigningKey {
    pub id: SecretId,
    secret: Secret,
    mac: KeyedMac,
}

/// Computes the MAC of a message that is given in pieces.
type KeyedMac = Arc<dyn Fn(&[Cow<[u8]>]) -> DigestBytes + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadKey {
    #[error("the secret must be base64 here, after any `whsec_`; copy it whole from the provider")]
    NotBase64,
    #[error("the secret must be hexadecimal here; copy it whole from the provider")]
    NotHex,
    #[error("the secret goes into a header, so it must be one line")]
    NotOneLine,
}

impl SigningKey {
    pub(super) fn new(source: Name, secret: Secret, form: KeyForm, algorithm: Algorithm) -> Result<Self, BadKey> {
        let bytes = key_bytes(secret.expose(), form)?;
        let mac = match algorithm {
            Algorithm::HmacSha1 => keyed::<Hmac<Sha1>>(&bytes),
            Algorithm::HmacSha384 => keyed::<Hmac<Sha384>>(&bytes),
            Algorithm::HmacSha512 => keyed::<Hmac<Sha512>>(&bytes),
            _ => keyed::<Hmac<Sha256>>(&bytes),
        };
        let hash = Sha256::new().chain_update("tollhook fingerprint\0").chain_update(secret.expose()).finalize();
        let fingerprint = u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]);
        Ok(Self { id: SecretId { source, fingerprint }, secret, mac })
    }

    pub fn secret(&self) -> &Secret {
        &self.secret
    }

    pub(super) fn mac(&self, message: &[Cow<[u8]>]) -> DigestBytes {
        (self.mac)(message)
    }

    /// The HMAC-SHA256 of `message` under the key that is this key's MAC of `purpose`.
    pub(super) fn derived_mac(&self, purpose: &str, message: &[u8]) -> DigestBytes {
        keyed::<Hmac<Sha256>>(&self.mac(&[purpose.as_bytes().into()]))(&[message.into()])
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)
    }
}

/// Hashes the key once. Each message starts from a clone of that state.
fn keyed<M: KeyInit + Mac + Clone + Send + Sync + 'static>(key: &[u8]) -> KeyedMac {
    let start = M::new_from_slice(key).expect("HMAC takes a key of any length");
    Arc::new(move |message| {
        let mac = message.iter().fold(start.clone(), |mac, piece| mac.chain_update(piece));
        DigestBytes::from_slice(&mac.finalize().into_bytes())
    })
}

fn key_bytes(secret: &str, form: KeyForm) -> Result<Vec<u8>, BadKey> {
    match form {
        KeyForm::Text => Ok(secret.into()),
        KeyForm::Hex => hex::decode(secret).map_err(|_| BadKey::NotHex),
        KeyForm::Base64 => {
            let text = secret.strip_prefix("whsec_").unwrap_or(secret);
            let key = STANDARD_PAD_INDIFFERENT.decode(text).or_else(|_| URL_SAFE_PAD_INDIFFERENT.decode(text));
            key.ok().filter(|key| !key.is_empty()).ok_or(BadKey::NotBase64)
        }
        // What WordPress escapes. The ampersand is last, so that nothing is unescaped twice.
        KeyForm::Html => {
            let entities = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#039;", "'"), ("&amp;", "&")];
            Ok(entities.iter().fold(secret.to_owned(), |text, (entity, plain)| text.replace(entity, plain)).into())
        }
    }
}
