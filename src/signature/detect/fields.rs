//! Guesses for a signature in a field: over all the other fields, or over some of them by name.

use std::borrow::Cow;

use serde_json::{Value, json};

use super::{DigestShape, Guess, Specimen, names_a_signature};
use crate::event::Request;
use crate::signature::field_list::FieldContainer;
use crate::signature::request::{FieldValue, ParsedRequest};

/// These bound the search, whatever a request holds.
const MOST_SIGNATURES: usize = 2;
const MOST_OBJECTS: usize = 2;
const MOST_NAMED: usize = 40;
const LONGEST_NAMED_VALUE: usize = 256;
/// Every choice is tried of this many fields, in the order sent and by name.
const MOST_CHOSEN_FROM: usize = 12;
/// Every order is tried of as many fields as keeps the number of orders within this.
const MOST_ORDERS: usize = 14_000;

/// How providers write one field, and what they put between two.
const STYLES: [(&str, &str); 10] = [
    ("{value}", ""),
    ("{value}", "|"),
    ("{value}", ":"),
    ("{name}={value}", "&"),
    ("{name}={value|urlencode}", "&"),
    ("{name}={value}", ""),
    ("{name}={value}", "|"),
    ("{name}{value}", ""),
    ("{name}{value}", "|"),
    ("{value|length}{value}", ""),
];
/// The first styles are those in which providers sign named fields.
const NAMED_STYLES: usize = 4;
const SORTS: [&str; 4] = ["name", "as-sent", "name-nocase", "text-nocase"];
/// Messages for a plain hash, with a space for what joins the fields.
const HASHED: [&str; 7] = [
    "{fields} {secret}",
    "{secret} {fields}",
    "{fields}{secret}",
    "{secret}{fields}{secret}",
    "{fields}&key={secret}",
    "{fields}&secret={secret}",
    "{fields}&passphrase={secret|urlencode}",
];

/// A field of the query, the form or a JSON object.
pub(super) struct SpecimenField {
    /// As `fields.of` names its place.
    of: String,
    pub name: String,
    pub text: String,
    bytes: Vec<u8>,
}

/// A field that has the form of a digest.
pub(super) struct FieldCandidate<'a> {
    signature: &'a SpecimenField,
    shape: DigestShape,
    all: &'a [SpecimenField],
}

pub(super) fn of(request: &Request) -> Vec<SpecimenField> {
    let request = ParsedRequest::new(request);
    let read = |of: &str| {
        let seen = |(name, value): (&[u8], FieldValue)| SpecimenField {
            of: of.into(),
            name: String::from_utf8_lossy(name).into(),
            text: String::from_utf8_lossy(&value.bytes).into(),
            bytes: value.bytes.into_owned(),
        };
        of.parse::<FieldContainer>()
            .ok()?
            .read(&request, "", |fields| Vec::from_iter(fields.into_iter().map(seen)))
            .ok()
    };
    let mut fields: Vec<_> = ["form", "query", "body"].into_iter().filter_map(read).flatten().collect();
    let objects = fields.iter().filter(|field| field.of == "body" && field.text.starts_with('{')).take(MOST_OBJECTS);
    let nested: Vec<_> = objects.filter_map(|field| read(&format!("body.{}", field.name))).flatten().collect();
    fields.extend(nested);
    fields
}

pub(super) fn candidates(all: &[SpecimenField]) -> Vec<FieldCandidate<'_>> {
    let candidate = |signature| {
        Some(FieldCandidate { signature, all, shape: DigestShape::of(&signature.name, signature.text.trim())? })
    };
    let mut found: Vec<_> = all.iter().filter_map(|field: &SpecimenField| candidate(field)).collect();
    found.sort_by_key(|found| !names_a_signature(&found.signature.name));
    found.truncate(MOST_SIGNATURES);
    found
}

