//! An HMAC in a header, which is how most providers sign.

use base64::Engine;
use base64::engine::general_purpose::{
    STANDARD_PAD_INDIFFERENT, URL_SAFE_NO_PAD_INDIFFERENT, URL_SAFE_PAD_INDIFFERENT,
};
use smallvec::SmallVec;
use subtle::ConstantTimeEq;

use super::key::DigestBytes;
use super::message::SignedMessage;
use super::timestamp::{Timestamp, TimestampPlace};
use super::{Encoding, Rejection, RouteUrl, SignatureSettings, SigningKey, Verified, with_values};
use crate::event::{Headers, Request, Time};
use crate::setting::Problems;

/// Bounds the work for one request. A provider that rotates its secret sends two signatures, so this is ample.
const ITEMS_READ: usize = 64;
const SHORTEST_DIGEST: usize = 20;
const LONGEST_ENCODED_DIGEST: usize = 128;

#[derive(Clone, Debug)]
pub(super) struct HeaderScheme {
    pub header: String,
    pub message: SignedMessage,
    pub timestamp: Option<Timestamp>,
    /// A fresh signature keeps the prefix that the request had, or else gets the first.
    prefixes: Vec<String>,
    encoding: Encoding,
    separator: char,
}

/// A signature as the request has it.
struct ReceivedSignature<'a> {
    prefix: &'a str,
    text: &'a str,
    digest: DigestBytes,
}

impl HeaderScheme {
    pub fn new(settings: SignatureSettings, url: RouteUrl, problems: &mut Problems) -> Option<Self> {
        let header = settings.required_header(problems)?;
        let prefixes = settings.prefixes();
        let separator = problems.check("separator", separator(settings.separator.as_deref(), &prefixes.concat()))?;
        let timestamp =
            problems.check("timestamp", settings.timestamp.map_or(Ok(None), |setting| setting.resolve()))?;
        let usual = if timestamp.is_some() { "{timestamp}.{body}" } else { "{body}" };
        let template = problems.check("message", settings.message.map_or_else(|| usual.parse(), Ok))?;
        if template.has_timestamp() && timestamp.is_none() {
            problems.add("message", "this signs {timestamp}; say where it is, such as `timestamp: header.X-Timestamp`");
        }
        let message = problems.check("message", template.resolve(&header, url))?;
        Some(Self { header, message, timestamp, prefixes, separator, encoding: settings.encoding.unwrap_or_default() })
    }

