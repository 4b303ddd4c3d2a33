//! Lets acknowledgements go first in a burst. Providers time out, and deliveries can wait.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

/// This many providers waiting for an answer make a burst.
const CROWD: usize = 16;
const GIVE_WAY: Duration = Duration::from_millis(25);

#[derive(Default)]
pub struct Burst {
    waiting: AtomicUsize,
    /// There was a crowd since the last claim. One commit answers a whole crowd, so a claim that
    /// looked only at this moment would often miss it.
    crowded: AtomicBool,
}

/// A provider that waits, until this is dropped.
pub struct Waiting<'a>(&'a Burst);

impl Burst {
    pub fn join(&self) -> Waiting<'_> {
        if self.waiting.fetch_add(1, Relaxed) + 1 >= CROWD {
            self.crowded.store(true, Relaxed);
        }
        Waiting(self)
    }

    /// Call before a claim.
    pub async fn give_way(&self) {
        if self.crowded.swap(false, Relaxed) || self.waiting.load(Relaxed) >= CROWD {
            tokio::time::sleep(GIVE_WAY).await;
        }
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn claims_give_way_to_a_crowd_and_once_after_it() {
        let burst = Burst::default();
        let pause = async || {
            let start = Instant::now();
            burst.give_way().await;
            start.elapsed()
        };
        let mut crowd: Vec<_> = (1..CROWD).map(|_| burst.join()).collect();
        assert_eq!(pause().await, Duration::ZERO);
        crowd.push(burst.join());
        assert_eq!([pause().await, pause().await], [GIVE_WAY; 2]);
        drop((burst.join(), crowd));
        assert_eq!([pause().await, pause().await], [GIVE_WAY, Duration::ZERO]);
    }
}
