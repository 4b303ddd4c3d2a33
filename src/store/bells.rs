//! Wakes a lane's scheduler, so that it need not poll.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::event::Lane;

#[derive(Default)]
pub struct Bells(Mutex<HashMap<Lane, Arc<Notify>>>);

impl Bells {
    pub fn of(&self, lane: &Lane) -> Arc<Notify> {
        self.0.lock().entry(lane.clone()).or_default().clone()
    }

    pub fn ring(&self, lane: &Lane) {
        self.of(lane).notify_one();
    }

    pub fn ring_all(&self) {
        self.0.lock().values().for_each(|bell| bell.notify_one());
    }
}
