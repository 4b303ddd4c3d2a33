//! The clues that one request has met.

use http::{Method, Request};
use smallvec::SmallVec;

use super::apps::prestashop;
use super::field::{self, Field, fold_key};
use super::path::Folded;
use super::reach::Carrier;
use super::value::{self, Rest};
use super::{AddressId, ClueId, Guard, apps};
use crate::setting::handler_keys::CONTROLLER;

/// How often one key's values may each have a range of names looked up. The next one names them all, which bounds
/// the work that a form can cause.
const MAX_RANGES: u8 = 8;

#[derive(Default)]
pub struct Evidence {
    /// Sorted.
    clues: SmallVec<[ClueId; 4]>,
    fields: Vec<Seen>,
}

/// All occurrences of one folded key.
struct Seen {
    folded_key: Vec<u8>,
    /// Of the first occurrence.
    key: Vec<u8>,
    value: Vec<u8>,
    in_query: bool,
    /// Another occurrence differs, and apps disagree on which one counts.
    is_contested: bool,
    /// How many readings have been the start of some name, with an unknown rest.
    ranges: u8,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Query,
    /// An app makes the field out of the path, or out of another field.
    Derived,
    Form,
}

impl Evidence {
    pub fn of<B>(guard: &Guard, request: &Request<B>) -> Self {
        let mut evidence = Self::default();
        let query = request.uri().query().unwrap_or_default().as_bytes();
        let sends_data = !matches!(*request.method(), Method::GET | Method::HEAD);
        let path = Folded::new(request.uri().path().as_bytes());
        let mut follow = |path: &Folded| {
            for path in std::iter::once(path).chain(&path.without_controls()) {
                guard.paths.find(path, sends_data, &mut |clue| meet(&mut evidence.clues, clue));
            }
        };
        follow(&path);
        // CodeIgniter takes `/index.php?/hook` for `/hook`.
        if query.starts_with(b"/") {
            follow(&Folded::new(query.split(|&byte| byte == b'&').next().unwrap_or_default()));
        }
        if !guard.keys.is_empty() {
            field::pairs(query).for_each(|field| _ = evidence.note(guard, &field, Source::Query));
            apps::fields_in_path(&path, &mut |field| _ = evidence.note(guard, &field, Source::Derived));
        }
        evidence
    }

    pub fn addresses(&self, guard: &Guard) -> SmallVec<[AddressId; 4]> {
        let patterns = self.clues.iter().flat_map(|&clue| &guard.patterns[clue]);
        let met = patterns.filter(|(clues, _)| clues.iter().all(|clue| self.clues.binary_search(clue).is_ok()));
        let mut addresses: SmallVec<_> = met.map(|&(_, address)| address).collect();
        addresses.sort_unstable();
        addresses.dedup();
        addresses
    }

    pub fn is_empty(&self) -> bool {
        self.clues.is_empty()
    }

    pub fn has(&self, folded_key: &[u8]) -> bool {
        self.fields.iter().any(|seen| seen.folded_key == folded_key)
    }

    /// Whether the query has this key with this value, and nothing says otherwise. An empty value stands for any.
    pub fn is_plainly(&self, key: &[u8], value: &[u8]) -> bool {
        let agrees = |seen: &Seen| value.is_empty() || seen.value == value && !seen.is_contested;
        self.fields.iter().any(|seen| seen.in_query && seen.key == key && agrees(seen))
    }

    pub fn note(&mut self, guard: &Guard, field: &Field, source: Source) -> bool {
        let folded_key = fold_key(&field.key);
        let Some(known) = guard.keys.get(&*folded_key) else { return false };
        let value = field.value();
        let at = self.fields.iter().position(|seen| seen.folded_key == *folded_key).unwrap_or(self.fields.len());
        if at == self.fields.len() {
            self.fields.push(Seen {
                folded_key: folded_key.to_vec(),
                key: field.key.to_vec(),
                value: value.to_vec(),
                in_query: source == Source::Query,
                is_contested: false,
                ranges: 0,
            });
        }
        let seen = &mut self.fields[at];
        seen.is_contested |= field.is_cut || seen.key != *field.key || seen.value != *value;

        if source == Source::Form && known.carrier == Carrier::Query {
            return true;
        }

        let mut meet = |clue: ClueId| meet(&mut self.clues, clue);
        known.any_value.into_iter().for_each(&mut meet);
        value::readings(&folded_key, &value, field.is_cut, |name, rest| match rest {
            Rest::Nothing => known.values.get(name).into_iter().flat_map(|it| it.all()).for_each(&mut meet),
            Rest::Tail => known.values.get(name).and_then(|it| it.with_tail).into_iter().for_each(&mut meet),
            Rest::Unknown if seen.ranges <= MAX_RANGES && known.beginning(name).next().is_some() => {
                known.beginning(if seen.ranges < MAX_RANGES { name } else { b"" }).for_each(&mut meet);
                seen.ranges += 1;
            }
            Rest::Unknown => {}
        });
        if *folded_key == *CONTROLLER {
            let mut report = |field: Field| _ = self.note(guard, &field, Source::Derived);
            prestashop::fields_in_controller(&value, field.is_cut, &mut report);
        }
        true
    }
}

fn meet(clues: &mut SmallVec<[ClueId; 4]>, clue: ClueId) {
    if let Err(at) = clues.binary_search(&clue) {
        clues.insert(at, clue);
    }
}
