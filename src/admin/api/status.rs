//! The status, over the API.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;

use crate::admin::status::Status;
use crate::admin::{self, Admin};

/// Routes, backlog, secrets, open alerts and the store's condition.
#[utoipa::path(get, path = "/status", responses((status = OK, description = "Also while the store is unavailable", body = Status)))]
pub async fn status(State(admin): State<Arc<Admin>>) -> Json<Status> {
    Json(admin::status::status(&admin).await)
}
