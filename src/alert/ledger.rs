//! Which alerts are open, and what has still to be said about them. No IO happens here.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::notice::{Notice, Topic};
use super::rules::time_to_clear;
use crate::config::alerts::{Alerting, Channel, Rule};
use crate::event::{Lane, Name, Time};

/// Bounds on the outbox, for a channel that stays away.
const NOTICE_LIFE: Duration = Duration::from_hours(24);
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
pub(super) struct Subject {
    pub rule: Rule,
    route: Option<Name>,
    destination: Option<Name>,
}

/// A rule's condition holds now.
#[derive(Clone, Debug)]
pub(super) struct Finding {
    pub subject: Subject,
    pub text: String,
    /// For how long it must have held before the alert fires.
    pub hold: Duration,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    open: Vec<Entry>,
    outbox: Vec<Outgoing>,
    /// Since when the findings have disagreed with `open`.
    #[serde(skip)]
    turning: BTreeMap<Subject, Time>,
    /// Rises with each change that is worth a write.
    #[serde(skip)]
    revision: u64,
}

#[derive(Debug, Serialize, Deserialize)]
struct Entry {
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
    fn subject(&self) -> Subject {
        Subject { rule: self.rule, route: self.route.clone(), destination: self.destination.clone() }
    }
}

impl Subject {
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

impl Ledger {
    pub(super) fn open(&self) -> impl Iterator<Item = &Alert> {
        self.open.iter().map(|entry| &entry.alert)
    }

    pub(super) fn open_since(&self, subject: &Subject) -> Option<Time> {
        self.open().find(|alert| alert.subject() == *subject).map(|alert| alert.since)
    }

    pub(super) fn revision(&self) -> u64 {
        self.revision
    }

    /// An alert goes with its route, or it would be announced as cleared while its cause lasts.
    pub(super) fn follow_rename(&mut self, former: &Name, name: &Name) {
        for entry in self.open.iter_mut().filter(|entry| entry.alert.route.as_ref() == Some(former)) {
            entry.alert.route = Some(name.clone());
            self.revision += 1;
        }
    }

    /// Closes an alert without saying that it has cleared.
    pub(super) fn withdraw(&mut self, subject: &Subject) {
        self.revision += self.open.extract_if(.., |entry| entry.alert.subject() == *subject).count() as u64;
    }

    /// Brings the figures in open alerts up to date, which is worth neither a write nor a message.
    pub(super) fn refresh(&mut self, findings: &[Finding]) {
        for Entry { alert, .. } in &mut self.open {
            if let Some(finding) = findings.iter().find(|finding| finding.subject == alert.subject()) {
                alert.text.clone_from(&finding.text);
            }
        }
    }

    /// Fires and clears alerts, queues their notices, and tells which those were.
    pub(super) fn advance(&mut self, mut findings: Vec<Finding>, alerting: &Alerting, now: Time) -> Vec<Topic> {
        findings.retain(|finding| !alerting.disable.contains(&finding.subject.rule));
        findings.sort_by(|a, b| a.subject.cmp(&b.subject));
        let turning = std::mem::take(&mut self.turning);
        let mut still_turning = BTreeMap::new();
        let mut has_turned = |subject: Subject, hold: Duration| {
            let began = turning.get(&subject).map_or(now, |&began| began.min(now));
            now.since(began) >= hold || still_turning.insert(subject, began).is_some()
        };

        let mut changes = Vec::new();
        let is_gone = |entry: &mut Entry| {
            let subject = entry.alert.subject();
            let hold = time_to_clear(subject.rule, &alerting.thresholds);
            findings.iter().all(|finding| finding.subject != subject) && has_turned(subject, hold)
        };
        for entry in self.open.extract_if(.., is_gone).collect::<Vec<_>>() {
            if entry.announced {
                self.post(Topic::Resolved(entry.alert.clone()), now);
            }
            changes.push(Topic::Resolved(entry.alert));
        }
        for Finding { subject, text, hold } in findings {
            if self.open_since(&subject).is_none() && has_turned(subject.clone(), hold) {
                let Subject { rule, route, destination } = subject;
                let alert = Alert { rule, route, destination, text, since: now };
                changes.push(Topic::Firing(alert.clone()));
                self.open.push(Entry { alert, announced: false });
            }
        }
        self.turning = still_turning;
        self.revision += changes.len() as u64;

        if !alerting.to.is_empty() {
            self.announce_open(now);
        }
        self.tidy(&alerting.to, now);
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

    fn tidy(&mut self, channels: &[Channel], now: Time) {
        let before = self.outbox.len();
        self.outbox.drain(..before.saturating_sub(NOTICES_KEPT));
        self.outbox.retain(|Outgoing { notice, done }| {
            now.since(notice.at) < NOTICE_LIFE && channels.iter().any(|channel| !done.contains(&channel.name))
        });
        self.revision += (before - self.outbox.len()) as u64;
    }
}
