//! Guesses for a signature in a header, over the body.

use std::cmp::Reverse;

use super::{DigestShape, Guess};
use crate::event::Time;
use crate::setting::Secret;
use crate::signature::Algorithm;
use crate::signature::timestamp::Unit;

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

/// Something in a header that has the form of a digest.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct DigestCandidate<'a> {
    header: &'a str,
    separator: char,
    prefix: &'a str,
    pub shape: DigestShape,
}

pub(super) fn tokens(headers: &[(&str, &str)], secrets: &[Secret]) -> Vec<Guess> {
    let token = |&(name, value): &(&str, &str)| {
        let prefix = secrets.iter().find_map(|secret| value.strip_suffix(secret.expose()))?;
        Some(Guess { header: Some(name.into()), prefix: Some(prefix.into()), ..Guess::of(Algorithm::Token) })
    };
    headers.iter().filter_map(token).collect()
}

pub(super) fn candidates<'a>(headers: &[(&'a str, &'a str)]) -> Vec<DigestCandidate<'a>> {
    let mut found = Vec::new();
    for &(header, value) in headers {
        let unused = [',', ' ', ';'].into_iter().find(|&separator| !value.contains(separator));
        for separator in [',', ';', ' '].into_iter().filter(|&mark| value.contains(mark) || Some(mark) == unused) {
            for item in value.split(separator).map(str::trim) {
                let label = item.find(['=', ',', ':', ' ']).filter(|_| item.starts_with(char::is_alphabetic));
                for (prefix, text) in label.map(|end| end + 1).into_iter().chain([0]).map(|end| item.split_at(end)) {
                    let candidate =
                        DigestShape::of(header, text).map(|shape| DigestCandidate { header, separator, prefix, shape });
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

impl DigestCandidate<'_> {
    pub fn guesses(&self, headers: &[(&str, &str)]) -> Vec<Guess> {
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
                algorithm: self.shape.hmac.to_string(),
                message: Some(message),
                prefix: Some(self.prefix.into()),
                encoding: Some(self.shape.encoding.to_string()),
                separator: Some(self.separator.into()),
                timestamp: Some(timestamp.clone()),
                ..Guess::default()
            }));
        }
        // The common ones first, since each try reads the whole body.
        guesses.sort_by_key(|guess| guess.message.as_ref().map(|message| message.matches('{').count()));
        guesses
    }

    /// A plain hash of the body and the secret.
    pub fn hash_guesses(&self) -> Vec<Guess> {
        let guess = |message: &str| Guess {
            header: Some(self.header.into()),
            message: Some(message.into()),
            prefix: Some(self.prefix.into()),
            encoding: Some(self.shape.encoding.to_string()),
            separator: Some(self.separator.into()),
            ..Guess::of(self.shape.hash)
        };
        ["{body}{secret}", "{secret}{body}"].map(guess).into()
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
