//! Decides which route, if any, the app could take a request for.
//!
//! Servers and frameworks each read a URL in their own way, so the guard does not imitate one. It
//! looks for clues, a path or a field's value, folded so far that every reading agrees. An address
//! is named when all the clues of one of its patterns are met.

mod apps;
mod evidence;
mod exception;
mod field;
mod form;
mod inquiry;
mod literal;
mod path;
mod reach;
mod shape;
#[cfg(test)]
mod tests;
mod token;
mod value;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Bound;
use std::sync::Arc;

use http::{Request, Uri};

pub use apps::{METHOD_OVERRIDE_HEADERS, URL_OVERRIDE_HEADERS};
pub use exception::Exception;
pub use field::unescape;
pub use form::{Form, Unreadable};
pub use inquiry::{Finding, Inquiry, Verdict};
pub use reach::Reach;
pub use shape::Shape;
pub use token::BadToken;

use crate::setting::Problems;
use crate::setting::handler_keys::DECIDING_KEYS;
use evidence::{Evidence, Source};
use literal::Literal;
use path::PathTree;
use reach::{Carrier, Clue, FieldClue, Wanted};

type ClueId = usize;
type AddressId = usize;

/// All routes, indexed so that the cost of a request does not depend on their number. Routes are
/// known by their position in the list that the guard was built from.
#[derive(Debug, Default)]
pub struct Guard {
    paths: PathTree,
    /// By folded key. Asked for every field of a form, where comparing is quicker than hashing.
    keys: BTreeMap<Vec<u8>, Key>,
    /// By clue. Each pattern is listed under its rarest clue only.
    patterns: Vec<Vec<(Vec<ClueId>, AddressId)>>,
    addresses: Vec<Address>,
    /// By route.
    exceptions: Vec<Vec<Literal>>,
    /// Whether fields alone can name a route, so that every form must be read.
    reads_forms: bool,
    has_exceptions: bool,
}

/// A field that some route cares about.
#[derive(Debug, Default)]
struct Key {
    /// By folded value.
    values: BTreeMap<Vec<u8>, ValueClues>,
    any_value: Option<ClueId>,
    /// The widest that any of its clues has.
    carrier: Carrier,
}

#[derive(Clone, Copy, Debug, Default)]
struct ValueClues {
    whole: Option<ClueId>,
    with_tail: Option<ClueId>,
}

/// A `path` or an `also`, and the routes that share it.
#[derive(Debug)]
struct Address {
    literal: Literal,
    /// Requests that meet its clues, and that the app is known to give to something else.
    exemption: Option<Literal>,
    /// Those without a host are under "".
    routes: HashMap<String, Vec<usize>>,
    /// The addresses that this one names even when it is spelled exactly, as `/hooks/a` names `/hooks`.
    shadows: Vec<AddressId>,
}

