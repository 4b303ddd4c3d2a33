//! Why a request failed. No message holds a URL's path or query, which can be secret.

use std::error::Error as _;
use std::time::Duration;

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
}

impl From<hyper::Error> for Error {
    fn from(error: hyper::Error) -> Self {
        // hyper's own message names only the kind of error.
        let causes = std::iter::successors(error.source(), |&cause| cause.source());
        Self::Broken(causes.fold(error.to_string(), |text, cause| format!("{text}: {cause}")))
    }
}
