//! An app that answers by script, and remembers every call.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use crate::delivery::attempt::{Parcel, Sender};
use crate::delivery::reply::{Reply, Verdict};
use crate::event::{Headers, Time};

pub const ANSWER_TIME: Duration = Duration::from_millis(50);
const TIMEOUT: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct App {
    /// What every call gets, during an outage.
    outage: Mutex<Option<Verdict>>,
    /// By key: a fault, and how many more calls get it.
    faults: Mutex<HashMap<String, (Verdict, usize)>>,
    calls: Mutex<Vec<Call>>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub key: String,
    pub reference: Option<String>,
    pub happened: Time,
    pub verdict: Verdict,
    pub started: Instant,
    pub ended: Instant,
}

impl App {
    pub fn set_outage(&self, verdict: Option<Verdict>) {
        *self.outage.lock() = verdict;
    }

    pub fn fail(&self, key: &str, verdict: Verdict, times: usize) {
        self.faults.lock().insert(key.into(), (verdict, times));
    }

    /// The caller has gone, which ends its calls.
    pub fn hang_up(&self) {
        self.calls.lock().iter_mut().for_each(|call| call.ended = call.ended.min(Instant::now()));
    }

    pub fn calls(&self) -> Vec<Call> {
        self.calls.lock().clone()
    }

    pub fn calls_for(&self, key: &str) -> Vec<Call> {
        self.calls.lock().iter().filter(|call| call.key == key).cloned().collect()
    }

    /// The keys of the events that it has handled, in order.
    pub fn handled(&self) -> Vec<String> {
        self.calls().into_iter().filter(|call| call.verdict == Verdict::Success).map(|call| call.key).collect()
    }

    /// For each call, how many were in flight once it had started.
    pub fn loads(&self) -> Vec<usize> {
        let mut ends = Vec::new();
        let load = |call: &Call| {
            ends.retain(|&end| end > call.started);
            ends.push(call.ended);
            ends.len()
        };
        self.calls.lock().iter().map(load).collect()
    }

    fn verdict(&self, key: &str) -> Verdict {
        self.outage.lock().unwrap_or_else(|| match self.faults.lock().get_mut(key) {
            Some((fault, times @ 1..)) => {
                *times -= 1;
                *fault
            }
            _ => Verdict::Success,
        })
    }
}

impl Sender for Arc<App> {
    async fn send(&self, Parcel { metadata, .. }: Parcel<'_>) -> Reply {
        let key = metadata.keys[0].clone();
        let verdict = self.verdict(&key);
        let (started, time) = (Instant::now(), if verdict == Verdict::Unknown { TIMEOUT } else { ANSWER_TIME });
        let (reference, happened) = (metadata.reference.clone(), metadata.happened());
        self.calls.lock().push(Call { key, reference, happened, verdict, started, ended: started + time });
        sleep(time).await;
        Reply::none(verdict, "")
    }

    fn label(&self, _: &Headers) -> String {
        String::new()
    }
}
