//! The providers whose signature is inside the body.
//!
//! These bodies are parsed before they are trusted. A repeated field is an error, since the app
//! might read the occurrence that was not checked.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD_INDIFFERENT as JWT_BASE64;
use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;
use sha2::{Digest as _, Sha512};
use subtle::ConstantTimeEq;

use super::key::DigestBytes;
use super::{Encoding, Rejection, SigningKey};
use crate::event::without_bom;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum InBody {
    TwoC2p,
    Adyen,
    Midtrans,
}

/// One signature and what it covers.
struct BodySignature<'a> {
    /// The JSON string in which the signature stands.
    field: &'a RawValue,
    claimed: String,
    message: String,
}

impl InBody {
    /// One key must have made every signature.
    pub fn verify<'k>(self, keys: &'k [SigningKey], body: &[u8]) -> Result<&'k SigningKey, Rejection> {
        let signatures = self.signatures(body)?;
        keys.iter().find(|key| signatures.iter().all(|signature| self.matches(key, signature))).ok_or(Rejection::Wrong)
    }

    /// Changes only the signatures that `key` did not make.
    pub fn sign(self, key: &SigningKey, body: &mut Bytes) {
        let mut signed = Vec::new();
        let mut copied = 0;
        for signature in
            self.signatures(body).unwrap_or_default().iter().filter(|signature| !self.matches(key, signature))
        {
            let start = signature.field.get().as_ptr().addr() - body.as_ptr().addr();
            let fresh = self.encoding().encode(&self.digest(key, signature), "");
            let text = if self == Self::TwoC2p { format!("{}.{fresh}", signature.message) } else { fresh };
            signed.extend_from_slice(&body[copied..start]);
            signed.extend_from_slice(serde_json::Value::from(text).to_string().as_bytes());
            copied = start + signature.field.get().len();
        }
        if copied > 0 {
            signed.extend_from_slice(&body[copied..]);
            *body = signed.into();
        }
    }

    /// The body's signatures, of which there is at least one.
    fn signatures(self, body: &[u8]) -> Result<Vec<BodySignature<'_>>, Rejection> {
        match self {
            Self::TwoC2p => jwt_signature(body).map(|signature| vec![signature]),
            Self::Midtrans => parse::<Midtrans>(body)?.signature().map(|signature| vec![signature]),
            Self::Adyen => match parse::<AdyenBatch>(body)?.items {
                items if items.is_empty() => Err(Rejection::Missing),
                items => items.into_iter().map(|wrapper| wrapper.item.signature()).collect(),
            },
        }
    }

    fn matches(self, key: &SigningKey, signature: &BodySignature) -> bool {
        self.encoding()
            .decode(&signature.claimed)
            .is_some_and(|claimed| claimed.ct_eq(&self.digest(key, signature)).into())
    }

    fn digest(self, key: &SigningKey, signature: &BodySignature) -> DigestBytes {
        if self != Self::Midtrans {
            return key.mac(&[signature.message.as_bytes().into()]);
        }
        DigestBytes::from_slice(
            &Sha512::new().chain_update(&signature.message).chain_update(key.secret().expose()).finalize(),
        )
    }

    fn encoding(self) -> Encoding {
        match self {
            Self::TwoC2p => Encoding::Base64Url,
            Self::Adyen => Encoding::Base64,
            Self::Midtrans => Encoding::Hex,
        }
    }
}

fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T, Rejection> {
    serde_json::from_slice(without_bom(body)).map_err(|_| Rejection::Missing)
}

/// A string's content, or any other value as it was sent.
fn text(value: Option<&RawValue>) -> Cow<'_, str> {
    let raw = value.map_or("", RawValue::get);
    serde_json::from_str(raw).map_or(Cow::Borrowed(raw), Cow::Owned)
}

