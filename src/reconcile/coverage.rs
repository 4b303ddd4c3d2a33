//! How far back the store knows all that a route's app has been sent.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::config::Config;
use crate::event::Time;
use crate::store::json::update;
use crate::store::{Result, RouteNumber, Store, StoreError};

const COVERAGE: &str = "reconcile/records";

type CoverageByRoute = BTreeMap<RouteNumber, Coverage>;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Coverage {
    /// None while the route is out of the config, and its webhooks pass straight to the app.
    began: Option<Time>,
    keep: Duration,
    /// Keys from before this may have expired under a shorter `keep`.
    forgotten: Time,
}

impl Coverage {
    /// The route's number, which outlasts a rename, and its coverage. A route that has none begins `now`.
    pub async fn of(store: &dyn Store, route: &str, keep: Duration, now: Time) -> Result<(RouteNumber, Self)> {
        let number = store.overview().await?.catalog.number(route).ok_or(StoreError::Opening)?;
        let coverage = update(store, COVERAGE, |by_route: &mut CoverageByRoute| {
            *by_route.entry(number).and_modify(|old| *old = old.continued(keep, now)).or_insert(Self::new(keep, now))
        });
        Ok((number, coverage.await?))
    }

    /// Takes note of the routes that this config has brought or dropped at the time `now`.
    pub async fn update_all(store: &dyn Store, config: &Config, now: Time) -> Result<()> {
        let catalog = store.overview().await?.catalog;
        let numbered = config.routes.iter().map(|route| Some((catalog.number(&route.name)?, route.keep)));
        let keeps: BTreeMap<_, _> = numbered.collect::<Option<_>>().ok_or(StoreError::Opening)?;
        let are_new = update(store, COVERAGE, |by_route: &mut CoverageByRoute| {
            let are_new =
                keeps.keys().any(|number| by_route.get(number).is_none_or(|coverage| coverage.began.is_none()));
            for (number, coverage) in by_route.iter_mut() {
                *coverage =
                    keeps.get(number).map_or(Self { began: None, ..*coverage }, |&keep| coverage.continued(keep, now));
            }
            for (&number, &keep) in &keeps {
                by_route.entry(number).or_insert(Self::new(keep, now));
            }
            are_new
        });
        if are_new.await? {
            tracing::info!("recording new routes; recovery reaches back to now");
        }
        Ok(())
    }

    pub fn began(&self) -> Time {
        self.began.unwrap_or(Time::MAX)
    }

    /// No key from before this can be counted on.
    pub fn oldest_key(&self, now: Time) -> Time {
        self.forgotten.max(now - self.keep)
    }

    /// What happened before this may have reached the app unseen. A person can ask for an earlier
    /// time than the coverage's start, but for none beyond the keys.
    pub fn horizon(&self, asked: Option<Time>, now: Time) -> Time {
        asked.unwrap_or(self.began()).max(self.oldest_key(now))
    }

    fn new(keep: Duration, now: Time) -> Self {
        // Providers count in whole seconds.
        Self { began: Some(Time::from_seconds(now.seconds())), keep, forgotten: Time::MIN }
    }

    fn continued(self, keep: Duration, now: Time) -> Self {
        let forgotten = if keep > self.keep && self.began.is_none_or(|began| began < now - self.keep) {
            self.oldest_key(now)
        } else {
            self.forgotten
        };
        Self { began: self.began.or(Self::new(keep, now).began), keep, forgotten }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn days(count: u64) -> Duration {
        Duration::from_hours(24 * count)
    }

    fn day(number: u64) -> Time {
        Time::MIN + days(number)
    }

    #[test]
    fn the_horizon_passes_the_start_only_when_asked_and_never_the_keys() {
        let coverage = Coverage::new(days(35), day(100));
        for (asked, now, want) in [(None, 110, 100), (None, 140, 105), (Some(90), 110, 90), (Some(10), 110, 75)] {
            assert_eq!(coverage.horizon(asked.map(day), day(now)), day(want), "asked {asked:?} on day {now}");
        }
    }

    #[test]
    fn a_longer_keep_brings_no_key_back() {
        let coverage = Coverage::new(days(7), day(100)).continued(days(35), day(130));
        assert_eq!(coverage.horizon(Some(day(100)), day(131)), day(123));
    }

    #[test]
    fn a_route_that_was_away_begins_again() {
        let away = Coverage { began: None, ..Coverage::new(days(35), day(100)) };
        assert_eq!(away.continued(days(35), day(120)).horizon(None, day(121)), day(120));
    }
}
