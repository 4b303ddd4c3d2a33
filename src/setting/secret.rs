//! Secrets, which the config names and never holds.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;

/// Where a secret is read from: `{env: NAME}` or `{file: PATH}`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretSource {
    env: Option<String>,
    file: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Secret(SecretString);

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SecretError(String);

impl Secret {
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl SecretSource {
    pub fn read(&self) -> Result<Secret, SecretError> {
        let text = match (&self.env, &self.file) {
            (Some(name), None) => std::env::var(name).map_err(|_| SecretError(format!("{name} is not set")))?,
            (None, Some(path)) => std::fs::read_to_string(path).map_err(|error| SecretError(error.to_string()))?,
            _ => return Err(SecretError("write {env: NAME} or {file: PATH}".into())),
        };
        match text.trim() {
            "" => Err(SecretError(format!("{self} is empty"))),
            text => Ok(text.into()),
        }
    }
}

/// The variable's name or the file's path.
impl fmt::Display for SecretSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.env, &self.file) {
            (Some(name), _) => f.write_str(name),
            (_, path) => path.clone().unwrap_or_default().display().fmt(f),
        }
    }
}
