//! Lets acknowledgements go first in a burst. Providers time out, and deliveries can wait.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

/// This many providers waiting for an answer make a burst.
const THRESHOLD: usize = 16;
const CLAIM_DELAY: Duration = Duration::from_millis(25);

#[derive(Default)]
pub struct Burst {
    waiting: AtomicUsize,
    /// There was a burst since the last claim. One commit answers a whole burst, so a claim that
    /// looked only at this moment would often miss it.
    was_reached: AtomicBool,
}

/// Counts a provider as waiting, until this is dropped.
pub struct BurstGuard<'a>(&'a Burst);

impl Burst {
    /// Call before admitting an event whose provider waits for the answer.
    pub fn join(&self) -> BurstGuard<'_> {
        if self.waiting.fetch_add(1, Relaxed) + 1 >= THRESHOLD {
            self.was_reached.store(true, Relaxed);
        }
        BurstGuard(self)
    }

    /// Call before a claim.
    pub async fn give_way(&self) {
        if self.was_reached.swap(false, Relaxed) || self.waiting.load(Relaxed) >= THRESHOLD {
            tokio::time::sleep(CLAIM_DELAY).await;
        }
    }
}

impl Drop for BurstGuard<'_> {
    fn drop(&mut self) {
        self.0.waiting.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::Instant;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn claims_give_way_to_a_burst_and_once_after_it() {
        let burst = Burst::default();
        let pause = async || {
            let start = Instant::now();
            burst.give_way().await;
            start.elapsed()
        };
        let mut providers: Vec<_> = (1..THRESHOLD).map(|_| burst.join()).collect();
        assert_eq!(pause().await, Duration::ZERO);
        providers.push(burst.join());
        assert_eq!([pause().await, pause().await], [CLAIM_DELAY; 2]);
        drop((burst.join(), providers));
        assert_eq!([pause().await, pause().await], [CLAIM_DELAY, Duration::ZERO]);
    }
}
