//! Public keys, in the forms in which providers hand them out.

use std::borrow::Cow;

use ring::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use x509_cert::Certificate;
use x509_cert::der::Decode;
use x509_cert::spki::{ObjectIdentifier, SubjectPublicKeyInfoOwned};

use super::{Algorithm, BadKey};
use crate::event::Time;
use crate::form::any_base64;

const RSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
const ELLIPTIC_CURVE: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.2.1");
const ED25519: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.101.112");
/// A modulus of 2048 bits, which is the least that is still safe.
const SHORTEST_RSA_KEY: usize = 256;

#[derive(Clone)]
pub(super) struct PublicKey(UnparsedPublicKey<Vec<u8>>);

impl PublicKey {
    /// `text` is a PEM key or certificate, of which the first counts; the base64 of either; or Standard Webhooks' `whpk_…`.
    pub fn new(text: &str, algorithm: Algorithm) -> Result<Self, BadKey> {
        let (label, der) = decode(text)?;
        let in_certificate = |_| Certificate::from_der(&der).map(|it| it.tbs_certificate.subject_public_key_info);
        let (kind, key) = match SubjectPublicKeyInfoOwned::from_der(&der).or_else(in_certificate) {
            Ok(info) => (info.algorithm.oid, info.subject_public_key.raw_bytes().to_vec()),
            Err(_) if label == "RSA PUBLIC KEY" => (RSA, der),
            Err(_) if der.len() == signature::ED25519_PUBLIC_KEY_LEN => (ED25519, der),
            Err(_) => return Err(BadKey::NotPublic),
        };
        let verification: &dyn VerificationAlgorithm = match (algorithm, kind) {
            (Algorithm::RsaSha1 | Algorithm::RsaSha256, RSA) if key.len() < SHORTEST_RSA_KEY => {
                return Err(BadKey::TooShort);
            }
            (Algorithm::RsaSha1, RSA) => &signature::RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY,
            (Algorithm::RsaSha256, RSA) => &signature::RSA_PKCS1_2048_8192_SHA256,
            // A point on P-256 is a tag and two numbers of 32 bytes.
            (Algorithm::EcdsaSha256, ELLIPTIC_CURVE) if key.len() == 65 => &signature::ECDSA_P256_SHA256_ASN1,
            (Algorithm::Ed25519, ED25519) => &signature::ED25519,
            _ => return Err(BadKey::OtherKind(algorithm)),
        };
        Ok(Self(UnparsedPublicKey::new(verification, key)))
    }

    pub fn made(&self, signature: &[u8], message: &[Cow<[u8]>]) -> bool {
        self.0.verify(&message.concat(), signature).is_ok()
    }
}

/// None if the text is no certificate.
pub fn certificate_expiry(text: &str) -> Option<Time> {
    let validity = Certificate::from_der(&decode(text).ok()?.1).ok()?.tbs_certificate.validity;
    Some(Time::from_seconds(0) + validity.not_after.to_unix_duration())
}

/// The PEM label, if there is one, and the bytes.
fn decode(text: &str) -> Result<(&str, Vec<u8>), BadKey> {
    let (label, base64) = match text.split_once("-----BEGIN ") {
        Some((_, pem)) => pem.split("-----END").next().and_then(|block| block.split_once("-----")),
        None => Some(("", text.trim().trim_start_matches("whpk_"))),
    }
    .ok_or(BadKey::NotPublic)?;
    Ok((label, any_base64(base64.as_bytes()).ok_or(BadKey::NotPublic)?))
}
