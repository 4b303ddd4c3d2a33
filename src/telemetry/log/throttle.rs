//! Keeps a flood of like lines out of the log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Lets a number of lines through in each period, and counts the rest.
#[derive(Debug)]
pub struct Throttle {
    lines: u32,
    per: Duration,
    window: Mutex<ThrottleWindow>,
}

#[derive(Debug)]
struct ThrottleWindow {
    opened: Option<Instant>,
    allowed: u32,
    held: u64,
}

impl Default for Throttle {
    fn default() -> Self {
        Self::new(30, Duration::from_secs(10))
    }
}

impl Throttle {
    pub const fn new(lines: u32, per: Duration) -> Self {
        Self { lines, per, window: Mutex::new(ThrottleWindow { opened: None, allowed: 0, held: 0 }) }
    }

    /// If a line may be logged now, how many were held back since the last one.
    pub fn allow(&self) -> Option<u64> {
        self.allow_at(Instant::now())
    }

    fn allow_at(&self, now: Instant) -> Option<u64> {
        let mut window = self.window.lock();
        if window.opened.is_none_or(|opened| now - opened >= self.per) {
            window.opened = Some(now);
            window.allowed = 0;
        }
        if window.allowed == self.lines {
            window.held += 1;
            return None;
        }
        window.allowed += 1;
        Some(std::mem::take(&mut window.held))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_held_back_and_counted_on_the_next_line() {
        let throttle = Throttle::new(2, Duration::from_secs(1));
        let start = Instant::now();
        let cases =
            [(0, Some(0)), (1, Some(0)), (2, None), (999, None), (1000, Some(2)), (1001, Some(0)), (1002, None)];
        for (millis, want) in cases {
            assert_eq!(throttle.allow_at(start + Duration::from_millis(millis)), want, "at {millis} ms");
        }
    }
}
