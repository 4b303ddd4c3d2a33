//! Parses a config's text, and words the YAML library's errors for the person who has to fix them.

mod limits;
mod outline;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_path_to_error::{Deserializer, Track};
use serde_saphyr::Error;

pub use outline::Outline;

use crate::setting::closest;

#[derive(Debug, PartialEq, Eq)]
pub struct ParseError {
    pub line: usize,
    /// Such as `routes[0].tolerance`. Empty when the text as a whole is at fault.
    pub key: String,
    pub message: String,
}

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, ParseError> {
    limits::check_directives(text)?;
    // The syntax and the limits come first: a stray bracket also makes a wrong type, which is the worse hint.
    serde_saphyr::from_str_with_options::<IgnoredAny>(text, limits::options())
        .map_err(|error| ParseError::new(&error, "", text))?;
    let mut track = Track::new();
    let parsed = serde_saphyr::with_deserializer_from_str_with_options(text, limits::options(), |yaml| {
        T::deserialize(Deserializer::new(yaml, &mut track))
    });
    parsed.map_err(|error| ParseError::new(&error, &track.path().to_string(), text))
}

impl ParseError {
    fn new(error: &Error, path: &str, text: &str) -> Self {
        // The parser reports a no-break space as some other fault, and it looks like any other space.
        let has_no_break_space =
            |line: &str| line.trim_start_matches([' ', '-']).starts_with('\u{a0}') || line.contains(":\u{a0}");
        if let Some(index) = text.lines().position(|line| has_no_break_space(line.split('#').next().unwrap_or(line))) {
            let message = "this line has a no-break space, as copied from a web page; type a plain one".into();
            return Self { line: index + 1, key: String::new(), message };
        }
        // An error with no location is about the top-level keys.
        let line = error.location().map_or(1, |at| at.line() as usize);
        let error = error.original_error();
        // An unknown key ends the path, and may hold a secret, as `token:abc` does.
        let key = match error {
            Error::SerdeUnknownField { field, .. } => path.strip_suffix(field).unwrap_or(path),
            _ => path,
        };
        let line_text = text.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        let message = limits::explain(error).unwrap_or_else(|| explain(error, line_text));
        Self { line, key: key.trim_end_matches('.').into(), message }
    }
}

/// Unlike the library's own messages, these do not quote a value of the wrong type, which may be a secret.
fn explain(error: &Error, line_text: &str) -> String {
    let invalid = |fault: &str| format!("this is not valid YAML ({fault}); {}", syntax_hint(line_text));
    match error {
        Error::SerdeUnknownField { field, expected, .. } => match field.split_once([':', '=']) {
            Some((key, _)) => format!("write `{key}: ` with a colon and a space before its value"),
            None if field == "<<" => "YAML's merge key `<<` is not supported; write the keys out".into(),
            None => format!("unknown key `{field}`; {}", suggest(field, expected)),
        },
        Error::SerdeUnknownVariant { variant, expected, .. } => {
            format!("unknown value `{variant}`; {}", suggest(variant, expected))
        }
        Error::SerdeMissingField { field, .. } => format!("the key `{field}` is missing; add it"),
        Error::SerdeInvalidType { expected, .. } | Error::SerdeInvalidValue { expected, .. } => must_be(expected),
        Error::Unexpected { expected, .. } | Error::InvalidScalar { ty: expected, .. } => must_be(expected),
        Error::Eof { .. } => "the file has no settings, so the key `upstream` is missing; add it".into(),
        Error::InvalidBooleanStrict { .. } => must_be("boolean"),
        Error::MultipleDocuments { .. } => {
            "the file holds several YAML documents; remove the `---` between them".into()
        }
        Error::UnknownAnchor { .. } => invalid("no anchor has this name; put quotes around a value that starts with *"),
        Error::ExternalMessage { msg, .. } => invalid(msg),
        Error::Message { msg, .. } => match msg.strip_prefix("duplicate field ") {
            Some(key) => format!("the key {key} is written twice; remove one"),
            None => msg.clone(),
        },
        // The rest are about tags and unusual forms of numbers, and some quote the value.
        _ => "this value cannot be read; write a number in plain digits or a text in quotes, with no `!` tag".into(),
    }
}

fn suggest(word: &str, known: &[&str]) -> String {
    match closest(word, known.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("expected one of {}", known.join(", ")),
    }
}

fn must_be(expected: &str) -> String {
    let kind = match expected {
        "sequence start" | "a sequence" => "a list, written as [a, b] or with a dash before each item",
        "string scalar" | "a string" => "a single value; put quotes around one that starts with { or [",
        "boolean" => "true or false",
        "floating point" => "a number",
        "u16" | "u32" | "u64" | "usize" => "a whole number in its range, without quotes",
        _ if expected == "mapping start" || expected.starts_with("struct ") => {
            "a set of keys, each written as `key: value`"
        }
        _ => expected,
    };
    format!("this must be {kind}")
}

fn syntax_hint(line_text: &str) -> &'static str {
    if line_text.contains('\t') {
        "indent with spaces, not tabs"
    } else if line_text.starts_with("```") {
        "remove the ``` lines, which belong to the page that this was copied from"
    } else {
        "check the indentation, brackets and quotes here and on the line before"
    }
}
