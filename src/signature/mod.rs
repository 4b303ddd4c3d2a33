//! Checks providers' signatures, and makes fresh ones in their formats. No IO happens here.

pub mod detect;
mod header;
mod in_body;
mod key;
mod message;
mod settings;
mod standard;
#[cfg(test)]
mod tests;
mod timestamp;

use std::time::Duration;

use subtle::ConstantTimeEq;

use header::HeaderScheme;
use in_body::InBody;
pub use key::{BadKey, SigningKey};
pub use message::RouteUrl;
pub use settings::{Algorithm, Encoding, KeyForm, SignatureSettings, header_name};
pub use standard::StandardWebhooks;
use timestamp::Timestamp;

use crate::event::{Headers, Name, Request, Time};
use crate::setting::{Problems, Secret};

/// How a provider proves that a request is its own.
#[derive(Clone, Debug)]
pub struct Scheme {
    algorithm: Algorithm,
    key_form: KeyForm,
    proof: Proof,
}

#[derive(Clone, Debug)]
enum Proof {
    Header(Box<HeaderScheme>),
    /// The header's value is the secret itself.
    Token {
        header: String,
        prefix: String,
    },
    InBody(InBody),
}

/// Proof that a key signed a request, whose age is still to be checked. Only [`Scheme::verify`] makes one.
#[derive(Debug)]
pub struct Verified<'k> {
    key: &'k SigningKey,
    signed_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Rejection {
    #[error("it has no signature")]
    Missing,
    #[error("its timestamp is missing or cannot be read")]
    NoTimestamp,
    #[error("its signature matches no secret")]
    Wrong,
    #[error("its unsigned status contradicts its signed status code")]
    Contradictory,
    #[error("its timestamp is {} s behind this clock", -.0)]
    Stale(i64),
    #[error("its timestamp is {0} s ahead of this clock")]
    FromTheFuture(i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the route has no secret left; restore a secret's file")]
pub struct NoSecret;

impl Scheme {
    /// None if the settings have problems, or say that nothing is checked.
    pub fn new(settings: SignatureSettings, url: RouteUrl, problems: &mut Problems) -> Option<Self> {
        let (algorithm, key_form) = (settings.algorithm.unwrap_or_default(), settings.key.unwrap_or_default());
        if settings.prefixes().concat().contains(char::is_control) {
            problems.add("prefix", "a header cannot hold a control character; remove it");
        }
        let proof = match algorithm {
            Algorithm::None => return None,
            Algorithm::Token => {
                Proof::Token { header: settings.required_header(problems)?, prefix: settings.prefixes().swap_remove(0) }
            }
            Algorithm::TwoC2p => Proof::InBody(InBody::TwoC2p),
            Algorithm::Adyen => Proof::InBody(InBody::Adyen),
            Algorithm::Midtrans => Proof::InBody(InBody::Midtrans),
            _ => Proof::Header(HeaderScheme::new(settings, url, problems)?.into()),
        };
        Some(Self { algorithm, key_form, proof })
    }

    /// Prepares a secret for this scheme. `source` names where it came from.
    pub fn key(&self, source: Name, secret: Secret) -> Result<SigningKey, BadKey> {
        if matches!(self.proof, Proof::Token { .. }) && secret.expose().contains(char::is_control) {
            return Err(BadKey::NotOneLine);
        }
        SigningKey::new(source, secret, self.key_form, self.algorithm)
    }

    /// The header that carries the proof, unless the body does.
    pub fn header(&self) -> Option<&str> {
        match &self.proof {
            Proof::Header(scheme) => Some(&scheme.header),
            Proof::Token { header, .. } => Some(header),
            Proof::InBody(_) => None,
        }
    }

    /// The other headers that the signature covers, apart from the timestamp.
    pub fn signed_headers(&self) -> Vec<&str> {
        match &self.proof {
            Proof::Header(scheme) => scheme.message.headers().collect(),
            _ => Vec::new(),
        }
    }

    /// Every header that the scheme reads.
    pub fn headers(&self) -> impl Iterator<Item = &str> {
        let timestamp_header = match &self.proof {
            Proof::Header(scheme) => scheme.timestamp.as_ref().and_then(Timestamp::header),
            _ => None,
        };
        self.header().into_iter().chain(timestamp_header).chain(self.signed_headers())
    }

    pub fn is_timed(&self) -> bool {
        matches!(&self.proof, Proof::Header(scheme) if scheme.timestamp.is_some())
    }

    /// Finds the key that signed the raw request, comparing in constant time.
    pub fn verify<'k>(&self, keys: &'k [SigningKey], request: &Request) -> Result<Verified<'k>, Rejection> {
        let key = match &self.proof {
            Proof::Header(scheme) => return scheme.verify(keys, request),
            Proof::InBody(format) => format.verify(keys, &request.body)?,
            Proof::Token { header, prefix } => {
                let value = request.headers.get(header).ok_or(Rejection::Missing)?;
                let token = value.strip_prefix(prefix.as_bytes()).ok_or(Rejection::Wrong)?;
                keys.iter().find(|key| key.secret().expose().as_bytes().ct_eq(token).into()).ok_or(Rejection::Wrong)?
            }
        };
        Ok(Verified { key, signed_at: None })
    }

    /// Replaces whatever signatures the request has with one that is valid `now`.
    pub fn sign(&self, key: &SigningKey, request: &mut Request, now: Time) {
        match &self.proof {
            Proof::Header(scheme) => scheme.sign(key, request, now),
            Proof::InBody(format) => format.sign(key, &mut request.body),
            Proof::Token { header, prefix } => {
                let value = format!("{prefix}{}", key.secret().expose());
                request.headers = with_values(&request.headers, &[(header, &value)]);
            }
        }
    }

    /// Empties a header that holds the secret itself. Its name stays, for the sake of its spelling.
    pub fn conceal(&self, request: &mut Request) {
        if let Proof::Token { header, .. } = &self.proof
            && request.headers.get(header).is_some()
        {
            request.headers = with_values(&request.headers, &[(header, "")]);
        }
    }

    /// The event's JSON, where the scheme wraps it in something else.
    pub fn unwrap(&self, body: &[u8]) -> Option<Vec<u8>> {
        matches!(self.proof, Proof::InBody(InBody::TwoC2p)).then(|| in_body::jwt_claims(body))?
    }

    /// The body that carries this JSON, before it is signed.
    pub fn wrap(&self, json: Vec<u8>) -> Vec<u8> {
        if matches!(self.proof, Proof::InBody(InBody::TwoC2p)) { in_body::unsigned_jwt(&json) } else { json }
    }
}

