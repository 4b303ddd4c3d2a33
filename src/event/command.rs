//! Changes that a person or the scheduler makes to events that are not leased.

use serde::{Deserialize, Serialize};

use super::{Delivery, Event, Name, State, Time};

/// Who did something, when and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub at: Time,
    pub verb: Verb,
    pub who: String,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verb {
    Replay,
    Discard,
    Erase,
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
    /// Gives up what is pending or dead.
    Discard { scope: Scope, note: Note },
    /// The one early retry of a failed delivery.
    Hasten { destination: Name, now: Time },
    /// Moves back what was scheduled by a clock that has since stepped back.
    Rebase { now: Time },
}

impl Command {
    /// Tells whether the event changed.
    pub fn apply(&self, event: &mut Event) -> bool {
        let event_state = event.progress.state();
        let mut changed = false;
        for delivery in &mut event.progress.deliveries {
            changed |= match self {
                Self::Replay { scope, note } => {
                    event.has_request && scope.covers(delivery, event_state) && replay(delivery, note.at)
                }
                Self::Discard { scope, note } => scope.covers(delivery, event_state) && discard(delivery, note.at),
                Self::Hasten { destination, now } => delivery.destination == *destination && hasten(delivery, *now),
                Self::Rebase { now } => rebase(delivery, *now),
            };
        }
        if changed && let Self::Replay { note, .. } | Self::Discard { note, .. } = self {
            event.progress.notes.push(note.clone());
        }
        changed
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
    true
}

fn discard(delivery: &mut Delivery, now: Time) -> bool {
    let open = matches!(delivery.state, State::Pending | State::Dead);
    if open {
        delivery.enter(State::Discarded, None, now);
    }
    open
}

fn hasten(delivery: &mut Delivery, now: Time) -> bool {
    let sooner = delivery.earliest.map(|earliest| earliest.max(now)).filter(|&due| due < delivery.due);
    let Some(due) = sooner.filter(|_| !delivery.hastened) else { return false };
    delivery.due = due;
    delivery.hastened = true;
    true
}

/// The wait starts again, so that it is never shorter than was meant.
fn rebase(delivery: &mut Delivery, now: Time) -> bool {
    let from_the_future = delivery.state == State::Pending && delivery.changed > now;
    if from_the_future {
        let step = delivery.changed.since(now);
        delivery.changed = now;
        delivery.due = delivery.due - step;
        delivery.earliest = delivery.earliest.map(|earliest| earliest - step);
    }
    from_the_future
}
