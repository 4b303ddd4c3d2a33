//! The algorithms, and the computing of those that use a secret.

use std::borrow::Cow;
use std::ops::RangeInclusive;
use std::sync::Arc;

use hmac::{Hmac, KeyInit, Mac, SimpleHmac};
use md5::Md5;
use schemars::JsonSchema;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha384, Sha512};
use sha3::Sha3_256;
use strum::{Display, EnumMessage, VariantArray};

use super::encoding::DigestBytes;
use super::redsys;
use crate::setting::parse_as_keyword;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, JsonSchema, Display, EnumMessage, VariantArray)]
#[schemars(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Algorithm {
    #[default]
    #[strum(to_string = "hmac-sha256", serialize = "hs256")]
    HmacSha256,
    HmacSha1,
    #[strum(to_string = "hmac-sha384", serialize = "hs384")]
    HmacSha384,
    #[strum(to_string = "hmac-sha512", serialize = "hs512")]
    HmacSha512,
    HmacMd5,
    #[schemars(rename = "hmac-sha3-256")]
    #[strum(to_string = "hmac-sha3-256")]
    HmacSha3,
    Md5,
    Sha1,
    Sha256,
    Sha384,
    Sha512,
    RsaSha1,
    RsaSha256,
    /// On the curve P-256, with the signature in DER.
    EcdsaSha256,
    Ed25519,
    /// The signature is the secret itself.
    #[strum(to_string = "token", serialize = "plain", serialize = "plain-token")]
    Token,
    /// HMAC-SHA256, with a key that is derived from the order's number.
    Redsys,
    #[schemars(rename = "2c2p")]
    #[strum(to_string = "2c2p")]
    TwoC2p,
    Adyen,
    Midtrans,
    /// Nothing is checked.
    #[strum(to_string = "none", serialize = "unsigned")]
    None,
}

parse_as_keyword!(Algorithm);

/// Computes the signature of a message that is given in pieces.
pub(super) type DigestFn = Arc<dyn Fn(&[Cow<[u8]>]) -> DigestBytes + Send + Sync>;

impl Algorithm {
    /// Whether it has no key, so that the secret must be a part of the message.
    pub(super) fn is_plain_hash(self) -> bool {
        matches!(self, Self::Md5 | Self::Sha1 | Self::Sha256 | Self::Sha384 | Self::Sha512)
    }

    pub fn uses_public_keys(self) -> bool {
        matches!(self, Self::RsaSha1 | Self::RsaSha256 | Self::EcdsaSha256 | Self::Ed25519)
    }

    /// The HMAC that is built on this SHA.
    pub(super) fn hmac(self) -> Option<Self> {
        format!("hmac-{self}").parse().ok().filter(|_| self != Self::Md5)
    }

    /// How many bytes a signature has.
    pub(super) fn lengths(self) -> RangeInclusive<usize> {
        match self {
            Self::Md5 | Self::HmacMd5 => 16..=16,
            Self::Sha1 | Self::HmacSha1 => 20..=20,
            Self::Sha384 | Self::HmacSha384 => 48..=48,
            Self::Sha512 | Self::HmacSha512 | Self::Midtrans | Self::Ed25519 => 64..=64,
            Self::RsaSha1 | Self::RsaSha256 => 256..=1024,
            Self::EcdsaSha256 => 8..=72,
            _ => 32..=32,
        }
    }

    /// For an algorithm that uses a secret.
    pub(super) fn with_key(self, key: &[u8]) -> DigestFn {
        match self {
            Self::Md5 => hash::<Md5>(),
            Self::Sha1 => hash::<Sha1>(),
            Self::Sha256 => hash::<Sha256>(),
            Self::Sha384 => hash::<Sha384>(),
            Self::Sha512 | Self::Midtrans => hash::<Sha512>(),
            Self::HmacMd5 => mac::<Hmac<Md5>>(key),
            Self::HmacSha1 => mac::<Hmac<Sha1>>(key),
            Self::HmacSha384 => mac::<Hmac<Sha384>>(key),
            Self::HmacSha512 => mac::<Hmac<Sha512>>(key),
            Self::HmacSha3 => mac::<SimpleHmac<Sha3_256>>(key),
            Self::Redsys => redsys::with_key(key),
            _ => mac::<Hmac<Sha256>>(key),
        }
    }
}

fn hash<H: Digest>() -> DigestFn {
    Arc::new(|message| DigestBytes::from_slice(&message.iter().fold(H::new(), H::chain_update).finalize()))
}

/// Hashes the key once. Each message starts from a clone of that state.
fn mac<M: KeyInit + Mac + Clone + Send + Sync + 'static>(key: &[u8]) -> DigestFn {
    let start = M::new_from_slice(key).expect("HMAC takes a key of any length");
    Arc::new(move |message| {
        DigestBytes::from_slice(&message.iter().fold(start.clone(), M::chain_update).finalize().into_bytes())
    })
}
