//! `*` in an address: what it stands for in a request, and the address with that filled in.
//!
//! A delivery never takes the caller's spelling of a URL. It takes only these values, and only if they are plain.

use std::borrow::Cow;

use percent_encoding::percent_decode;

use super::field::{Field, fold_key, pairs};
use super::path::script_name;
use super::token::names_handler;
use crate::setting::handler_keys::{self, REST_ROUTE};

/// A path with its query, which may have a `*` in its path or at the end of a word in a value that names the handler.
#[derive(Clone, Debug, Default)]
pub struct AddressTemplate {
    /// The text around the wildcards.
    pieces: Vec<String>,
    /// The words of the path, and of each pair, that has a wildcard. A path is split at `/`, and a pair at `=` too, so
    /// `/wc-api/pay*` and `?wc-api=pay*` have the same words.
    phrases: Vec<Vec<Vec<u8>>>,
}

impl AddressTemplate {
    pub fn new(address: &str) -> Self {
        let (path, query) = address.split_once('?').unwrap_or((address, ""));
        let mut stars: Vec<_> = path.match_indices('*').map(|(at, _)| at).collect();
        let mut phrases = Vec::new();
        if !stars.is_empty() {
            let mut words = path_words(path).peekable();
            // Servers run a front controller whether or not a URL names it.
            words.next_if(|word| word.eq_ignore_ascii_case(b"index.php"));
            phrases.push(words.map(Cow::into_owned).collect());
        }
        let deciding = handler_keys::deciding(|key| pairs(query.as_bytes()).any(|field| *fold_key(&field.key) == *key));
        let mut end = path.len();
        for pair in query.split('&') {
            let start = end + 1;
            end = start + pair.len();
            let field = Field::encoded(pair.as_bytes(), false);
            let ends_word = |at: &usize| matches!(pair.as_bytes().get(at + 1), None | Some(b'/'));
            let own: Vec<_> = pair.match_indices('*').map(|(at, _)| at).filter(ends_word).collect();
            if !own.is_empty() && names_handler(&field, deciding) {
                stars.extend(own.iter().map(|at| start + at));
                phrases.push(pair_words(&field));
            }
        }
        let starts = [0].into_iter().chain(stars.iter().map(|star| star + 1));
        let ends = stars.iter().copied().chain([address.len()]);
        Self { pieces: starts.zip(ends).map(|(start, end)| address[start..end].into()).collect(), phrases }
    }

    pub fn wildcard_count(&self) -> usize {
        self.pieces.len().saturating_sub(1)
    }

    /// What each wildcard stands for in a request. None if one stands for a whole word, and the request has no plain one.
    pub fn values(&self, path: &str, query: &str) -> Option<Vec<String>> {
        let in_query = pairs(query.as_bytes()).flat_map(|field| pair_words(&field)).map(Cow::Owned);
        let words: Vec<_> = path_words(path).chain(in_query).collect();
        let mut values = Vec::new();
        for phrase in &self.phrases {
            // The end of a name may be empty, so a name that the request lacks is taken without one.
            let bare = || phrase.iter().map(|word| word.strip_suffix(b"*").unwrap_or(word));
            let found = words.windows(phrase.len()).find_map(|window| capture(phrase, window.iter().map(|it| &**it)));
            values.extend(found.or_else(|| capture(phrase, bare()))?);
        }
        Some(values)
    }

    pub fn fill(&self, values: &[String]) -> String {
        let values = values.iter().map(String::as_str).chain([""]);
        self.pieces.iter().zip(values).flat_map(|(piece, value)| [piece, value]).collect()
    }

    /// The address with `word` for each wildcard that cannot be empty.
    pub fn example(&self, word: &str) -> String {
        let value = |before: &String| if before.ends_with(['/', '=']) { word.into() } else { String::new() };
        self.fill(&self.pieces[..self.wildcard_count()].iter().map(value).collect::<Vec<_>>())
    }
}

fn path_words(path: &str) -> impl Iterator<Item = Cow<'_, [u8]>> {
    path.split('/').filter(|word| !word.is_empty()).map(|word| percent_decode(word.as_bytes()).into())
}

fn pair_words(field: &Field) -> Vec<Vec<u8>> {
    let value = field.value();
    let words = value.split(|&byte| byte == b'/').filter(|word| !word.is_empty());
    // WordPress rewrites `/wp-json/pay` to `?rest_route=/pay`.
    let key = if *field.key == *REST_ROUTE { &b"wp-json"[..] } else { &*field.key };
    [key].into_iter().chain(words).map(Vec::from).collect()
}

fn capture<'a>(phrase: &[Vec<u8>], words: impl Iterator<Item = &'a [u8]>) -> Option<Vec<String>> {
    let mut values = Vec::new();
    for (wanted, word) in phrase.iter().zip(words) {
        let start = wanted.strip_suffix(b"*");
        let (known, rest) = word.split_at_checked(start.unwrap_or(wanted).len())?;
        match start {
            Some(start) if known.eq_ignore_ascii_case(start) && !word.is_empty() && is_plain(rest) => {
                values.push(String::from_utf8_lossy(rest).into());
            }
            None if word.eq_ignore_ascii_case(wanted) => {}
            _ => return None,
        }
    }
    Some(values)
}

/// Whether every server reads this as it is, and none runs it as a script.
fn is_plain(text: &[u8]) -> bool {
    text.iter().all(|byte| byte.is_ascii_alphanumeric() || b"-_.~".contains(byte))
        && !text.starts_with(b".")
        && !text.ends_with(b".")
        && script_name(&text.to_ascii_lowercase()).is_none()
}
