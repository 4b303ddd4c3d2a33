//! Secrets made ready for signing.

use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT};
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;
use sha2::{Digest as _, Sha256, Sha384, Sha512};
use smallvec::SmallVec;

use super::{Algorithm, KeyForm};
use crate::event::{Name, SecretId};
use crate::setting::Secret;

pub(super) type Digest = SmallVec<[u8; 64]>;

#[derive(Clone)]
pub struct Key {
    pub mark: SecretId,
    secret: Secret,
    /// Has hashed the key already, so that each message starts from a copy.
    keyed: Keyed,
}

#[derive(Clone)]
enum Keyed {
    Sha1(Hmac<Sha1>),
    Sha256(Hmac<Sha256>),
    Sha384(Hmac<Sha384>),
    Sha512(Hmac<Sha512>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadKey {
    #[error("the secret must be base64 here, after any `whsec_`; copy it whole from the provider")]
    NotBase64,
    #[error("the secret must be hexadecimal here; copy it whole from the provider")]
    NotHex,
    #[error("the secret goes into a header, so it must be one line")]
    NotOneLine,
}

impl Key {
    pub(super) fn new(source: Name, secret: Secret, form: KeyForm, algorithm: Algorithm) -> Result<Self, BadKey> {
        let keyed = Keyed::new(algorithm, &key_bytes(secret.expose(), form)?);
        let hash = Sha256::new().chain_update("tollhook fingerprint\0").chain_update(secret.expose()).finalize();
        let fingerprint = u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]);
        Ok(Self { mark: SecretId { source, fingerprint }, secret, keyed })
    }

    pub fn secret(&self) -> &Secret {
        &self.secret
    }

    pub(super) fn mac(&self, message: &[impl AsRef<[u8]>]) -> Digest {
        self.keyed.mac(message)
    }

    /// The HMAC-SHA256 of `message` under the key that is this key's MAC of `purpose`.
    pub(super) fn derived_mac(&self, purpose: &str, message: &[u8]) -> Digest {
        Keyed::new(Algorithm::HmacSha256, &self.mac(&[purpose])).mac(&[message])
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.mark.fmt(f)
    }
}

impl Keyed {
    fn new(algorithm: Algorithm, key: &[u8]) -> Self {
        fn keyed<M: KeyInit>(key: &[u8]) -> M {
            M::new_from_slice(key).expect("HMAC takes a key of any length")
        }
        match algorithm {
            Algorithm::HmacSha1 => Self::Sha1(keyed(key)),
            Algorithm::HmacSha384 => Self::Sha384(keyed(key)),
            Algorithm::HmacSha512 => Self::Sha512(keyed(key)),
            _ => Self::Sha256(keyed(key)),
        }
    }

    fn mac(&self, message: &[impl AsRef<[u8]>]) -> Digest {
        fn run(keyed: &(impl Mac + Clone), message: &[impl AsRef<[u8]>]) -> Digest {
            let mut mac = keyed.clone();
            message.iter().for_each(|piece| mac.update(piece.as_ref()));
            Digest::from_slice(&mac.finalize().into_bytes())
        }
        match self {
            Self::Sha1(keyed) => run(keyed, message),
            Self::Sha256(keyed) => run(keyed, message),
            Self::Sha384(keyed) => run(keyed, message),
            Self::Sha512(keyed) => run(keyed, message),
        }
    }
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
