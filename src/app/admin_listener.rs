//! Runs the admin router on the public listener's accept loop, which bounds slow and idle clients.

use std::sync::Arc;

use axum::Router;
use http::{Request, Response};
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::runtime::Handle;

use crate::budget::{Budget, Limits};
use crate::server::{self, ConnectionState, Drain, Handler, OpenConnections};

const CONNECTIONS: usize = 64;

pub async fn serve(listener: TcpListener, router: Router, drain: Arc<Drain>) {
    let handler = Routed(TowerToHyperService::new(router));
    // A budget of its own, so that an operator gets through whatever visitors have taken.
    let budget = Budget::new(Limits { connections: CONNECTIONS, ..Limits::default() });
    server::accept(listener, OpenConnections::unmetered(budget), vec![Handle::current()], handler, drain).await;
}

struct Routed(TowerToHyperService<Router>);

impl Handler for Routed {
    type Body = axum::body::Body;

    async fn handle(&self, request: Request<Incoming>, _: &Arc<ConnectionState>) -> Response<Self::Body> {
        let Ok(response) = self.0.call(request).await;
        response
    }
}
