//! The JSON API. A file's handlers describe themselves, and [`router`] makes the OpenAPI document of that.

mod events;
pub mod reconcile;
mod routes;
mod schema;
mod status;
mod store;

use std::sync::Arc;

use axum::extract::Request;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use http::HeaderValue;
use http::header::{CACHE_CONTROL, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use super::{AdminContext, AdminError, AdminState, token};

pub const PREFIX: &str = "/api/v1";
/// A caller who accepts this gets a line of progress now and then, and the result as the last line.
pub const JSON_LINES: &str = "application/x-ndjson";

pub(super) fn router(admin: &Arc<AdminContext>) -> Router<Arc<AdminContext>> {
    let (router, paths) = OpenApiRouter::new()
        .merge(reconcile::router())
        .routes(routes!(status::status))
        .routes(routes!(events::list))
        .routes(routes!(events::export))
        .routes(routes!(events::show))
        .routes(routes!(events::replay))
        .routes(routes!(events::discard))
        .routes(routes!(events::erase))
        .routes(routes!(routes::pause))
        .routes(routes!(routes::resume))
        .routes(routes!(routes::detect))
        .routes(routes!(status::audit))
        .routes(routes!(store::backup))
        .routes(routes!(store::repair))
        .split_for_parts();
    let document = Arc::new(paths);
    router
        .route("/openapi.json", get(async move || Json(schema::document(&document))))
        .fallback(async || AdminError::NotFound(format!("there is no such endpoint; {PREFIX}/openapi.json lists them")))
        .layer(middleware::from_fn_with_state(admin.clone(), require_token))
}

async fn require_token(admin: AdminState, request: Request, next: Next) -> Response {
    let token = token::current(admin.live.current()).await;
    if !token.is_some_and(|token| token::has_bearer_token(&token, request.headers())) {
        return ([(WWW_AUTHENTICATE, "Bearer")], AdminError::Unauthorized).into_response();
    }
    let mut response = next.run(request).await;
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
