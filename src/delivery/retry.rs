//! Decides whether and when a delivery is tried again.

use std::time::Duration;

use super::breaker::WAIT_AFTER_503;
use super::reply::{Reply, ReplyKind};
use crate::clock::Clock;
use crate::event::{Cause, Delivery, Next, Outcome, Time};
use crate::route::destination::{AfterUnknown, Destination, Retry};

/// The share by which a wait may grow at random. It never shrinks, so that no attempt comes sooner than the schedule says.
const MOST_JITTER: f64 = 0.2;
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);
const FAILURES_BEFORE_EARLY_RETRY: u32 = 5;

/// `steps` of the schedule are spent already, and `jitter` is from 0 to 1.
pub fn after_attempt(retry: &Retry, steps: u32, outcome: Outcome, reply: &Reply, now: Time, jitter: f64) -> Next {
    let least = match (outcome, retry.after_unknown) {
        (Outcome::Success, _) => return Next::Delivered,
        // Still due, so that it keeps its place among the events of its reference.
        (Outcome::AppDown, _) if reply.kind == ReplyKind::NotSent => return untouched(now),
        (Outcome::AppDown, _) => {
            return Next::Retry { due: now + WAIT_AFTER_503, spends_step: false, earliest: Some(now) };
        }
        (Outcome::Unknown, AfterUnknown::Never) => return Next::Dead(Cause::OutcomeUnknown),
        (Outcome::Unknown, AfterUnknown::Wait(wait)) => wait,
        (Outcome::Failure, _) => Duration::ZERO,
    };
    let Some(&step) = retry.schedule.get(steps as usize) else { return Next::Dead(Cause::Exhausted) };
    let spread = |wait: Duration| wait.mul_f64(1.0 + MOST_JITTER * jitter);
    let asked = spread(reply.retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER)).min(LONGEST_RETRY_AFTER);
    Next::Retry { due: now + spread(step.max(least)).max(asked), spends_step: true, earliest: Some(now + least) }
}

/// Follows an attempt in which tollhook itself was cut off. That is not the event's fault, so no step is spent.
pub fn after_interruption(retry: &Retry, now: Time) -> Next {
    match retry.after_unknown {
        AfterUnknown::Wait(wait) => untouched(now + wait),
        AfterUnknown::Never => Next::Dead(Cause::OutcomeUnknown),
    }
}

/// Holds back a delivery whose handler may still be running. Every attempt passes here, whatever made
/// it due: a resend, an early retry, a jump of the clock, or an `after_unknown` that has changed.
pub fn hold_after_unknown(retry: &Retry, delivery: &Delivery, clock: &Clock, now: Time) -> Option<Next> {
    let last = delivery.attempts.last().filter(|last| last.outcome == Outcome::Unknown)?;
    if delivery.is_asked_for() {
        return None;
    }
    let AfterUnknown::Wait(wait) = retry.after_unknown else { return Some(Next::Dead(Cause::OutcomeUnknown)) };
    let remaining = clock.remaining(last.started + Duration::from_millis(last.duration_ms.into()), wait, now);
    // Times are whole milliseconds, and one that is due at once would be claimed in a busy loop.
    (!remaining.is_zero()).then(|| untouched(now + remaining.max(Duration::from_millis(1))))
}

/// The wait that the delivery was last given. It is not stored, so it is worked out from the config.
pub fn wait_meant(destination: &Destination, delivery: &Delivery) -> Duration {
    let Some(last) = delivery.attempts.last() else { return destination.delay };
    let step = destination.retry.schedule.iter().take(delivery.steps as usize).next_back().copied().unwrap_or_default();
    match (last.outcome, destination.retry.after_unknown) {
        (Outcome::Unknown, AfterUnknown::Wait(least)) => step.max(least),
        _ => step,
    }
}

/// Queues a delivery again without spending a step of its schedule.
pub fn untouched(due: Time) -> Next {
    Next::Retry { due, spends_step: false, earliest: None }
}

/// The attempts that have failed since the last success.
#[derive(Debug, Default)]
pub struct FailureRun {
    length: u32,
    /// When the first of them left an event waiting that an early retry could help.
    since: Option<Time>,
}

impl FailureRun {
    /// When a success ends a long run, tells from when on failed events get their early retry.
    pub fn record(&mut self, next: Next, now: Time) -> Option<Time> {
        if next == Next::Delivered {
            let run = std::mem::take(self);
            return run.since.filter(|_| run.length >= FAILURES_BEFORE_EARLY_RETRY);
        }
        self.length = self.length.saturating_add(1);
        if matches!(next, Next::Retry { earliest: Some(_), .. }) {
            self.since = Some(self.since.map_or(now, |since| since.min(now)));
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Time = Time::MIN;

    fn retry(after_unknown: AfterUnknown) -> Retry {
        Retry { schedule: vec![Duration::from_secs(10), Duration::from_hours(2)], after_unknown }
    }

    #[test]
    fn the_longest_of_step_after_unknown_and_retry_after_counts() {
        let retry = retry(AfterUnknown::Wait(Duration::from_secs(60)));
        for (steps, outcome, asked, jitter, wait, earliest) in [
            (0, Outcome::Failure, 0, 0.0, 10, 0),
            (0, Outcome::Failure, 0, 1.0, 12, 0),
            (0, Outcome::Failure, 5, 0.0, 10, 0),
            (0, Outcome::Failure, 600, 0.0, 600, 0),
            (0, Outcome::Failure, u64::MAX, 1.0, 3600, 0),
            (1, Outcome::Failure, 600, 0.0, 7200, 0),
            (0, Outcome::Unknown, 0, 0.0, 60, 60),
            (1, Outcome::Unknown, 0, 0.0, 7200, 60),
        ] {
            let reply = Reply { retry_after: Some(Duration::from_secs(asked)), ..Reply::none(ReplyKind::Failure, "") };
            let (due, earliest) = (Time::from_seconds(wait), Some(Time::from_seconds(earliest)));
            let next = after_attempt(&retry, steps, outcome, &reply, NOW, jitter);
            assert_eq!(next, Next::Retry { due, spends_step: true, earliest }, "{steps} {outcome:?} {asked}");
        }
    }

    #[test]
    fn only_the_events_own_faults_end_it() {
        for (steps, outcome, kind, want) in [
            (2, Outcome::Failure, ReplyKind::Failure, Next::Dead(Cause::Exhausted)),
            (0, Outcome::Unknown, ReplyKind::Unknown, Next::Dead(Cause::OutcomeUnknown)),
            (2, Outcome::AppDown, ReplyKind::NotSent, untouched(NOW)),
            (2, Outcome::Success, ReplyKind::Success, Next::Delivered),
        ] {
            let reply = Reply::none(kind, "");
            assert_eq!(after_attempt(&retry(AfterUnknown::Never), steps, outcome, &reply, NOW, 0.5), want);
        }
    }

    #[test]
    fn an_interrupted_attempt_waits_like_an_unknown_one_and_spends_no_step() {
        let next = after_interruption(&retry(AfterUnknown::Wait(Duration::from_secs(60))), NOW);
        assert_eq!(next, untouched(Time::from_seconds(60)));
        assert_eq!(after_interruption(&retry(AfterUnknown::Never), NOW), Next::Dead(Cause::OutcomeUnknown));
    }
}
