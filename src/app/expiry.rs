//! Has the store drop what has outlived its retention, for as long as the clock can be believed.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use tracing::warn;

use crate::config::{Config, Live};
use crate::event::Time;
use crate::setting::Period;
use crate::store::{Result, Retention, Store, Swap};

const CLOCK: &str = "expiry/clock";
/// Two looks at the clock may be this far apart, or this far out of order, without alarm.
const LONGEST_GAP: Duration = Duration::from_hours(3 * 24);
const LARGEST_STEP: Duration = Duration::from_mins(10);
const SAVE_EVERY: Duration = Duration::from_hours(1);

/// What expiry remembers of the clock.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Watch {
    seen: Time,
    /// After a jump nothing tells which stored times are right, until all of them are old enough
    /// by any reckoning.
    halted_for: Duration,
}

impl Watch {
    /// `elapsed` is by the steady clock, and unknown across a restart.
    fn advance(self, now: Time, elapsed: Option<Duration>, longest_keep: Duration) -> Self {
        let latest = self.seen + elapsed.map_or(LONGEST_GAP, |elapsed| elapsed + LARGEST_STEP);
        let earliest = self.seen + elapsed.unwrap_or_default() - LARGEST_STEP;
        let steady = (earliest..=latest).contains(&now);
        let halted_for = if steady { self.halted_for.saturating_sub(now.since(self.seen)) } else { longest_keep };
        Self { seen: now, halted_for: halted_for.min(longest_keep) }
    }
}

pub async fn run(store: &dyn Store, mut live: Live) {
    let mut last = None;
    loop {
        let (retention, began) = (retention(&live.current()), Instant::now());
        let shortest = retention.keys.values().copied().fold(retention.bodies, Duration::min);
        // A store that fails says so itself, and the next round tries again.
        let _ = round(store, retention, &mut last).await;
        let pause = (shortest / 16).clamp(Duration::from_secs(1), Duration::from_hours(1));
        tokio::select! {
            () = sleep(pause.max(began.elapsed() * 2)) => {}
            () = live.changed() => {}
        }
    }
}

fn retention(config: &Config) -> Retention {
    let keys = config.routes.iter().map(|route| (route.name.clone(), route.keep)).collect();
    Retention { bodies: config.store.keep_bodies, keys }
}

async fn round(store: &dyn Store, retention: Retention, last: &mut Option<(Watch, Instant)>) -> Result<()> {
    let text = store.value(CLOCK).await?;
    let stored: Option<Watch> = text.as_deref().and_then(|text| serde_json::from_str(text).ok());
    let (now, longest_keep) = (Time::now(), retention.keys.values().copied().fold(retention.bodies, Duration::max));
    let before = last.map(|(watch, _)| watch).or(stored).unwrap_or(Watch { seen: now, halted_for: Duration::ZERO });
    let watch = before.advance(now, last.map(|(_, at)| at.elapsed()), longest_keep);
    *last = Some((watch, Instant::now()));

    let jumped = watch.halted_for > before.halted_for;
    if jumped {
        warn!(from = %before.seen, to = %now, halted_for = %Period(watch.halted_for), "the clock jumped; expiry halts");
    }
    if jumped || stored.is_none_or(|stored| now.since(stored.seen) >= SAVE_EVERY) {
        store.swap(vec![Swap { name: CLOCK.into(), old: text, new: serde_json::to_string(&watch).ok() }]).await?;
    }
    if watch.halted_for.is_zero() { store.expire(retention, now).await } else { Ok(()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);
    const KEEP: Duration = Duration::from_hours(35 * 24);

    #[test]
    fn a_jump_either_way_halts_expiry_and_an_ordinary_gap_does_not() {
        let start = Watch { seen: Time::from_seconds(1_800_000_000), halted_for: Duration::ZERO };
        let cases = [
            (start.seen + HOUR, Some(HOUR), Duration::ZERO),
            (start.seen + HOUR + LARGEST_STEP, Some(HOUR), Duration::ZERO),
            (start.seen + HOUR * 2, Some(HOUR), KEEP),
            (start.seen, Some(HOUR), KEEP),
            (start.seen + LONGEST_GAP, None, Duration::ZERO),
            (start.seen + LONGEST_GAP + HOUR, None, KEEP),
            (start.seen - HOUR, None, KEEP),
        ];
        for (now, elapsed, halted_for) in cases {
            assert_eq!(start.advance(now, elapsed, KEEP), Watch { seen: now, halted_for }, "{now} after {elapsed:?}");
        }
    }

    #[test]
    fn a_halt_ends_after_the_longest_retention_of_steady_time() {
        let mut watch = Watch { seen: Time::from_seconds(1_800_000_000), halted_for: KEEP };
        let hours = std::iter::from_fn(|| {
            watch = watch.advance(watch.seen + HOUR, Some(HOUR), KEEP);
            (!watch.halted_for.is_zero()).then_some(())
        });
        assert_eq!(hours.count(), 35 * 24 - 1);
    }
}
