//! Why a request to the admin listener failed.

use axum::extract::rejection::{BytesRejection, JsonRejection, QueryRejection};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::when::NotATime;
use crate::reconcile::{self, ListError};
use crate::store::StoreError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("the admin token is missing or wrong")]
    Unauthorized,
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    #[error(transparent)]
    Store(#[from] StoreError),
}

/// The body of every answer that is not a success.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Failure {
    /// The cause, and what to do about it.
    pub error: String,
}

impl Error {
    pub fn status(&self) -> StatusCode {
        match self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let failure = Failure { error: self.to_string() };
        // The console makes a page of the extension.
        (self.status(), Extension(failure.clone()), Json(failure)).into_response()
    }
}

impl From<reconcile::Error> for Error {
    fn from(error: reconcile::Error) -> Self {
        match error {
            reconcile::Error::Store(error) => Self::Store(error),
            reconcile::Error::NoRoute(_) => Self::NotFound(error.to_string()),
            _ => Self::Invalid(error.to_string()),
        }
    }
}

impl From<ListError> for Error {
    fn from(error: ListError) -> Self {
        Self::Invalid(error.to_string())
    }
}

impl From<NotATime> for Error {
    fn from(error: NotATime) -> Self {
        Self::Invalid(error.to_string())
    }
}

macro_rules! invalid_when_rejected {
    ($($rejection:ty),*) => {$(
        impl From<$rejection> for Error {
            fn from(rejection: $rejection) -> Self {
                Self::Invalid(rejection.body_text())
            }
        }
    )*};
}

invalid_when_rejected!(BytesRejection, JsonRejection, QueryRejection);
