//! The work that needs no person: scheduled runs, their alert, and the daily report.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use jiff::civil;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use super::record::Record;
use super::{Ask, Reconciler, Result};
use crate::config::Config;
use crate::event::Time;
use crate::route::reconcile::Reconcile;
use crate::route::{Mode, Route};
use crate::setting::Period;
use crate::store::RouteNumber;
use crate::store::json::{read, update};

/// How often to ask again for the store or the lead.
const PATIENCE: Duration = Duration::from_secs(1);
const REPORT_CHECK: Duration = Duration::from_secs(30);
const LAST_REPORTED: &str = "reconcile/reported";

pub(super) fn failing_since_name(route: RouteNumber) -> String {
    format!("reconcile/{route}/failing_since")
}

impl Reconciler {
    /// A new config starts the work afresh.
    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let mut live = self.live.clone();
        loop {
            let config = live.current();
            let work = async {
                self.note_routes(&config).await;
                tokio::join!(join_all(config.routes.iter().map(|route| self.watch(route))), self.report_daily(&config));
                std::future::pending::<()>().await;
            };
            tokio::select! {
                () = work => {}
                () = live.changed() => {}
                () = stop.cancelled() => return,
            }
        }
    }

    /// A route's webhooks are refused while the store is away, so its record begins with the config.
    async fn note_routes(&self, config: &Config) {
        let began = Time::now();
        while Record::note_all(&*self.store, config, began).await.is_err() {
            sleep(PATIENCE).await;
        }
    }

    async fn watch(self: &Arc<Self>, route: &Route) {
        let Some(settings) = route.reconcile.as_ref().filter(|_| route.mode == Mode::Enforce) else { return };
        loop {
            self.await_lead().await;
            // Boxed, or every route would carry a run's state while idle.
            match Box::pin(self.run_once(route, settings)).await {
                Ok(()) => sleep(settings.every).await,
                Err(error) => {
                    warn!(route = %route.name, %error, "recovery could not run");
                    sleep(settings.every.min(REPORT_CHECK)).await;
                }
            }
        }
    }

    async fn run_once(self: &Arc<Self>, route: &Route, settings: &Reconcile) -> Result<()> {
        let run = self.prepare(&route.name, Ask { scheduled: true, ..Ask::default() }).await?;
        let name = failing_since_name(run.number);
        let (tally, now) = (run.finish().await, Time::now());
        let is_failing = tally.error.is_some();
        let failing_since = update(&*self.store, &name, |since: &mut Option<Time>| {
            *since = is_failing.then(|| since.unwrap_or(now));
            *since
        });
        let lasting = failing_since.await?.is_some_and(|since| now.since(since) >= settings.alert_after);
        if let Some(error) = &tally.error {
            warn!(route = %route.name, error, failed = tally.failed, unchecked = tally.unchecked, "recovery failed");
        }
        let text = tally.error.filter(|_| lasting).map(|error| {
            format!(
                "Events may be missing: recovery has failed for {} or more, and {error}.",
                Period(settings.alert_after)
            )
        });
        Ok(self.alerts.reconcile_failing(&route.name, text.as_deref()).await?)
    }

    async fn report_daily(self: &Arc<Self>, config: &Config) {
        let Some(time) = config.alerts.daily_report else { return };
        loop {
            self.await_lead().await;
            let now = config.time_zone.to_datetime(Time::now().timestamp());
            if let (true, Ok(day)) = (now.time() >= time, now.date().yesterday())
                && let Err(error) = Box::pin(self.send_report(day)).await
            {
                warn!(%error, "the daily report could not be made");
            }
            sleep(REPORT_CHECK).await;
        }
    }

    async fn send_report(self: &Arc<Self>, day: civil::Date) -> Result<()> {
        if read::<civil::Date>(&*self.store, LAST_REPORTED).await? != day {
            self.alerts.announce(&format!("Report for {day}"), &self.report(day, None).await?.message());
            update(&*self.store, LAST_REPORTED, |last: &mut civil::Date| *last = day).await?;
        }
        Ok(())
    }

    async fn await_lead(&self) {
        while !self.leader.is_leading() {
            sleep(PATIENCE).await;
        }
    }
}
