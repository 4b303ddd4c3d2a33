//! Works out a scheme from a request and its secret, by trying the plausible ones.
//!
//! A guess is made of the same settings that a config has, and is checked by the same code, so what
//! is found is sure to verify.

use std::cmp::Reverse;
use std::fmt::Write;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::in_body::JsonObject;
use super::timestamp::Unit;
use super::{Algorithm, Encoding, KeyForm, RouteUrl, Scheme, SigningKey};
use crate::event::{Request, Time};
use crate::setting::{Problems, Secret, mask};

pub const NOT_FOUND: &str = "no scheme fits; check that the secret is this endpoint's own, and that the body is whole and \
                             has not been reformatted";

/// These bound the search, whatever a request holds.
const MOST_SIGNATURES: usize = 12;
const MOST_TIMESTAMPS: usize = 3;
const MOST_IDS: usize = 8;

const JOINERS: [&str; 9] = [".", "", ":", "\n", "|", ",", ";", "-", "_"];
/// The messages that providers sign, with a space for the joiner. `ID` stands for a header that may hold an id, and
/// `VERSION` for the signature's own prefix, such as `v0`.
const UNTIMED: [&str; 5] = ["{body}", "{url} {body}", "ID {body}", "{path} {body}", "{method} {path} {body}"];
const TIMED: [&str; 13] = [
    "{timestamp} {body}",
    "{body} {timestamp}",
    "VERSION {timestamp} {body}",
    "ID {timestamp} {body}",
    "{timestamp} ID {body}",
    "{timestamp} {url} {body}",
    "{url} {timestamp} {body}",
    "{timestamp} {path} {body}",
    "{timestamp} {method} {path} {body}",
    "{method} {path} {timestamp} {body}",
    "{method} {path} {body} {timestamp}",
    "{timestamp} {method} {url} {body}",
    "{timestamp} {body_sha256}",
];
const ORDINARY_HEADERS: [&str; 8] =
    ["accept", "cf-", "connection", "content-", "host", "user-agent", "x-forwarded-", "x-real-ip"];

/// What to put in a route.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Detected {
    pub signature: Guess,
    /// Set if the signature covers it.
    pub public_url: Option<String>,
    /// What one request could not settle.
    pub notes: Vec<String>,
}

/// The keys of `signature:`. All that apply are given, so that nothing of a preset remains.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[schema(as = DetectedSignature)]
pub struct Guess {
    header: Option<String>,
    algorithm: String,
    key: Option<String>,
    message: Option<String>,
    prefix: Option<String>,
    encoding: Option<String>,
    separator: Option<String>,
    timestamp: Option<String>,
}

/// Something in a header that has the form of a digest.
#[derive(Clone, Copy, PartialEq)]
struct DigestCandidate<'a> {
    header: &'a str,
    separator: char,
    prefix: &'a str,
    encoding: Encoding,
    algorithm: Algorithm,
    /// It has none of the characters that tell the two alphabets of base64 apart.
    is_ambiguous: bool,
}

pub fn detect(request: &Request, url: RouteUrl, secrets: &[Secret]) -> Option<Detected> {
    let headers: Vec<_> =
        request.headers.iter().filter_map(|(name, value)| Some((name, str::from_utf8(value).ok()?))).collect();
    let fit = |guesses: Vec<Guess>| fitting(guesses, request, url, secrets);
    let found = candidates(&headers).into_iter().find_map(|candidate| {
        let signature = fit(candidate.guesses(&headers))?;
        let note = "If some events are refused, or the app refuses some, try the other of base64 and base64url.";
        Some((signature, Vec::from_iter(candidate.is_ambiguous.then(|| note.into()))))
    });
    let (signature, mut notes) = found.or_else(|| {
        let in_body = [Algorithm::TwoC2p, Algorithm::Adyen, Algorithm::Midtrans];
        let in_body = in_body.map(|algorithm| Guess { algorithm: algorithm.to_string(), ..Guess::default() });
        let guess = in_body.into_iter().chain(tokens(&headers, secrets)).find_map(|guess| fit(vec![guess]));
        Some((guess?, Vec::new()))
    })?;
    let covers_url = signature.message.as_ref().is_some_and(|message| message.contains("{url}"));
    let signed_url = url.public_url.filter(|_| covers_url);
    let public_url = signed_url.map(mask::addresses);
    if public_url.as_deref() != signed_url {
        notes.push(format!("In public_url, put the URL's own values in place of {}.", mask::MASK));
    }
    Some(Detected { signature, public_url, notes })
}

