//! One way in which a provider signs. Most schemes have only one.

use subtle::ConstantTimeEq;

use super::in_body::InBody;
use super::key::{PreparedKey, SecretKey};
use super::public_key::PublicKey;
use super::request::{ParsedRequest, RequestField};
use super::templated::TemplatedScheme;
use super::{Algorithm, BadKey, KeyForm, Rejection, SchemeContext, SignatureSettings};
use crate::event::{Request, Time};
use crate::setting::{Problems, Secret};

#[derive(Clone, Debug)]
pub(super) struct SchemeVariant {
    pub algorithm: Algorithm,
    key_form: KeyForm,
    pub proof: Proof,
}

#[derive(Clone, Debug)]
pub(super) enum Proof {
    Templated(Box<TemplatedScheme>),
    /// The field's value is the secret itself.
    Token {
        from: RequestField,
        prefix: String,
    },
    InBody(InBody),
}

impl SchemeVariant {
    pub fn new(settings: SignatureSettings, context: SchemeContext, problems: &mut Problems) -> Option<Self> {
        let algorithm = settings.algorithm();
        let key_form = settings.key.filter(|_| algorithm != Algorithm::Token).unwrap_or_default();
        let proof = match algorithm {
            Algorithm::None => {
                problems.check("any_of", Err("a variant that checks nothing would let every request in"))?
            }
            Algorithm::Token => Proof::Token {
                from: settings.field(problems)?,
                prefix: problems.check("prefix", settings.prefixes(context))?.swap_remove(0),
            },
            Algorithm::TwoC2p => Proof::InBody(InBody::TwoC2p),
            Algorithm::Adyen => Proof::InBody(InBody::Adyen),
            Algorithm::Midtrans => Proof::InBody(InBody::Midtrans),
            _ => Proof::Templated(TemplatedScheme::new(settings, context, problems)?.into()),
        };
        Some(Self { algorithm, key_form, proof })
    }

    /// None if the variant takes no secret.
    pub fn secret_key(&self, secret: &Secret) -> Option<Result<PreparedKey, BadKey>> {
        if self.algorithm == Algorithm::Token && secret.expose().contains(char::is_control) {
            return Some(Err(BadKey::NotOneLine));
        }
        let prepare = || SecretKey::new(secret, self.key_form, self.algorithm).map(PreparedKey::Secret);
        (!self.algorithm.uses_public_keys()).then(prepare)
    }

    /// None if the variant takes no public key.
    pub fn public_key(&self, text: &str) -> Option<Result<PreparedKey, BadKey>> {
        self.algorithm.uses_public_keys().then(|| PublicKey::new(text, self.algorithm).map(PreparedKey::Public))
    }

    pub fn templated(&self) -> Option<&TemplatedScheme> {
        if let Proof::Templated(scheme) = &self.proof { Some(scheme) } else { None }
    }

    /// Where the signature is, unless the format has a place of its own.
    pub fn field(&self) -> Option<&RequestField> {
        match &self.proof {
            Proof::Templated(scheme) => Some(&scheme.from),
            Proof::Token { from, .. } => Some(from),
            Proof::InBody(_) => None,
        }
    }

    /// The signature's field, if its value is the same in every request and so is a credential.
    pub fn credential(&self) -> Option<&RequestField> {
        self.field().filter(|_| self.templated().is_none_or(|scheme| scheme.message.template.is_constant()))
    }

    /// The first of `keys` that signed the request, and the time of signing. Comparisons take constant time.
    pub fn verify<'k, K>(
        &self,
        keys: impl Iterator<Item = (K, &'k PreparedKey)>,
        request: &ParsedRequest,
    ) -> Result<(K, Option<Time>), Rejection> {
        let secret = |(key, prepared): (K, &'k PreparedKey)| match prepared {
            PreparedKey::Secret(secret) => Some((key, secret)),
            PreparedKey::Public(_) => None,
        };
        let key = match &self.proof {
            Proof::Templated(scheme) => return scheme.verify(keys, request),
            Proof::InBody(format) => format.verify(keys.filter_map(secret), &request.raw.body)?,
            Proof::Token { from, prefix } => {
                let value = request.value(from)?.ok_or(Rejection::Missing)?.bytes;
                let token = value.strip_prefix(prefix.as_bytes()).ok_or(Rejection::Wrong)?;
                let found = keys.filter_map(secret).find(|(_, secret)| secret.bytes().ct_eq(token).into());
                found.ok_or(Rejection::Wrong)?.0
            }
        };
        Ok((key, None))
    }

    /// Whether the request has something in the place and of the form of this variant's signature.
    pub fn is_in(&self, request: &ParsedRequest) -> bool {
        match &self.proof {
            _ if let Some(field) = self.credential() => request.value(field).is_ok_and(|value| value.is_some()),
            Proof::InBody(format) => format.is_in(&request.raw.body),
            _ => self.templated().is_some_and(|scheme| scheme.is_in(request)),
        }
    }

    /// Fails for a request that has no place for a signature, such as a form where JSON is signed.
    pub fn sign(&self, key: &SecretKey, request: &mut Request, now: Time) -> Result<(), Rejection> {
        match &self.proof {
            Proof::Templated(scheme) => scheme.sign(key, request, now),
            Proof::InBody(format) => format.sign(key, &mut request.body),
            Proof::Token { from, prefix } => {
                from.write(request, &format!("{prefix}{}", String::from_utf8_lossy(key.bytes())))
            }
        }
    }
}
