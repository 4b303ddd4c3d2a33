//! Why a request failed. No message holds a URL's path or query, which can be secret.

use std::time::Duration;

use anyhow::Chain;

use super::BoxError;
use crate::setting::Period;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot connect: {0}")]
    Connect(String),
    #[error("no answer within {}", Period(*.0))]
    Timeout(Duration),
    #[error("{0}")]
    Broken(String),
    #[error("the request's own body failed: {0}")]
    RequestBody(BoxError),
    #[error("the reply is larger than {0} bytes")]
    TooLarge(usize),
}

impl Error {
    /// True when the server certainly saw nothing. After any other error it may have acted.
    pub fn never_sent(&self) -> bool {
        matches!(self, Self::Connect(_))
    }

    /// `timeout` is the one that the request had.
    pub(super) fn of_reqwest(error: reqwest::Error, timeout: Duration) -> Self {
        let error = error.without_url();
        // The outer messages name only the layers that it came through.
        let cause = Chain::new(&error).next_back().unwrap_or(&error).to_string();
        if error.is_connect() || error.is_builder() {
            Self::Connect(cause)
        } else if error.is_timeout() {
            Self::Timeout(timeout)
        } else {
            Self::Broken(cause)
        }
    }
}

impl From<hyper::Error> for Error {
    fn from(error: hyper::Error) -> Self {
        // hyper's own message names only the kind of error.
        Self::Broken(Chain::new(&error).map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}