/// The first guess that verifies under some form of some secret. All have the same algorithm.
fn fitting(guesses: Vec<Guess>, request: &Request, url: RouteUrl, secrets: &[Secret]) -> Option<Guess> {
    let algorithm = guesses.first()?.algorithm.parse().ok()?;
    let forms = [KeyForm::Text, KeyForm::Base64, KeyForm::Hex].into_iter();
    let forms = forms.flat_map(|form| secrets.iter().map(move |secret| (form, secret.clone())));
    let (forms, keys): (Vec<_>, Vec<_>) = forms
        .filter_map(|(form, secret)| Some((form, SigningKey::new("".into(), secret, form, algorithm).ok()?)))
        .unzip();
    guesses.into_iter().find_map(|guess| {
        let settings = serde_json::to_value(&guess).and_then(serde_json::from_value).ok()?;
        let scheme = Scheme::new(settings, url, &mut Problems::default())?;
        let key = scheme.verify(&keys, request).ok()?.key;
        let form = forms[keys.iter().position(|other| std::ptr::eq(other, key))?];
        let has_key = !matches!(algorithm, Algorithm::Token | Algorithm::Midtrans);
        Some(Guess { key: has_key.then(|| form.to_string()), ..guess })
    })
}

fn tokens(headers: &[(&str, &str)], secrets: &[Secret]) -> Vec<Guess> {
    let token = |&(name, value): &(&str, &str)| {
        let prefix = secrets.iter().find_map(|secret| value.strip_suffix(secret.expose()))?;
        let (header, prefix) = (Some(name.into()), Some(prefix.into()));
        Some(Guess { header, prefix, algorithm: Algorithm::Token.to_string(), ..Guess::default() })
    };
    headers.iter().filter_map(token).collect()
}

fn candidates<'a>(headers: &[(&'a str, &'a str)]) -> Vec<DigestCandidate<'a>> {
    let mut found = Vec::new();
    for &(header, value) in headers {
        let unused = [',', ' ', ';'].into_iter().find(|&separator| !value.contains(separator));
        for separator in [',', ';', ' '].into_iter().filter(|&mark| value.contains(mark) || Some(mark) == unused) {
            for item in value.split(separator).map(str::trim) {
                let label = item.find(['=', ',', ':', ' ']).filter(|_| item.starts_with(char::is_alphabetic));
                for (prefix, text) in label.map(|end| end + 1).into_iter().chain([0]).map(|end| item.split_at(end)) {
                    let candidate = DigestCandidate::of(header, separator, prefix, text);
                    found.extend(candidate.filter(|new| found.len() < 8 * MOST_SIGNATURES && !found.contains(new)));
                }
            }
        }
    }
    // `v1,abc` verifies as two items too, but would be signed again without its `v1,`.
    found.sort_by_key(|found| (!found.header.to_lowercase().contains("sig"), Reverse(found.prefix.len())));
    found.truncate(MOST_SIGNATURES);
    found
}

impl<'a> DigestCandidate<'a> {
    fn of(header: &'a str, separator: char, prefix: &'a str, text: &str) -> Option<Self> {
        let encodings = match text.len() % 4 {
            0 => [Encoding::Hex, Encoding::Base64, Encoding::Base64Url],
            _ => [Encoding::Hex, Encoding::Base64Url, Encoding::Base64],
        };
        let (encoding, digest) = encodings.into_iter().find_map(|encoding| Some((encoding, encoding.decode(text)?)))?;
        let algorithm = match digest.len() {
            20 => Algorithm::HmacSha1,
            32 => Algorithm::HmacSha256,
            48 => Algorithm::HmacSha384,
            64 => Algorithm::HmacSha512,
            _ => return None,
        };
        let is_ambiguous = encoding != Encoding::Hex && !text.contains(['+', '/', '-', '_']);
        Some(Self { header, separator, prefix, encoding, algorithm, is_ambiguous })
    }

