//! An app that answers by script, and remembers every call.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::delivery::attempt::{Outbound, Sender};
use crate::delivery::probe::{ProbeResult, Site};
use crate::delivery::reply::{Reply, ReplyKind};
use crate::event::{Answer, Headers, Request, Time};

pub const ANSWER_TIME: Duration = Duration::from_millis(50);
const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct App {
    /// What every call gets, during an outage.
    outage: Mutex<Option<ReplyKind>>,
    /// By key: a fault, and how many more calls get it.
    faults: Mutex<HashMap<String, (ReplyKind, usize)>>,
    calls: Mutex<Vec<AppCall>>,
    /// What every probe gets, in place of what the outage gives.
    page: Mutex<Option<ProbeResult>>,
    probes: AtomicUsize,
}

#[derive(Clone, Debug)]
pub struct AppCall {
    pub key: String,
    /// Of the attempt.
    pub number: u32,
    pub reference: Option<String>,
    pub happened: Time,
    pub kind: ReplyKind,
    pub started: Instant,
    pub ended: Instant,
}

impl AppCall {
    /// Only a success has one, and it differs from every other call's.
    pub fn answer(&self) -> Option<Answer> {
        let body = || format!("{} {:?}", self.key, self.started).into();
        (self.kind == ReplyKind::Success).then(|| Answer { status: 200, headers: Headers::default(), body: body() })
    }
}

impl App {
    pub fn set_outage(&self, kind: Option<ReplyKind>) {
        *self.outage.lock() = kind;
    }

    pub fn set_page(&self, page: Option<ProbeResult>) {
        *self.page.lock() = page;
    }

    pub fn probes(&self) -> usize {
        self.probes.load(Relaxed)
    }

    pub fn fail(&self, key: &str, kind: ReplyKind, times: usize) {
        self.faults.lock().insert(key.into(), (kind, times));
    }

    /// The caller has gone, which ends its calls.
    pub fn hang_up(&self) {
        self.calls.lock().iter_mut().for_each(|call| call.ended = call.ended.min(Instant::now()));
    }

    pub fn calls(&self) -> Vec<AppCall> {
        self.calls.lock().clone()
    }

    pub fn calls_for(&self, key: &str) -> Vec<AppCall> {
        self.calls.lock().iter().filter(|call| call.key == key).cloned().collect()
    }

    /// The keys of the events that it has handled, in order.
    pub fn handled(&self) -> Vec<String> {
        self.calls().into_iter().filter(|call| call.kind == ReplyKind::Success).map(|call| call.key).collect()
    }

    /// For each call, how many were in flight once it had started.
    pub fn loads(&self) -> Vec<usize> {
        let mut ends = Vec::new();
        let load = |call: &AppCall| {
            ends.retain(|&end| end > call.started);
            ends.push(call.ended);
            ends.len()
        };
        self.calls.lock().iter().map(load).collect()
    }

    fn kind(&self, key: &str) -> ReplyKind {
        self.outage.lock().unwrap_or_else(|| match self.faults.lock().get_mut(key) {
            Some((fault, times @ 1..)) => {
                *times -= 1;
                *fault
            }
            _ => ReplyKind::Success,
        })
    }
}

impl Sender for Arc<App> {
    async fn send(&self, Outbound { metadata, number, .. }: Outbound<'_>) -> Reply {
        let key = metadata.keys[0].clone();
        let kind = self.kind(&key);
        let (started, time) = (Instant::now(), if kind == ReplyKind::Unknown { TIMEOUT } else { ANSWER_TIME });
        let (reference, happened) = (metadata.reference.clone(), metadata.happened());
        let call = AppCall { key, number, reference, happened, kind, started, ended: started + time };
        let answer = call.answer().map(Box::new);
        self.calls.lock().push(call);
        let is_maintenance = *self.outage.lock() == Some(ReplyKind::Unavailable);
        sleep(time).await;
        Reply { answer, retry_after: is_maintenance.then_some(Duration::from_hours(1)), ..Reply::none(kind, "") }
    }

    fn site(&self, _: &Request) -> Site {
        Site::default()
    }

    async fn probe(&self, _: &Site) -> ProbeResult {
        self.probes.fetch_add(1, Relaxed);
        let outage = *self.outage.lock();
        let result = self.page.lock().clone().unwrap_or(match outage {
            None | Some(ReplyKind::Success) => ProbeResult::Status(200),
            Some(ReplyKind::Failure) => ProbeResult::Status(500),
            Some(ReplyKind::BadGateway) => ProbeResult::Status(502),
            Some(ReplyKind::Unavailable) => ProbeResult::Status(503),
            Some(ReplyKind::Unknown) => ProbeResult::NoAnswer(String::new()),
            Some(ReplyKind::NotSent) => ProbeResult::NoConnection(String::new()),
        });
        sleep(if outage == Some(ReplyKind::Unknown) { TIMEOUT } else { ANSWER_TIME }).await;
        result
    }

    fn label(&self, _: &Headers) -> String {
        String::new()
    }
}
