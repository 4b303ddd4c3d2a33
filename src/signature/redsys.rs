//! Redsys's `HMAC_SHA256_V1`, whose key is the order's number, encrypted under the secret with 3DES.

use std::sync::Arc;

use des::TdesEde3;
use des::cipher::{BlockCipherEncrypt, KeyInit};

use super::Algorithm;
use super::algorithm::DigestFn;
use super::request::{FieldValue, JsonObject};
use crate::form::any_base64;

const BLOCK: usize = 8;

pub(super) fn with_key(secret: &[u8]) -> DigestFn {
    // PHP's OpenSSL cuts a key of another length, or fills it with zeros.
    let key: [u8; 24] = std::array::from_fn(|at| secret.get(at).copied().unwrap_or_default());
    let cipher = TdesEde3::new(&key.into());
    Arc::new(move |message| {
        // With no order's number there would be nothing to encrypt, and anyone can sign with an empty key.
        let mut key = order(&message.concat()).unwrap_or_default();
        key.resize(key.len().max(1).next_multiple_of(BLOCK), 0);
        // CBC, with an IV of zeros.
        let mut previous = [0; BLOCK];
        for block in key.as_chunks_mut::<BLOCK>().0 {
            let mut mixed = std::array::from_fn::<_, BLOCK, _>(|at| block[at] ^ previous[at]).into();
            cipher.encrypt_block(&mut mixed);
            previous = mixed.into();
            *block = previous;
        }
        Algorithm::HmacSha256.with_key(&key)(message)
    })
}

/// An order's number has at most 12 characters. The limit keeps a stranger from having megabytes encrypted.
fn order(parameters: &[u8]) -> Option<Vec<u8>> {
    let json = any_base64(parameters)?;
    let parameters = JsonObject::parse(&json).ok()?;
    let order = ["Ds_Order", "DS_ORDER"].into_iter().find_map(|name| parameters.get(name).ok()?)?;
    Some(FieldValue::from(order).bytes.into_owned()).filter(|order| order.len() <= 8 * BLOCK)
}
