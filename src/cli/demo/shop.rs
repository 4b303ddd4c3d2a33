//! A toy shop that fails in the ways that old PHP does.

use std::collections::HashSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{Path, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::{FAILING_ORDER, PATH, signature};
use crate::event::{MOST_ROUNDS, Time};

/// The first delivery of the failing order, and each that tollhook makes on finding it unpaid.
const LOST_WRITES: u8 = 1 + MOST_ROUNDS;

/// The seconds of each minute that the shop spends in maintenance.
const MAINTENANCE: std::ops::Range<u64> = 25..35;

/// PHP prints this with status 200 when `display_errors` is on.
const CRASH: &str = "<br />\n<b>Fatal error</b>:  Uncaught Error: Call to a member function markPaid() on null \
                     in <b>/var/www/shop/ppay.php</b> on line <b>42</b><br />";

pub struct Shop {
    secret: String,
    opened: Instant,
    state: Mutex<ShopState>,
}

#[derive(Default)]
struct ShopState {
    counts: ShopCounts,
    /// The ids of the events that got "OK".
    taken: HashSet<String>,
    /// Those of them that reached the database.
    handled: HashSet<String>,
    paid_orders: HashSet<String>,
    /// The latest last.
    lines: Vec<String>,
    lost_writes: u8,
}

#[derive(Clone, Copy, Default)]
pub struct ShopCounts {
    /// Different events that got "OK".
    pub taken: u64,
    pub repeats: u64,
    pub failures: u64,
}

impl Shop {
    pub async fn open(secret: &str) -> std::io::Result<(Arc<Self>, SocketAddr)> {
        let shop = Arc::new(Self { secret: secret.into(), opened: Instant::now(), state: Mutex::default() });
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let pages = Router::new()
            .route("/", get(home))
            .route("/orders/{id}", get(order))
            .route(PATH, post(webhook))
            .with_state(shop.clone());
        tokio::spawn(axum::serve(listener, pages).into_future());
        Ok((shop, address))
    }

    pub fn counts(&self) -> ShopCounts {
        self.state.lock().counts
    }

    fn is_genuine(&self, headers: &HeaderMap, body: &[u8]) -> bool {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
        header("x-ppay-timestamp").parse::<i64>().is_ok_and(|signed| {
            signed.abs_diff(Time::now().seconds()) <= 300
                && header("x-ppay-signature") == signature(&self.secret, signed, body)
        })
    }

    fn failure(&self, order: &str) -> Option<(StatusCode, &'static str)> {
        if MAINTENANCE.contains(&(self.opened.elapsed().as_secs() % 60)) {
            return Some((StatusCode::SERVICE_UNAVAILABLE, "Briefly unavailable for scheduled maintenance."));
        }
        match fastrand::u8(..100) {
            _ if order.parse() == Ok(FAILING_ORDER) => None,
            0..3 => Some((StatusCode::OK, CRASH)),
            3..7 => Some((StatusCode::INTERNAL_SERVER_ERROR, "Error establishing a database connection")),
            7..12 => Some((StatusCode::CONFLICT, "The order is locked; try again")),
            _ => None,
        }
    }
}

async fn webhook(State(shop): State<Arc<Shop>>, headers: HeaderMap, body: Bytes) -> (StatusCode, &'static str) {
    if !shop.is_genuine(&headers, &body) {
        return (StatusCode::FORBIDDEN, "Bad signature");
    }
    let event: Value = serde_json::from_slice(&body).unwrap_or_default();
    let [id, order, status] =
        [&event["id"], &event["data"]["reference"], &event["data"]["status"]].map(|text| text.as_str().unwrap_or("?"));
    let state = &mut *shop.state.lock();
    if let Some(failure) = shop.failure(order) {
        state.counts.failures += 1;
        return failure;
    }
    state.counts.taken += u64::from(state.taken.insert(id.into()));
    // Like many a plugin, it does not look whether its write succeeded.
    if order.parse() == Ok(FAILING_ORDER) && state.lost_writes < LOST_WRITES {
        state.lost_writes += 1;
        state.counts.failures += 1;
        return (StatusCode::OK, "OK");
    }
    state.counts.repeats += u64::from(!state.handled.insert(id.into()));
    if status == "completed" {
        state.paid_orders.insert(order.into());
    }
    state.lines.push(format!("order {order}: payment {status}\n"));
    (StatusCode::OK, "OK")
}

async fn order(State(shop): State<Arc<Shop>>, Path(id): Path<String>) -> Json<Value> {
    Json(json!({"status": if shop.state.lock().paid_orders.contains(&id) { "paid" } else { "pending" }}))
}

async fn home(State(shop): State<Arc<Shop>>) -> String {
    let latest: String = shop.state.lock().lines.iter().rev().take(40).map(String::as_str).collect();
    format!("The toy shop, passed through by tollhook. Its latest orders:\n\n{latest}")
}
