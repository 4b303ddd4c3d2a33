//! The page of recent refusals.

use askama::Template;
use axum::Extension;
use axum::response::Response;

use super::page;
use super::viewer::Viewer;
use crate::admin::AdminState;
use crate::intake::RejectedRequest;

#[derive(Template)]
#[template(path = "refusals.html")]
struct RefusalsTemplate<'a> {
    v: &'a Viewer,
    refusals: Vec<RejectedRequest>,
}

pub async fn show(admin: AdminState, v: Extension<Viewer>) -> Response {
    page(&RefusalsTemplate { v: &v, refusals: admin.intake.rejections() })
}
