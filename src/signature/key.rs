//! Secrets and public keys, made ready for a scheme.

use std::fmt;

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretSlice};
use sha1::Sha1;
use sha2::{Digest, Sha256};
use strum::{Display, EnumMessage, VariantArray};

use super::Algorithm;
use super::algorithm::DigestFn;
use super::public_key::PublicKey;
use crate::event::{Name, SecretId};
use crate::form::any_base64;
use crate::setting::{Secret, parse_as_keyword};

/// A secret that the provider signs with, or the public half of its key.
#[derive(Clone)]
pub struct SigningKey {
    pub id: SecretId,
    /// None for a public key.
    secret: Option<Secret>,
    /// One for each variant of the scheme. None where the variant cannot use this key.
    prepared: Vec<Option<PreparedKey>>,
}

#[derive(Clone)]
pub(super) enum PreparedKey {
    Secret(SecretKey),
    Public(PublicKey),
}

#[derive(Clone)]
pub(super) struct SecretKey {
    bytes: SecretSlice<u8>,
    pub digest: DigestFn,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, JsonSchema, Display, EnumMessage, VariantArray)]
#[schemars(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum KeyForm {
    /// The secret's own bytes.
    #[default]
    #[strum(to_string = "text", serialize = "raw", serialize = "utf8", serialize = "plain")]
    Text,
    /// Decoded, after dropping any `whsec_`.
    Base64,
    Hex,
    /// Text in which `&amp;` and the like stand for their characters.
    Html,
    /// The 20 bytes of the secret's SHA-1.
    Sha1,
}

parse_as_keyword!(KeyForm);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadKey {
    #[error("the secret must be base64 here, after any `whsec_`; copy it whole from the provider")]
    NotBase64,
    #[error("the secret must be hexadecimal here; copy it whole from the provider")]
    NotHex,
    #[error("the secret goes into a header, so it must be one line")]
    NotOneLine,
    #[error("this is a public key, which anyone could sign with as a secret; list its file under `public_keys`")]
    NotSecret,
    #[error("this is no public key; give the provider's key or certificate as PEM, or as one line of base64")]
    NotPublic,
    #[error("an RSA key of fewer than 2048 bits is not safe; get the provider's present key")]
    TooShort,
    #[error("this is not a key for {0}")]
    OtherKind(Algorithm),
}

impl SigningKey {
    /// `prepared` has an outcome for each variant that takes this kind of key. One that can use it is enough.
    pub(super) fn new(
        source: Name,
        text: &str,
        secret: Option<Secret>,
        prepared: impl Iterator<Item = Option<Result<PreparedKey, BadKey>>>,
    ) -> Result<Self, BadKey> {
        let prepared: Vec<_> = prepared.collect();
        if !prepared.iter().flatten().any(Result::is_ok)
            && let Some(Err(fault)) = prepared.iter().flatten().next()
        {
            return Err(*fault);
        }
        let hash = Sha256::new().chain_update("tollhook fingerprint\0").chain_update(text).finalize();
        let fingerprint = u32::from_be_bytes([hash[0], hash[1], hash[2], hash[3]]);
        let prepared = prepared.into_iter().map(|outcome| outcome?.ok()).collect();
        Ok(Self { id: SecretId { source, fingerprint }, secret, prepared })
    }

    pub fn secret(&self) -> Option<&Secret> {
        self.secret.as_ref()
    }

    pub(super) fn for_variant(&self, variant: usize) -> Option<&PreparedKey> {
        self.prepared.get(variant)?.as_ref()
    }

    pub(super) fn secret_for_variant(&self, variant: usize) -> Option<&SecretKey> {
        if let PreparedKey::Secret(key) = self.for_variant(variant)? { Some(key) } else { None }
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)
    }
}

impl SecretKey {
    pub fn new(secret: &Secret, form: KeyForm, algorithm: Algorithm) -> Result<Self, BadKey> {
        let bytes = key_bytes(secret.expose(), form)?;
        Ok(Self { digest: algorithm.with_key(&bytes), bytes: bytes.into() })
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.expose_secret()
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.bytes.fmt(f)
    }
}

fn key_bytes(secret: &str, form: KeyForm) -> Result<Vec<u8>, BadKey> {
    match form {
        _ if secret.starts_with("whpk_") || secret.starts_with("-----BEGIN PUBLIC") => Err(BadKey::NotSecret),
        KeyForm::Text => Ok(secret.into()),
        KeyForm::Hex => hex::decode(secret).map_err(|_| BadKey::NotHex),
        KeyForm::Base64 => {
            let key = any_base64(secret.strip_prefix("whsec_").unwrap_or(secret).as_bytes());
            key.filter(|key| !key.is_empty()).ok_or(BadKey::NotBase64)
        }
        // What WordPress escapes. The ampersand is last, so that nothing is unescaped twice.
        KeyForm::Html => {
            let entities = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&#039;", "'"), ("&amp;", "&")];
            Ok(entities.iter().fold(secret.to_owned(), |text, (entity, plain)| text.replace(entity, plain)).into())
        }
        KeyForm::Sha1 => Ok(Sha1::digest(secret).to_vec()),
    }
}
