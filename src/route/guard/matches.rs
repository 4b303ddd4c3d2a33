//! The matchers that one request satisfies, and the fields that literals are compared with.

use http::{Method, Request};
use smallvec::SmallVec;

use super::apps::{self, prestashop};
use super::field::{self, Field, fold_key};
use super::index::{AddressId, Guard, MatcherId};
use super::path::FoldedPath;
use super::urls::FieldLocation;
use super::value::{self, Remainder};
use crate::setting::handler_keys::CONTROLLER;

/// A value whose end is unknown satisfies every matcher that begins like it. After this many such searches for one key,
/// the next takes all of the key's matchers and is the last, which bounds the work that a form can cause.
const MAX_PREFIX_SEARCHES: u8 = 8;

#[derive(Default)]
pub struct Matches {
    /// Sorted.
    matchers: SmallVec<[MatcherId; 4]>,
    fields: Vec<SeenField>,
}

/// All occurrences of one folded key.
struct SeenField {
    folded_key: Vec<u8>,
    /// This and the next two are of the first occurrence, decoded but not folded.
    key: Vec<u8>,
    value: Vec<u8>,
    in_query: bool,
    /// Another occurrence differs, and apps disagree on which one counts.
    has_conflict: bool,
    prefix_searches: u8,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FieldSource {
    Query,
    /// An app makes the field out of the path, or out of another field.
    Derived,
    Form,
}

impl Matches {
    pub fn of_head<B>(guard: &Guard, request: &Request<B>) -> Self {
        let mut matches = Self::default();
        let query = request.uri().query().unwrap_or_default().as_bytes();
        let sends_data = !matches!(*request.method(), Method::GET | Method::HEAD);
        let path = FoldedPath::new(request.uri().path().as_bytes());
        let mut add_path = |path: &FoldedPath| {
            for path in std::iter::once(path).chain(&path.without_controls()) {
                guard.paths.find(path, sends_data, &mut |matcher| insert_sorted(&mut matches.matchers, matcher));
            }
        };
        add_path(&path);
        // CodeIgniter takes `/index.php?/hook` for `/hook`.
        if query.starts_with(b"/") {
            add_path(&FoldedPath::new(query.split(|&byte| byte == b'&').next().unwrap_or_default()));
        }
        if !guard.keys.is_empty() {
            field::pairs(query).for_each(|field| matches.add_field(guard, &field, FieldSource::Query));
            apps::fields_in_path(&path, &mut |field| matches.add_field(guard, &field, FieldSource::Derived));
        }
        matches
    }

    /// The addresses that the request names.
    pub fn addresses(&self, guard: &Guard) -> SmallVec<[AddressId; 4]> {
        let patterns = self.matchers.iter().flat_map(|&matcher| &guard.patterns[matcher]);
        let satisfied = patterns.filter(|it| it.matchers.iter().all(|id| self.matchers.binary_search(id).is_ok()));
        let mut addresses: SmallVec<_> = satisfied.map(|pattern| pattern.address).collect();
        addresses.sort_unstable();
        addresses.dedup();
        addresses
    }

    pub fn is_empty(&self) -> bool {
        self.matchers.is_empty()
    }

    pub fn has_key(&self, folded_key: &[u8]) -> bool {
        self.fields.iter().any(|seen| seen.folded_key == folded_key)
    }

    /// Whether the query has this key with this value, and no other occurrence differs. An empty value stands for any.
    pub fn has_query_pair(&self, key: &[u8], value: &[u8]) -> bool {
        let agrees = |seen: &SeenField| value.is_empty() || seen.value == value && !seen.has_conflict;
        self.fields.iter().any(|seen| seen.in_query && seen.key == key && agrees(seen))
    }

    pub fn add_field(&mut self, guard: &Guard, field: &Field, source: FieldSource) {
        let folded_key = fold_key(&field.key);
        let Some(watched) = guard.keys.get(&*folded_key) else { return };
        let value = field.value();
        let at = self.fields.iter().position(|seen| seen.folded_key == *folded_key).unwrap_or(self.fields.len());
        if at == self.fields.len() {
            self.fields.push(SeenField {
                folded_key: folded_key.to_vec(),
                key: field.key.to_vec(),
                value: value.to_vec(),
                in_query: source == FieldSource::Query,
                has_conflict: false,
                prefix_searches: 0,
            });
        }
        let seen = &mut self.fields[at];
        seen.has_conflict |= field.is_truncated || seen.key != *field.key || seen.value != *value;

        if source == FieldSource::Form && watched.location == FieldLocation::Query {
            return;
        }

        let mut satisfy = |matcher: MatcherId| insert_sorted(&mut self.matchers, matcher);
        watched.any_value.into_iter().for_each(&mut satisfy);
        value::readings(&folded_key, &value, field.is_truncated, |name, rest| match rest {
            Remainder::Nothing => watched.values.get(name).into_iter().flat_map(|it| it.all()).for_each(&mut satisfy),
            Remainder::Tail => watched.values.get(name).and_then(|it| it.with_tail).into_iter().for_each(&mut satisfy),
            Remainder::Unknown
                if seen.prefix_searches <= MAX_PREFIX_SEARCHES && watched.with_prefix(name).next().is_some() =>
            {
                watched
                    .with_prefix(if seen.prefix_searches < MAX_PREFIX_SEARCHES { name } else { b"" })
                    .for_each(&mut satisfy);
                seen.prefix_searches += 1;
            }
            Remainder::Unknown => {}
        });
        if *folded_key == *CONTROLLER {
            let mut report = |field: Field| self.add_field(guard, &field, FieldSource::Derived);
            prestashop::fields_in_controller(&value, field.is_truncated, &mut report);
        }
    }
}

fn insert_sorted(matchers: &mut SmallVec<[MatcherId; 4]>, matcher: MatcherId) {
    if let Err(at) = matchers.binary_search(&matcher) {
        matchers.insert(at, matcher);
    }
}
