//! What became of the attempts at one destination.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::Counts;
use super::instrument::{Counter, Histogram};
use crate::event::{Cause, Outcome};

/// In the order of their declaration, by which they are indexed.
pub(super) const OUTCOMES: [Outcome; 4] = [Outcome::Success, Outcome::Failure, Outcome::Unknown, Outcome::AppDown];
pub(super) const DEATHS: [Cause; 4] = [Cause::Exhausted, Cause::TooOld, Cause::OutcomeUnknown, Cause::Recovered];

#[derive(Default)]
pub struct LaneMeter {
    pub(super) attempts: [Counter; OUTCOMES.len()],
    pub(super) attempt_time: Histogram,
    pub(super) dead: [Counter; DEATHS.len()],
    breaker_open: AtomicBool,
}

impl LaneMeter {
    pub fn attempt(&self, outcome: Outcome, duration: Duration) {
        self.attempts[outcome as usize].add();
        self.attempt_time.record(duration);
    }

    /// A delivery became a dead letter, or was stored as one.
    pub fn dead(&self, cause: Cause) {
        if let Some(index) = DEATHS.iter().position(|&death| death == cause) {
            self.dead[index].add();
        }
    }

    pub fn breaker(&self, open: bool) {
        self.breaker_open.store(open, Relaxed);
    }

    pub fn is_breaker_open(&self) -> bool {
        self.breaker_open.load(Relaxed)
    }

    pub(super) fn counts(&self) -> Counts {
        let [delivered, failure, unknown, app_down] = self.attempts.each_ref().map(Counter::get);
        let dead = self.dead.iter().map(Counter::get).sum();
        Counts { delivered, failed: failure + unknown + app_down, dead, ..Counts::default() }
    }
}
