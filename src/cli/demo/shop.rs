//! A toy shop that fails in the ways that old PHP does.

use std::collections::HashSet;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::extract::State;
use axum::routing::{get, post};
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::net::TcpListener;

use super::{FAILING_ORDER, PATH, signature};
use crate::event::Time;

/// The first attempt and each step of the demo's schedule.
const FAILING_ORDER_CRASHES: u32 = 4;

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
    events: HashSet<String>,
    /// The latest last.
    lines: Vec<String>,
    failing_order_attempts: u32,
}

#[derive(Clone, Copy, Default)]
pub struct ShopCounts {
    /// Different events.
    pub handled: u64,
    pub repeats: u64,
    pub failures: u64,
}

impl Shop {
    pub async fn open(secret: &str) -> std::io::Result<(Arc<Self>, SocketAddr)> {
        let shop = Arc::new(Self { secret: secret.into(), opened: Instant::now(), state: Mutex::default() });
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let pages = Router::new().route("/", get(home)).route(PATH, post(webhook)).with_state(shop.clone());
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

    fn failure(&self, order: &str, state: &mut ShopState) -> Option<(StatusCode, &'static str)> {
        if MAINTENANCE.contains(&(self.opened.elapsed().as_secs() % 60)) {
            return Some((StatusCode::SERVICE_UNAVAILABLE, "Briefly unavailable for scheduled maintenance."));
        }
        if order.parse() == Ok(FAILING_ORDER) {
            state.failing_order_attempts += 1;
            return (state.failing_order_attempts <= FAILING_ORDER_CRASHES).then_some((StatusCode::OK, CRASH));
        }
        match fastrand::u8(..100) {
            0..7 => Some((StatusCode::INTERNAL_SERVER_ERROR, "Error establishing a database connection")),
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
    if let Some(failure) = shop.failure(order, state) {
        state.counts.failures += 1;
        return failure;
    }
    *if state.events.insert(id.into()) { &mut state.counts.handled } else { &mut state.counts.repeats } += 1;
    state.lines.push(format!("order {order}: payment {status}\n"));
    (StatusCode::OK, "OK")
}

async fn home(State(shop): State<Arc<Shop>>) -> String {
    let latest: String = shop.state.lock().lines.iter().rev().take(40).map(String::as_str).collect();
    format!("The toy shop, passed through by tollhook. Its latest orders:\n\n{latest}")
}
