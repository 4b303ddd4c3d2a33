//! The general scheme: fill a template from the request, apply an algorithm, and compare.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};
use subtle::ConstantTimeEq;

use super::encoding::DigestBytes;
use super::field_list::FieldList;
use super::key::{PreparedKey, SecretKey};
use super::message::{SignedMessage, SignedValue};
use super::pin::FieldPin;
use super::request::{ParsedRequest, RequestField, with_values};
use super::timestamp::{Timestamp, TimestampPlace};
use super::{Algorithm, Encoding, Rejection, SchemeContext, SignatureSettings};
use crate::event::{Request, Time};
use crate::setting::Problems;

/// Bounds the work for one request. A provider that rotates its secret sends two signatures, so this is ample.
const ITEMS_READ: usize = 64;
/// With a public key, each signature that is tried costs a pass over the message.
const TRIED_WITH_A_PUBLIC_KEY: usize = 4;
/// Of a signature's other items, such as `algorithm=MD5`, this many stay when it is made again.
const ITEMS_KEPT: usize = 8;
/// The padding of MD5 and the SHAs ends in the message's length, of 64 bits or more, whose upper half is zero.
const PADDING: [u8; 4] = [0; 4];

#[derive(Clone, Debug)]
pub(super) struct TemplatedScheme {
    pub from: RequestField,
    pub message: SignedMessage,
    pub timestamp: Option<Timestamp>,
    algorithm: Algorithm,
    pins: Vec<FieldPin>,
    /// A fresh signature keeps the prefix that the request had, or else gets the first.
    prefixes: Vec<String>,
    suffix: String,
    encoding: Encoding,
    separator: char,
}

/// A signature as the request has it.
struct ReceivedSignature<'a> {
    prefix: &'a str,
    text: &'a str,
    bytes: DigestBytes,
}

/// The values of the signature's field: one for each line of a header.
type SignatureLines<'a> = SmallVec<[Cow<'a, [u8]>; 2]>;

impl TemplatedScheme {
    pub fn new(settings: SignatureSettings, context: SchemeContext, problems: &mut Problems) -> Option<Self> {
        let from = settings.field(problems)?;
        let algorithm = settings.algorithm();
        let prefixes = problems.check("prefix", settings.prefixes(context))?;
        let suffix = problems.check("suffix", context.fill_params(settings.suffix.as_deref().unwrap_or_default()))?;
        let separator = separator(settings.separator.as_deref(), &(prefixes.concat() + &suffix));
        let separator = problems.check("separator", separator)?;
        let timestamp = problems.check("timestamp", settings.timestamp.clone().map_or(Ok(None), |it| it.resolve()))?;
        let template = settings.message();
        let mut pins = Vec::new();
        for (selector, pin) in settings.pin {
            pins.push(problems.check("pin", FieldPin::new(&selector, pin, context))?);
        }
        let fields = match settings.fields.filter(|_| template.has(&SignedValue::Fields)) {
            Some(fields) => Some(problems.within("fields", |problems| FieldList::new(fields, &from, problems))?),
            None => None,
        };
        let message = problems.check("message", SignedMessage::new(template, fields, &from, context))?;

        let covers_content =
            pins.iter().flat_map(FieldPin::messages).chain([&message]).any(|it| it.covers_content(context));
        let fault = if settings.content.is_none() && !covers_content {
            Err(
                "this leaves out the body, so anyone who sees one request could change its event unnoticed; add {body} \
                 or {fields}, or write `content: unsigned` if the provider signs no more. For an event in the query, \
                 give the route `methods: [GET]`",
            )
        } else if message.template.has(&SignedValue::Timestamp) && timestamp.is_none() {
            Err("this signs {timestamp}; say where it is, such as `timestamp: header.X-Timestamp`")
        } else if algorithm.is_plain_hash() && !message.template.has(&SignedValue::Secret) {
            Err("anyone can compute a plain hash; add {secret}, or name an `hmac-` algorithm")
        } else if algorithm.uses_public_keys() && message.template.has(&SignedValue::Secret) {
            Err("a scheme with a public key has no {secret}; give a second value under `params`")
        } else {
            Ok(())
        };
        problems.check("message", fault)?;
        let encoding = settings.encoding.unwrap_or_default();
        Some(Self { from, message, timestamp, algorithm, pins, prefixes, suffix, encoding, separator })
    }

