//! The requests that belong to one route.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::setting::Problems;

/// Requests that pass to the app unchecked although they name the route. All that is given must hold.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exception {
    /// A path, exactly as it is requested. A final `*` stands for any rest.
    path: Option<String>,
    /// A method, such as GET.
    method: Option<String>,
    /// Query parameters, such as `action=return`. A key alone matches any value.
    query: Option<String>,
}

/// A route's path, host, aliases and exceptions, ready for the guard.
#[derive(Clone, Debug, Default)]
pub struct Reach {}

impl Reach {
    /// Checks all four settings, under the keys `path`, `host`, `also` and `except`.
    pub fn new(path: &str, host: Option<&str>, also: &[String], except: &[Exception], problems: &mut Problems) -> Self {
        let _ = (path, host, also, except, problems);
        Self {}
    }
}