impl<'k> Verified<'k> {
    /// The key, if the request was signed close enough to `now`. The signature is checked first, so
    /// that only a genuine request can report a skewed clock.
    pub fn within(self, tolerance: Duration, now: Time) -> Result<&'k SigningKey, Rejection> {
        let skew = self.signed_at.map_or(0, |signed_at| signed_at.seconds() - now.seconds());
        match skew {
            _ if skew.unsigned_abs() <= tolerance.as_secs() => Ok(self.key),
            ..0 => Err(Rejection::Stale(skew)),
            _ => Err(Rejection::FromTheFuture(skew)),
        }
    }
}

/// Gives each name one line, in the place and spelling of its first, or else at the end.
fn with_values(headers: &Headers, values: &[(&str, &str)]) -> Headers {
    let mut placed = 0_u8;
    let kept = headers.iter().filter_map(|(name, value)| {
        let Some(index) = values.iter().position(|(wanted, _)| wanted.eq_ignore_ascii_case(name)) else {
            return Some((name, value));
        };
        let is_first = placed & (1 << index) == 0;
        placed |= 1 << index;
        is_first.then(|| (name, values[index].1.as_bytes()))
    });
    let added = values.iter().filter(|(name, _)| headers.get(name).is_none());
    kept.chain(added.map(|&(name, value)| (name, value.as_bytes()))).collect()
}
