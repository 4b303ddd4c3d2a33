//! Notices that the app is down, and paces the probes until it is back.

use std::time::Duration;

use tokio::time::Instant;

use super::reply::ReplyKind;
use crate::event::Outcome;

/// This many 503s in a row count as an outage.
const UNAVAILABLE_IN_A_ROW: u32 = 5;

/// The bounds of the gap between two probes.
const SHORTEST_GAP: Duration = Duration::from_millis(250);
const LONGEST_GAP: Duration = Duration::from_secs(5);

/// A 503 may be the event's own fault, so after one the event waits for a few probes. Otherwise it
/// would be chosen for every probe of its reference, and no later event of that reference would be tried.
pub const WAIT_AFTER_503: Duration = Duration::from_secs(9);
const LONGEST_GAP_AFTER_503: Duration = Duration::from_secs(2);

#[derive(Debug, Default)]
pub struct Breaker {
    unavailable_in_a_row: u32,
    outage: Option<Outage>,
}

#[derive(Clone, Copy, Debug)]
struct Outage {
    since: Instant,
    next_probe: Instant,
}

impl Breaker {
    /// When the next probe may start. None while the app is up.
    pub fn next_probe(&self) -> Option<Instant> {
        self.outage.map(|outage| outage.next_probe)
    }

    pub fn is_open(&self) -> bool {
        self.outage.is_some()
    }

    /// Takes in how an attempt ended, and tells what that counts as. The gap to the next probe
    /// counts from its start, and is as long as the outage so far, within bounds.
    pub fn record(&mut self, kind: ReplyKind, started: Instant) -> Outcome {
        self.unavailable_in_a_row =
            if kind == ReplyKind::Unavailable { self.unavailable_in_a_row.saturating_add(1) } else { 0 };
        let down = self.is_open() || self.unavailable_in_a_row >= UNAVAILABLE_IN_A_ROW;
        let (outcome, longest_gap) = match kind {
            ReplyKind::Success => (Outcome::Success, None),
            ReplyKind::NotSent => (Outcome::AppDown, Some(LONGEST_GAP)),
            ReplyKind::Unavailable if down => (Outcome::AppDown, Some(LONGEST_GAP_AFTER_503)),
            ReplyKind::Unavailable | ReplyKind::Failure => (Outcome::Failure, None),
            // A web server answers 502 while PHP is still starting, so this does not end an outage.
            ReplyKind::Unknown => (Outcome::Unknown, down.then_some(LONGEST_GAP_AFTER_503)),
        };
        self.outage = longest_gap.map(|longest| {
            let since = self.outage.map_or(started, |outage| outage.since);
            Outage { since, next_probe: started + started.duration_since(since).clamp(SHORTEST_GAP, longest) }
        });
        outcome
    }
}

#[cfg(test)]
mod tests {
    use super::ReplyKind::*;
    use super::*;

    #[test]
    fn opens_on_no_connection_or_the_fifth_503_and_closes_on_an_answer() {
        let cases: [(&[ReplyKind], Outcome, bool); 8] = [
            (&[NotSent], Outcome::AppDown, true),
            (&[Unavailable; 4], Outcome::Failure, false),
            (&[Unavailable; 5], Outcome::AppDown, true),
            (&[Unavailable, Unavailable, Failure, Unavailable, Unavailable, Unavailable], Outcome::Failure, false),
            (&[Unknown; 6], Outcome::Unknown, false),
            (&[NotSent, Unavailable], Outcome::AppDown, true),
            (&[NotSent, Unknown], Outcome::Unknown, true),
            (&[NotSent, Failure], Outcome::Failure, false),
        ];
        for (verdicts, outcome, open) in cases {
            let mut breaker = Breaker::default();
            let outcomes: Vec<_> = verdicts.iter().map(|&kind| breaker.record(kind, Instant::now())).collect();
            assert_eq!((outcomes.last(), breaker.is_open()), (Some(&outcome), open), "{verdicts:?}");
        }
    }

    #[test]
    fn the_gap_between_probes_doubles_up_to_a_limit() {
        for (kind, gaps) in
            [(NotSent, [250, 250, 500, 1000, 2000, 4000, 5000]), (Unavailable, [250, 250, 500, 1000, 2000, 2000, 2000])]
        {
            let (mut breaker, mut now) = (Breaker::default(), Instant::now());
            breaker.record(NotSent, now);
            for gap in gaps {
                breaker.record(kind, now);
                now += Duration::from_millis(gap);
                assert_eq!(breaker.next_probe(), Some(now), "{kind:?} {gap}");
            }
        }
    }
}
