//! How a signature is written as text.

use base64::Engine;
use base64::engine::general_purpose::{
    STANDARD_PAD_INDIFFERENT, URL_SAFE_NO_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT,
};
use schemars::JsonSchema;
use smallvec::{SmallVec, smallvec};
use strum::{Display, EnumMessage, VariantArray};

use crate::setting::parse_as_keyword;

/// The largest RSA signature, in hex.
const LONGEST_TEXT: usize = 2048;

/// Has room for a SHA-512 digest while it is decoded.
pub(super) type DigestBytes = SmallVec<[u8; 96]>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, JsonSchema, Display, EnumMessage, VariantArray)]
#[schemars(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Encoding {
    #[default]
    Hex,
    /// Hex that tollhook writes in capitals. Either case verifies.
    UpperHex,
    Base64,
    #[schemars(rename = "base64url")]
    #[strum(to_string = "base64url")]
    Base64Url,
}

parse_as_keyword!(Encoding);

impl Encoding {
    pub(super) fn decode(self, text: &str) -> Option<DigestBytes> {
        if text.len() > LONGEST_TEXT {
            return None;
        }
        let is_hex = matches!(self, Self::Hex | Self::UpperHex);
        let mut bytes = smallvec![0; if is_hex { text.len() / 2 } else { base64::decoded_len_estimate(text.len()) }];
        let length = match self {
            Self::Hex | Self::UpperHex => hex::decode_to_slice(text, &mut bytes).ok().map(|()| bytes.len()),
            Self::Base64 => STANDARD_PAD_INDIFFERENT.decode_slice(text, &mut bytes).ok(),
            Self::Base64Url => URL_SAFE_PAD_INDIFFERENT.decode_slice(text, &mut bytes).ok(),
        };
        bytes.truncate(length?);
        Some(bytes)
    }

    /// With the letter case or the padding of `like`.
    pub(super) fn encode(self, digest: &[u8], like: &str) -> String {
        match self {
            Self::Hex if !like.bytes().any(|byte| byte.is_ascii_uppercase()) => hex::encode(digest),
            Self::Hex | Self::UpperHex => hex::encode_upper(digest),
            Self::Base64 => STANDARD_PAD_INDIFFERENT.encode(digest),
            Self::Base64Url if like.ends_with('=') => URL_SAFE_PAD_INDIFFERENT.encode(digest),
            Self::Base64Url => URL_SAFE_NO_PAD_INDIFFERENT.encode(digest),
        }
    }
}
