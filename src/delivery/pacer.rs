//! Keeps attempts to a destination's `rate`.

use std::time::Duration;

use tokio::time::Instant;

use crate::setting::Rate;

/// Timers and commits make each start a little late, which would lower the rate, so lateness up to this is made up
/// for. A longer gap is idle time, and making up for it would send a burst.
const CATCH_UP: Duration = Duration::from_millis(50);

#[derive(Debug, Default)]
pub struct Pacer {
    last_start: Option<Instant>,
}

impl Pacer {
    /// When the next attempt may start. None is at any time.
    pub fn next_start(&self, rate: Option<Rate>) -> Option<Instant> {
        Some(self.last_start? + rate?.gap)
    }

    /// How many attempts may start `now`.
    pub fn allowance(&self, rate: Option<Rate>, now: Instant) -> usize {
        let Some(Rate { gap }) = rate else { return usize::MAX };
        let late = now.checked_duration_since(self.next_start(rate).unwrap_or(now));
        late.map_or(0, |late| 1 + late.min(CATCH_UP).div_duration_f64(gap) as usize)
    }

    pub fn started(&mut self, rate: Option<Rate>, now: Instant) {
        let on_time = self.next_start(rate).filter(|&planned| now.duration_since(planned) <= CATCH_UP);
        self.last_start = Some(on_time.unwrap_or(now));
    }
}