impl Guard {
    /// Problems are keyed by the route's position.
    pub fn new<'a>(routes: impl IntoIterator<Item = &'a Reach>, problems: &mut Problems) -> Arc<Self> {
        let routes: Vec<_> = routes.into_iter().collect();
        let mut guard = Self::index(&routes);
        for id in 0..guard.addresses.len() {
            let evidence = Evidence::of(&guard, &guard.addresses[id].literal.example(""));
            guard.addresses[id].shadows = evidence.addresses(&guard).into_vec();
        }
        let guard = Arc::new(guard);
        for route in 0..routes.len() {
            problems.within(route, |problems| guard.check_own_address(route, &routes, problems));
        }
        guard
    }

    /// Whether this has every address of `other`, spelled the same and on the same host.
    pub fn covers(&self, other: &Self) -> bool {
        let own: HashSet<_> = self.places().collect();
        other.places().all(|place| own.contains(&place))
    }

    fn places(&self) -> impl Iterator<Item = (&String, &Literal)> {
        self.addresses.iter().flat_map(|address| address.routes.keys().map(|host| (host, &address.literal)))
    }

    /// Looks at a request's head; None means that it is plainly no webhook. `has_body` is false when
    /// the request is known to have none.
    pub fn inquire<B>(self: &Arc<Self>, request: &Request<B>, has_body: bool) -> Option<Inquiry> {
        Inquiry::open(self, request, has_body)
    }

    /// The verdict on a plain GET of `target`.
    pub fn verdict_on(self: &Arc<Self>, target: Uri) -> Verdict {
        let mut request = Request::new(());
        *request.uri_mut() = target;
        self.inquire(&request, false).map_or(Verdict::Pass, |inquiry| inquiry.verdict())
    }

    /// Whether a raw `key=value`, added to a route's `own_query`, could make the app run another handler.
    pub fn steers(&self, pair: &str, own_query: &str) -> bool {
        field::pairs(pair.as_bytes()).any(|field| {
            let key = field::fold_key(&field.key);
            let mut evidence = Evidence::default();
            evidence.note(self, &field, Source::Query);
            !evidence.is_empty()
                || apps::OVERRIDING_KEYS.contains(&&*key)
                || evidence.has(&key) && DECIDING_KEYS.iter().any(|keys| keys.contains(&&*key))
                || field::pairs(own_query.as_bytes()).any(|own| field::fold_key(&own.key) == key)
        })
    }

    fn index(routes: &[&Reach]) -> Self {
        let mut guard = Self::default();
        let mut address_ids = HashMap::new();
        let mut patterns = Vec::new();
        for (route, reach) in routes.iter().enumerate() {
            for address in &reach.addresses {
                let id = *address_ids.entry(address.literal.to_string()).or_insert(guard.addresses.len());
                if id == guard.addresses.len() {
                    guard.addresses.push(Address {
                        literal: address.literal.clone(),
                        exemption: address.exemption.clone(),
                        routes: HashMap::new(),
                        shadows: Vec::new(),
                    });
                    for clues in &address.patterns {
                        guard.reads_forms |= clues.iter().all(Clue::can_be_in_form);
                        patterns.push((clues.iter().map(|clue| guard.register(clue)).collect::<Vec<_>>(), id));
                    }
                }
                guard.addresses[id].routes.entry(reach.host.clone()).or_default().push(route);
            }
            let literals = reach.addresses.iter().flat_map(|it| [&it.literal].into_iter().chain(&it.exemption));
            for literal in literals.chain(&reach.exceptions) {
                for key in literal.keys() {
                    guard.keys.entry(key).or_default();
                }
            }
            guard.exceptions.push(reach.exceptions.clone());
        }

        let mut uses = vec![0; guard.patterns.len()];
        patterns.iter().flat_map(|(clues, _)| clues).for_each(|&clue| uses[clue] += 1);
        for (clues, address) in patterns {
            if let Some(&rarest) = clues.iter().min_by_key(|&&clue| uses[clue]) {
                guard.patterns[rarest].push((clues, address));
            }
        }
        guard.has_exceptions = guard.exceptions.iter().any(|list| !list.is_empty());
        guard
    }

    fn register(&mut self, clue: &Clue) -> ClueId {
        let unused = self.patterns.len();
        let id = match clue {
            Clue::Path(pattern) => *self.paths.slot(pattern).get_or_insert(unused),
            Clue::Field(FieldClue { key, value, carrier }) => {
                let key = self.keys.entry(key.clone()).or_default();
                key.carrier = key.carrier.max(*carrier);
                let slot = match value {
                    Wanted::Any => &mut key.any_value,
                    Wanted::Whole(value) => &mut key.values.entry(value.clone()).or_default().whole,
                    Wanted::WithTail(value) => &mut key.values.entry(value.clone()).or_default().with_tail,
                };
                *slot.get_or_insert(unused)
            }
        };
        if id == unused {
            self.patterns.push(Vec::new());
        }
        id
    }

    fn check_own_address(self: &Arc<Self>, route: usize, routes: &[&Reach], problems: &mut Problems) {
        let reach = routes[route];
        let Some(own) = reach.addresses.first().map(|address| &address.literal) else { return };
        match self.inquire(&own.example(&reach.host), true).map(|inquiry| inquiry.verdict()) {
            Some(Verdict::Pass) => problems.add(
                "except",
                format!("this frees {own} itself, so no webhook would be checked; add a method or a query"),
            ),
            Some(Verdict::Several(first, second)) => {
                let other = &routes[if first == route { second } else { first }].addresses[0].literal;
                // Routes with the very same path are reported with the other duplicates.
                if other != own {
                    problems.add("path", format!("{own} is also an alias of the route at {other}; remove one of them"));
                }
            }
            _ => {}
        }
    }
}

impl Key {
    /// The clues of the values that begin with `start`.
    fn beginning(&self, start: &[u8]) -> impl Iterator<Item = ClueId> {
        let values = self.values.range::<[u8], _>((Bound::Included(start), Bound::Unbounded));
        values.take_while(move |(value, _)| value.starts_with(start)).flat_map(|(_, clues)| clues.all())
    }
}

impl ValueClues {
    fn all(self) -> impl Iterator<Item = ClueId> {
        self.whole.into_iter().chain(self.with_tail)
    }
}

impl Address {
    /// The routes that a request for `host` could mean, and how well the host fits: 2 when a route
    /// names it, 1 when a route takes any, and 0 otherwise.
    fn routes_for(&self, host: &str) -> (u8, impl Iterator<Item = usize>) {
        let named = self.routes.get(host).filter(|_| !host.is_empty()).map(|routes| (2, routes));
        let chosen = named.or_else(|| Some((1, self.routes.get("")?)));
        let all = chosen.is_none().then(|| self.routes.values()).into_iter().flatten();
        (chosen.map_or(0, |(fit, _)| fit), chosen.map(|(_, routes)| routes).into_iter().chain(all).flatten().copied())
    }
}
