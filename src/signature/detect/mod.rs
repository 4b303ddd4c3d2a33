//! Works out a scheme from a request and its secret, by trying the plausible ones.
//!
//! A guess is made of the same settings that a config has, and is checked by the same code, so what
//! is found is sure to verify.

mod fields;
mod headers;

use std::fmt::Write;
use std::iter;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::key::{PreparedKey, SecretKey};
use super::request::JsonObject;
use super::{Algorithm, Encoding, KeyForm, Scheme, SchemeContext, SignatureSettings, SigningKey};
use crate::event::Request;
use crate::setting::{Problems, Secret, mask};

/// Words that the name of a signature's header or field may have.
const SIGNATURE_WORDS: [&str; 8] = ["sig", "hash", "mac", "sum", "key", "verif", "auth", "digest"];

/// Ordered by how far the search came.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum NotDetected {
    #[error(
        "the request has no signature of a kind that tollhook knows: no header or field holds a digest or the secret. \
         If the provider signs nothing, write `signature: none` and `allow_from`"
    )]
    NoSignature,
    #[error(
        "the request has no signature of a kind that a secret can make, but seems to be signed with a private key; give \
         the route the provider's `public_keys`, and an `algorithm` such as rsa-sha256"
    )]
    PublicKey,
    #[error(
        "no scheme fits; check that the secret is this endpoint's own, and that the body is whole and has not been \
         reformatted"
    )]
    NoFit,
}

/// What to put in a route.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Detected {
    pub signature: Guess,
    /// Set if the signature covers it.
    pub public_url: Option<String>,
    /// Set if the event is in the query.
    pub methods: Option<Vec<String>>,
    /// What one request could not settle.
    pub notes: Vec<String>,
}

/// The keys of `signature:`. All that apply are given, so that nothing of a preset remains.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
#[schema(as = DetectedSignature)]
pub struct Guess {
    header: Option<String>,
    from: Option<String>,
    algorithm: String,
    key: Option<String>,
    message: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fields: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pin: Option<Value>,
    content: Option<String>,
    prefix: Option<String>,
    encoding: Option<String>,
    separator: Option<String>,
    timestamp: Option<String>,
}

/// A request, and all that its signature may have been made with.
#[derive(Clone, Copy)]
struct Specimen<'a> {
    request: &'a Request,
    context: SchemeContext<'a>,
    secrets: &'a [Secret],
}

/// What the length and the alphabet of a text say about how it was made.
#[derive(Clone, Copy, PartialEq)]
struct DigestShape {
    encoding: Encoding,
    hmac: Algorithm,
    hash: Algorithm,
    /// It has none of the characters that tell the two alphabets of base64 apart.
    is_ambiguous: bool,
}

/// `presets` are the names of the presets, with their `signature:`.
pub fn detect(
    request: &Request,
    context: SchemeContext,
    secrets: &[Secret],
    presets: &[(&str, Value)],
) -> Result<Detected, NotDetected> {
    let context = SchemeContext { has_events_in_query: request.body.is_empty(), ..context };
    let specimen = Specimen { request, context, secrets };
    let headers: Vec<_> =
        request.headers.iter().filter_map(|(name, value)| Some((name, str::from_utf8(value).ok()?))).collect();
    let in_headers = headers::candidates(&headers);
    let fields = fields::of(request);
    let in_fields = fields::candidates(&fields);

    let over_the_body = || {
        in_headers.iter().find_map(|candidate| {
            let guess = specimen.fit(candidate.guesses(&headers)).or_else(|| specimen.fit(candidate.hash_guesses()))?;
            Some((guess, candidate.shape.notes()))
        })
    };
    let by_name = || {
        let in_body = [Algorithm::TwoC2p, Algorithm::Adyen, Algorithm::Midtrans].map(Guess::of);
        let guess = in_body.into_iter().chain(headers::tokens(&headers, secrets)).find_map(|it| specimen.fit(vec![it]));
        Some((guess?, Vec::new()))
    };
    let as_a_preset = || {
        presets.iter().find_map(|(name, signature)| {
            let guess = Guess::of_preset(signature).find_map(|guess| specimen.fit(vec![guess]))?;
            Some((
                guess,
                vec![format!("The preset `{name}` signs in this way. If it is that provider, use the preset.")],
            ))
        })
    };
    let over_fields = || in_fields.iter().find_map(|candidate| candidate.search(specimen));
    let Some((signature, mut notes)) = over_the_body().or_else(by_name).or_else(as_a_preset).or_else(over_fields)
    else {
        let mut values = headers.iter().copied().chain(fields.iter().map(|field| (&*field.name, &*field.text)));
        return Err(if !in_headers.is_empty() || !in_fields.is_empty() {
            NotDetected::NoFit
        } else if values.any(|(name, text)| is_public_key_signature(name, text)) {
            NotDetected::PublicKey
        } else {
            NotDetected::NoSignature
        });
    };

    let covers_url = signature.message.as_ref().is_some_and(|message| message.contains("url}"));
    let signed_url = context.public_url.filter(|_| covers_url);
    let public_url = signed_url.map(mask::addresses);
    if public_url.as_deref() != signed_url {
        notes.push(format!("In public_url, put the URL's own values in place of {}.", mask::MASK));
    }
    let methods = context.has_events_in_query.then(|| vec![request.method.clone()]);
    Ok(Detected { signature, public_url, methods, notes })
}

/// The first scheme that is found, or else the failure of the search that came furthest.
pub fn first(searches: impl Iterator<Item = Result<Detected, NotDetected>>) -> Result<Detected, NotDetected> {
    let mut furthest = NotDetected::NoSignature;
    for search in searches {
        match search {
            Ok(detected) => return Ok(detected),
            Err(fault) => furthest = furthest.max(fault),
        }
    }
    Err(furthest)
}

