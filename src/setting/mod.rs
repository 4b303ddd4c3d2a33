//! Kinds of value that settings of any module are made of.

mod file;
mod forms;
pub mod handler_keys;
mod keyword;
pub mod mask;
mod network;
mod period;
mod secret;
mod watched;

pub use file::{FilePath, MAX_FILE, read_text};
pub use forms::{List, TextOr};
pub(crate) use keyword::parse_as_keyword;
pub use keyword::{closest, parse_keyword, same_word};
pub use network::{Listen, Network};
pub use period::Period;
pub use secret::{Secret, SecretError, SecretSource};
pub use watched::Watched;

use std::fmt;
use std::marker::PhantomData;
use std::str::FromStr;

use serde::{Deserializer, de};

use mask::looks_random;

/// Deserializes through `FromStr`. Failing inside the visitor lets YAML give the value's own line.
pub fn from_text<'de, D: Deserializer<'de>, T: FromStr<Err: fmt::Display>>(deserializer: D) -> Result<T, D::Error> {
    struct Text<T>(PhantomData<T>);

    impl<T: FromStr<Err: fmt::Display>> de::Visitor<'_> for Text<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a single value")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            text.parse().map_err(E::custom)
        }
    }

    deserializer.deserialize_str(Text(PhantomData))
}

/// Implements `Deserialize` with [`from_text`].
macro_rules! deserialize_from_text {
    ($($kind:ty),*) => {$(
        impl<'de> serde::Deserialize<'de> for $kind {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::setting::from_text(deserializer)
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
