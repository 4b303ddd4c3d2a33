//! The admin listener: health and metrics for anyone, the API and the console for the token's holder.
//!
//! Each action is written once, here. The API and the console only carry requests to it.

pub mod api;
pub mod audit;
mod console;
mod csv;
mod error;
pub mod events;
pub mod report;
pub mod routes;
pub mod status;
pub mod token;
mod when;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use tokio_util::sync::CancellationToken;

pub use self::csv::Csv;
pub use error::{Error, Failure, Result};
pub use when::parse_time;

use crate::alert::Alerts;
use crate::config::Live;
use crate::intake::Intake;
use crate::reconcile::Reconciler;
use crate::store::Store;
use crate::telemetry::{Exposition, Meters};

pub struct Admin {
    pub store: Arc<dyn Store>,
    pub live: Live,
    pub meters: Arc<Meters>,
    pub intake: Arc<Intake>,
    pub alerts: Arc<Alerts>,
    pub reconciler: Arc<Reconciler>,
    /// Readiness is withdrawn once this is cancelled.
    pub stopping: CancellationToken,
}

/// Also generates the token, if the config has none.
pub fn router(admin: Arc<Admin>) -> Router {
    let config = admin.live.current();
    if let Err(error) = token::load(&config) {
        let file = token::file(&config.store.path);
        tracing::error!(file = %file.display(), %error, "the API and the console are locked until the token's file can be written, or admin.token is set");
    }
    Router::new()
        .merge(console::router(&admin))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready))
        .route("/metrics", get(metrics))
        .nest(api::PREFIX, api::router(&admin))
        .with_state(admin)
}

/// Opens the console without a login. The token leaves the address bar at once.
pub fn login_link(address: std::net::SocketAddr, token: &str) -> String {
    format!("http://{address}/login?token={}", form_urlencoded::byte_serialize(token.as_bytes()).collect::<String>())
}

/// Depends on neither the app nor the store, whose faults must not take the shop's pages away.
async fn ready(State(admin): State<Arc<Admin>>) -> (StatusCode, &'static str) {
    if admin.stopping.is_cancelled() {
        (StatusCode::SERVICE_UNAVAILABLE, "stopping\n")
    } else {
        (StatusCode::OK, "ok\n")
    }
}

async fn metrics(State(admin): State<Arc<Admin>>) -> impl IntoResponse {
    ([(CONTENT_TYPE, Exposition::CONTENT_TYPE)], admin.alerts.metrics().await)
}
