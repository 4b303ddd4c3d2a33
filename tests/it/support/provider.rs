//! Steady webhook traffic.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;

use super::{ppay, wait_until};

/// Sends PPay events, each of them again and again until it gets a 200.
pub struct Provider {
    acknowledged: Arc<Mutex<Vec<String>>>,
    is_done: Arc<AtomicBool>,
    senders: Vec<JoinHandle<()>>,
}

impl Provider {
    pub fn start(address: SocketAddr, senders: usize) -> Self {
        let mut provider = Self { acknowledged: Arc::default(), is_done: Arc::default(), senders: Vec::new() };
        for sender in 0..senders {
            let (acknowledged, is_done) = (provider.acknowledged.clone(), provider.is_done.clone());
            provider.senders.push(thread::spawn(move || {
                let mut sent = 0;
                while !is_done.load(Ordering::Relaxed) {
                    let id = format!("evt_{sender}_{sent}");
                    if ppay(&id).send(address).is_ok_and(|response| response.status == 200) {
                        acknowledged.lock().push(id);
                        sent += 1;
                    }
                    thread::sleep(Duration::from_millis(2));
                }
            }));
        }
        provider
    }

    #[track_caller]
    pub fn wait_for_more(&self, count: usize) {
        let earlier = self.acknowledged.lock().len();
        wait_until("more events to be acknowledged", || self.acknowledged.lock().len() >= earlier + count);
    }

    /// Stops, and gives the ids that got a 200.
    pub fn finish(mut self) -> Vec<String> {
        self.is_done.store(true, Ordering::Relaxed);
        self.senders.drain(..).for_each(|sender| sender.join().unwrap());
        self.acknowledged.lock().clone()
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        self.is_done.store(true, Ordering::Relaxed);
    }
}
