//! Repairing the store, over the API.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;

use crate::admin::{Admin, Result};
use crate::store::StoreError;
use crate::store::embedded::repair::Repaired;

/// Checks the embedded store's whole journal, saves what is intact of any damage, and tells what is lost.
/// It opens a store that damage has closed, and ends the `store_damaged` alert.
#[utoipa::path(post, path = "/repair",
    responses((status = OK, description = "The journal is whole", body = Repaired)))]
pub async fn repair(State(admin): State<Arc<Admin>>) -> Result<Json<Repaired>> {
    // Each report is given only once, so it must reach the log even if the caller hangs up.
    let repairing = tokio::spawn(async move {
        admin.store.repair().await.inspect(|repaired| tracing::info!(report = %serde_json::json!(repaired), "repaired"))
    });
    Ok(Json(repairing.await.unwrap_or(Err(StoreError::Closed))?))
}
