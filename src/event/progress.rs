//! Everything about an event that can change.

use serde::{Deserialize, Serialize};

use super::{Attempt, Cause, Delivery, Note, Outcome, State, Time, Verb};

/// Past this, a flood of copies costs no more writes.
const RESENDS_KEPT: usize = 16;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub deliveries: Vec<Delivery>,
    /// The first copies that the provider sent after the original.
    pub resends: Vec<Resend>,
    /// What people did to the event.
    pub notes: Vec<Note>,
    /// A recovered event has met its real one, and absorbs no other.
    pub paired: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resend {
    pub at: Time,
    /// How the provider labelled this send, such as its delivery id and attempt number.
    pub label: String,
}

impl Progress {
    pub fn new(deliveries: Vec<Delivery>) -> Self {
        Self { deliveries, ..Self::default() }
    }

    /// The state that most needs attention. An observed event has none.
    pub fn state(&self) -> Option<State> {
        self.deliveries.iter().map(|delivery| delivery.state).min()
    }

    pub fn is_finished(&self) -> bool {
        self.state().is_none_or(State::is_finished)
    }

    /// When the last delivery finished, if all have. Retention counts from here.
    pub fn finished(&self, received: Time) -> Option<Time> {
        let changes = self.deliveries.iter().map(|delivery| delivery.changed);
        self.is_finished().then(|| changes.fold(received, Time::max))
    }

    pub fn delivery(&self, destination: &str) -> Option<&Delivery> {
        self.deliveries.iter().find(|delivery| &*delivery.destination == destination)
    }

    pub fn delivery_mut(&mut self, destination: &str) -> Option<&mut Delivery> {
        self.deliveries.iter_mut().find(|delivery| &*delivery.destination == destination)
    }

    /// Takes note of a duplicate, which gives an exhausted dead letter another round.
    /// Tells whether anything changed.
    pub fn resent(&mut self, resend: Resend) -> bool {
        let mut changed = false;
        for delivery in &mut self.deliveries {
            if delivery.cause == Some(Cause::Exhausted) {
                delivery.requeue(resend.at);
                // No person asked for this round, so it is held like any other after an unknown outcome.
                delivery.replayed = false;
                changed = true;
            }
        }
        if self.resends.len() < RESENDS_KEPT && !self.deliveries.is_empty() {
            self.resends.push(resend);
            changed = true;
        }
        changed
    }

    /// Pairs this recovered event with the `real` one that has just come, so that each destination
    /// gets one of the two.
    pub fn pair_with(&mut self, real: &mut Self, now: Time) {
        self.paired = true;
        // The app took the real event in observe mode.
        let handled = real.deliveries.is_empty();
        for recovered in &mut self.deliveries {
            let mut twin = real.delivery_mut(&recovered.destination).filter(|twin| twin.state != State::Skipped);
            if let Some(twin) = &mut twin {
                inherit_unknown_outcome(twin, recovered);
            }
            match (recovered.state, twin) {
                (State::Delivered | State::Delivering, Some(twin)) => {
                    twin.enter(State::Skipped, Some(Cause::AlreadyRecovered), now);
                }
                (State::Pending | State::Dead, twin) if twin.is_some() || handled => {
                    recovered.enter(State::Skipped, Some(Cause::Replaced), now);
                }
                _ => {}
            }
        }
    }

    /// Removes what the app or the provider wrote, which may hold personal data.
    pub fn scrub(&mut self) {
        for attempt in self.deliveries.iter_mut().flat_map(|delivery| &mut delivery.attempts) {
            attempt.detail.clear();
            attempt.excerpt.clear();
        }
        for resend in &mut self.resends {
            resend.label.clear();
        }
    }

    pub fn is_erased(&self) -> bool {
        self.notes.iter().any(|note| note.verb == Verb::Erase)
    }
}

/// The handler may still be running on the recovered event, so its twin must wait as it would have.
fn inherit_unknown_outcome(twin: &mut Delivery, recovered: &Delivery) {
    let may_be_replaced = !matches!(recovered.state, State::Delivered | State::Delivering);
    let unknown = recovered.attempts.last().filter(|last| last.outcome == Outcome::Unknown && may_be_replaced);
    let Some(unknown) = unknown else { return };
    let detail = "this attempt sent the recovered event, which this one replaces".into();
    twin.attempts.push(Attempt { detail, excerpt: String::new(), ..unknown.clone() });
    twin.attempts_made = unknown.number;
    if recovered.state == State::Pending {
        twin.due = twin.due.max(recovered.earliest.unwrap_or(recovered.due));
    }
}
