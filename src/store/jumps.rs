//! The jumps of the wall clock that the store has lived through, and what they mean for retention.
//!
//! Stored times come from the wall clock. Nothing tells time off from a clock that was set forward,
//! so time that no tollhook saw pass does not count towards any period. A jump back needs no
//! correction: it only makes earlier events look younger.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{NamedValues, Result, json};
use crate::clock::{Jump, JumpKind};
use crate::event::Time;

/// A jump up to this size, or such a difference between two replicas, is too small to matter to retention.
pub const TOLERANCE: Duration = Duration::from_mins(10);

/// Jumps are remembered at least this long, because the alerts' history, which is kept for less, expires by them too.
const LEAST_REMEMBERED: Duration = Duration::from_hours(60 * 24);

/// How many jumps are remembered. With no limit, a host that runs for an hour a day would keep
/// a month's events for two years.
const MOST_REMEMBERED: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Jumps {
    /// The last reading of the clock.
    pub seen: Time,
    /// Oldest first. Those that go forward do not overlap.
    jumps: Vec<Jump>,
}

/// What version 0.1 stored: it halted all expiry for the longest period after any jump.
#[derive(Deserialize)]
pub struct ExpiryHalt {
    seen: Time,
    halted_for: Duration,
}

impl ExpiryHalt {
    pub const NAME: &str = "expiry/clock";
    const SAVED_EVERY: Duration = Duration::from_hours(1);

    /// The halt ends when it would have, and holds only what came before it.
    pub fn into_jumps(self, longest: Duration, now: Time) -> Jumps {
        let began = self.seen - longest.saturating_sub(self.halted_for);
        let halt = Jump { kind: JumpKind::Unknown, from: Time::MIN, to: began };
        let mut jumps = Jumps { seen: self.seen, jumps: Vec::from_iter((!self.halted_for.is_zero()).then_some(halt)) };
        jumps.advance_towards(now, Self::SAVED_EVERY);
        jumps
    }
}

impl Jumps {
    pub const NAME: &str = "expiry/jumps";

    pub fn starting(now: Time) -> Self {
        Self { seen: now, jumps: Vec::new() }
    }

    pub async fn read(store: &dyn NamedValues) -> Result<Self> {
        json::read(store, Self::NAME).await
    }

    pub fn all(&self) -> &[Jump] {
        &self.jumps
    }

    /// How far back from `now` the clock must be read to find `period` of time that was seen to pass.
    /// That is `period` itself once so much has passed since the last jump.
    pub fn stretch(&self, period: Duration, now: Time) -> Duration {
        self.jumps.iter().rev().filter(|jump| jump.is_forward()).fold(period, |span, jump| {
            if now.since(jump.to) < span { span.saturating_add(jump.to.since(jump.from)) } else { span }
        })
    }

    /// Moves the last reading towards `now`, by no more than the `longest` time that can have passed since.
    pub fn advance_towards(&mut self, now: Time, longest: Duration) {
        self.seen = now.clamp(self.seen, self.seen + longest);
    }

    pub fn is_behind(&self, now: Time) -> bool {
        now.since(self.seen) > TOLERANCE
    }

    /// Takes a reading after a restart. Gives the time off, or the jump back, that lay since the last one.
    pub fn resume(&mut self, now: Time) -> Option<Jump> {
        let jump = Jump::between(self.seen, now);
        self.record(if jump.is_forward() { Jump { kind: JumpKind::TimeOff, ..jump } } else { jump })
    }

    /// Takes the reading that showed a jump. Gives the jump back if it is large enough to be remembered.
    pub fn record(&mut self, jump: Jump) -> Option<Jump> {
        self.seen = jump.to;
        if jump.size() <= TOLERANCE {
            return None;
        }
        // The clock is about to pass through these times, and what it stamps then must not be held.
        self.jumps.retain_mut(|earlier| {
            earlier.to = earlier.to.min(jump.to);
            !earlier.is_forward() || earlier.from < earlier.to
        });
        if self.jumps.len() >= MOST_REMEMBERED {
            // The shortest then counts as having passed. A jump back goes first, since it holds no event.
            let shortest =
                (0..self.jumps.len()).min_by_key(|&index| self.jumps[index].to.since(self.jumps[index].from));
            self.jumps.remove(shortest.unwrap_or_default());
        }
        self.jumps.push(jump);
        Some(jump)
    }

    /// Drops the jumps that no period of up to `longest` reaches back to.
    pub fn forget_old(&mut self, longest: Duration) {
        let horizon = self.seen - self.stretch(longest.max(LEAST_REMEMBERED), self.seen);
        self.jumps.retain(|jump| jump.from.max(jump.to) > horizon);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);
    const KEEP: Duration = Duration::from_hours(35 * 24);

    fn start() -> Time {
        Time::from_seconds(1_800_000_000)
    }

