//! Backing up and repairing the store, over the API.

use axum::Json;
use axum::body::Body;
use axum::response::IntoResponse;
use http::header::CONTENT_TYPE;

use super::JSON_LINES;
use crate::admin::{AdminState, Result};
use crate::store::StoreError;
use crate::store::backup::write;
use crate::store::embedded::repair::Repaired;

/// A backup of the whole store, for `tollhook restore`. It is complete only if its last line is its `end`.
#[utoipa::path(get, path = "/backup",
    responses((status = OK, description = "The backup", content_type = "application/x-ndjson", body = String)))]
pub async fn backup(admin: AdminState) -> Result<impl IntoResponse> {
    // Once the stream has begun, an error can no longer be explained.
    admin.store.overview().await?;
    Ok(([(CONTENT_TYPE, JSON_LINES)], Body::from_stream(write(admin.store.clone()))))
}

/// Checks the embedded store's whole journal, saves what is intact of any damage, and tells what is lost.
/// It opens a store that damage has closed, and ends the `store_damaged` alert.
#[utoipa::path(post, path = "/repair",
    responses((status = OK, description = "The journal is whole", body = Repaired)))]
pub async fn repair(admin: AdminState) -> Result<Json<Repaired>> {
    // Each report is given only once, so it must reach the log even if the caller hangs up.
    let repairing = tokio::spawn(async move {
        admin.store.repair().await.inspect(|repaired| tracing::info!(report = %serde_json::json!(repaired), "repaired"))
    });
    Ok(Json(repairing.await.unwrap_or(Err(StoreError::Closed))?))
}
