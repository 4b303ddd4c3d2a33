//! Answers that a provider wants signed, or made from its request.

use subtle::ConstantTimeEq;

use super::key::SecretKey;
use super::request::{PairList, ParsedRequest, RequestField};
use super::{Algorithm, KeyForm};
use crate::event::{Request, Time};
use crate::setting::Secret;

/// Braintree checks a URL with a challenge of hex digits, and wants its HMAC. The preset pins a payload as longer
/// than any challenge, so that the answer is no signature of an event.
pub fn braintree_challenge(request: &Request, public_key: &Secret, private_key: &Secret) -> Option<String> {
    let is_challenge = |text: &[u8]| (20..=32).contains(&text.len()) && text.iter().all(u8::is_ascii_hexdigit);
    let challenge = query_value(request, "bt_challenge").filter(|text| is_challenge(text))?;
    let key = SecretKey::new(private_key, KeyForm::Sha1, Algorithm::HmacSha1).ok()?;
    Some(format!("{}|{}", public_key.expose(), hex::encode((key.digest)(&[challenge.into()]))))
}

/// Meta checks a URL with the token that its owner chose, and wants its challenge back.
pub fn meta_challenge(request: &Request, verify_token: &Secret) -> Option<Vec<u8>> {
    let has_token = query_value(request, "hub.verify_token")?.ct_eq(verify_token.expose().as_bytes()).into();
    let is_check = has_token && query_value(request, "hub.mode")? == b"subscribe";
    query_value(request, "hub.challenge").filter(|_| is_check)
}

/// 2Checkout's read receipt for a verified notification, under the strongest algorithm that it was signed with.
pub fn two_checkout_receipt(request: &Request, secret: &Secret, now: Time) -> Option<String> {
    let request = ParsedRequest::new(request);
    let form = request.pairs(PairList::Form, "").ok()?;
    // A list's items are named `IPN_PID[]` or `IPN_PID[0]`.
    let first = |start: &str| {
        form.iter().find(|(name, _)| name.starts_with(start.as_bytes())).map_or(&[][..], |it| &it.1.bytes)
    };
    let date = now.timestamp().strftime("%Y%m%d%H%M%S").to_string();
    let values = [first("IPN_PID["), first("IPN_PNAME["), first("IPN_DATE"), date.as_bytes()];
    let message = values.map(|value| [value.len().to_string().as_bytes(), value].concat().into());
    let hash = |algorithm: Algorithm| hex::encode(algorithm.with_key(secret.expose().as_bytes())(&message));
    Some(if !first("SIGNATURE_SHA3_256").is_empty() {
        format!(r#"<sig algo="sha3-256" date="{date}">{}</sig>"#, hash(Algorithm::HmacSha3))
    } else if !first("SIGNATURE_SHA2_256").is_empty() {
        format!(r#"<sig algo="sha256" date="{date}">{}</sig>"#, hash(Algorithm::HmacSha256))
    } else {
        format!("<EPAYMENT>{date}|{}</EPAYMENT>", hash(Algorithm::HmacMd5))
    })
}

fn query_value(request: &Request, name: &str) -> Option<Vec<u8>> {
    let value = ParsedRequest::new(request).value(&RequestField::pair(PairList::Query, name));
    Some(value.ok()??.bytes.into_owned())
}
