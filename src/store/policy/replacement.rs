//! What a resend does to an event whose provider has not been acknowledged.

use crate::event::{APP, Effect, Event, Request, State, Time};

/// Readies the event for the resend's request, which the store then writes if this is a change.
///
/// A pending delivery to the app becomes due. The scheduler still holds it back during `after_unknown` or a pause.
pub fn replace_request(event: &mut Event, request: &Request, now: Time) -> Effect {
    let Some(delivery) = event.progress.delivery_mut(APP).filter(|_| event.has_request) else {
        return Effect::Unchanged;
    };
    match delivery.state {
        State::Pending => delivery.due = delivery.due.min(now),
        // A replay should send the newest request too.
        State::Dead => {}
        State::Delivering | State::Delivered | State::Discarded | State::Skipped => return Effect::Unchanged,
    }
    event.metadata.body_size = request.body.len() as u64;
    Effect::Changed
}
