//! Holds a lane's deliveries back while its destination is down, and paces the probes and trials that find its return.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::probe::{ProbeResult, Site};
use crate::clock::Reading;
use crate::event::Time;

/// From the start of one probe to the start of the next.
pub const PROBE_GAP: Duration = Duration::from_secs(2);
/// From the end of one trial to the start of the next.
const TRIAL_GAP: Duration = Duration::from_mins(1);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outage {
    pub since: Time,
    /// How it first showed, such as `status 502`.
    pub cause: String,
    /// Whose page is asked for.
    pub site: Site,
}

/// Open while the destination is down.
#[derive(Debug, Default)]
pub struct Breaker(Option<Open>);

#[derive(Debug)]
struct Open {
    outage: Outage,
    next_probe: Instant,
    next_trial: Instant,
    has_tried_early: bool,
}

impl Open {
    fn new(outage: Outage, next_probe: Instant, now: Instant) -> Self {
        Self { outage, next_probe, next_trial: now + TRIAL_GAP, has_tried_early: false }
    }
}

impl Breaker {
    pub fn outage(&self) -> Option<&Outage> {
        self.0.as_ref().map(|open| &open.outage)
    }

    pub fn is_open(&self) -> bool {
        self.0.is_some()
    }

    pub fn next_probe(&self) -> Option<Instant> {
        self.0.as_ref().map(|open| open.next_probe)
    }

    /// When the next attempt may start. None is at any time.
    pub fn next_trial(&self) -> Option<Instant> {
        self.0.as_ref().map(|open| open.next_trial)
    }

    /// An attempt has found the destination down.
    pub fn open(&mut self, outage: Outage, now: Instant) {
        self.0.get_or_insert(Open::new(outage, now + PROBE_GAP, now));
    }

    /// Takes over an outage from another replica or an earlier process. Either may have had another app, so the page
    /// is asked for at once.
    pub fn adopt(&mut self, outage: Outage, now: Instant) {
        match &mut self.0 {
            Some(open) => open.outage = outage,
            None => self.0 = Some(Open::new(outage, now, now)),
        }
    }

    pub fn probe_at(&mut self, at: Instant) {
        if let Some(open) = &mut self.0 {
            open.next_probe = at;
        }
    }

    pub fn end_probe(&mut self, result: &ProbeResult, now: Reading) {
        self.0.take_if(|_| result.is_up());
        if let Some(open) = &mut self.0 {
            // A later time comes from a clock that has since stepped back.
            open.outage.since = open.outage.since.min(now.wall);
            // This may be the page as it always is, such as nginx's `return 444`. Only a delivery can tell.
            if !result.is_down() && !open.has_tried_early {
                open.has_tried_early = true;
                open.next_trial = now.instant;
            }
        }
    }

    pub fn end_trial(&mut self, is_success: bool, now: Instant) {
        self.0.take_if(|_| is_success);
        if let Some(open) = &mut self.0 {
            open.next_trial = now + TRIAL_GAP;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::ProbeResult::*;
    use super::*;

    #[test]
    fn only_the_apps_own_answer_ends_an_outage() {
        let stays = [Status(500), Status(502), Status(503), Status(504), NoConnection("".into()), NoAnswer("".into())];
        let ends = [200, 301, 401, 404, 405, 501].map(Status);
        for result in stays.iter().chain(&ends) {
            let mut breaker = Breaker::default();
            breaker.open(Outage { since: Time::MAX, cause: String::new(), site: Site::default() }, Instant::now());
            breaker.end_probe(result, Reading { wall: Time::MIN, instant: Instant::now() });
            let since = breaker.outage().map(|outage| outage.since);
            assert_eq!(since, stays.contains(result).then_some(Time::MIN), "{result:?}");
        }
    }
}