    /// The first of `keys` that made a signature, and the time of signing.
    pub fn verify<'k, K>(
        &self,
        keys: impl Iterator<Item = (K, &'k PreparedKey)>,
        request: &ParsedRequest,
    ) -> Result<(K, Option<Time>), Rejection> {
        let lines = self.lines(request)?;
        let items = self.items(&lines);
        if items.is_empty() {
            return Err(Rejection::Missing);
        }
        let stamp = self.stamp(request, &items)?.unwrap_or_default();
        let signed_at = self.timestamp.as_ref().map(|timestamp| timestamp.read(&stamp).ok_or(Rejection::NoTimestamp));
        let signed_at = signed_at.transpose()?;
        let signatures: SmallVec<[_; 2]> = items.iter().filter_map(|item| self.signature(item)).collect();
        for (key, prepared) in keys.filter(|_| !signatures.is_empty()) {
            let is_genuine = match prepared {
                PreparedKey::Secret(secret) => {
                    let message = self.message.of(request, &stamp, secret.bytes())?;
                    let expected = (secret.digest)(&message);
                    let matches = signatures.iter().any(|signature| signature.bytes.ct_eq(&expected).into());
                    if matches && self.algorithm.is_plain_hash() && is_lengthened(&message, secret.bytes()) {
                        return Err(Rejection::Lengthened);
                    }
                    matches
                }
                PreparedKey::Public(public) => {
                    let message = self.message.of(request, &stamp, b"")?;
                    signatures.iter().take(TRIED_WITH_A_PUBLIC_KEY).any(|it| public.made(&it.bytes, &message))
                }
            };
            if is_genuine {
                self.pins.iter().try_for_each(|pin| pin.check(request))?;
                return Ok((key, signed_at));
            }
        }
        Err(Rejection::Wrong)
    }

    /// Whether the request has something in the place and of the form of this scheme's signature.
    pub fn is_in(&self, request: &ParsedRequest) -> bool {
        self.lines(request).is_ok_and(|lines| self.items(&lines).iter().any(|item| self.signature(item).is_some()))
    }

    /// A handler may compare the signature as text, so it is written just as the provider wrote it.
    pub fn sign(&self, key: &SecretKey, request: &mut Request, now: Time) -> Result<(), Rejection> {
        let Some((value, stamp)) = self.fresh(key, &ParsedRequest::new(request), now)? else { return Ok(()) };
        let stamp_header = self.timestamp.as_ref().and_then(Timestamp::header).map(|name| (name, stamp.as_str()));
        let signature_header = self.from.header().map(|name| (name, value.as_str()));
        let headers: SmallVec<[_; 2]> = stamp_header.into_iter().chain(signature_header).collect();
        request.headers = with_values(&request.headers, &headers);
        if signature_header.is_some() { Ok(()) } else { self.from.write(request, &value) }
    }

    /// The new value of the signature's field, and the time that it covers. None if the request's own will do.
    fn fresh(
        &self,
        key: &SecretKey,
        request: &ParsedRequest,
        now: Time,
    ) -> Result<Option<(String, String)>, Rejection> {
        let lines = self.lines(request)?;
        let items = self.items(&lines);
        let earlier = self.stamp(request, &items)?;
        let renewed = self.timestamp.as_ref().filter(|timestamp| timestamp.is_renewed());
        let stamp = match renewed {
            Some(timestamp) => timestamp.write(now, earlier.as_deref()),
            None => earlier.unwrap_or_default().into_owned(),
        };
        let digest = (key.digest)(&self.message.of(request, &stamp, key.bytes())?);
        let signatures = || items.iter().filter_map(|item| self.signature(item));
        if renewed.is_none() && signatures().any(|signature| signature.bytes == digest) {
            return Ok(None);
        }
        // Redsys pads its base64url, and nothing else in its settings says so.
        let usual = (self.prefixes[0].as_str(), if self.algorithm == Algorithm::Redsys { "=" } else { "" });
        let (prefix, like) = signatures().next().map_or(usual, |old| (old.prefix, old.text));
        let signature = [prefix, &self.encoding.encode(&digest, like), &self.suffix].concat();
        Ok(Some((self.with_signature(&items, &signature, &stamp), stamp)))
    }

