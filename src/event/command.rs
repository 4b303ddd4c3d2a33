//! Changes that a person or the scheduler makes to events that are not leased.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;
use utoipa::ToSchema;

use super::{APP, CheckChange, Delivery, Effect, Event, Name, OrderStatus, State, Time};

/// An operator's action on an event: who took it, when and why.
#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub at: Time,
    pub action: Action,
    pub who: String,
    pub reason: String,
}

/// What an operator does: the first three to events, the last two to a route.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[schema(as = Deed)]
pub enum Action {
    Replay,
    Discard,
    Erase,
    Pause,
    Resume,
}

impl Action {
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}

/// Which of an event's deliveries a person means. With neither field set, those that are in the
/// event's own state: replaying an event whose copy is dead does not send it to the app again.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    pub destination: Option<Name>,
    pub states: Vec<State>,
}

#[derive(Clone, Debug)]
pub enum Command {
    /// Sends again what is finished or dead, and makes what is pending due now.
    Replay { scope: Scope, note: Note },
    /// Gives up what is pending or dead, and the check of what is delivered. It dismisses `paid_twice`.
    Discard { scope: Scope, note: Note },
    /// Brings a failed delivery's next attempt forward, once, because its destination works again.
    RetryEarly { destination: Name, now: Time },
    /// Moves back what was scheduled by a clock that has since stepped back.
    Rebase { now: Time },
    /// Tells the app's delivery what a check has learned, whether or not it is leased.
    Check { change: CheckChange, now: Time },
}

impl Command {
    pub fn apply(&self, event: &mut Event) -> Effect {
        let event_state = event.progress.state();
        let mut changed = false;
        for delivery in &mut event.progress.deliveries {
            changed |= match self {
                Self::Replay { scope, note } => {
                    event.has_request && scope.covers(delivery, event_state) && replay(delivery, note.at)
                }
                Self::Discard { scope, note } => scope.covers(delivery, event_state) && discard(delivery, note.at),
                Self::RetryEarly { destination, now } => {
                    delivery.destination == *destination && retry_early(delivery, *now)
                }
                Self::Rebase { now } => rebase(delivery, *now),
                Self::Check { change, now } if &*delivery.destination == APP => {
                    let before = delivery.clone();
                    change.apply(event.id, delivery, *now);
                    *delivery != before
                }
                Self::Check { .. } => false,
            };
        }
        if changed && let Self::Replay { note, .. } | Self::Discard { note, .. } = self {
            event.progress.notes.push(note.clone());
        }
        if changed { Effect::Changed } else { Effect::Unchanged }
    }
}

impl Scope {
    fn covers(&self, delivery: &Delivery, event_state: Option<State>) -> bool {
        if self.destination.is_none() && self.states.is_empty() {
            return Some(delivery.state) == event_state;
        }
        self.allows(delivery)
    }

    /// Whether the delivery meets the fields that are set.
    pub fn allows(&self, delivery: &Delivery) -> bool {
        self.destination.as_ref().is_none_or(|name| *name == delivery.destination)
            && (self.states.is_empty() || self.states.contains(&delivery.state))
    }
}

fn replay(delivery: &mut Delivery, now: Time) -> bool {
    if delivery.state == State::Delivering {
        return false;
    }
    delivery.requeue(now);
    delivery.replayed = true;
    if let Some(check) = &mut delivery.check {
        check.is_redelivery = false;
    }
    true
}

fn discard(delivery: &mut Delivery, now: Time) -> bool {
    let mut is_dismissed = false;
    if let Some(check) = delivery.check.as_mut().filter(|_| delivery.state != State::Delivering) {
        is_dismissed = check.paid_twice.take().is_some();
        check.is_dismissed |= is_dismissed;
    }
    let open = matches!(delivery.state, State::Pending | State::Dead);
    if open {
        delivery.enter(State::Discarded, None, now);
    } else if let Some(check) = delivery.check.as_mut().filter(|_| delivery.state == State::Delivered)
        && check.paying().any(|payment| payment.status == Some(OrderStatus::Checking))
    {
        check.end(OrderStatus::Unchecked);
        check.schedule(delivery.state, now);
        return true;
    }
    open || is_dismissed
}

fn retry_early(delivery: &mut Delivery, now: Time) -> bool {
    let sooner = delivery.earliest.map(|earliest| earliest.max(now)).filter(|&due| due < delivery.due);
    let Some(due) = sooner.filter(|_| !delivery.retried_early) else { return false };
    delivery.due = due;
    delivery.retried_early = true;
    true
}

/// How much of the wait had passed before the clock stepped is unknown, so the whole wait starts again.
fn rebase(delivery: &mut Delivery, now: Time) -> bool {
    let from_the_future = delivery.state == State::Pending && delivery.changed > now;
    if from_the_future {
        let step = delivery.changed.since(now);
        delivery.changed = now;
        delivery.due = delivery.due - step;
        delivery.earliest = delivery.earliest.map(|earliest| earliest - step);
    }
    let look = delivery.check.as_mut().and_then(|check| check.look.as_mut());
    look.is_some_and(|look| rebase(look, now)) || from_the_future
}