impl Specimen<'_> {
    /// The first guess that verifies under some form of some secret. All have the same algorithm.
    fn fit(self, guesses: Vec<Guess>) -> Option<Guess> {
        let first = guesses.first()?;
        let algorithm = first.algorithm.parse().ok()?;
        let given = first.key.as_ref().and_then(|form| form.parse().ok());
        let key = |(form, key)| {
            let prepared = iter::once(Some(Ok(PreparedKey::Secret(key))));
            Some((form, SigningKey::new("".into(), "", None, prepared).ok()?))
        };
        let (forms, keys): (Vec<KeyForm>, Vec<_>) = self.keys(algorithm, given).filter_map(key).unzip();
        guesses.into_iter().find_map(|guess| {
            let settings: SignatureSettings = serde_json::to_value(&guess).and_then(serde_json::from_value).ok()?;
            let scheme = Scheme::new(vec![settings], self.context, &mut Problems::default())?;
            let key = scheme.verify(&keys, self.request).ok()?.key;
            let form = forms[keys.iter().position(|other| std::ptr::eq(other, key))?];
            let has_key = !matches!(algorithm, Algorithm::Token | Algorithm::Midtrans);
            Some(Guess { key: has_key.then(|| form.to_string()), ..guess })
        })
    }

    /// Each secret in each form that it can have, or in the `given` one.
    fn keys(&self, algorithm: Algorithm, given: Option<KeyForm>) -> impl Iterator<Item = (KeyForm, SecretKey)> {
        let forms = given.map_or(vec![KeyForm::Text, KeyForm::Base64, KeyForm::Hex], |form| vec![form]);
        let secrets = forms.into_iter().flat_map(|form| self.secrets.iter().map(move |secret| (form, secret)));
        secrets.filter_map(move |(form, secret)| Some((form, SecretKey::new(secret, form, algorithm).ok()?)))
    }
}

impl DigestShape {
    /// `name` is that of the header or the field.
    fn of(name: &str, text: &str) -> Option<Self> {
        let encodings = match text.len() % 4 {
            0 => [Encoding::Hex, Encoding::Base64, Encoding::Base64Url],
            _ => [Encoding::Hex, Encoding::Base64Url, Encoding::Base64],
        };
        let (encoding, digest) = encodings.into_iter().find_map(|encoding| Some((encoding, encoding.decode(text)?)))?;
        let (hmac, hash) = match digest.len() {
            // Many ids have this length too.
            16 if names_a_signature(name) => (Algorithm::HmacMd5, Algorithm::Md5),
            20 => (Algorithm::HmacSha1, Algorithm::Sha1),
            32 => (Algorithm::HmacSha256, Algorithm::Sha256),
            48 => (Algorithm::HmacSha384, Algorithm::Sha384),
            64 => (Algorithm::HmacSha512, Algorithm::Sha512),
            _ => return None,
        };
        let is_ambiguous = encoding != Encoding::Hex && !text.contains(['+', '/', '-', '_']);
        Some(Self { encoding, hmac, hash, is_ambiguous })
    }

    fn notes(self) -> Vec<String> {
        let note = "If some events are refused, or the app refuses some, try the other of base64 and base64url.";
        Vec::from_iter(self.is_ambiguous.then(|| note.into()))
    }
}

fn names_a_signature(name: &str) -> bool {
    SIGNATURE_WORDS.iter().any(|word| name.to_lowercase().contains(word))
}

/// An ECDSA signature is a little longer than the longest digest, and an RSA one much longer.
fn is_public_key_signature(name: &str, text: &str) -> bool {
    name.to_lowercase().contains("sig") && Encoding::Base64.decode(text).is_some_and(|bytes| bytes.len() > 64)
}

impl Guess {
    fn of(algorithm: Algorithm) -> Self {
        Self { algorithm: algorithm.to_string(), ..Self::default() }
    }

    /// One for each variant of a preset's `signature:`. A variant that a guess cannot express is left out; those sign
    /// the body in a header, and the search finds them.
    fn of_preset(signature: &Value) -> impl Iterator<Item = Self> {
        let defaults =
            serde_json::json!({"algorithm": "hmac-sha256", "message": "{fields}", "encoding": "hex", "prefix": ""});
        let variants = signature["any_of"].as_array().cloned().unwrap_or(vec![Value::Null]);
        variants.into_iter().filter_map(move |variant| {
            let keys = [&defaults, signature, &variant].into_iter().filter_map(Value::as_object).flatten();
            serde_json::from_value(keys.map(|(key, value)| (key, value.clone())).collect()).ok()
        })
    }
}

impl Detected {
    /// The keys to put in a route, as YAML.
    pub fn yaml(&self) -> String {
        let mut yaml = String::from("# The request verifies with this. Put it in the route.\n");
        self.notes.iter().for_each(|note| _ = writeln!(yaml, "# {note}"));
        yaml += "signature:\n";
        let json = serde_json::to_vec(&self.signature).unwrap_or_default();
        for (key, value) in JsonObject::parse(&json).unwrap_or_default().0 {
            write_key(&mut yaml, &format!("  {key}"), value.get());
        }
        write_key(&mut yaml, "public_url", &serde_json::json!(self.public_url).to_string());
        write_key(&mut yaml, "methods", &serde_json::json!(self.methods).to_string());
        yaml
    }
}

/// JSON is also YAML. A word is written without its quotes, and null not at all.
fn write_key(yaml: &mut String, key: &str, json: &str) {
    let bare = json.trim_matches('"');
    let is_word = bare.starts_with(char::is_alphabetic)
        && bare.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
    if json != "null" {
        _ = writeln!(yaml, "{key}: {}", if is_word { bare } else { json });
    }
}
