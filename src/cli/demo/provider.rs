//! A simulated PPay, and a forger beside it.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{FAILING_ORDER, PATH, signature};
use crate::cli::output;
use crate::client;
use crate::event::Time;

const ORDER_INTERVAL: Duration = Duration::from_millis(250);
const DEADLINE: Duration = Duration::from_secs(8);

pub struct DemoProvider {
    url: String,
    secret: String,
    acknowledged: HashSet<String>,
    pub counts: ProviderCounts,
}

/// Of the requests that got an answer.
#[derive(Default)]
pub struct ProviderCounts {
    pub sent: u64,
    pub refused: u64,
    pub duplicates: u64,
}

struct DemoEvent {
    id: String,
    body: Bytes,
}

impl DemoEvent {
    fn new(order: u32, status: &str, age: Duration) -> Self {
        let id = format!("evt_{order}_{status}");
        let job = format!("job_{order}_{status}");
        let data =
            json!({"jobId": job, "reference": order.to_string(), "status": status, "amount": order % 37 * 50 + 190});
        let body =
            json!({"id": id, "type": format!("verification.{status}"), "createdAt": Time::now() - age, "data": data});
        Self { id, body: body.to_string().into() }
    }

    fn paid(order: u32) -> Self {
        Self::new(order, "completed", Duration::ZERO)
    }
}

impl DemoProvider {
    pub fn new(sidecar: SocketAddr, secret: &str) -> Self {
        let url = format!("http://{sidecar}{PATH}");
        Self { url, secret: secret.into(), acknowledged: HashSet::new(), counts: ProviderCounts::default() }
    }

    /// Stops only between orders, so that every answer is counted.
    pub async fn run(&mut self, stop: &CancellationToken) {
        let progress = output::spinner("");
        for order in FAILING_ORDER.. {
            self.take(order).await;
            let ProviderCounts { sent, refused, duplicates } = self.counts;
            progress.set_message(format!("{sent} sent, {refused} refused, {duplicates} absorbed"));
            if stop.run_until_cancelled(tokio::time::sleep(ORDER_INTERVAL)).await.is_none() {
                return;
            }
        }
    }

    async fn take(&mut self, order: u32) {
        let paid = DemoEvent::paid(order);
        let now = Time::now();
        match (order - FAILING_ORDER) % 12 {
            1 | 7 => {
                for attempt in 1..=3 {
                    self.send(&paid, attempt).await;
                }
            }
            2 => self.post(&paid, 1, "a forger's guess", now).await,
            3 => {
                self.send(&paid, 1).await;
                self.send(&DemoEvent::new(order, "failed", Duration::from_secs(20)), 1).await;
            }
            // PPay's last retry.
            4 => self.send(&DemoEvent::new(order, "completed", Duration::from_hours(8)), 6).await,
            // Recorded an hour ago, and played back now.
            9 => self.post(&paid, 1, &self.secret.clone(), now - Duration::from_hours(1)).await,
            _ => self.send(&paid, 1).await,
        }
    }

    async fn send(&mut self, event: &DemoEvent, attempt: u32) {
        self.post(event, attempt, &self.secret.clone(), Time::now()).await;
    }

    async fn post(&mut self, event: &DemoEvent, attempt: u32, secret: &str, signed: Time) {
        let request = http::Request::post(&self.url)
            .header("Content-Type", "application/json")
            .header("X-PPay-Delivery", format!("dl_{}", self.counts.sent + 1))
            .header("X-PPay-Attempt", attempt)
            .header("X-PPay-Timestamp", signed.seconds())
            .header("X-PPay-Signature", signature(secret, signed.seconds(), &event.body))
            .body(event.body.clone())
            .expect("the URL and the headers are plain");
        // There is no answer once the sidecar is stopping.
        let Ok(answer) = client::fetch(request, DEADLINE, 1024).await else { return };
        self.counts.sent += 1;
        if !answer.status().is_success() {
            self.counts.refused += 1;
        } else if !self.acknowledged.insert(event.id.clone()) {
            self.counts.duplicates += 1;
        }
    }
}