    /// The value of the signature's field, with `signature` as its only one. Some libraries read the items by their
    /// position, so an empty one keeps its place. With a new time, any other may be a signature of the old time.
    fn with_signature(&self, items: &[&str], signature: &str, stamp: &str) -> String {
        let time_item = self.timestamp.as_ref().and_then(Timestamp::item);
        let is_empty_signature = |item: &&str| *item == self.prefixes[0];
        let place = items.iter().position(|item| self.signature(item).is_some());
        let place = place.or_else(|| items.iter().position(is_empty_signature)).filter(|&place| place < ITEMS_KEPT);
        let stays = |item: &str| {
            let is_own = self.signature(item).is_some() || time_item.is_some_and(|name| item.starts_with(name));
            let is_named = item.split_once('=').is_some_and(|(_, value)| value.is_empty() || self.timestamp.is_none());
            place.is_some() && is_named && !is_own && item.len() < signature.len()
        };
        let kept = items.iter().take(ITEMS_KEPT).enumerate().filter_map(|(position, &item)| {
            if place == Some(position) { Some(signature) } else { Some(item).filter(|item| stays(item)) }
        });
        let mut value = time_item.map(|name| [name, stamp].concat()).unwrap_or_default();
        for item in kept.chain(place.is_none().then_some(signature)) {
            value.extend((!value.is_empty()).then_some(self.separator));
            value += item;
        }
        value
    }

    fn lines<'a>(&self, request: &ParsedRequest<'a>) -> Result<SignatureLines<'a>, Rejection> {
        let Some(header) = self.from.header() else {
            return Ok(smallvec![request.value(&self.from)?.unwrap_or_default().bytes]);
        };
        let lines = request.raw.headers.iter().filter(|(name, _)| name.eq_ignore_ascii_case(header));
        Ok(lines.map(|(_, value)| value.into()).collect())
    }

    fn items<'a>(&self, lines: &'a [Cow<[u8]>]) -> SmallVec<[&'a str; 4]> {
        let items =
            lines.iter().filter_map(|line| str::from_utf8(line).ok()).flat_map(|line| line.split(self.separator));
        items.map(str::trim).filter(|item| !item.is_empty()).take(ITEMS_READ).collect()
    }

    fn stamp<'a, 'r: 'a>(
        &self,
        request: &ParsedRequest<'r>,
        items: &[&'a str],
    ) -> Result<Option<Cow<'a, str>>, Rejection> {
        Ok(match self.timestamp.as_ref().map(|timestamp| &timestamp.place) {
            None => None,
            Some(TimestampPlace::Item(name)) => items.iter().find_map(|item| item.strip_prefix(name)).map(Cow::from),
            Some(TimestampPlace::Field(field)) => request.value(field)?.and_then(|value| match value.bytes {
                Cow::Borrowed(bytes) => str::from_utf8(bytes).ok().map(Cow::from),
                Cow::Owned(bytes) => String::from_utf8(bytes).ok().map(Cow::from),
            }),
        })
    }

    fn signature<'a>(&'a self, item: &'a str) -> Option<ReceivedSignature<'a>> {
        self.prefixes.iter().find_map(|prefix| {
            let text = item.strip_prefix(prefix)?.strip_suffix(&self.suffix)?;
            let bytes = self.encoding.decode(text).filter(|bytes| self.algorithm.lengths().contains(&bytes.len()))?;
            Some(ReceivedSignature { prefix, text, bytes })
        })
    }
}

/// Whoever knows a plain hash can compute that of the same message, its padding and any more text, as long as the secret
/// need not come again. No provider sends such padding.
fn is_lengthened(message: &[Cow<[u8]>], secret: &[u8]) -> bool {
    let after_the_secret = message.rsplit(|piece| **piece == *secret).next().unwrap_or_default();
    memchr::memmem::find(&after_the_secret.concat(), &PADDING).is_some()
}

/// `around` is the text that stands around a signature within its item.
fn separator(setting: Option<&str>, around: &str) -> Result<char, &'static str> {
    let usual = if around.contains(',') { Ok(' ') } else { Ok(',') };
    match setting.map_or(usual, str::parse) {
        Ok(separator) if around.contains(separator) => {
            Err("the `prefix` or `suffix` has this character too; name another")
        }
        Ok(separator) if separator == ' ' || separator.is_ascii_punctuation() => Ok(separator),
        _ => Err("write one punctuation mark or a space, in quotes"),
    }
}
