//! The page of recent refusals.

use std::sync::Arc;

use askama::Template;
use axum::Extension;
use axum::extract::State;
use axum::response::Response;

use super::page;
use super::viewer::Viewer;
use crate::admin::Admin;
use crate::intake::RejectedRequest;

#[derive(Template)]
#[template(path = "refusals.html")]
struct RefusalsPage<'a> {
    v: &'a Viewer,
    refusals: Vec<RejectedRequest>,
}

pub async fn show(State(admin): State<Arc<Admin>>, Extension(v): Extension<Viewer>) -> Response {
    page(&RefusalsPage { v: &v, refusals: admin.intake.rejections() })
}
