//! Kinds of value that settings of any module are made of.

mod files;
mod forms;
pub mod handler_keys;
mod header;
mod keyword;
pub mod mask;
mod network;
mod period;
mod rate;
mod secret;
pub mod yaml;

pub use files::{Files, MAX_FILE, read_text};
pub use forms::{List, TextOr};
pub use header::{ExtraHeader, HeaderText, header_map};
pub(crate) use keyword::parse_as_keyword;
pub use keyword::{closest, parse_keyword, same_word};
pub use network::{Listen, Network};
pub use period::Period;
pub use rate::Rate;
pub use secret::{QuerySettings, SQL_SECRET_NAME, Secret, SecretError, SecretSource, SqlSettings};

use std::fmt;

use mask::looks_random;

/// Comparing a problem with all before it would be slow in a config that has thousands.
const RECENT_PROBLEMS: usize = 50;

/// Implements `Deserialize` through `FromStr`.
macro_rules! deserialize_from_text {
    ($($kind:ty),*) => {$(
        impl<'de> serde::Deserialize<'de> for $kind {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )*};
}
pub(crate) use deserialize_from_text;

/// What is wrong with a setting. The config loader adds the file and the line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// A dotted path such as `delivery.retry.schedule` or `secrets.1`, from the settings that were
    /// being read.
    pub key: String,
    /// The fault and its fix.
    pub message: String,
}

/// Collects every problem, so that a person can fix them in one go.
#[derive(Debug, Default)]
pub struct Problems {
    found: Vec<Problem>,
    warnings: Vec<Problem>,
    prefix: String,
}

impl Problems {
    /// A setting that several routes inherit is checked for each, so a repeat of a recent problem is dropped.
    pub fn add(&mut self, key: &str, message: impl fmt::Display) {
        let problem = self.problem(key, message);
        if !self.found.iter().rev().take(RECENT_PROBLEMS).any(|earlier| *earlier == problem) {
            self.found.push(problem);
        }
    }

    /// Notes a setting that works, but is unlikely to be what was meant.
    pub fn warn(&mut self, key: &str, message: impl fmt::Display) {
        self.warnings.push(self.problem(key, message));
    }

    /// Records the error, if there is one.
    pub fn check<T>(&mut self, key: &str, result: Result<T, impl fmt::Display>) -> Option<T> {
        result.map_err(|error| self.add(key, error)).ok()
    }

    /// Runs `read` with `key` put before the keys of its problems.
    pub fn within<T>(&mut self, key: impl fmt::Display, read: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.prefix.len();
        self.prefix.push_str(&format!("{key}."));
        let value = read(self);
        self.prefix.truncate(outer);
        value
    }

    pub fn warnings(&self) -> &[Problem] {
        &self.warnings
    }

    pub fn into_vec(self) -> Vec<Problem> {
        self.found
    }

    fn problem(&self, key: &str, message: impl fmt::Display) -> Problem {
        let key = format!("{}{key}", self.prefix).trim_end_matches('.').to_owned();
        Problem { key, message: message.to_string() }
    }
}
