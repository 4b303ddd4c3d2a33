//! The round that is made every few seconds: look, judge, and write down what changed.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::{info, warn};

use super::ledger::{Finding, Subject};
use super::notice::Topic;
use super::snapshot::longest_silences;
use super::unguarded::Unguarded;
use super::{Alerts, Books, patiently, rules};
use crate::config::Config;
use crate::config::alerts::{Alerting, Rule};
use crate::event::Time;
use crate::store::{Result, StoreError};

const FLUSH_EVERY: Duration = Duration::from_mins(3);
const LEARN_EVERY: Duration = Duration::from_hours(1);

pub(super) struct Watch {
    alerts: Arc<Alerts>,
    config: Arc<Config>,
    unguarded: Unguarded,
    flush_due: Instant,
    learn_due: Instant,
}

impl Watch {
    pub(super) fn new(alerts: Arc<Alerts>) -> Self {
        let now = Instant::now();
        Self {
            config: alerts.live.current(),
            alerts,
            unguarded: Unguarded::default(),
            flush_due: now + FLUSH_EVERY,
            learn_due: now,
        }
    }

    pub(super) async fn check(&mut self, now: Time) {
        let config = self.alerts.live.current();
        if !Arc::ptr_eq(&config, &self.config) {
            let mut books = self.alerts.books.lock();
            // The new config may have mended a channel.
            books.faults.clear();
            self.unguarded.note_reload(&self.config, &config, &mut books.local);
            self.config = config;
        }
        let error = patiently(self.check_shared(now)).await.err().or_else(|| self.alerts.leader.error());
        self.check_local(error.as_ref(), now);
        self.alerts.posted.notify_one();
    }

    /// The alerts that need the store, and that the leader alone announces.
    async fn check_shared(&mut self, now: Time) -> Result<()> {
        let (alerts, alerting) = (&self.alerts, &self.config.alerts);
        alerts.history.sample(now).await;
        if Instant::now() >= self.learn_due {
            let silences = longest_silences(&alerts.history, now).await?;
            alerts.books.lock().silences = silences;
            self.learn_due = Instant::now() + LEARN_EVERY;
        }
        // Asked before the ledger is loaded, so that a new leader knows all that the last one wrote.
        let leading = alerts.leader.is_leading();
        alerts.load().await?;
        let snapshot = alerts.snapshot(&self.config, now).await?;
        {
            let books = &mut *alerts.books.lock();
            for route in self.config.routes.iter().filter(|_| leading) {
                if let Some(former) = self.config.former_name(route) {
                    books.shared.follow_rename(former, &route.name);
                }
            }
            let findings = rules::evaluate(&snapshot, &alerting.thresholds, &books.shared);
            books.shared.refresh(&findings);
            books.leading = leading;
            if leading {
                books.shared.adopt_messages(&mut books.local);
                for change in books.shared.advance(findings, alerting, now) {
                    log(&change);
                    // After a kill, the alert would otherwise turn back for want of its evidence.
                    self.flush_due = Instant::now();
                }
            }
        }
        alerts.save().await?;
        if Instant::now() >= self.flush_due {
            alerts.history.flush(now).await?;
            self.flush_due = Instant::now() + FLUSH_EVERY;
        }
        Ok(())
    }

    /// The alerts about this replica's own means, which must go out without the store.
    fn check_local(&mut self, store_error: Option<&StoreError>, now: Time) {
        let (leader, alerting) = (&self.alerts.leader, &self.config.alerts);
        let books = &mut *self.alerts.books.lock();
        let failing = failing_channels(books, alerting, now);
        let cut_off = !failing.is_empty() && failing.len() == alerting.to.len();
        books.healthy = store_error.is_none() && books.leading && !cut_off;
        books.store_failing = store_error.is_some();

        let store =
            store_error.map(|error| rules::store_unavailable(error, leader.follows_another(), &alerting.thresholds));
        let channels = (!failing.is_empty()).then(|| Finding {
            subject: Subject::of_process(Rule::ChannelFailing),
            text: format!("Alerts do not reach {}. Run `tollhook alerts test`.", failing.join(", nor ")),
            hold: Duration::ZERO,
        });
        let unguarded = self.unguarded.findings(&self.config, &mut books.local);
        let findings: Vec<_> = store.into_iter().chain(channels).chain(unguarded).collect();
        books.local.refresh(&findings);
        books.local.advance(findings, alerting, now).iter().for_each(log);
    }
}

fn failing_channels(books: &Books, alerting: &Alerting, now: Time) -> Vec<String> {
    let faults = alerting.to.iter().filter_map(|channel| Some((channel, books.faults.get(&channel.name)?)));
    let lasting = faults.filter(|(_, fault)| fault.has_lasted(now));
    lasting.map(|(channel, fault)| format!("{}: {}", channel.name, fault.error)).collect()
}

fn log(change: &Topic) {
    let Some(alert) = change.alert() else { return };
    let (rule, route, destination) = (alert.rule.into_str(), alert.route.as_deref(), alert.destination.as_deref());
    if matches!(change, Topic::Firing(_)) {
        warn!(alert = rule, route, destination, text = alert.text, "alert firing");
    } else {
        info!(alert = rule, route, destination, "alert resolved");
    }
}
