//! Stores an event, unless the endpoint that it was sent to has had it.

use crate::event::{Cause, Command, Event, Note, Origin, Scope, State, Verb};
use crate::route::{Difference, Route};
use crate::store::{Admission, Found, NewEvent, Result, Store};

/// The first request with a key has that key plain. A later one of another [variant](Route::variant) is
/// offered again with the variant in its key. So is the webhook of a recovered event that is held, which it
/// replaces. Only a duplicate pays for the comparison.
pub(super) async fn admit(store: &dyn Store, route: &Route, event: NewEvent) -> Result<Admission> {
    let has_variant = event.request.as_ref().is_some_and(|request| route.has_variant(request));
    let spare = (has_variant || route.lists_events()).then(|| event.clone());
    let admission = store.admit(event).await?;
    let (Admission::Duplicate(first), Some(mut event)) = (admission, spare) else { return Ok(admission) };
    let Some(Found { event: first, request: Some(first_request) }) = store.get(first).await? else {
        return Ok(admission);
    };
    let Some(variant) = event.request.as_ref().map(|request| route.variant(request, &event.facts)) else {
        return Ok(admission);
    };
    let difference = variant.difference(&route.variant(&first_request, &first.facts));
    if difference.is_none() && !is_held(&first) {
        return Ok(admission);
    }
    variant.qualify(&mut event.facts.keys);
    let at = event.facts.received;
    let admission = store.admit(event).await?;
    if difference != Some(Difference::Site) && first.facts.origin == Origin::Recovered {
        let scope = Scope { destination: None, states: vec![State::Pending, State::Dead] };
        let note = Note { at, verb: Verb::Discard, who: "tollhook".into(), reason: "its webhook has come".into() };
        store.apply(vec![first.id], Command::Discard { scope, note }).await?;
    }
    Ok(admission)
}

/// Recovery has left it to a person, and no destination has had it.
fn is_held(event: &Event) -> bool {
    let mut wanted = event.progress.deliveries.iter().filter(|delivery| delivery.state != State::Skipped).peekable();
    wanted.peek().is_some()
        && wanted.all(|delivery| delivery.state == State::Dead && delivery.cause == Some(Cause::Recovered))
}
