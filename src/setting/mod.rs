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
pub use header::{ExtraHeader, HeaderText};
pub(crate) use keyword::parse_as_keyword;
pub use keyword::{closest, parse_keyword, same_word};
pub use network::{Listen, Network};
pub use period::Period;
pub use rate::Rate;
pub use secret::{Secret, SecretError, SecretSource};

use std::fmt;

use mask::looks_random;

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
    pub fn add(&mut self, key: &str, message: impl fmt::Display) {
        self.found.push(self.problem(key, message));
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
