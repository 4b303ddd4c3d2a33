//! The requests that belong to one route.

use http::uri::{Authority, PathAndQuery};

use super::apps::{self, DECIDING_KEYS, MAGENTO_HANDLERS};
use super::exception::Exception;
use super::field::{self, Field, MAX_FOLDED, fold_key, fold_value};
use super::literal::Literal;
use super::path::{Extent, Folded, PathPattern, script_name};
use super::shape::Shape;
use crate::setting::Problems;

/// A route under one of these is also served under any other language, and under none.
const LANGUAGES: [&str; 16] =
    ["de", "en", "es", "fr", "id", "it", "ja", "ko", "ms", "nl", "pl", "pt", "ru", "th", "vi", "zh"];

/// A route's path, host, aliases and exceptions, ready for the guard.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    /// The route's own comes first.
    pub(super) addresses: Vec<Address>,
    /// Empty for any host.
    pub(super) host: String,
    pub(super) exceptions: Vec<Literal>,
}

#[derive(Clone, Debug)]
pub(super) struct Address {
    pub literal: Literal,
    /// Any one of these names the address, when all of its clues are met.
    pub patterns: Vec<Vec<Clue>>,
}

#[derive(Clone, Debug)]
pub(super) enum Clue {
    Path(PathPattern),
    /// A folded key with this folded value, or with any.
    Field(Vec<u8>, Option<Vec<u8>>),
}

impl Reach {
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
            addresses: own.map(|own| [own].into_iter().chain(aliases).collect()).unwrap_or_default(),
            host: host.and_then(|host| problems.check("host", check_host(host))).unwrap_or_default(),
        }
    }

    /// With one more alias, if `url` can be one.
    pub fn and(mut self, url: &str) -> Self {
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
        let folded = Folded::new(path.as_bytes());
        if folded.is_scrambled() {
            return Err(format!("`{url}` has a `..` or a `;` that servers read differently; write the plain path"));
        }

        let mut fields = Vec::new();
        let mut add = |field: Field| {
            let value = field.value();
            fields.push((fold_key(&field.key).into_owned(), (!value.is_empty()).then(|| fold_value(&value))));
        };
        apps::fields_in_path(&folded, &mut add);
        let query_fields = field::pairs(query.as_bytes()).map(add).count();
        if fields.iter().any(|(_, value)| value.as_ref().is_some_and(|value| value.len() > MAX_FOLDED)) {
            return Err(format!("a value in this query is longer than {MAX_FOLDED} letters; leave it out"));
        }

        let has = |key: &&[u8]| fields.iter().any(|(found, _)| found == key);
        let deciding = DECIDING_KEYS.into_iter().find(|keys| keys.iter().all(has));
        match deciding {
            Some(keys) => fields.retain(|(key, _)| keys.contains(&&key[..])),
            None => drop(fields.drain(..fields.len() - query_fields)),
        }
        let mut patterns = Vec::new();
        if !fields.is_empty() {
            patterns.push(fields.into_iter().map(|(key, value)| Clue::Field(key, value)).collect());
        }
        if query_fields == 0 && !Shape::of(url).wordpress || patterns.is_empty() {
            patterns.extend(path_patterns(&folded).into_iter().map(|pattern| vec![Clue::Path(pattern)]));
        }
        Ok(Self { literal: Literal::new(None, Some(path), (query_fields > 0).then_some(query)), patterns })
    }
}

fn path_patterns(path: &Folded) -> Vec<PathPattern> {
    let written: Vec<&[u8]> = path.segments().collect();
    // `/index.php/hook` is `/hook`, while `/hook/index.php` is dealt with below.
    let is_front_controller = |&(at, segment): &(usize, &&[u8])| *segment == b"index.php" && at + 1 < written.len();
    let own: Vec<_> = written.iter().enumerate().filter(|it| !is_front_controller(it)).map(|(_, it)| *it).collect();

    let mut spellings = vec![own.clone()];
    if own.len() > 2 && LANGUAGES.iter().any(|language| language.as_bytes() == own[0]) {
        spellings.push(own[1..].to_vec());
    }
    for handler in MAGENTO_HANDLERS {
        let split = |path: &'static str| path.split('/').skip(1).map(str::as_bytes).collect::<Vec<_>>();
        if handler.iter().any(|path| own.strip_suffix(&[&b"index"[..]]).unwrap_or(&own) == split(path)) {
            spellings.extend(handler.iter().flat_map(|path| [split(path), [vec![&b"*"[..]], split(path)].concat()]));
        }
    }

    let mut patterns = Vec::new();
    for spelling in spellings {
        let mut segments: Vec<_> = spelling.iter().map(|&it| script_name(it).unwrap_or(it).to_vec()).collect();
        if segments.is_empty() {
            patterns.push(PathPattern { segments: Vec::new(), extent: Extent::Alone });
        } else {
            patterns.push(PathPattern { segments: segments.clone(), extent: Extent::WithTail });
        }
        if spelling.last().is_some_and(|last| !last.contains(&b'.')) {
            patterns.push(PathPattern { segments: segments.clone(), extent: Extent::AnyExtension });
        }
        // A directory is served by its index, and a missing action is `index`.
        if segments.is_empty() {
            patterns.push(PathPattern { segments: vec![b"index".to_vec()], extent: Extent::WithTail });
        }
        while segments.pop_if(|last| last == b"index").is_some() {
            patterns.push(PathPattern { segments: segments.clone(), extent: Extent::Alone });
        }
    }
    patterns
}
