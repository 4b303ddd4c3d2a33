//! The web console: pages rendered on the server, over the same actions as the API.

mod act;
mod audit;
mod chart;
mod event;
mod events;
mod login;
mod overview;
mod refusals;
mod report;
mod session;
mod viewer;
mod words;

use std::sync::Arc;

use askama::Template;
use axum::extract::Request;
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Router};
use http::header::{self, CONTENT_TYPE};
use http::{HeaderValue, StatusCode};

use super::{AdminContext, AdminError, ErrorBody};
use viewer::Viewer;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(super) fn router(admin: &Arc<AdminContext>) -> Router<Arc<AdminContext>> {
    let asset = |kind: &'static str, text: &'static str| get(([(CONTENT_TYPE, kind)], text));
    Router::new()
        .route("/", get(overview::show))
        .route("/events", get(events::all))
        .route("/events.csv", get(events::export))
        .route("/events/{id}", get(event::show))
        .route("/dead", get(events::dead))
        .route("/act", get(act::confirm).post(act::perform))
        .route("/routes/{route}", post(act::set_route_paused))
        .route("/refusals", get(refusals::show))
        .route("/report", get(report::show))
        .route("/report.csv", get(report::export))
        .route("/audit", get(audit::show))
        .route("/logout", post(login::log_out))
        .fallback(async || AdminError::NotFound("there is no such page".into()))
        .layer(middleware::from_fn(explain_failures))
        .layer(middleware::from_fn_with_state(admin.clone(), login::require_session))
        // What follows is all that can be had without the token.
        .route("/login", get(login::by_link).post(login::by_form))
        .route("/language", get(viewer::choose_language))
        .route("/assets/console.css", asset("text/css; charset=utf-8", include_str!("assets/console.css")))
        .route("/assets/console.js", asset("text/javascript; charset=utf-8", include_str!("assets/console.js")))
        .route("/assets/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg")))
        .layer(middleware::map_response(add_security_headers))
}

fn page(template: &impl Template) -> Response {
    template.render().map(Html).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR).into_response()
}

/// The path if it is on this site, and else `/`: a form's `back` field must not lead elsewhere.
fn local(path: &str) -> &str {
    let is_plain = path.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_plain && path.starts_with('/') && !path.starts_with("//") { path } else { "/" }
}

fn go_back(path: &str) -> Redirect {
    Redirect::to(local(path))
}

async fn add_security_headers(mut response: Response) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

#[derive(Template)]
#[template(path = "failure.html")]
struct FailureTemplate<'a> {
    v: &'a Viewer,
    title: &'a str,
    cause: &'a str,
}

/// Handlers fail as the API's do, and a person gets that as a page.
async fn explain_failures(v: Extension<Viewer>, request: Request, next: Next) -> Response {
    let response = next.run(request).await;
    let Some(failure) = response.extensions().get::<ErrorBody>() else { return response };
    let title = match response.status() {
        StatusCode::NOT_FOUND => v.t.not_found,
        StatusCode::SERVICE_UNAVAILABLE => v.t.store_unavailable,
        _ => v.t.not_possible,
    };
    (response.status(), page(&FailureTemplate { v: &v, title, cause: &failure.error })).into_response()
}
