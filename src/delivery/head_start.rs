//! Sends the first attempt after a quiet spell alone, under `after_unknown: never`. There every 502 makes a dead
//! letter, and one is enough to find an outage.

use std::time::Duration;

use tokio::time::Instant;

use crate::route::destination::AfterUnknown;

/// For how long an answer vouches for the app.
const QUIET_AFTER: Duration = Duration::from_secs(1);
/// A web server with no app behind it says so at once, so a slower attempt need not hold up the others.
const LONGEST: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct HeadStart {
    /// When the head start runs out, or the last answer came.
    until: Option<Instant>,
}

impl HeadStart {
    /// When the next attempt may start. None is at any time.
    pub fn next_start(&self) -> Option<Instant> {
        self.until
    }

    /// How many attempts may start `now`.
    pub fn allowance(&self, after_unknown: AfterUnknown, now: Instant) -> usize {
        if self.is_needed(after_unknown, now) { 1 } else { usize::MAX }
    }

    pub fn started(&mut self, after_unknown: AfterUnknown, now: Instant) {
        if self.is_needed(after_unknown, now) {
            self.until = Some(now + LONGEST);
        }
    }

    /// An attempt that sent nothing has shown nothing, so the next one goes alone.
    pub fn ended(&mut self, was_sent: bool, now: Instant) {
        self.until = was_sent.then_some(now);
    }

    fn is_needed(&self, after_unknown: AfterUnknown, now: Instant) -> bool {
        after_unknown == AfterUnknown::Never && self.until.is_none_or(|until| now > until + QUIET_AFTER)
    }
}
