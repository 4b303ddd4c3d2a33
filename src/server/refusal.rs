//! Requests that reach neither intake nor the app.

use http::StatusCode;

use crate::event::Name;
use crate::proxy::Malformed;
use crate::route::guard::Unreadable;

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    Unreadable(#[from] Unreadable),
    #[error("the request's body is malformed or incomplete")]
    BrokenBody,
    #[error("the request's body stalled")]
    Stalled,
    #[error("the request names two routes, {0} and {1}")]
    TwoRoutes(Name, Name),
    #[error("the form names the route {0} too late to be checked")]
    LateRoute(Name),
}

impl Refusal {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Stalled => StatusCode::REQUEST_TIMEOUT,
            _ => StatusCode::BAD_REQUEST,
        }
    }

    /// What the sender is told. Route names are for the log.
    pub fn public_text(&self) -> String {
        match self {
            Self::TwoRoutes(..) | Self::LateRoute(_) => "the request is ambiguous".into(),
            _ => self.to_string(),
        }
    }
}
