//! Why the server itself rejects a request, which then reaches neither intake nor the app.

use std::fmt::Display;
use std::time::Duration;

use http::StatusCode;
use tracing::warn;

use crate::event::Name;
use crate::proxy::{Malformed, Peer};
use crate::route::guard::UnreadableForm;
use crate::telemetry::log::Throttle;

static REJECTIONS: Throttle = Throttle::new(10, Duration::from_secs(10));

#[derive(Debug, thiserror::Error)]
pub enum RequestRejection {
    #[error(transparent)]
    Malformed(#[from] Malformed),
    #[error(transparent)]
    UnreadableForm(#[from] UnreadableForm),
    #[error("the request's body is malformed or incomplete")]
    BrokenBody,
    #[error("the request's body stalled")]
    Stalled,
    #[error("the request names two routes, {}", .0.join(" and "))]
    TwoRoutes([Name; 2]),
    #[error("the body names the route {0} too late to be checked")]
    LateRoute(Name),
}

impl RequestRejection {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Stalled => StatusCode::REQUEST_TIMEOUT,
            Self::Malformed(Malformed::Loop) => StatusCode::LOOP_DETECTED,
            _ => StatusCode::BAD_REQUEST,
        }
    }

    pub fn routes(&self) -> &[Name] {
        match self {
            Self::TwoRoutes(routes) => routes,
            Self::LateRoute(route) => std::slice::from_ref(route),
            _ => &[],
        }
    }

    /// What the sender is told. Route names are for the log.
    pub fn public_text(&self) -> String {
        if self.routes().is_empty() { self.to_string() } else { "the request is ambiguous".into() }
    }
}

pub fn log_rejection(cause: &dyn Display, peer: &Peer) {
    if let Some(held) = REJECTIONS.allow() {
        warn!(%cause, peer = %peer.address, held, "request refused");
    }
}
