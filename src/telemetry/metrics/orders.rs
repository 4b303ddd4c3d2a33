//! What became of one route's look-ups and checks.

use std::collections::BTreeMap;
use std::time::Duration;

use metrics::Counter;
use parking_lot::Mutex;
use strum::{IntoStaticStr, VariantArray};
use tokio::time::Instant;

use super::{Metric, Registry};
use crate::event::OrderStatus;
use crate::telemetry::Escaped;

const LOOKUPS: Metric = Metric("tollhook_order_lookups_total", "Look-ups of orders in the shop, by result.");
const CHECKS: Metric = Metric("tollhook_order_checks_total", "Paying events, by what their order's check led to.");
const STATES: Metric =
    Metric("tollhook_order_states_total", "Paying events that reached a status, by the state that was found.");

/// States are the shop's own text, and a mistaken query can give a new one for each order.
const MOST_STATES: usize = 20;
const OTHER_STATE: &str = "other";
/// A look-up that fails is repeated sooner than this. If it is not, another replica has got the answer.
const FAILURE_FORGOTTEN: Duration = Duration::from_mins(2);

#[derive(Clone, Copy, Debug, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum CheckOutcome {
    Paid,
    Redelivered,
    NotPaid,
    PaidTwice,
    Unchecked,
}

pub struct OrderMeter {
    answered: Counter,
    failed: Counter,
    /// In the order of [`CheckOutcome`].
    outcomes: Vec<Counter>,
    failures: Mutex<LookupFailures>,
    states: Mutex<BTreeMap<String, BTreeMap<OrderStatus, u64>>>,
}

#[derive(Default)]
struct LookupFailures {
    /// Since the last answer about any order.
    of_all: Option<LookupFailure>,
    /// Since the last answer about this one, as when the app's page fails for a single order.
    of_one: Option<LookupFailure>,
}

/// Look-ups that have failed in a row.
#[derive(Clone, Debug)]
pub struct LookupFailure {
    /// When the first of them began.
    pub since: Instant,
    /// The other fields are of the last.
    pub ended: Instant,
    pub took: Duration,
    pub order: String,
    pub reason: String,
}

impl OrderMeter {
    pub(super) fn register(registry: &Registry, route: &str) -> Self {
        let outcomes = Vec::from_iter(CheckOutcome::VARIANTS.iter().map(<&str>::from));
        let lookups = |result| registry.counter(LOOKUPS, &[("route", route), ("result", result)]);
        let none_yet = [OrderStatus::Checking, OrderStatus::Paid, OrderStatus::NotPaid].map(|status| (status, 0));
        Self {
            answered: lookups("answered"),
            failed: lookups("failed"),
            outcomes: registry.counters(CHECKS, &[("route", route)], "outcome", &outcomes),
            failures: Mutex::default(),
            states: Mutex::new([(OTHER_STATE.into(), none_yet.into())].into()),
        }
    }

    pub fn outcome(&self, outcome: CheckOutcome) {
        self.outcomes[outcome as usize].increment(1);
    }

    /// An event's order has come to this status, or has been found in another state than before.
    pub fn found(&self, status: OrderStatus, state: &str) {
        let mut states = self.states.lock();
        let state = if states.len() <= MOST_STATES || states.contains_key(state) { state } else { OTHER_STATE };
        *states.entry(state.into()).or_default().entry(status).or_default() += 1;
    }

    /// The series of states are not known beforehand, so they are registered before each scrape.
    pub(super) fn publish(&self, registry: &Registry, route: &str) {
        for (state, counts) in &*self.states.lock() {
            let state = Escaped(state).to_string();
            for (status, &count) in counts {
                let labels = [("route", route), ("status", status.as_str()), ("state", &*state)];
                registry.counter(STATES, &labels).absolute(count);
            }
        }
    }

    pub fn answered(&self, order: &str) {
        self.answered.increment(1);
        let mut failures = self.failures.lock();
        failures.of_all = None;
        failures.of_one.take_if(|failure| failure.order == order);
    }

    pub fn failed(&self, order: &str, reason: &str, began: Instant) {
        self.failed.increment(1);
        let after = |earlier: Option<&LookupFailure>| LookupFailure {
            since: earlier.map_or(began, |earlier| earlier.since),
            ended: Instant::now(),
            took: began.elapsed(),
            order: order.into(),
            reason: reason.into(),
        };
        let mut failures = self.failures.lock();
        failures.of_all = Some(after(recent(&failures.of_all)));
        if recent(&failures.of_one).is_none_or(|failure| failure.order == order) {
            failures.of_one = Some(after(recent(&failures.of_one)));
        }
    }

    /// Some while this replica's last look-up has failed.
    pub fn outage(&self) -> Option<LookupFailure> {
        recent(&self.failures.lock().of_all).cloned()
    }

    /// The failure that has lasted longest: an outage, or that of one order among others that are answered.
    pub fn failure(&self) -> Option<LookupFailure> {
        let failures = self.failures.lock();
        [&failures.of_all, &failures.of_one].into_iter().filter_map(recent).min_by_key(|failure| failure.since).cloned()
    }
}

fn recent(failure: &Option<LookupFailure>) -> Option<&LookupFailure> {
    failure.as_ref().filter(|failure| failure.ended.elapsed() < FAILURE_FORGOTTEN)
}
