//! A backup, over the API.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::State;
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;

use super::JSON_LINES;
use crate::admin::{Admin, Result};
use crate::store::backup::write;

/// A backup of the whole store, for `tollhook restore`. It is complete only if its last line is its `end`.
#[utoipa::path(get, path = "/backup",
    responses((status = OK, description = "The backup", content_type = "application/x-ndjson", body = String)))]
pub async fn backup(State(admin): State<Arc<Admin>>) -> Result<impl IntoResponse> {
    // Once the stream has begun, an error can no longer be explained.
    admin.store.overview().await?;
    Ok(([(CONTENT_TYPE, JSON_LINES)], Body::from_stream(write(admin.store.clone()))))
}
