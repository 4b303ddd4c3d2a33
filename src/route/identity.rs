//! What a route reads from an event: its keys, type, reference and time.

use std::slice;

use super::key::KeyRules;
use super::select::{Content, Fields, Selector, bounded};
use crate::event::{Metadata, Origin};
use crate::reconcile::plan::Pairing;
use crate::setting::Problems;

/// A larger batch is keyed by its body's hash.
const MAX_ITEMS: usize = 1000;

/// Raise this when the same rules come to give other keys, so that stored events are keyed again.
const KEY_FORMAT: u32 = 1;

/// Marks the key of an unsigned event, so that it never equals the key of a verified one.
pub const UNSIGNED: &str = "|unsigned:";

#[derive(Clone, Debug)]
pub struct Identity {
    pub keys: KeyRules,
    pub kind: Selector,
    pub reference: Selector,
    pub created: Selector,
    pub batch: Selector,
    pub pairing: Option<Pairing>,
    /// The origin of the provider's requests: unsigned on a route that verifies nothing, else verified.
    pub origin: Origin,
}

impl Identity {
    /// `others` are the route's further selectors, each with the key that it is written under.
    pub(super) fn check(&self, others: &[(String, &Selector)], problems: &mut Problems) {
        let keys = self.keys.parts().map(|part| ("dedupe.key", part));
        let keys = keys.chain(others.iter().map(|(key, selector)| (key.as_str(), *selector)));
        for (key, selector) in
            keys.chain([("type", &self.kind), ("reference", &self.reference), ("created", &self.created)])
        {
            if selector.reads_items() && self.batch.is_none() {
                problems.add(key, "`item.` reads from a batch; name its list, such as `batch: body.events`");
            } else if selector.reads_the_root() {
                problems.add(key, "`body` is not a selector of one value; write one such as body.id, or body_hash");
            }
        }
        if self.keys.variant.iter().any(Selector::reads_items) {
            problems.add("dedupe.variant", "a whole request has one variant, so `item.` cannot be read here");
        }
    }

    pub(super) fn selectors(&self) -> impl Iterator<Item = &Selector> {
        let pairing = self.pairing.iter().flat_map(Pairing::selectors);
        let others = [&self.kind, &self.reference, &self.created, &self.batch];
        self.keys.parts().chain(&self.keys.variant).chain(others).chain(pairing)
    }

    /// Everything that decides which keys a request gets.
    pub(super) fn key_settings(&self) -> String {
        let kind = if self.keys.reads_types() { self.kind.to_string() } else { String::new() };
        let Self { keys, batch, .. } = self;
        let is_unsigned = self.origin == Origin::Unsigned;
        format!("format {KEY_FORMAT}; unsigned {is_unsigned}; batch {batch}; type {kind}; key {keys}")
    }

    /// A batch with no items, which is how LINE checks a URL. A body with a type of its own is an event.
    pub fn is_empty_batch(&self, fields: &Fields) -> bool {
        fields.items(&self.batch, 0).is_some() && fields.text(&self.kind).is_none()
    }

    pub fn metadata(&self, fields: &Fields, origin: Origin) -> Metadata {
        let batch = self.items(fields);
        let items = batch.as_deref().unwrap_or(slice::from_ref(fields));
        // A mixed batch has no type, so that no filter drops the items that it wants.
        let mut kinds = items.iter().map(|item| item.text(&self.kind));
        let kind = kinds.next().flatten().filter(|first| kinds.all(|kind| kind.as_ref() == Some(first)));
        let mut metadata = Metadata {
            origin,
            keys: self.item_keys(items),
            alias: self.pairing.as_ref().and_then(|pairing| pairing.alias(fields, kind.as_deref())),
            kind: kind.map(bounded),
            reference: items.iter().find_map(|item| item.text(&self.reference)).map(bounded),
            created: items.iter().filter_map(|item| item.time(&self.created)).max(),
            ..Metadata::default()
        };
        // No signature covers the declared charset, so it must not change a key.
        if let Some(content) = fields.content.without_declared_charset() {
            let fields = fields.reader.read(&content);
            metadata.keys = self.item_keys(self.items(&fields).as_deref().unwrap_or(slice::from_ref(&fields)));
        }
        match origin {
            Origin::Unsigned => self.mark_unsigned(&mut metadata, &fields.content.hash()[Content::HASH_PREFIX.len()..]),
            // An unsigned webhook's key ends in its body's hash, so only the alias can match it to a recovered event.
            Origin::Recovered if self.origin == Origin::Unsigned && self.pairing.is_none() => {
                metadata.alias = metadata.keys.first().cloned()
            }
            _ => {}
        }
        metadata
    }

    /// Anyone can send any key to a route that verifies nothing. With the body's hash in it, a
    /// forgery that comes first cannot make the real event a duplicate. The plain key becomes the
    /// alias, by which searches and recovery still find the event.
    pub fn mark_unsigned(&self, metadata: &mut Metadata, hash: &str) {
        if self.pairing.is_none() {
            metadata.alias = metadata.keys.first().cloned();
        }
        for key in &mut metadata.keys {
            key.extend([UNSIGNED, hash]);
        }
    }

    /// The items of a batch, or else the event alone.
    pub fn items_of<'a>(&self, fields: &Fields<'a>) -> Vec<Fields<'a>> {
        self.items(fields).unwrap_or_else(|| vec![fields.clone()])
    }

    pub(super) fn items<'a>(&self, fields: &Fields<'a>) -> Option<Vec<Fields<'a>>> {
        fields.items(&self.batch, MAX_ITEMS).filter(|items| !items.is_empty())
    }

    /// The distinct keys of the items. None at all if an item has no key, since its batch must then always be delivered.
    fn item_keys(&self, items: &[Fields]) -> Vec<String> {
        let mut keys = Vec::new();
        for item in items {
            let Some(key) = self.keys.key(item, item.text(&self.kind).as_deref()) else { return Vec::new() };
            if !keys.contains(&key) {
                keys.push(key);
            }
        }
        keys
    }
}
