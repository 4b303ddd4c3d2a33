//! Secrets, which the config names and never holds.

use std::env::VarError;
use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer, de};

use super::{Files, TextOr, looks_random};

/// How a secret from the shop's database is named in `status` and in events.
pub const SQL_SECRET_NAME: &str = "sql";

/// Where a secret is read from: `{env: NAME}` or `{file: PATH}`.
#[derive(Clone, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(rename_all = "lowercase")]
pub enum SecretSource {
    /// The name of an environment variable.
    Env(String),
    /// A file that holds the secret. Changes to it are picked up without a restart.
    File(PathBuf),
    /// Only in a route's `secrets`: a query on the shop's database, or `plugin` for the one that `orders.platform` knows.
    Sql(Box<QuerySettings>),
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SqlSettings {
    /// A secret that holds a `mysql://` or `postgres://` URL. Default: that of `orders.sql`.
    pub url: Option<SecretSource>,
    /// One SELECT.
    pub query: Option<String>,
}

/// A query for the database of `orders.sql`, or a `url` and a `query`.
pub type QuerySettings = TextOr<String, SqlSettings>;

#[derive(Clone, Debug)]
pub struct Secret(SecretString);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SecretError(String);

impl From<SecretError> for String {
    fn from(error: SecretError) -> Self {
        error.0
    }
}

impl Secret {
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

/// Not in constant time, so only for two secrets of our own.
impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose() == other.expose()
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl SecretSource {
    /// The secret, without the white space around it. It is never empty.
    pub fn read(&self, files: &Files) -> Result<Secret, SecretError> {
        let (place, text) = match self {
            Self::Env(name) => (format!("the environment variable {name}"), read_variable(name)?),
            Self::File(path) => {
                (format!("the file {}", files.resolve(path).display()), files.read(path).map_err(SecretError)?)
            }
            Self::Sql(_) => {
                return Err(SecretError("this secret cannot come from the database; use `env` or `file`".into()));
            }
        };
        // A variable that was filled from a file keeps that file's byte order mark.
        match text.trim_start_matches('\u{feff}').trim() {
            "" => Err(SecretError(format!("{place} is empty; put the secret in it"))),
            text => Ok(text.into()),
        }
    }
}

fn read_variable(name: &str) -> Result<String, SecretError> {
    let is_conventional = name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
    std::env::var(name).map_err(|error| {
        SecretError(match error {
            VarError::NotUnicode(_) => format!("the environment variable {name} is not UTF-8 text"),
            _ if is_conventional && !looks_random(name) => {
                format!("the environment variable {name} is not set; set it to the secret")
            }
            // It may be the secret itself, pasted where its variable's name belongs.
            _ => "no environment variable has this name; `env` takes a name such as PPAY_SECRET, without `$`, and \
                  never the secret itself"
                .into(),
        })
    })
}

/// The variable's name or the file's path.
impl fmt::Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Env(name) => f.write_str(name),
            Self::File(path) => path.display().fmt(f),
            Self::Sql(_) => f.write_str(SQL_SECRET_NAME),
        }
    }
}

/// Written by hand because serde's own errors quote what they found, which may be a secret.
impl<'de> Deserialize<'de> for SecretSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const FORM: &str = "{env: NAME} or {file: PATH}, since a secret does not belong in the config";

        struct SourceVisitor;

        impl<'de> de::Visitor<'de> for SourceVisitor {
            type Value = SecretSource;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(FORM)
            }

            fn visit_str<E: de::Error>(self, _: &str) -> Result<SecretSource, E> {
                Err(E::custom(format_args!("write {FORM}")))
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut map: A) -> Result<SecretSource, A::Error> {
                let source = match map.next_key::<String>()?.as_deref() {
                    Some("env") => SecretSource::Env(map.next_value()?),
                    Some("file") => SecretSource::File(map.next_value()?),
                    Some("sql") => SecretSource::Sql(map.next_value()?),
                    _ => return self.visit_str(""),
                };
                match map.next_key::<de::IgnoredAny>()? {
                    None => Ok(source),
                    Some(_) => Err(de::Error::custom("a secret has one source; write {env: NAME} or {file: PATH}")),
                }
            }
        }

        deserializer.deserialize_any(SourceVisitor)
    }
}
