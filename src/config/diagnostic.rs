//! What is wrong with a config, in words for the person who has to fix it.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::telemetry::Escaped;

/// A key or a message may quote a value of any length, so it is shortened to this.
const LONGEST_TEXT: usize = 1000;

/// An error or a warning, and where it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    pub file: PathBuf,
    pub line: Option<usize>,
    /// Such as `routes[0].dedupe.keep`. Empty when it is about the whole file.
    pub key: String,
    pub message: String,
}

impl Diagnostic {
    pub(super) fn new(file: &Path, line: Option<usize>, key: &str, message: &str) -> Self {
        Self { file: file.into(), line, key: shortened(key), message: shortened(message) }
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

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let line = self.line.map(|line| format!(", line {line}")).unwrap_or_default();
        let key = if self.key.is_empty() { String::new() } else { format!("{}: ", self.key) };
        Escaped(&format!("{}{line}: {key}{}", self.file.display(), self.message)).fmt(f)
    }
}

/// One line for each error.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.iter().map(Diagnostic::to_string).collect::<Vec<_>>().join("\n"))]
pub struct ConfigError(pub Vec<Diagnostic>);
