//! Which alerts are open, and which notices wait to be sent. No IO happens here.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::notice::{Notice, Topic};
use super::rules::time_to_clear;
use crate::config::alerts::{Alerting, Channel, Rule};
use crate::event::{Lane, Name, Time};

/// Bounds on the outbox, for a channel that stays away.
const NOTICE_LIFETIME: Duration = Duration::from_hours(24);
const NOTICES_KEPT: usize = 200;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Alert {
    pub rule: Rule,
    #[schema(value_type = Option<String>)]
    pub route: Option<Name>,
    #[schema(value_type = Option<String>)]
    pub destination: Option<Name>,
    /// What is wrong, and what to do about it.
    pub text: String,
    #[schema(value_type = String, format = DateTime)]
    pub since: Time,
}

/// What tells one alert from another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct AlertKey {
    pub rule: Rule,
    route: Option<Name>,
    destination: Option<Name>,
}

/// A rule's condition holds now.
#[derive(Clone, Debug)]
pub(super) struct Violation {
    pub key: AlertKey,
    pub text: String,
    /// For how long it must have held before the alert fires.
    pub hold: Duration,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Tracker {
    open: Vec<OpenAlert>,
    outbox: Vec<Outgoing>,
    /// The alerts that are about to fire or clear, and since when their conditions have said so.
    #[serde(skip)]
    pending: BTreeMap<AlertKey, Time>,
    /// Rises with each change that is worth a write.
    #[serde(skip)]
    revision: u64,
}

#[derive(Debug, Serialize, Deserialize)]
struct OpenAlert {
    alert: Alert,
    /// False while there is no channel, so that the first one to be added is told.
    announced: bool,
}

#[derive(Debug, Serialize, Deserialize)]
struct Outgoing {
    notice: Notice,
    /// The names of the channels that need no further try.
    done: BTreeSet<String>,
}

impl Alert {
    fn key(&self) -> AlertKey {
        AlertKey { rule: self.rule, route: self.route.clone(), destination: self.destination.clone() }
    }
}

impl AlertKey {
    pub(super) fn of_process(rule: Rule) -> Self {
        Self { rule, route: None, destination: None }
    }

    pub(super) fn of_route(rule: Rule, route: &Name) -> Self {
        Self { rule, route: Some(route.clone()), destination: None }
    }

    pub(super) fn of_lane(rule: Rule, lane: &Lane) -> Self {
        Self { rule, route: Some(lane.route.clone()), destination: Some(lane.destination.clone()) }
    }
}

impl Tracker {
    pub(super) fn open(&self) -> impl Iterator<Item = &Alert> {
        self.open.iter().map(|entry| &entry.alert)
    }

    pub(super) fn open_since(&self, key: &AlertKey) -> Option<Time> {
        self.open().find(|alert| alert.key() == *key).map(|alert| alert.since)
    }

    pub(super) fn revision(&self) -> u64 {
        self.revision
    }

    /// Moves a renamed route's alerts to its new name. Under the old one they would clear while their cause lasts.
    pub(super) fn follow_rename(&mut self, former: &Name, name: &Name) {
        for entry in self.open.iter_mut().filter(|entry| entry.alert.route.as_ref() == Some(former)) {
            entry.alert.route = Some(name.clone());
            self.revision += 1;
        }
    }

    /// Closes an alert without saying that it has cleared.
    pub(super) fn withdraw(&mut self, key: &AlertKey) {
        self.revision += self.open.extract_if(.., |entry| entry.alert.key() == *key).count() as u64;
    }

    /// Brings the figures in open alerts up to date, which is worth neither a write nor a message.
    pub(super) fn refresh(&mut self, violations: &[Violation]) {
        for OpenAlert { alert, .. } in &mut self.open {
            if let Some(violation) = violations.iter().find(|violation| violation.key == alert.key()) {
                alert.text.clone_from(&violation.text);
            }
        }
    }

    /// Fires and clears alerts, queues their notices, and returns what fired and cleared.
    pub(super) fn advance(&mut self, mut violations: Vec<Violation>, alerting: &Alerting, now: Time) -> Vec<Topic> {
        violations.retain(|violation| !alerting.disable.contains(&violation.key.rule));
        violations.sort_by(|a, b| a.key.cmp(&b.key));
        let pending = std::mem::take(&mut self.pending);
        let mut still_pending = BTreeMap::new();
        let mut has_held = |key: AlertKey, hold: Duration| {
            let began = pending.get(&key).map_or(now, |&began| began.min(now));
            now.since(began) >= hold || still_pending.insert(key, began).is_some()
        };

        let mut changes = Vec::new();
        let is_gone = |entry: &mut OpenAlert| {
            let key = entry.alert.key();
            let hold = time_to_clear(key.rule, &alerting.thresholds);
            violations.iter().all(|violation| violation.key != key) && has_held(key, hold)
        };
        for entry in self.open.extract_if(.., is_gone).collect::<Vec<_>>() {
            if entry.announced {
                self.post(Topic::Resolved(entry.alert.clone()), now);
            }
            changes.push(Topic::Resolved(entry.alert));
        }
        for Violation { key, text, hold } in violations {
            if self.open_since(&key).is_none() && has_held(key.clone(), hold) {
                let AlertKey { rule, route, destination } = key;
                let alert = Alert { rule, route, destination, text, since: now };
                changes.push(Topic::Firing(alert.clone()));
                self.open.push(OpenAlert { alert, announced: false });
            }
        }
        self.pending = still_pending;
        self.revision += changes.len() as u64;

        if !alerting.to.is_empty() {
            self.announce_open(now);
        }
        self.prune_outbox(&alerting.to, now);
        changes
    }

    pub(super) fn post(&mut self, topic: Topic, now: Time) {
        self.outbox.push(Outgoing { notice: Notice::new(topic, now), done: BTreeSet::new() });
        self.revision += 1;
    }

    /// Takes over the other's plain messages, which belong to no alert of its own.
    pub(super) fn adopt_messages(&mut self, other: &mut Self) {
        for message in other.outbox.extract_if(.., |outgoing| outgoing.notice.topic.alert().is_none()) {
            self.outbox.push(message);
            self.revision += 1;
        }
    }

    /// The oldest notice that the channel has not had.
    pub(super) fn next_for(&self, channel: &Channel) -> Option<&Notice> {
        self.outbox.iter().find(|outgoing| !outgoing.done.contains(&channel.name)).map(|outgoing| &outgoing.notice)
    }

    pub(super) fn mark_done(&mut self, notice: &Notice, channel: &Channel) {
        if let Some(outgoing) = self.outbox.iter_mut().find(|outgoing| outgoing.notice.id == notice.id) {
            outgoing.done.insert(channel.name.clone());
            self.revision += 1;
        }
    }

    fn announce_open(&mut self, now: Time) {
        for index in 0..self.open.len() {
            if !std::mem::replace(&mut self.open[index].announced, true) {
                self.post(Topic::Firing(self.open[index].alert.clone()), now);
            }
        }
    }

    fn prune_outbox(&mut self, channels: &[Channel], now: Time) {
        let before = self.outbox.len();
        self.outbox.drain(..before.saturating_sub(NOTICES_KEPT));
        self.outbox.retain(|Outgoing { notice, done }| {
            now.since(notice.at) < NOTICE_LIFETIME && channels.iter().any(|channel| !done.contains(&channel.name))
        });
        self.revision += (before - self.outbox.len()) as u64;
    }
}
