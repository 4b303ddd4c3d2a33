//! Pausing and resuming, over the API.

use axum::Json;
use axum::extract::Path;
use axum::extract::rejection::JsonRejection;

use crate::admin::routes::{PauseRequest, PauseResult, set_paused};
use crate::admin::{AdminState, Result};

type OptionalPauseRequest = Result<Option<Json<PauseRequest>>, JsonRejection>;

/// Stops a route's deliveries, across restarts. It goes on accepting events.
#[utoipa::path(post, path = "/routes/{route}/pause", params(("route" = String, Path)), request_body = Option<PauseRequest>,
    responses((status = OK, description = "It is paused", body = PauseResult)))]
pub async fn pause(
    admin: AdminState,
    Path(route): Path<String>,
    request: OptionalPauseRequest,
) -> Result<Json<PauseResult>> {
    set_paused(&admin, route, true, request?.unwrap_or_default().0).await.map(Json)
}

/// Lets a paused route deliver again.
#[utoipa::path(post, path = "/routes/{route}/resume", params(("route" = String, Path)), request_body = Option<PauseRequest>,
    responses((status = OK, description = "It is not paused", body = PauseResult)))]
pub async fn resume(
    admin: AdminState,
    Path(route): Path<String>,
    request: OptionalPauseRequest,
) -> Result<Json<PauseResult>> {
    set_paused(&admin, route, false, request?.unwrap_or_default().0).await.map(Json)
}
