//! Why a request to the admin listener failed.

use axum::extract::rejection::{BytesRejection, JsonRejection, QueryRejection};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::StatusCode;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::time::TimeError;
use crate::reconcile::{self, ListError};
use crate::store::StoreError;

pub type Result<T, E = AdminError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum AdminError {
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
#[schema(as = Failure)]
pub struct ErrorBody {
    /// The cause, and what to do about it.
    pub error: String,
}

impl IntoResponse for AdminError {
    fn into_response(self) -> Response {
        let status = match self {
            Self::Invalid(_) => StatusCode::BAD_REQUEST,
            Self::Unauthorized => StatusCode::UNAUTHORIZED,
            Self::NotFound(_) => StatusCode::NOT_FOUND,
            Self::Conflict(_) => StatusCode::CONFLICT,
            Self::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        let failure = ErrorBody { error: self.to_string() };
        // The console makes a page of the extension.
        (status, Extension(failure.clone()), Json(failure)).into_response()
    }
}

impl From<reconcile::ReconcileError> for AdminError {
    fn from(error: reconcile::ReconcileError) -> Self {
        match error {
            reconcile::ReconcileError::Store(error) => Self::Store(error),
            reconcile::ReconcileError::NoRoute(_) => Self::NotFound(error.to_string()),
            _ => Self::Invalid(error.to_string()),
        }
    }
}

macro_rules! invalid_input {
    ($($error:ty),*) => {$(
        impl From<$error> for AdminError {
            fn from(error: $error) -> Self {
                Self::Invalid(error.to_string())
            }
        }
    )*};
}

invalid_input!(ListError, TimeError, BytesRejection, JsonRejection, QueryRejection);