    /// Takes a reading. `elapsed` is by the monotonic clock, and unknown across a restart.
    fn advance(jumps: &mut Jumps, now: Time, elapsed: Option<Duration>) -> Option<Jump> {
        match elapsed {
            Some(elapsed) => jumps.record(Jump::between(jumps.seen + elapsed, now)),
            None => jumps.resume(now),
        }
    }

    #[test]
    fn a_reading_beyond_the_tolerance_is_a_jump() {
        for (now, elapsed, kind) in [
            (start() + HOUR + TOLERANCE, Some(HOUR), None),
            (start() + HOUR - TOLERANCE, Some(HOUR), None),
            (start() + HOUR * 2, Some(HOUR), Some(JumpKind::ClockForward)),
            (start(), Some(HOUR), Some(JumpKind::ClockBack)),
            (start() + TOLERANCE, None, None),
            (start() + HOUR, None, Some(JumpKind::TimeOff)),
            (start() - HOUR, None, Some(JumpKind::ClockBack)),
        ] {
            let jump = advance(&mut Jumps::starting(start()), now, elapsed);
            assert_eq!(jump.map(|jump| jump.kind), kind, "{now} after {elapsed:?}");
        }
    }

    #[test]
    fn nothing_expires_early_and_nothing_after_the_last_jump_expires_late() {
        for seed in 0..300 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (mut now, mut jumps) = (start(), Jumps::starting(start()));
            // Each event's stamp, its true age, and whether a jump has come since.
            let mut events: Vec<(Time, Duration, bool)> = Vec::new();
            for _ in 0..120 {
                let longest = rng.choice([3, 100, 10_000]).unwrap();
                let size = HOUR * rng.u32(1..longest);
                let (next, passed, elapsed) = match rng.u8(0..30) {
                    0 => (now + size, size, None),
                    1 => (now + size, Duration::ZERO, None),
                    2 => (now - size, Duration::ZERO, None),
                    3 => (now + size, Duration::ZERO, Some(Duration::ZERO)),
                    4 => (now - size, Duration::ZERO, Some(Duration::ZERO)),
                    _ => (now + KEEP / 7, KEEP / 7, Some(KEEP / 7)),
                };
                now = next;
                let jumped = advance(&mut jumps, now, elapsed).is_some();
                jumps.forget_old(KEEP);
                let cutoff = now - jumps.stretch(KEEP, now);
                events.retain_mut(|(stamp, age, saw_jump)| {
                    *age += passed;
                    *saw_jump |= jumped;
                    let expires = *stamp <= cutoff;
                    assert!(if expires { *age >= KEEP } else { *age < KEEP || *saw_jump }, "seed {seed}");
                    !expires
                });
                events.push((now, Duration::ZERO, false));
            }
        }
    }

    /// Switches tollhook off and on again, for some months of running time.
    fn cycle(jumps: &mut Jumps, off: Duration, on: Duration) {
        for _ in 0..KEEP.as_secs() * 3 / on.as_secs() {
            jumps.resume(jumps.seen + off);
            jumps.seen = jumps.seen + on;
            jumps.forget_old(KEEP);
            assert!(jumps.all().len() <= MOST_REMEMBERED, "{off:?} off, {on:?} on");
        }
    }

    #[test]
    fn frequent_time_off_has_a_bounded_delay_and_record() {
        for (off, on) in [(720, 720), (1380, 60), (11, 12), (15, 5)] {
            let (off, on, mut jumps) = (Duration::from_mins(off), Duration::from_mins(on), Jumps::starting(start()));
            cycle(&mut jumps, off, on);
            let delay = jumps.stretch(KEEP, jumps.seen) - KEEP;
            assert!((off..=off * MOST_REMEMBERED as u32).contains(&delay), "{off:?} off, {on:?} on: {delay:?}");
        }
    }

    #[test]
    fn many_short_jumps_push_out_neither_a_long_one_nor_the_latest() {
        let (mut jumps, year) = (Jumps::starting(start()), HOUR * 24 * 365);
        jumps.resume(start() + year);
        for _ in 0..100 {
            jumps.resume(jumps.seen + HOUR * 2);
        }
        let latest = jumps.resume(jumps.seen + HOUR);
        assert!(jumps.stretch(KEEP, jumps.seen) > KEEP + year);
        assert_eq!(jumps.all().last(), latest.as_ref());

        jumps.seen = jumps.seen + LEAST_REMEMBERED;
        jumps.forget_old(KEEP);
        assert_eq!(jumps.all(), []);
    }

    #[test]
    fn a_halt_of_the_first_version_ends_when_it_would_have() {
        let jumps = ExpiryHalt { seen: start(), halted_for: KEEP - HOUR }.into_jumps(KEEP, start());
        assert_eq!(jumps.all()[0].delays_until(KEEP), start() + KEEP - HOUR);
        assert_eq!(jumps.stretch(HOUR, start()), HOUR);
        assert_eq!(start() - jumps.stretch(HOUR * 2, start()), Time::MIN);
    }
}
