//! The audit trail's page.

use askama::Template;
use axum::Extension;
use axum::extract::Query;
use axum::response::Response;

use super::page;
use super::viewer::Viewer;
use crate::admin::events::Paging;
use crate::admin::{AdminState, Result, audit};
use crate::event::EventId;

#[derive(Template)]
#[template(path = "audit.html")]
struct AuditTemplate<'a> {
    v: &'a Viewer,
    trail: audit::AuditPage,
}

pub async fn show(admin: AdminState, v: Extension<Viewer>, Query(paging): Query<Paging>) -> Result<Response> {
    let trail = audit::page(&*admin.store, paging.cursor.as_deref(), paging.limit()?).await?;
    Ok(page(&AuditTemplate { v: &v, trail }))
}
