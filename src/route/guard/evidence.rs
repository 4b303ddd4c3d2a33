//! The clues that one request has met.

use http::{Method, Request};
use smallvec::SmallVec;

use super::field::{self, Field, fold_key};
use super::path::Folded;
use super::{AddressId, ClueId, Guard, apps};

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
    met_every_clue: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Query,
    Path,
    Form,
}

impl Evidence {
    pub fn of<B>(guard: &Guard, request: &Request<B>) -> Self {
        let mut evidence = Self::default();
        let query = request.uri().query().unwrap_or_default().as_bytes();
        let sends_data = !matches!(*request.method(), Method::GET | Method::HEAD);
        let path = Folded::new(request.uri().path().as_bytes());
        guard.paths.find(&path, sends_data, &mut |clue| meet(&mut evidence.clues, clue));
        // CodeIgniter takes `/index.php?/hook` for `/hook`.
        if query.starts_with(b"/") {
            let path = Folded::new(query.split(|&byte| byte == b'&').next().unwrap_or_default());
            guard.paths.find(&path, sends_data, &mut |clue| meet(&mut evidence.clues, clue));
        }
        if !guard.keys.is_empty() {
            field::pairs(query).for_each(|field| _ = evidence.note(guard, &field, Source::Query));
            apps::fields_in_path(&path, &mut |field| _ = evidence.note(guard, &field, Source::Path));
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
                met_every_clue: false,
            });
        }
        let seen = &mut self.fields[at];
        seen.is_contested |= field.is_cut || seen.key != *field.key || seen.value != *value;

        let mut meet = |clue: &ClueId| meet(&mut self.clues, *clue);
        known.any_value.iter().for_each(&mut meet);
        if !apps::could_be_anything(&folded_key, &value, field.is_cut) {
            let may_end = |byte| apps::may_end_value(&folded_key, byte);
            field::readings(&value, may_end, |reading| known.values.get(reading).into_iter().for_each(&mut meet));
        } else if !std::mem::replace(&mut seen.met_every_clue, true) {
            known.values.values().for_each(meet);
        }
        true
    }
}

fn meet(clues: &mut SmallVec<[ClueId; 4]>, clue: ClueId) {
    if let Err(at) = clues.binary_search(&clue) {
        clues.insert(at, clue);
    }
}
