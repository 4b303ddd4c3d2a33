//! The wall clock, watched for steps against the monotonic one.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;

use crate::event::Time;
use crate::setting::Period;

/// A smaller difference may be a stalled thread or another replica's clock, and does no harm.
pub const SMALLEST_STEP: Duration = Duration::from_secs(2);

/// The clock may have stepped unseen before this process started, so a wait that must not be cut short
/// starts again with it. The limit keeps frequent restarts from renewing a long wait for ever.
const LONGEST_RESTARTED_WAIT: Duration = Duration::from_mins(5);
const STEPS_KEPT: usize = 64;

pub struct Clock {
    wall: Box<dyn Fn() -> Time + Send + Sync>,
    started: Reading,
    seen: Mutex<Seen>,
    stepped_back: watch::Sender<Duration>,
    /// Rung by a lane that is about to wait long. The clock may have been ahead when the wait was set,
    /// and have come back between two readings.
    pub doubt: Notify,
}

#[derive(Clone, Copy)]
struct Reading {
    wall: Time,
    instant: Instant,
}

struct Seen {
    /// Taken at the last step.
    anchor: Reading,
    last: Time,
    /// The last step, if it was forward.
    leap: Option<Leap>,
    /// When each of the latest steps was noticed, and its size, newest first.
    steps: VecDeque<(Instant, Duration)>,
}

#[derive(Clone, Copy)]
struct Leap {
    /// Nothing that was stamped after the step is earlier than this.
    landing: Time,
    size: Duration,
}

impl Reading {
    /// What the wall clock would show if it had not stepped since this reading.
    fn run_on_to(self, instant: Instant) -> Time {
        self.wall + instant.duration_since(self.instant)
    }
}

impl Clock {
    pub fn new(wall: impl Fn() -> Time + Send + Sync + 'static) -> Self {
        let started = Reading { wall: wall(), instant: Instant::now() };
        let seen = Mutex::new(Seen { anchor: started, last: started.wall, leap: None, steps: VecDeque::new() });
        Self { wall: Box::new(wall), started, seen, stepped_back: watch::Sender::default(), doubt: Notify::new() }
    }

    /// The wall clock, by which intake, people and other replicas stamp the queue too.
    pub fn now(&self) -> Time {
        let mut seen = self.seen.lock();
        let now = Reading { wall: (self.wall)(), instant: Instant::now() };
        let expected = seen.anchor.run_on_to(now.instant);
        let (forward, back) = (now.wall.since(expected), expected.since(now.wall));
        if forward.max(back) > SMALLEST_STEP {
            seen.steps.truncate(STEPS_KEPT - 1);
            seen.steps.push_front((now.instant, forward.max(back)));
        }
        if forward > SMALLEST_STEP {
            tracing::warn!(by = %Period(forward), "the clock stepped forward; waiting events keep their pace");
            (seen.anchor, seen.leap) =
                (now, Some(Leap { landing: seen.last + forward - SMALLEST_STEP, size: forward }));
        } else if back > SMALLEST_STEP {
            tracing::warn!(by = %Period(back), "the clock stepped back; waiting events keep their pace");
            (seen.anchor, seen.leap) = (now, None);
            self.stepped_back.send_replace(back);
        }
        seen.last = now.wall;
        now.wall
    }

    /// Gives the size of each step back, as it is noticed.
    pub fn steps_back(&self) -> watch::Receiver<Duration> {
        self.stepped_back.subscribe()
    }

    /// Nobody can tell whether the clock was right before a step or after it, so the lesser age counts.
    pub fn age(&self, happened: Time, now: Time) -> Duration {
        now.min(self.started.run_on_to(Instant::now())).since(happened)
    }

    /// Zero once `wait` has surely passed since the clock showed `stamp`. Until then, when to ask again.
    pub fn remaining(&self, stamp: Time, wait: Duration, now: Time) -> Duration {
        // A stamp far ahead tells only that the clock has stepped back since, and the steps tell when.
        let end = if stamp > now + wait { now } else { stamp + wait };
        // A step that is older than `wait` came either before the stamp, or long enough after it.
        let seen = self.seen.lock();
        let recent = seen.steps.iter().take_while(|(at, _)| at.elapsed() < wait);
        let stepped: Duration = recent.map(|&(_, size)| size).sum();
        let in_doubt = seen.steps.front().map_or(Duration::ZERO, |(at, _)| wait.saturating_sub(at.elapsed()));
        let restarted = wait.min(LONGEST_RESTARTED_WAIT).saturating_sub(self.started.instant.elapsed());
        end.since(now).max((end + stepped).since(now).min(in_doubt)).max(restarted)
    }

    /// When a delivery is really due, if the clock has only leapt over its `due`. Steps that
    /// come close together can fool this, so it gives no more than the `wait` that was meant.
    pub fn postponed(&self, due: Time, wait: Duration, now: Time) -> Option<Time> {
        let leap = self.seen.lock().leap.filter(|leap| due < leap.landing)?;
        Some((due + leap.size).min(now + wait)).filter(|&due| due > now)
    }
}
