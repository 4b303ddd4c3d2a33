//! Turns one route's `path`, `host`, `also` and `except` into patterns and literals.

use http::uri::{Authority, PathAndQuery};

use super::apps::{self, magento, opencart, wordpress};
use super::exception::Exception;
use super::field::{self, Field, MAX_FOLDED, fold_key, fold_value};
use super::hints::AppHints;
use super::literal::Literal;
use super::path::{Extent, FoldedPath, PathMatcher, Segments, is_optional, script_name};
use super::token::Tokens;
use crate::setting::Problems;
use crate::setting::handler_keys::{self, Keys, ROUTE};

/// A route under one of these is also served under any other language, and under none.
const LANGUAGES: [&str; 16] =
    ["de", "en", "es", "fr", "id", "it", "ja", "ko", "ms", "nl", "pl", "pt", "ru", "th", "vi", "zh"];

/// A route's path, host, aliases and exceptions, ready for the guard.
#[derive(Clone, Debug, Default)]
pub struct RouteUrls {
    /// The route's own comes first.
    pub(super) addresses: Vec<Address>,
    /// Empty for any host.
    pub(super) host: String,
    pub(super) exceptions: Vec<Literal>,
    /// Those of the route's own address.
    pub tokens: Tokens,
}

/// A `path` or an `also`.
#[derive(Clone, Debug)]
pub(super) struct Address {
    pub literal: Literal,
    /// A request names the address if it satisfies all the matchers of any one of these.
    pub patterns: Vec<Vec<Matcher>>,
    /// Requests that fit a pattern, but that the app is known to give to another handler.
    pub exemption: Option<Literal>,
    tokens: Tokens,
}

/// One test of a request.
#[derive(Clone, Debug)]
pub(super) enum Matcher {
    Path(PathMatcher),
    Field(FieldMatcher),
}

/// A folded key, and the folded value that it must have.
#[derive(Clone, Debug)]
pub(super) struct FieldMatcher {
    pub key: Vec<u8>,
    pub value: ValueMatcher,
    pub location: FieldLocation,
}

#[derive(Clone, Debug)]
pub(super) enum ValueMatcher {
    Any,
    Whole(Vec<u8>),
    /// Also when something follows it that an app may ignore.
    WithTail(Vec<u8>),
}

/// Where the app looks for a field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum FieldLocation {
    #[default]
    Query,
    QueryOrForm,
}

impl Matcher {
    pub fn can_be_in_form(&self) -> bool {
        matches!(self, Self::Field(FieldMatcher { location: FieldLocation::QueryOrForm, .. }))
    }
}

impl RouteUrls {
    /// Checks all four settings, under the keys `path`, `host`, `also` and `except`.
    pub fn new(path: &str, host: Option<&str>, also: &[String], except: &[Exception], problems: &mut Problems) -> Self {
        if path.split('/').any(|segment| segment == "*") {
            problems.add("path", "events are delivered here, so write one real path; `*` belongs under `also`");
        }
        let own = problems.check("path", Address::new(path));
        let aliases = also.iter().enumerate().map(|(n, url)| problems.check(&format!("also.{n}"), Address::new(url)));
        let aliases: Vec<_> = aliases.flatten().collect();
        let exceptions = except.iter().enumerate().map(|(n, it)| problems.check(&format!("except.{n}"), it.literals()));
        Self {
            exceptions: exceptions.flatten().flatten().collect(),
            tokens: own.as_ref().map(|own| own.tokens.clone()).unwrap_or_default(),
            addresses: own.map(|own| [own].into_iter().chain(aliases).collect()).unwrap_or_default(),
            host: host.and_then(|host| problems.check("host", check_host(host))).unwrap_or_default(),
        }
    }

    pub fn addresses(&self) -> impl Iterator<Item = String> {
        self.addresses.iter().map(|address| address.literal.to_string())
    }

    pub fn exceptions(&self) -> impl Iterator<Item = String> {
        self.exceptions.iter().map(Literal::to_string)
    }

    /// With one more alias, if `url` can be one.
    pub fn with_alias(mut self, url: &str) -> Self {
        self.addresses.extend(Address::new(url));
        self
    }
}

fn check_host(host: &str) -> Result<String, String> {
    match host.parse::<Authority>() {
        Ok(parsed) if parsed.host() == host && !host.contains('*') => Ok(fold_host(host)),
        _ => Err(format!("`{host}` is not a host; write one name such as shop.example, without a scheme or port")),
    }
}

/// Without its port and final dot, and in lower case.
pub(super) fn fold_host(host: &str) -> String {
    let name = host.rsplit_once(':').filter(|(_, port)| !port.contains(']')).map_or(host, |(name, _)| name);
    name.trim_end_matches('.').to_ascii_lowercase()
}

pub(super) fn check_url(url: &str) -> Result<(), String> {
    if !url.starts_with('/') {
        Err(format!("`{url}` must start with /, as in /webhooks/stripe or /?wc-api=wc_stripe; leave out the host"))
    } else if url.contains('#') || url.parse::<PathAndQuery>().is_err() {
        Err(format!("`{url}` holds a character that a URL cannot; write a space as %20 and # as %23"))
    } else {
        Ok(())
    }
}

