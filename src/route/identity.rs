//! What a route reads from an event: its keys, type, reference and time.

use std::borrow::Cow;

use sha2::{Digest, Sha256};
use smallvec::SmallVec;

use super::reconcile::Pairing;
use super::select::{Content, Fields, Selector, Source};
use crate::event::Facts;
use crate::setting::Problems;

/// Longer text is cut and ends in its hash, so that no event can bloat an index.
const MAX_TEXT: usize = 200;
/// A larger batch is keyed by its body's hash.
const MAX_ITEMS: usize = 1000;

#[derive(Clone, Debug)]
pub struct Identity {
    /// The parts of one key. Empty when nothing is deduplicated.
    pub key: Vec<Selector>,
    pub kind: Selector,
    pub reference: Selector,
    pub created: Selector,
    pub batch: Selector,
    pub pairing: Option<Pairing>,
}

impl Identity {
    pub(super) fn check(&self, problems: &mut Problems) {
        let keys = self.key.iter().map(|part| ("dedupe.key", part));
        for (key, selector) in
            keys.chain([("type", &self.kind), ("reference", &self.reference), ("created", &self.created)])
        {
            if selector.reads_items() && self.batch.sources().is_empty() {
                problems.add(key, "`item.` reads from a batch; name its list, such as `batch: body.events`");
            }
        }
        if self.key.iter().any(|part| part.sources().is_empty()) {
            problems.add("dedupe.key", "to deliver every request, write `dedupe: off`");
        }
    }

    pub(super) fn selectors(&self) -> impl Iterator<Item = &Selector> {
        let pairing = self.pairing.iter().flat_map(Pairing::selectors);
        self.key.iter().chain([&self.kind, &self.reference, &self.created, &self.batch]).chain(pairing)
    }

    /// A batch with no items, which is how LINE checks a URL. A body with a type of its own is an event.
    pub fn is_empty_batch(&self, fields: &Fields) -> bool {
        fields.items(&self.batch, 0).is_some() && fields.text(&self.kind).is_none()
    }

    pub fn facts(&self, fields: &Fields) -> Facts {
        let batch = fields.items(&self.batch, MAX_ITEMS).filter(|items| !items.is_empty());
        let items = batch.as_deref().unwrap_or(std::slice::from_ref(fields));
        let mut keys = Vec::new();
        for key in items.iter().filter(|_| !self.key.is_empty()).map(|item| self.key(item)) {
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        // A mixed batch has no type, so that no filter drops the items that it wants.
        let mut kinds = items.iter().map(|item| item.text(&self.kind));
        let kind = kinds.next().flatten().filter(|first| kinds.all(|kind| kind.as_ref() == Some(first)));
        Facts {
            keys,
            alias: self.pairing.as_ref().and_then(|pairing| pairing.alias(fields, kind.as_deref())),
            kind: kind.map(bounded),
            reference: items.iter().find_map(|item| item.text(&self.reference)).map(bounded),
            created: items.iter().filter_map(|item| item.time(&self.created)).max(),
            ..Facts::default()
        }
    }

    /// Different values never give the same key: `\` escapes what would read as a boundary or a hash.
    fn key(&self, fields: &Fields) -> String {
        let parts = self.key.iter().map(|part| fields.text(part).or(part.is_optional.then(Cow::default)));
        let key = match parts.collect::<Option<SmallVec<[_; 4]>>>().as_deref_mut() {
            Some(parts) if parts.iter().all(|part| part.is_empty()) => None,
            Some([_]) if self.key[0].sources() == [Source::BodyHash] => None,
            Some([only]) if only.starts_with('\\') || only.starts_with(Content::HASH_PREFIX) => {
                Some(format!("\\{only}").into())
            }
            Some([only]) => Some(std::mem::take(only)),
            Some(parts) => {
                let escaped: Vec<_> = parts.iter().map(|part| part.replace('\\', r"\\").replace('|', r"\|")).collect();
                Some(escaped.join("|").into())
            }
            None => None,
        };
        key.map_or_else(|| fields.content().hash().into(), bounded)
    }
}

/// Text that is shortened comes out longer than any that is not, so the two cannot be confused.
pub fn bounded(text: Cow<str>) -> String {
    if text.len() <= MAX_TEXT {
        return text.into_owned();
    }
    let start = &text[..text.ceil_char_boundary(MAX_TEXT - 64)];
    format!("{start}…{}", hex::encode(Sha256::digest(text.as_bytes())))
}