fn jwt_signature(body: &[u8]) -> Result<BodySignature<'_>, Rejection> {
    #[derive(Deserialize)]
    struct JwtBody<'a> {
        #[serde(borrow)]
        payload: &'a RawValue,
    }

    #[derive(Deserialize)]
    struct JwtHeader {
        alg: String,
    }

    let field = parse::<JwtBody>(body)?.payload;
    let token = text(Some(field));
    let (message, claimed) = token.rsplit_once('.').ok_or(Rejection::Missing)?;
    let header = message.split_once('.').and_then(|(header, _)| JWT_BASE64.decode(header).ok());
    match header.and_then(|header| parse::<JwtHeader>(&header).ok()) {
        Some(header) if header.alg == "HS256" => {
            Ok(BodySignature { field, claimed: claimed.into(), message: message.into() })
        }
        _ => Err(Rejection::Wrong),
    }
}

pub(super) fn jwt_claims(body: &[u8]) -> Option<Vec<u8>> {
    JWT_BASE64.decode(jwt_signature(body).ok()?.message.split_once('.')?.1).ok()
}

pub(super) fn unsigned_jwt(claims: &[u8]) -> Vec<u8> {
    let header = JWT_BASE64.encode(r#"{"alg":"HS256","typ":"JWT"}"#);
    format!(r#"{{"payload":"{header}.{}."}}"#, JWT_BASE64.encode(claims)).into()
}

#[derive(Deserialize)]
struct AdyenBatch<'a> {
    #[serde(borrow, rename = "notificationItems")]
    items: Vec<AdyenWrapper<'a>>,
}

#[derive(Deserialize)]
struct AdyenWrapper<'a> {
    #[serde(borrow, rename = "NotificationRequestItem")]
    item: AdyenItem<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct AdyenItem<'a> {
    additional_data: AdyenAdditions<'a>,
    psp_reference: Option<&'a RawValue>,
    original_reference: Option<&'a RawValue>,
    merchant_account_code: Option<&'a RawValue>,
    merchant_reference: Option<&'a RawValue>,
    amount: Option<AdyenAmount<'a>>,
    event_code: Option<&'a RawValue>,
    success: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct AdyenAdditions<'a> {
    #[serde(borrow, rename = "hmacSignature")]
    signature: &'a RawValue,
}

#[derive(Default, Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct AdyenAmount<'a> {
    value: Option<&'a RawValue>,
    currency: Option<&'a RawValue>,
}

impl<'a> AdyenItem<'a> {
    fn signature(self) -> Result<BodySignature<'a>, Rejection> {
        let amount = self.amount.unwrap_or_default();
        let signed = [
            self.psp_reference,
            self.original_reference,
            self.merchant_account_code,
            self.merchant_reference,
            amount.value,
            amount.currency,
            self.event_code,
            self.success,
        ]
        .map(text);
        // Adyen escapes nothing. Were a colon allowed in more than the shop's own reference, text
        // could move from one field to the next under the same signature.
        if signed.iter().enumerate().any(|(index, value)| index != 3 && value.contains(':')) {
            return Err(Rejection::Wrong);
        }
        let field = self.additional_data.signature;
        Ok(BodySignature { field, claimed: text(Some(field)).into(), message: signed.join(":") })
    }
}

#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Midtrans<'a> {
    signature_key: &'a RawValue,
    order_id: &'a RawValue,
    status_code: &'a RawValue,
    gross_amount: &'a RawValue,
    transaction_status: Option<String>,
    fraud_status: Option<String>,
}

impl<'a> Midtrans<'a> {
    fn signature(self) -> Result<BodySignature<'a>, Rejection> {
        let [order, code, amount] = [self.order_id, self.status_code, self.gross_amount].map(|raw| text(Some(raw)));
        if code.len() != 3 || !self.agrees_with(&code) {
            return Err(Rejection::Contradictory);
        }
        let field = self.signature_key;
        Ok(BodySignature { field, claimed: text(Some(field)).into(), message: [order, code, amount].concat() })
    }

    /// Handlers act on the status, which is not signed: a captured "pending" must not become "settlement".
    /// Midtrans documents that a success has the code 200. It has no whole list of the codes for the rest.
    fn agrees_with(&self, code: &str) -> bool {
        let is_challenged = self.fraud_status.as_deref() == Some("challenge");
        match self.transaction_status.as_deref().unwrap_or_default() {
            "pending" | "deny" | "expire" | "failure" | "cancel" => true,
            "capture" | "authorize" if is_challenged => code == "200" || code == "201",
            _ => code == "200",
        }
    }
}
