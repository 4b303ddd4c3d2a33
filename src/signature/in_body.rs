//! The providers whose signature is inside the body.
//!
//! These bodies are parsed before they are trusted. A repeated field is an error, since the app
//! might read the occurrence that was not checked.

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
        let json = parse(body)?;
        let signatures = match self {
            Self::TwoC2p => vec![jwt_signature(&json)?],
            Self::Midtrans => vec![midtrans_signature(&json)?],
            Self::Adyen => {
                let items: Vec<JsonObject> = parse(json.required("notificationItems")?.get().as_bytes())?;
                items.iter().map(adyen_signature).collect::<Result<_, _>>()?
            }
        };
        if signatures.is_empty() { Err(Rejection::Missing) } else { Ok(signatures) }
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

/// The members of a JSON object in the order sent, with any that repeat.
#[derive(Default, Deserialize)]
#[serde(transparent)]
pub(super) struct JsonObject<'a>(#[serde(borrow, with = "tuple_vec_map")] pub Vec<(String, &'a RawValue)>);

impl<'a> JsonObject<'a> {
    /// Null counts as absent.
    fn get(&self, name: &str) -> Result<Option<&'a RawValue>, Rejection> {
        let mut values = self.0.iter().filter(|(own, _)| own == name).map(|&(_, value)| value);
        let first = values.next().filter(|value| value.get() != "null");
        if values.next().is_some() { Err(Rejection::Missing) } else { Ok(first) }
    }

    fn required(&self, name: &str) -> Result<&'a RawValue, Rejection> {
        self.get(name)?.ok_or(Rejection::Missing)
    }

    fn text(&self, name: &str) -> Result<String, Rejection> {
        Ok(self.get(name)?.map(text).unwrap_or_default())
    }

    /// An object that is absent counts as empty.
    fn object(&self, name: &str) -> Result<Self, Rejection> {
        self.get(name)?.map_or(Ok(Self::default()), |value| parse(value.get().as_bytes()))
    }
}

fn parse<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Rejection> {
    serde_json::from_slice(without_bom(json)).map_err(|_| Rejection::Missing)
}

/// A string's content, or any other value as it was sent.
fn text(value: &RawValue) -> String {
    serde_json::from_str(value.get()).unwrap_or_else(|_| value.get().into())
}

fn jwt_signature<'a>(json: &JsonObject<'a>) -> Result<BodySignature<'a>, Rejection> {
    let field = json.required("payload")?;
    let token = text(field);
    let (message, claimed) = token.rsplit_once('.').ok_or(Rejection::Missing)?;
    let header = message.split_once('.').and_then(|(header, _)| JWT_BASE64.decode(header).ok());
    match header.and_then(|header| parse::<JsonObject>(&header).ok()?.text("alg").ok()).as_deref() {
        Some("HS256") => Ok(BodySignature { field, claimed: claimed.into(), message: message.into() }),
        _ => Err(Rejection::Wrong),
    }
}

pub(super) fn jwt_claims(body: &[u8]) -> Option<Vec<u8>> {
    JWT_BASE64.decode(jwt_signature(&parse(body).ok()?).ok()?.message.split_once('.')?.1).ok()
}

pub(super) fn unsigned_jwt(claims: &[u8]) -> Vec<u8> {
    let header = JWT_BASE64.encode(r#"{"alg":"HS256","typ":"JWT"}"#);
    format!(r#"{{"payload":"{header}.{}."}}"#, JWT_BASE64.encode(claims)).into()
}

fn adyen_signature<'a>(wrapper: &JsonObject<'a>) -> Result<BodySignature<'a>, Rejection> {
    let item = wrapper.object("NotificationRequestItem")?;
    let field = item.object("additionalData")?.required("hmacSignature")?;
    let amount = item.object("amount")?;
    let signed = [
        item.text("pspReference")?,
        item.text("originalReference")?,
        item.text("merchantAccountCode")?,
        item.text("merchantReference")?,
        amount.text("value")?,
        amount.text("currency")?,
        item.text("eventCode")?,
        item.text("success")?,
    ];
    // Adyen escapes nothing. Were a colon allowed in more than the shop's own reference, text
    // could move from one field to the next under the same signature.
    if signed.iter().enumerate().any(|(index, value)| index != 3 && value.contains(':')) {
        return Err(Rejection::Wrong);
    }
    Ok(BodySignature { field, claimed: text(field), message: signed.join(":") })
}

fn midtrans_signature<'a>(json: &JsonObject<'a>) -> Result<BodySignature<'a>, Rejection> {
    let field = json.required("signature_key")?;
    let code = text(json.required("status_code")?);
    let message = [text(json.required("order_id")?), code.clone(), text(json.required("gross_amount")?)].concat();
    // Handlers act on the status, which is not signed: a captured "pending" must not become "settlement".
    // Midtrans documents that a success has the code 200. It has no whole list of the codes for the rest.
    let agrees = match json.text("transaction_status")?.as_str() {
        "pending" | "deny" | "expire" | "failure" | "cancel" => code.len() == 3,
        "capture" | "authorize" if json.text("fraud_status")? == "challenge" => code == "200" || code == "201",
        _ => code == "200",
    };
    if agrees { Ok(BodySignature { field, claimed: text(field), message }) } else { Err(Rejection::Contradictory) }
}