impl Address {
    fn new(url: &str) -> Result<Self, String> {
        check_url(url)?;
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        let folded = FoldedPath::new(path.as_bytes());
        if folded.is_ambiguous {
            return Err(format!("`{url}` has a `..` or a `;` that servers read differently; write the plain path"));
        }

        // The fields that select the handler. Some apps make fields out of the path, as WordPress does of `/wp-json/…`.
        let mut fields = Vec::new();
        let mut add = |field: Field| fields.push((fold_key(&field.key).into_owned(), field.value().into_owned()));
        apps::fields_in_path(&folded, &mut add);
        let query_fields = field::pairs(query.as_bytes()).map(add).count();
        if fields.iter().any(|(_, value)| fold_value(value).len() > MAX_FOLDED) {
            return Err(format!("a value in this query is longer than {MAX_FOLDED} letters; leave it out"));
        }

        // If a known app routes by some of these keys, only those count. Otherwise the whole query does.
        let deciding = handler_keys::deciding(|key| fields.iter().any(|(found, _)| found == key));
        match deciding {
            Some(keys) => fields.retain(|(key, _)| keys.contains(&&key[..])),
            None => drop(fields.drain(..fields.len() - query_fields)),
        }
        let (field_sets, exemption) = match &fields[..] {
            [] => (Vec::new(), None),
            [(key, route)] if key == ROUTE && !route.is_empty() => {
                let sets = opencart::matchers(route).into_iter().map(|matcher| vec![Matcher::Field(matcher)]);
                (sets.collect(), opencart::back_office(path, route))
            }
            _ => (vec![fields.iter().map(|(key, value)| field_matcher(key, value)).collect()], None),
        };

        let segments: Vec<_> = folded.segments().collect();
        let mut patterns = match scope(&segments, deciding) {
            None => field_sets,
            Some(scope) => {
                let within =
                    |path: &Matcher| Vec::from_iter(field_sets.iter().map(|set| [set, &[path.clone()][..]].concat()));
                path_matchers(scope).iter().flat_map(within).collect()
            }
        };
        // An address with no query is also named by its path alone. WordPress's are covered by their fields.
        if query_fields == 0 && !AppHints::of(url).wordpress || patterns.is_empty() {
            patterns.extend(path_matchers(&segments).into_iter().map(|matcher| vec![matcher]));
        }
        let literal = Literal::new(None, Some(path), (query_fields > 0).then_some(query));
        Ok(Self { literal, patterns, exemption, tokens: Tokens::new(query, deciding) })
    }
}

fn field_matcher(key: &[u8], value: &[u8]) -> Matcher {
    let value = if value.is_empty() { ValueMatcher::Any } else { ValueMatcher::WithTail(fold_value(value)) };
    Matcher::Field(FieldMatcher { key: key.into(), value, location: FieldLocation::QueryOrForm })
}

/// The path on and under which an address's fields count, or None for every path.
fn scope<'a>(segments: &'a [&'a [u8]], deciding: Option<Keys>) -> Option<&'a [&'a [u8]]> {
    let is_own_script = |segment: &&[u8]| script_name(segment).is_some_and(|name| name != b"index");
    // These keys belong to apps that route every path through one `index.php`.
    if deciding.is_some_and(|keys| wordpress::is_handler_key(keys[0]) || !segments.iter().any(is_own_script)) {
        return None;
    }
    // A directory's index may be a front controller, which gets every path in it that is no file.
    let scope = match segments {
        [directory @ .., last] if script_name(last) == Some(b"index") => directory,
        _ => segments,
    };
    scope.iter().position(|segment| !is_optional(segment)).map(|first| &scope[first..])
}

/// One matcher for each path at which some router serves the handler that is `written`.
fn path_matchers(written: &[&[u8]]) -> Vec<Matcher> {
    // `/index.php/hook` is `/hook`, while `/hook/index.php` is dealt with below.
    let is_front_controller = |&(at, segment): &(usize, &&[u8])| *segment == b"index.php" && at + 1 < written.len();
    let own: Vec<_> = written.iter().enumerate().filter(|it| !is_front_controller(it)).map(|(_, it)| *it).collect();

    let has_language = own.len() > 2 && LANGUAGES.iter().any(|language| language.as_bytes() == own[0]);
    let mut spellings: Vec<Segments> = Vec::new();
    for path in [&own[..]].into_iter().chain(has_language.then(|| &own[1..])) {
        spellings.push(path.iter().map(|segment| segment.to_vec()).collect());
        spellings.extend(magento::spellings(path));
    }
    spellings.sort_unstable();
    spellings.dedup();

    let mut matchers = Vec::new();
    let mut add =
        |segments: &[Vec<u8>], extent| matchers.push(Matcher::Path(PathMatcher { segments: segments.into(), extent }));
    for spelling in spellings {
        let mut segments: Segments = spelling.iter().map(|it| script_name(it).unwrap_or(it).to_vec()).collect();
        if segments.is_empty() {
            segments.push(b"index".into());
        }
        add(&segments, Extent::WithTail);
        if spelling.last().is_some_and(|last| !last.is_empty() && !last.contains(&b'.')) {
            add(&segments, Extent::AnyExtension);
        }
        // A directory is served by its index, and a missing action is `index`.
        while segments.pop_if(|last| last == b"index").is_some() {
            add(&segments, Extent::Alone);
        }
    }
    matchers
}