impl FieldCandidate<'_> {
    /// A scheme that verifies, and notes on it.
    pub fn search(&self, specimen: Specimen) -> Option<(Guess, Vec<String>)> {
        // JSON's signature may stand beside the object that it covers.
        let mut places: Vec<_> = self.all.iter().map(|field| &*field.of).collect();
        places.retain(|of| of.split('.').next() == self.signature.of.split('.').next());
        places.dedup();
        let mut notes = self.shape.notes();
        let guess = places.iter().find_map(|of| self.over_all(of, specimen)).or_else(|| {
            notes.push(
                "A field that was empty or absent in this request may be signed too; see the provider's docs.".into(),
            );
            places.iter().find_map(|of| self.over_named(of, specimen))
        })?;
        if guess.fields.as_ref().is_some_and(|fields| fields["join"] == "" && fields["each"] == "{value}") {
            notes
                .push("With nothing between the values, characters can move from one to the next; add a `pin`.".into());
        }
        Some((guess, notes))
    }

    fn over_all(&self, of: &str, specimen: Specimen) -> Option<Guess> {
        let own = &self.signature.name;
        // A field that names the algorithm, such as `sign_type` beside `sign`, is often left out.
        let beside = self
            .others(of)
            .map(|field| &field.name)
            .filter(|name| name.to_lowercase().starts_with(&own.to_lowercase()));
        let beside: Vec<_> = beside.collect();
        let mut choices = vec![json!({})];
        choices.extend((!beside.is_empty()).then(|| json!({"except": beside})));
        if let Some((start, _)) = own.split_once('_') {
            let within = choices.iter().map(|choice| merged(choice, json!({"only": format!("{start}_*")})));
            choices.extend(within.collect::<Vec<_>>());
        }
        let mut lists = Vec::new();
        for choice in &choices {
            for (each, join) in STYLES {
                lists.extend(
                    SORTS.map(|sort| merged(choice, json!({"of": of, "sort": sort, "each": each, "join": join}))),
                );
            }
        }
        self.fit(&lists, specimen)
    }

    /// There are too many lists of names to try each as a scheme, so their digests are compared first.
    fn over_named(&self, of: &str, specimen: Specimen) -> Option<Guess> {
        let signature = self.shape.encoding.decode(self.signature.text.trim())?;
        let macs: Vec<_> = specimen.keys(self.shape.hmac, None).map(|(_, key)| key).collect();
        let hashes: Vec<_> = specimen.keys(self.shape.hash, Some(Default::default())).map(|(_, key)| key).collect();
        STYLES[..NAMED_STYLES].iter().find_map(|&(each, join)| {
            let fields = self.others(of).filter(|field| field.bytes.len() <= LONGEST_NAMED_VALUE);
            let fields: Vec<_> =
                fields.filter(|field| !(field.bytes.is_empty() && join.is_empty())).take(MOST_NAMED).collect();
            let name =
                |field: &SpecimenField| if each == "{value}" { String::new() } else { format!("{}=", field.name) };
            let texts: Vec<_> = fields.iter().map(|field| [name(field).as_bytes(), &field.bytes].concat()).collect();
            let is_signed = |list: &Vec<usize>| {
                let joined = Vec::from_iter(list.iter().map(|&at| &texts[at][..])).join(join.as_bytes());
                macs.iter().any(|key| (key.digest)(&[Cow::from(&joined)]) == signature)
                    || hashes.iter().any(|key| {
                        let orders = [[&joined, join.as_bytes(), key.bytes()], [key.bytes(), join.as_bytes(), &joined]];
                        orders.iter().any(|order| (key.digest)(&order.map(Cow::from)) == signature)
                    })
            };
            let only: Vec<_> = lists(&fields).into_iter().find(is_signed)?.iter().map(|&at| &fields[at].name).collect();
            self.fit(&[json!({"of": of, "only": only, "each": each, "join": join})], specimen)
        })
    }

    /// The first of these values of `fields` that verifies, under an HMAC or a plain hash.
    fn fit(&self, lists: &[Value], specimen: Specimen) -> Option<Guess> {
        let guesses = |algorithm, messages: &[&str]| {
            let guess = |fields: &Value, message: &str| Guess {
                from: Some(format!("{}.{}", self.signature.of, self.signature.name)),
                message: Some(message.replace(' ', fields["join"].as_str().unwrap_or_default())),
                fields: Some(fields.clone()),
                prefix: Some(String::new()),
                encoding: Some(self.shape.encoding.to_string()),
                ..Guess::of(algorithm)
            };
            lists.iter().flat_map(|fields| messages.iter().map(|message| guess(fields, message))).collect()
        };
        specimen
            .fit(guesses(self.shape.hmac, &["{fields}"]))
            .or_else(|| specimen.fit(guesses(self.shape.hash, &HASHED)))
    }

    fn others(&self, of: &str) -> impl Iterator<Item = &SpecimenField> {
        self.all.iter().filter(move |field| field.of == of && !std::ptr::eq(*field, self.signature))
    }
}

/// Lists of positions in `fields`: every choice of them in the order sent and by name, and short lists in every order.
fn lists(fields: &[&SpecimenField]) -> Vec<Vec<usize>> {
    let as_sent: Vec<_> = (0..fields.len()).collect();
    let mut by_name = as_sent.clone();
    by_name.sort_by_key(|&at| &fields[at].name);
    let mut lists = Vec::new();
    for order in [as_sent.clone(), by_name] {
        let order = &order[..order.len().min(MOST_CHOSEN_FROM)];
        let chosen =
            |bits: u32| order.iter().enumerate().filter(move |(bit, _)| bits >> bit & 1 == 1).map(|(_, &at)| at);
        lists.extend((1..1 << order.len()).map(|bits| chosen(bits).collect()));
    }
    let mut orders = vec![Vec::new()];
    for length in 0..fields.len() {
        if orders.len() * (fields.len() - length) > MOST_ORDERS {
            break;
        }
        let longer = |order: &Vec<usize>| {
            Vec::from_iter(as_sent.iter().filter(|at| !order.contains(at)).map(|&at| [&order[..], &[at]].concat()))
        };
        orders = orders.iter().flat_map(longer).collect();
        lists.extend_from_slice(&orders);
    }
    lists
}

fn merged(first: &Value, second: Value) -> Value {
    [first, &second]
        .into_iter()
        .filter_map(Value::as_object)
        .flatten()
        .map(|(key, value)| (key, value.clone()))
        .collect()
}
