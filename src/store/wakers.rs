//! Wakes a lane's scheduler, so that it need not poll.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::event::Lane;

#[derive(Default)]
pub struct LaneWakers(Mutex<HashMap<Lane, Arc<Notify>>>);

impl LaneWakers {
    pub fn of(&self, lane: &Lane) -> Arc<Notify> {
        self.0.lock().entry(lane.clone()).or_default().clone()
    }

    /// Those that have been asked for or notified.
    pub fn lanes(&self) -> Vec<Lane> {
        self.0.lock().keys().cloned().collect()
    }

    pub fn notify(&self, lane: &Lane) {
        self.of(lane).notify_one();
    }

    pub fn notify_all(&self) {
        self.0.lock().values().for_each(|waker| waker.notify_one());
    }
}
