//! The audit trail, over the API.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::QueryRejection;
use axum::extract::{Query, State};

use crate::admin::audit::{self, Page};
use crate::admin::events::Paging;
use crate::admin::{Admin, Result};

/// Who replayed, discarded, erased, paused and resumed what, when and why.
#[utoipa::path(get, path = "/audit", params(Paging), responses((status = OK, description = "One page", body = Page)))]
pub async fn audit(
    State(admin): State<Arc<Admin>>,
    paging: Result<Query<Paging>, QueryRejection>,
) -> Result<Json<Page>> {
    let paging = paging?;
    Ok(Json(audit::page(&*admin.store, paging.cursor.as_deref(), paging.limit()?).await?))
}
