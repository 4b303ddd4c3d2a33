//! The matchers of all routes, filed so that the cost of a request does not depend on the number of routes.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;

use super::literal::Literal;
use super::matches::Matches;
use super::path::PathTree;
use super::urls::{FieldLocation, FieldMatcher, Matcher, RouteUrls, ValueMatcher};

/// Equal matchers have the same id, whichever routes they come from.
pub type MatcherId = usize;
/// A position in `Guard::addresses`.
pub type AddressId = usize;

/// Routes are known by their position in the list that the guard was built from.
#[derive(Debug, Default)]
pub struct Guard {
    pub(super) paths: PathTree,
    /// By folded key. It is searched for every field of a form, where comparing is quicker than hashing.
    pub(super) keys: BTreeMap<Vec<u8>, WatchedKey>,
    /// By matcher id. A pattern is listed under its rarest matcher only, so that a common one leads to few patterns.
    pub(super) patterns: Vec<Vec<Pattern>>,
    pub(super) addresses: Vec<IndexedAddress>,
    /// By route.
    pub(super) exceptions: Vec<Vec<Literal>>,
    /// Whether fields alone can name a route, so that every form must be read.
    pub(super) reads_forms: bool,
    pub(super) has_exceptions: bool,
}

/// A request that satisfies all of `matchers` names `address`.
#[derive(Debug)]
pub struct Pattern {
    pub matchers: Vec<MatcherId>,
    pub address: AddressId,
}

/// The matchers for a key that some address or exception mentions.
#[derive(Debug, Default)]
pub struct WatchedKey {
    /// By folded value.
    pub values: BTreeMap<Vec<u8>, ValueMatchers>,
    pub any_value: Option<MatcherId>,
    /// The widest that any of its matchers has.
    pub location: FieldLocation,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ValueMatchers {
    whole: Option<MatcherId>,
    pub with_tail: Option<MatcherId>,
}

/// An address, and the routes that share it.
#[derive(Debug)]
pub struct IndexedAddress {
    pub literal: Literal,
    pub exemption: Option<Literal>,
    /// By host. Routes that take any host are under "".
    pub routes: HashMap<String, Vec<usize>>,
    /// The addresses that a request names even when it spells this one exactly, as `/hooks/a` also names `/hooks`.
    pub overlaps: Vec<AddressId>,
}

/// How well a request's host fits an address's routes, worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum HostFit {
    Other,
    Any,
    Same,
}

impl Guard {
    pub(super) fn index(routes: &[&RouteUrls]) -> Self {
        let mut guard = Self::default();
        let mut address_ids = HashMap::new();
        let mut patterns = Vec::new();
        for (route, urls) in routes.iter().enumerate() {
            for address in &urls.addresses {
                let id = *address_ids.entry(address.literal.to_string()).or_insert(guard.addresses.len());
                if id == guard.addresses.len() {
                    guard.addresses.push(IndexedAddress {
                        literal: address.literal.clone(),
                        exemption: address.exemption.clone(),
                        routes: HashMap::new(),
                        overlaps: Vec::new(),
                    });
                    for pattern in &address.patterns {
                        guard.reads_forms |= pattern.iter().all(Matcher::can_be_in_form);
                        let matchers = pattern.iter().map(|matcher| guard.register(matcher)).collect();
                        patterns.push(Pattern { matchers, address: id });
                    }
                }
                guard.addresses[id].routes.entry(urls.host.clone()).or_default().push(route);
            }
            let literals = urls.addresses.iter().flat_map(|it| [&it.literal].into_iter().chain(&it.exemption));
            for key in literals.chain(&urls.exceptions).flat_map(Literal::keys) {
                guard.keys.entry(key).or_default();
            }
            guard.has_exceptions |= !urls.exceptions.is_empty();
            guard.exceptions.push(urls.exceptions.clone());
        }

        let mut uses = vec![0; guard.patterns.len()];
        patterns.iter().flat_map(|pattern| &pattern.matchers).for_each(|&matcher| uses[matcher] += 1);
        for pattern in patterns {
            if let Some(&rarest) = pattern.matchers.iter().min_by_key(|&&matcher| uses[matcher]) {
                guard.patterns[rarest].push(pattern);
            }
        }
        for id in 0..guard.addresses.len() {
            let matches = Matches::of_head(&guard, &guard.addresses[id].literal.example(""));
            guard.addresses[id].overlaps = matches.addresses(&guard).into_vec();
        }
        guard
    }

    /// The matcher's id, which is a new one unless an equal matcher came before.
    fn register(&mut self, matcher: &Matcher) -> MatcherId {
        let slot = match matcher {
            Matcher::Path(path) => self.paths.slot(path),
            Matcher::Field(FieldMatcher { key, value, location }) => {
                let key = self.keys.entry(key.clone()).or_default();
                key.location = key.location.max(*location);
                match value {
                    ValueMatcher::Any => &mut key.any_value,
                    ValueMatcher::Whole(value) => &mut key.values.entry(value.clone()).or_default().whole,
                    ValueMatcher::WithTail(value) => &mut key.values.entry(value.clone()).or_default().with_tail,
                }
            }
        };
        *slot.get_or_insert_with(|| {
            self.patterns.push(Vec::new());
            self.patterns.len() - 1
        })
    }
}

impl WatchedKey {
    /// The matchers of the values that begin with `prefix`.
    pub fn with_prefix(&self, prefix: &[u8]) -> impl Iterator<Item = MatcherId> {
        let values = self.values.range::<[u8], _>((Bound::Included(prefix), Bound::Unbounded));
        values.take_while(move |(value, _)| value.starts_with(prefix)).flat_map(|(_, matchers)| matchers.all())
    }
}

impl ValueMatchers {
    pub fn all(self) -> impl Iterator<Item = MatcherId> {
        self.whole.into_iter().chain(self.with_tail)
    }
}

impl IndexedAddress {
    pub fn host_fit(&self, host: &str) -> HostFit {
        if !host.is_empty() && self.routes.contains_key(host) {
            HostFit::Same
        } else if self.routes.contains_key("") {
            HostFit::Any
        } else {
            HostFit::Other
        }
    }

    /// The routes that a request for `host` could mean. An app may serve an unknown host as any of its sites.
    pub fn routes_for(&self, host: &str) -> impl Iterator<Item = usize> {
        let fitting = self.routes.get(host).or_else(|| self.routes.get(""));
        let all = fitting.is_none().then(|| self.routes.values()).into_iter().flatten();
        fitting.into_iter().chain(all).flatten().copied()
    }
}
