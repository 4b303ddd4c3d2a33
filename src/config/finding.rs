//! What is wrong with a config, in words for the person who has to fix it.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::setting::{closest, mask};
use crate::telemetry::Escaped;

/// Of a key or a message, which may quote a value of any length.
const LONGEST_TEXT: usize = 1000;

/// A fault or a warning, and where it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub file: PathBuf,
    pub line: Option<usize>,
    /// Such as `routes[0].dedupe.keep`. Empty when it is about the whole file.
    pub key: String,
    pub message: String,
}

impl Finding {
    pub(super) fn new(file: &Path, line: Option<usize>, key: &str, message: &str) -> Self {
        // The store's messages name no address, but files, whose paths can look like one with a token.
        let message = if key.starts_with("store") { message.into() } else { mask::addresses(message) };
        Self { file: file.into(), line, key: shortened(key), message: shortened(&message) }
    }
}

/// Leaves out the middle, since a message ends with the fix.
fn shortened(text: &str) -> String {
    if text.len() <= LONGEST_TEXT {
        return text.into();
    }
    let head = text.floor_char_boundary(LONGEST_TEXT / 2);
    let tail = text.ceil_char_boundary(text.len() - LONGEST_TEXT / 2);
    format!("{}…{}", &text[..head], &text[tail..])
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(", line {line}")).unwrap_or_default();
        let key = if self.key.is_empty() { String::new() } else { format!("{}: ", self.key) };
        Escaped(&format!("{}{line}: {key}{}", self.file.display(), self.message)).fmt(f)
    }
}

/// One line for each fault.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.iter().map(Finding::to_string).collect::<Vec<_>>().join("\n"))]
pub struct ConfigError(pub Vec<Finding>);

/// Splits the YAML reader's error into its line, its key and a message. The reader offers only text, and that
/// text may quote a value, which could be a secret.
pub(super) fn explain(error: &serde_yaml::Error, yaml: &str) -> (Option<usize>, String, String) {
    // The reader trips over one somewhere else, if at all, and it looks like any other space.
    let has_odd_space =
        |line: &str| line.trim_start_matches([' ', '-']).starts_with('\u{a0}') || line.contains(":\u{a0}");
    if let Some(index) = yaml.lines().position(|line| has_odd_space(line.split('#').next().unwrap_or_default())) {
        let message = "this line has a no-break space, as copied from a web page; type a plain one";
        return (Some(index + 1), String::new(), message.into());
    }
    let line = error.location().map(|at| at.line());
    let line_text = line.and_then(|line| yaml.lines().nth(line - 1)).unwrap_or_default();
    let text = error.to_string();
    let place = error.location().map(|at| format!(" at line {} column {}", at.line(), at.column()));
    let text = text.replacen(&place.unwrap_or_default(), "", 1);
    let (key, message) = text.split_once(": ").filter(|(key, _)| !key.contains(' ')).unwrap_or(("", &text));
    (line, key.into(), reword(message, line_text))
}

fn reword(message: &str, line_text: &str) -> String {
    let quoted = |prefix: &str| message.strip_prefix(prefix).and_then(|rest| rest.split('`').next());
    let expected = message.rsplit_once(", expected ").map_or("", |(_, expected)| expected);
    if let Some(key) = quoted("unknown field `") {
        match key.split_once([':', '=']) {
            Some((key, _)) => format!("write `{key}: ` with a colon and a space before its value"),
            None if key == "<<" => "YAML's merge key `<<` is not supported; write the keys out".into(),
            None => format!("unknown key `{key}`; {}", suggest(key, expected)),
        }
    } else if let Some(value) = quoted("unknown variant `") {
        format!("unknown value `{value}`; {}", suggest(value, expected))
    } else if let Some(key) = quoted("missing field `") {
        format!("the key `{key}` is missing; add it")
    } else if let Some(key) = quoted("duplicate field `") {
        format!("the key `{key}` is written twice; remove one")
    } else if message.starts_with("invalid type: ") || message.starts_with("invalid value: ") {
        format!("this must be {}", plain_kind(expected))
    } else if message.contains("more than one document") {
        "the file holds several YAML documents; remove the `---` between them".into()
    } else if message.contains(", while ") || message.contains("not allowed") {
        format!("this is not valid YAML ({message}); {}", syntax_hint(line_text))
    } else {
        message.into()
    }
}

fn suggest(word: &str, expected: &str) -> String {
    let known: Vec<_> = expected.split('`').skip(1).step_by(2).collect();
    match closest(word, known.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("expected one of {}", known.join(", ")),
    }
}

fn plain_kind(expected: &str) -> &str {
    match expected {
        "a sequence" => "a list, written as [a, b] or with a dash before each item",
        "a string" | "path string" | "a single value" => {
            "a single value; put quotes around one that starts with { or ["
        }
        "a boolean" => "true or false",
        "f32" | "f64" => "a number",
        "u8" | "u16" | "u32" | "u64" | "usize" => "a whole number in its range, without quotes",
        _ if expected.starts_with("a nonzero") => "a whole number above 0, without quotes",
        _ if expected.starts_with("struct ") || expected == "a map" => "a set of keys, each written as `key: value`",
        _ => expected,
    }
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
