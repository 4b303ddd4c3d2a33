//! The audit trail's page.

use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::{Query, State};
use axum::response::Response;

use super::page;
use super::viewer::Viewer;
use crate::admin::events::Paging;
use crate::admin::{Admin, Result, audit};
use crate::event::EventId;

#[derive(Template)]
#[template(path = "audit.html")]
struct AuditPage<'a> {
    v: &'a Viewer,
    trail: audit::Page,
}

pub async fn show(
    State(admin): State<Arc<Admin>>,
    Extension(v): Extension<Viewer>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let trail = audit::page(&*admin.store, paging.cursor.as_deref(), paging.limit()?).await?;
    Ok(page(&AuditPage { v: &v, trail }))
}
