//! Pausing and resuming, over the API.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::extract::{Path, State};

use crate::admin::routes::{Motive, Switched, set_paused};
use crate::admin::{Admin, Result};

type OptionalMotive = Result<Option<Json<Motive>>, JsonRejection>;

/// Stops a route's deliveries, across restarts. It goes on accepting events.
#[utoipa::path(post, path = "/routes/{route}/pause", params(("route" = String, Path)), request_body = Option<Motive>,
    responses((status = OK, description = "It is paused", body = Switched)))]
pub async fn pause(
    State(admin): State<Arc<Admin>>,
    Path(route): Path<String>,
    motive: OptionalMotive,
) -> Result<Json<Switched>> {
    set_paused(&admin, route, true, motive?.unwrap_or_default().0).await.map(Json)
}

/// Lets a paused route deliver again.
#[utoipa::path(post, path = "/routes/{route}/resume", params(("route" = String, Path)), request_body = Option<Motive>,
    responses((status = OK, description = "It is not paused", body = Switched)))]
pub async fn resume(
    State(admin): State<Arc<Admin>>,
    Path(route): Path<String>,
    motive: OptionalMotive,
) -> Result<Json<Switched>> {
    set_paused(&admin, route, false, motive?.unwrap_or_default().0).await.map(Json)
}