    fn guesses(&self, headers: &[(&str, &str)]) -> Vec<Guess> {
        let (own, others): (Vec<_>, Vec<_>) = headers.iter().copied().partition(|&(name, _)| name == self.header);
        let items =
            own.iter().flat_map(|(_, value)| value.split(self.separator)).filter_map(|item| item.split_once('='));
        let items = items.filter(|(_, value)| is_time(value.trim())).map(|(name, _)| format!("{}=", name.trim()));
        let (times, ids): (Vec<_>, Vec<_>) = others.into_iter().partition(|(_, value)| is_time(value));
        let timestamps = items.chain(times.iter().map(|(name, _)| format!("header.{name}"))).take(MOST_TIMESTAMPS);
        let is_ordinary = |name: &str| ORDINARY_HEADERS.iter().any(|start| name.to_lowercase().starts_with(start));
        let ids: Vec<_> =
            ids.into_iter().map(|(name, _)| name).filter(|name| !is_ordinary(name)).take(MOST_IDS).collect();

        let mut guesses = Vec::new();
        for (timestamp, orders) in timestamps.map(|place| (place, &TIMED[..])).chain([("none".into(), &UNTIMED[..])]) {
            guesses.extend(orders.iter().flat_map(|order| self.messages(order, &ids)).map(|message| Guess {
                header: Some(self.header.into()),
                algorithm: self.algorithm.to_string(),
                key: None,
                message: Some(message),
                prefix: Some(self.prefix.into()),
                encoding: Some(self.encoding.to_string()),
                separator: Some(self.separator.into()),
                timestamp: Some(timestamp.clone()),
            }));
        }
        // The common ones first, since each try reads the whole body.
        guesses.sort_by_key(|guess| guess.message.as_ref().map(|message| message.matches('{').count()));
        guesses
    }

    fn messages(&self, order: &str, ids: &[&str]) -> Vec<String> {
        let ids = if order.contains("ID") { ids } else { &[""] };
        let joiners = if order.contains(' ') { &JOINERS[..] } else { &[""] };
        let version = self.prefix.trim_end_matches(['=', ',', ':', ' ']);
        let orders = ids.iter().map(|id| order.replace("ID", &format!("{{header.{id}}}")));
        let joined = orders.flat_map(|order| joiners.iter().map(move |joiner| order.replace(' ', joiner)));
        joined.map(|message| message.replace("VERSION", version)).collect()
    }
}

fn is_time(text: &str) -> bool {
    let this_century = Time::from_seconds(946_684_800)..Time::from_seconds(4_102_444_800);
    Unit::of(text).read(text).is_some_and(|time| this_century.contains(&time))
}

impl Detected {
    /// The keys to put in a route, as YAML.
    pub fn yaml(&self) -> String {
        let json = serde_json::to_string(&self.signature).unwrap_or_default();
        let keys = serde_json::from_str::<JsonObject>(&json).unwrap_or_default().0.into_iter();
        let keys = keys.filter_map(|(key, value)| Some((format!("  {key}"), serde_json::from_str(value.get()).ok()?)));
        let mut yaml = String::from("# The request verifies with this. Put it in the route.\n");
        self.notes.iter().for_each(|note| _ = writeln!(yaml, "# {note}"));
        yaml += "signature:\n";
        for (key, value) in keys.chain(self.public_url.clone().map(|url| ("public_url".into(), url))) {
            let is_word = value.starts_with(char::is_alphabetic)
                && value.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
            // A string of JSON is also one of YAML.
            _ = writeln!(yaml, "{key}: {}", if is_word { value } else { serde_json::Value::from(value).to_string() });
        }
        yaml
    }
}
