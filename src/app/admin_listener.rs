//! Runs the admin router on the public listener's accept loop, which bounds slow and idle clients.

use std::sync::Arc;

use axum::Router;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use rustls::ServerConfig;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use crate::server::{self, ConnectionInfo, Handler};

const CONNECTIONS: usize = 64;

pub async fn serve(listener: TcpListener, router: Router, shutdown: CancellationToken) {
    server::accept(listener, CONNECTIONS, &[Handle::current()], Routed(TowerToHyperService::new(router)), shutdown)
        .await;
}

struct Routed(TowerToHyperService<Router>);

impl Handler for Routed {
    type Body = axum::body::Body;

    fn tls(&self) -> Option<Arc<ServerConfig>> {
        None
    }

    async fn handle(&self, request: Request<Incoming>, _: &ConnectionInfo) -> Response<Self::Body> {
        let Ok(response) = self.0.call(request).await;
        response
    }
}