    pub fn verify<'k>(&self, keys: &'k [SigningKey], request: &Request) -> Result<Verified<'k>, Rejection> {
        let items = self.items(&request.headers);
        if items.is_empty() {
            return Err(Rejection::Missing);
        }
        let stamp = self.stamp(&request.headers, &items).unwrap_or_default();
        let signed_at = self.timestamp.as_ref().map(|timestamp| timestamp.read(stamp).ok_or(Rejection::NoTimestamp));
        let signed_at = signed_at.transpose()?;
        let signatures: SmallVec<[_; 2]> = self.signatures(&items).collect();
        if signatures.is_empty() {
            return Err(Rejection::Wrong);
        }
        let message = self.message.of(request, stamp);
        let key = keys.iter().find(|key| {
            let expected = key.mac(&message);
            signatures.iter().any(|signature| signature.digest.ct_eq(&expected).into())
        });
        key.map(|key| Verified { key, signed_at }).ok_or(Rejection::Wrong)
    }

    /// A handler may compare the header as text, so it is written just as the provider wrote it.
    pub fn sign(&self, key: &SigningKey, request: &mut Request, now: Time) {
        request.headers = {
            let items = self.items(&request.headers);
            let earlier = self.stamp(&request.headers, &items);
            let stamp = self.timestamp.as_ref().map(|timestamp| timestamp.write(now, earlier)).unwrap_or_default();
            let model = self.signatures(&items).next();
            let (prefix, like) =
                model.map_or((self.prefixes[0].as_str(), ""), |signature| (signature.prefix, signature.text));
            let signature = self.encoding.encode(&key.mac(&self.message.of(request, &stamp)), like);
            let place = self.timestamp.as_ref().map(|timestamp| &timestamp.place);
            let value = match place {
                Some(TimestampPlace::Item(name)) => format!("{name}{stamp}{}{prefix}{signature}", self.separator),
                _ => [prefix, &signature].concat(),
            };
            match place {
                Some(TimestampPlace::Header(name)) => {
                    with_values(&request.headers, &[(name, &stamp), (&self.header, &value)])
                }
                _ => with_values(&request.headers, &[(&self.header, &value)]),
            }
        };
    }

    /// The items of all lines of the signature's header.
    fn items<'a>(&self, headers: &'a Headers) -> SmallVec<[&'a str; 4]> {
        let lines = headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case(&self.header));
        let items =
            lines.filter_map(|(_, value)| str::from_utf8(value).ok()).flat_map(|line| line.split(self.separator));
        items.map(str::trim).filter(|item| !item.is_empty()).take(ITEMS_READ).collect()
    }

    fn stamp<'a>(&self, headers: &'a Headers, items: &[&'a str]) -> Option<&'a str> {
        match &self.timestamp.as_ref()?.place {
            TimestampPlace::Header(name) => str::from_utf8(headers.get(name)?).ok(),
            TimestampPlace::Item(name) => items.iter().find_map(|item| item.strip_prefix(name)),
        }
    }

    fn signatures<'a>(&'a self, items: &'a [&'a str]) -> impl Iterator<Item = ReceivedSignature<'a>> {
        items.iter().flat_map(move |item| {
            self.prefixes.iter().filter_map(move |prefix| {
                let text = item.strip_prefix(prefix)?;
                Some(ReceivedSignature { prefix, text, digest: self.encoding.decode(text)? })
            })
        })
    }
}

fn separator(setting: Option<&str>, prefixes: &str) -> Result<char, &'static str> {
    let usual = if prefixes.contains(',') { Ok(' ') } else { Ok(',') };
    match setting.map_or(usual, str::parse) {
        Ok(separator) if prefixes.contains(separator) => Err("the `prefix` has this character too; name another"),
        Ok(separator) if separator == ' ' || separator.is_ascii_punctuation() => Ok(separator),
        _ => Err("write one punctuation mark or a space, in quotes"),
    }
}

impl Encoding {
    /// None unless the text could be a digest.
    pub(super) fn decode(self, text: &str) -> Option<DigestBytes> {
        let mut buffer = [0; LONGEST_ENCODED_DIGEST];
        let length = match self {
            _ if text.len() > LONGEST_ENCODED_DIGEST => None,
            Self::Hex => hex::decode_to_slice(text, &mut buffer[..text.len() / 2]).ok().map(|()| text.len() / 2),
            Self::Base64 => STANDARD_PAD_INDIFFERENT.decode_slice(text, &mut buffer).ok(),
            Self::Base64Url => URL_SAFE_PAD_INDIFFERENT.decode_slice(text, &mut buffer).ok(),
        };
        length.filter(|&length| length >= SHORTEST_DIGEST).map(|length| DigestBytes::from_slice(&buffer[..length]))
    }

    /// With the letter case or the padding of `like`.
    pub(super) fn encode(self, digest: &[u8], like: &str) -> String {
        match self {
            Self::Hex if like.bytes().any(|byte| byte.is_ascii_uppercase()) => hex::encode_upper(digest),
            Self::Hex => hex::encode(digest),
            Self::Base64 => STANDARD_PAD_INDIFFERENT.encode(digest),
            Self::Base64Url if like.ends_with('=') => URL_SAFE_PAD_INDIFFERENT.encode(digest),
            Self::Base64Url => URL_SAFE_NO_PAD_INDIFFERENT.encode(digest),
        }
    }
}
